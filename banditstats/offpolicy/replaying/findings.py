"""What the checks of `replay` can find, as data. `messages` has the text of each finding."""

import dataclasses

from banditstats.analysis.checks.findings import Check


@dataclasses.dataclass(frozen=True)
class EnoughMatches(Check, check="overlap", status="pass"):
    """Every strategy matched at least `matched_count` rows in an average repetition."""

    matched_count: float
    trial_count: int
    rejection_level: float


class TooFewMatches(EnoughMatches, check="overlap", status="fail"):
    """The replay is too short for an estimate."""


@dataclasses.dataclass(frozen=True)
class TruncationBias(Check, check="bias", status="warn"):
    """Some propensities are below the rejection level, so their rows are underrepresented.

    Attributes:
        row_count: The number of such rows.
        min_propensity: The smallest propensity of the log.
        arm: The most underrepresented arm.
        accepted_ratio: Its accepted rows over those that an unbiased replay at this level would accept.
    """

    row_count: int
    min_propensity: float
    arm: str
    accepted_ratio: float
