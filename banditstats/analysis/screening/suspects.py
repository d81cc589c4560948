"""The results of the column screen: why a column is cleared, or how else the log could be read."""

import dataclasses
from collections.abc import Mapping, Sequence
from typing import Literal

type ClearanceReason = Literal[
    "ignored",  # listed in the option `ignore`
    "unreadable",  # nested, ambiguously named, or with values that cannot be decoded
    "constant",  # one value, or none
    "unique_id",  # no value occurs in several trials
    "arm_label",  # one value for each arm
    "nested_in_arm",  # several values for each arm, whose rewards differ only by sampling error
    "arm_specific",  # empty, zero or false throughout the control, as the use of a new feature is
    "arm_state",  # a running count or estimate of each arm
    "logged_propensity",  # the arm's probability given another column, which is tested in its place
    "independent",  # not associated with the arm, within time strata
    "follows_reward",  # associated with the arm only through the reward
    "reward_precondition",  # the reward is 0 wherever the column is, as with an earlier step of a funnel
    "unrelated_to_reward",  # associated with the arm, but not with the reward within arms
    "weak_association",  # a number or a flag that explains under 3% of the arm's variance, as outcomes do
    "further_total",  # a count or an amount in a table of totals
    "propensity_weighted",  # the propensities account for any dependence of the arm on the column
]


@dataclasses.dataclass(frozen=True, slots=True)
class Cleared:
    """A column that gives no reason to read the log differently."""

    reason: ClearanceReason


@dataclasses.dataclass(frozen=True, slots=True)
class ClusterSuspect:
    """Each value lies in one arm, each arm has several values, and their rewards differ: read it as the unit.

    Attributes:
        column: The name in the header.
        value_count: The estimated number of distinct values.
    """

    column: str
    value_count: int


@dataclasses.dataclass(frozen=True, slots=True)
class StratumSuspect:
    """The column predicts the arm, also within times and rewards: compare arms within its values.

    Attributes:
        column: The name in the header.
        explained_variance: The proportion of the arm's variance that it explains.
        needs_bins: Whether it is a number with too many values for each to be a stratum.
    """

    column: str
    explained_variance: float
    needs_bins: bool = False


@dataclasses.dataclass(frozen=True, slots=True)
class TimeSuspect:
    """A date, or a number that follows the row order, predicts the arm: read it as the time.

    Attributes:
        column: The name in the header.
        explained_variance: The proportion of the arm's variance that it explains.
    """

    column: str
    explained_variance: float


@dataclasses.dataclass(frozen=True, slots=True)
class RowOrderSuspect:
    """The arms are interleaved, and their proportions change along the rows: read the order as the time.

    Attributes:
        explained_variance: The proportion of the arm's variance that the row order explains.
    """

    explained_variance: float


@dataclasses.dataclass(frozen=True, slots=True)
class PairSuspect:
    """Each value occurs in several arms, and explains much of the reward: compare arms within its values.

    Attributes:
        column: The name in the header.
        explained_variance: The proportion of the reward's variance within arms that it explains.
    """

    column: str
    explained_variance: float


type ColumnSuspect = ClusterSuspect | StratumSuspect | TimeSuspect | PairSuspect
type Suspect = ColumnSuspect | RowOrderSuspect
type ColumnFinding = Cleared | ColumnSuspect


def _get_sort_key(suspect: Suspect) -> tuple[int, float]:
    match suspect:
        case ClusterSuspect():
            return 0, suspect.value_count
        case TimeSuspect() | StratumSuspect():
            return 1, -suspect.explained_variance
        case RowOrderSuspect():
            return 2, -suspect.explained_variance
        case PairSuspect():
            return 3, -suspect.explained_variance


@dataclasses.dataclass(frozen=True, slots=True)
class ExperimentScreening:
    """The screen's result for one experiment.

    Attributes:
        findings: By name, for each column without a role, and for the segment and the covariates.
        row_order: Set if the row order may be a time that the analysis does not use.
    """

    findings: Mapping[str, ColumnFinding] = dataclasses.field(default_factory=dict)
    row_order: RowOrderSuspect | None = None

    @property
    def suspects(self) -> Sequence[Suspect]:
        """Clusters (coarsest first), strata and times (strongest first), the row order, and then pairs."""
        suspects: list[Suspect] = [
            finding for finding in self.findings.values() if not isinstance(finding, Cleared)
        ]
        if self.row_order:
            suspects.append(self.row_order)
        return sorted(suspects, key=_get_sort_key)
