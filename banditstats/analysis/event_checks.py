"""The findings on the event join, for the calls that estimate a value from matured units."""

import dataclasses
from collections.abc import Sequence

from banditstats import formatting as fmt
from banditstats.analysis.checks.findings import Check
from banditstats.analysis.checks.join import check_join
from banditstats.analysis.checks.messages import format_check
from banditstats.analysis.exposure.findings import UnsettledEffect
from banditstats.data.events.report import JoinReport


@dataclasses.dataclass(frozen=True)
class PendingUnits(Check, check="window", status="warn"):
    """Units whose window is still open are left out."""

    pending_count: int
    unit_count: int


class UnequalObservation(Check, check="window", status="warn"):
    """The reward has no window, so units that were assigned later had less time."""


@dataclasses.dataclass(frozen=True)
class SpeedDependentValue(Check, check="window", status="fail"):
    """The reward has no window, and one arm's rewards arrive sooner than another's."""

    effect: UnsettledEffect


@format_check.register
def _format_pending_units(check: PendingUnits) -> str:
    return (
        f"The window is still open for {check.pending_count:,} of"
        f" {fmt.format_count(check.unit_count, 'unit')}, which are left out."
    )


@format_check.register
def _format_unequal_observation(check: UnequalObservation) -> str:
    return (
        "There is no window, so events count until the log ends, and recent units have had less time."
        " Name a window to give every unit the same time."
    )


@format_check.register
def _format_speed_dependent_value(check: SpeedDependentValue) -> str:
    return format_check(check.effect)


def has_unequal_observation(report: JoinReport | None) -> bool:
    """Return whether some reward counts timed events without a window, for units of different ages."""
    if report is None or not report.has_times or report.assignment_span is None:
        return False
    first_time, last_time = report.assignment_span
    return first_time < last_time and any(maturity.window is None for maturity in report.inputs.values())


def check_events(report: JoinReport | None, analysis_checks: Sequence[Check] = ()) -> list[Check]:
    """Return the findings on a join, if there was one. `analysis_checks` are those of `analyze` on it."""
    join_check = check_join(report)
    if report is None or join_check is None:
        return []
    checks = [join_check]
    if report.open_window_unit_count:
        checks.append(PendingUnits(report.open_window_unit_count, report.unit_count))
    elif has_unequal_observation(report):
        effects = (check for check in analysis_checks if isinstance(check, UnsettledEffect))
        checks.append(next(map(SpeedDependentValue, effects), UnequalObservation()))
    return checks
