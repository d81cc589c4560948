"""The findings on switchbacks, reassigned units and coarse times. `time_messages` has their text."""

import dataclasses

from banditstats.analysis.checks.findings import Check
from banditstats.analysis.reassignment import Reassignment
from banditstats.stats.block_layout import BlockLayout


@dataclasses.dataclass(frozen=True)
class SwitchbackBlocks(Check, check="switchback", status="pass"):
    """All traffic, or all of a region, was in one arm at a time.

    Attributes:
        block_count: In all regions together.
        block_length: In seconds if `is_dated`, and otherwise in steps.
        is_dated: Whether the times are dates.
        layout: The strata and the clusters of the blocks.
        region_columns: The columns whose values were switched separately.
        washout: The time after each switch that is left out, or None.
        washout_row_count: The rows in that time.
    """

    block_count: int
    block_length: float
    is_dated: bool
    layout: BlockLayout
    region_columns: list[str]
    washout: float | None
    washout_row_count: int


class RecurringSchedule(SwitchbackBlocks, check="switchback", status="warn"):
    """Each time of day, or each weekday, always had the same arm."""


@dataclasses.dataclass(frozen=True)
class UnequalBlockTraffic(Check, check="per", status="warn"):
    """A switchback's blocks have more rows in one arm than in another, or differ in their winner by block."""

    arms: tuple[str, str]
    rows_per_block: tuple[float, float]


@dataclasses.dataclass(frozen=True)
class ReassignedUnits(Check, check="units", status="warn"):
    """Units mostly kept their arm while the allocation changed. `excluded_trials` have no first arm."""

    column: str
    reassignment: Reassignment
    excluded_trials: float = 0


@dataclasses.dataclass(frozen=True)
class CoarseTimes(Check, check="scatter", status="warn"):
    """The allocation may have moved within the log's dates, so the interval is wider by `widening`."""

    widening: float
