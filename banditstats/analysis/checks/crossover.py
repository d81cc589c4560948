"""The finding that units change arms by design, and its text."""

import dataclasses

from banditstats.analysis.checks.findings import Check
from banditstats.analysis.checks.messages import format_check


@dataclasses.dataclass(frozen=True)
class PlannedCrossover(Check, check="units", status="pass"):
    """Units were in several arms in the pattern of a paired test, a crossover or a stepped wedge."""

    column: str
    unit_count: int
    crossover_count: int


@format_check.register
def _format_planned_crossover(check: PlannedCrossover) -> str:
    return (
        f"{check.crossover_count:,} of {check.unit_count:,} units in {check.column} saw several arms, as in a"
        " crossover or a staggered rollout, so each is compared with itself. That assumes that an arm has no"
        " effect after a unit leaves it."
    )
