"""What the analysis of a log under another reading can find, as data. `messages` has the text."""

import dataclasses
from typing import NamedTuple, override

from banditstats.analysis.checks.findings import Check
from banditstats.analysis.comparison import Contrast
from banditstats.analysis.recommendation import Action
from banditstats.data.reading import Reading


class ReadingResult(NamedTuple):
    """The action under one reading, and one contrast with the control. `arm` is the one to ship or keep."""

    action: Action | None  # None for a caller that reports an estimate and no action
    arm: str
    contrast: Contrast


@dataclasses.dataclass(frozen=True)
class ReadingFinding(Check, check="columns", status="pass"):
    """The result of analysing the log with `reading`."""

    reading: Reading

    @property
    def columns(self) -> tuple[str, ...]:
        """The columns that the finding is about."""
        return self.reading.columns


class SameAction(ReadingFinding, check="columns", status="pass"):
    """The reading leads to the same action, with a similar estimate."""


class PairingNotUsed(ReadingFinding, check="columns", status="pass"):
    """The column explains the reward, but its values are not balanced blocks, so it may be an outcome."""


class ClusteringNotNeeded(ReadingFinding, check="columns", status="pass"):
    """The cluster-robust variance is no larger than the one in use."""


class ReadingsSkipped(ReadingFinding, check="screen", status="warn"):
    """The limit on further passes was reached before the columns of `reading` were analysed."""


@dataclasses.dataclass(frozen=True)
class ClusteringUsed(ReadingFinding, check="clusters", status="warn"):
    """The result has the cluster-robust variance, whose interval is `width_ratio` times as wide."""

    width_ratio: float


class PairingUsed(ReadingFinding, check="pairs", status="pass"):
    """The result compares arms within the values of a column."""


@dataclasses.dataclass(frozen=True)
class ReadingsDisagree(ReadingFinding, check="columns", status="warn"):
    """The reading leads to the same action, but its estimate is outside the interval in use.

    Attributes:
        baseline: The result without `reading`.
        alternative: The result with it. None if the log cannot be analysed in that way.
        time_column: The inferred time column that `reading` replaces, if any.
        error: The reason why there is no `alternative`, if the options were rejected.
    """

    baseline: ReadingResult
    alternative: ReadingResult | None
    time_column: str | None = None
    error: str = ""

    @property
    @override
    def columns(self) -> tuple[str, ...]:
        if self.reading.replaces_time and self.time_column is not None:
            return (*self.reading.columns, self.time_column)
        return self.reading.columns


class AmbiguousReading(ReadingsDisagree, check="split", status="fail"):
    """The decision depends on whether the reading is right, which the data cannot show."""
