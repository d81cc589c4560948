"""The check on the join of events to assignments, with its findings and their text."""

import dataclasses

from banditstats import formatting as fmt
from banditstats.analysis.checks.findings import Check
from banditstats.analysis.checks.messages import format_check
from banditstats.analysis.messages.times import format_time
from banditstats.data.events.report import JoinReport


@dataclasses.dataclass(frozen=True)
class EventsJoined(Check, check="join", status="pass"):
    """Events were matched to assignments."""

    report: JoinReport


class LateRowsExcluded(EventsJoined, check="join", status="pass"):
    """Rows after `as_of` were left out, as requested."""

    reports_exclusions = True


class EventsPartlyJoined(EventsJoined, check="join", status="warn"):
    """Some assignments or events could not be used, or are absent or imprecise."""


def _count_unused_early_events(report: JoinReport) -> int:
    """Return the events before assignment, or 0 if a window looks back, since they are then expected."""
    looks_back = any(maturity.window and maturity.window.start < 0 for maturity in report.inputs.values())
    return 0 if looks_back else report.early_event_count


def _list_caveats(report: JoinReport) -> list[str]:
    """Return a sentence for each fact about the events that can change the result, apart from exclusions."""
    sentences = []
    if report.absent_events:
        sentences.append(
            f"No {fmt.format_list(map(repr, report.absent_events))} event has occurred yet, so the count is"
            " 0. Check its name and its logging."
        )
    if report.empty_tables:
        sentences.append(f"There are no events in {fmt.format_list(report.empty_tables)} yet.")
    if report.outlier_event_count and report.observation_end is not None:
        observation_end = format_time(report.observation_end, is_dated=report.is_dated)
        sentences.append(
            f"Observation is taken to end on {observation_end}, although"
            f" {fmt.format_count(report.outlier_event_count, 'event')} came far later. Correct those times,"
            " or give the end with as_of."
        )
    if report.date_cut_tables:
        sentences.append(
            "Either the assignments or some events have dates only, so both times were cut to days."
            " An event on the day of assignment counts, even if it came first."
        )
    return sentences


@format_check.register
def _format_events_joined(check: EventsJoined) -> str:
    report = check.report
    qualifier = " that meets where" if report.filter_report else ""
    exclusions = [
        (_count_unused_early_events(report), "event", "{} before assignment"),
        (report.untimed_event_count, "event", "{} with no time"),
        (report.unmatched_id_count, "id", "the events of {} with no assignment" + qualifier),
        (report.unassigned_row_count, "assignment", "{} with no arm or no id"),
        (report.tied_unit_count, "unit", "{} first seen in two arms at once"),
        (report.late_assignment_count, "assignment", "{} after as_of"),
        (report.late_event_count, "event", "{} after as_of"),
    ]
    phrases = [
        template.format(fmt.format_count(count, noun)) for count, noun, template in exclusions if count
    ]
    text = f"Events were summed for {fmt.format_count(report.unit_count, 'unit')}."
    if phrases:
        text += f" Left out: {fmt.format_list(phrases, len(phrases))}."
    return " ".join([text, *_list_caveats(report)])


def check_join(report: JoinReport | None) -> Check | None:
    """Return the finding on a join of events to assignments, if there was one."""
    if report is None:
        return None
    if (
        report.tied_unit_count
        or _count_unused_early_events(report)
        or report.untimed_event_count
        # The units that `where` leaves out have events too.
        or (report.unmatched_id_count and not report.filter_report)
        or report.unassigned_row_count
        or _list_caveats(report)
    ):
        return EventsPartlyJoined(report)
    if report.late_assignment_count or report.late_event_count:
        return LateRowsExcluded(report)
    return EventsJoined(report)
