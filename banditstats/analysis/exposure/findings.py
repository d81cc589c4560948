"""What the effect by age can show. `messages` has the text of each finding."""

import dataclasses
from typing import ClassVar, Literal, NamedTuple

from banditstats.analysis.checks.findings import Check
from banditstats.analysis.comparison import Contrast


class Age(NamedTuple):
    """A time since assignment, in seconds if `is_dated` and otherwise in steps."""

    length: float
    is_dated: bool


class AgeSplit(NamedTuple):
    """Two arms whose outcomes accrue at different speeds, before and after one age.

    Attributes:
        age: The point of the split.
        sooner_arm: The arm with the larger proportion of its outcomes before `age`.
        early: The contrast on the events up to `age`, of the units that have reached it.
        late: The contrast on their later events.
    """

    age: Age
    sooner_arm: str
    early: Contrast
    late: Contrast


@dataclasses.dataclass(frozen=True)
class FadingEffect(Check, check="effect", status="warn"):
    """The lift shrinks with age, but the decision stands: the difference lasts, or a window was given."""

    is_in_recommendation: ClassVar[bool] = True
    split: AgeSplit


@dataclasses.dataclass(frozen=True)
class GrowingEffect(Check, check="effect", status="warn"):
    """The arm with the higher value is also the later one, so the difference grows with age."""

    split: AgeSplit


@dataclasses.dataclass(frozen=True)
class ClosedWindowUsed(Check, check="effect", status="warn"):
    """One arm is sooner, so the results are of the units that have completed `window`."""

    is_in_recommendation: ClassVar[bool] = True
    split: AgeSplit
    window: Age


@dataclasses.dataclass(frozen=True)
class UnsettledEffect(Check, check="effect", status="warn"):
    """The difference may be only speed or novelty.

    Attributes:
        split: The evidence.
        reason: "recurring" if outcomes keep accruing and the difference in the later ones is gone,
            "converging" if the later arm is still closing the difference at the longest usable window, and
            "speed" if a closed window can decide or too few units have one.
        window: The window to analyse the log with again, if enough units have completed one.
        is_window_used: Whether the results are of `window`.
    """

    blocks_decision: ClassVar[bool] = True
    split: AgeSplit
    reason: Literal["recurring", "converging", "speed"]
    window: Age | None = None
    is_window_used: bool = False


def replace_effect_check(checks: list[Check], finding: Check) -> list[Check]:
    """Return `checks` with `finding` as the effect check, since a trend by date is confounded with age."""
    return [finding, *(check for check in checks if check.check != finding.check)]
