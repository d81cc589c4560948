"""What the event join returns about each of its inputs."""

from collections.abc import Mapping
from typing import NamedTuple

from banditstats.data import sql
from banditstats.data.filtering.report import FilterReport
from banditstats.metrics.events import Reduction


class TimeSpan(NamedTuple):
    """The earliest and the latest of some times, in seconds or steps."""

    first: float
    last: float


class AgeWindow(NamedTuple):
    """The ages at which events count. An age is the time since assignment, in seconds or steps.

    Attributes:
        start: The lowest age that counts.
        end: The upper bound of the ages.
        includes_end: Whether an event at the age `end` counts.
    """

    start: float
    end: float
    includes_end: bool

    def build_condition_sql(self, age: str) -> str:
        """Return SQL for whether the expression `age` is inside the window."""
        operator = "<=" if self.includes_end else "<"
        return f"{age} >= {sql.format_double(self.start)} AND {age} {operator} {sql.format_double(self.end)}"


class InputMaturity(NamedTuple):
    """For how many units the window of one input has closed. Times are in seconds or steps.

    Attributes:
        window: None if all events from the assignment on count, so that no unit is pending.
        matured_count: The units that have a value.
        pending_count: The units whose window is open, and whose value is NULL.
        next_maturity_time: When the first open window closes. None if there is none.
        last_maturity_time: When the last one does.
        observation_end: The end of observation of the input's table.
    """

    window: AgeWindow | None
    matured_count: int
    pending_count: int
    next_maturity_time: float | None
    last_maturity_time: float | None
    observation_end: float | None


class MatchedEvents(NamedTuple):
    """The events of one input as SQL, for statistics that are not functions of the units' totals.

    Attributes:
        events: The relation of the matured units' events inside the window, with the columns of `units`,
            `age` and `event_value`. Each query on it repeats the join.
        units: The relation of all units, with `key_list`, `arm`, `assigned_at` and the attributes' aliases.
        key_list: The comma-separated columns that identify a unit.
        reduction: How the table of units reduces these events.
    """

    events: str
    units: str
    key_list: str
    reduction: Reduction


class JoinReport(NamedTuple):
    """What the event join did with the assignments and the events.

    Attributes:
        unit_column: The name of the unit column.
        unit_count: The number of assigned units.
        crossover_unit_count: Units with several arms. The first assignment counts.
        tied_unit_count: Of those, the units whose earliest rows have different arms. They are excluded.
        early_event_count: Events before their unit's assignment that no look-back window counts.
        untimed_event_count: Events without a time.
        unmatched_id_count: Ids among the events that match no unit.
        open_window_unit_count: Units that are pending for at least one input.
        unassigned_row_count: Rows of a separate table of assignments that lack an arm or a unit.
        filter_report: What `where` left out of the assignments.
        inputs: The maturity of each column that comes from the events, by its name.
        observation_end: `as_of`, or else the time of the latest event that is no outlier, if there is one.
        has_as_of: Whether `as_of` was given.
        is_dated: Whether the times are Unix seconds, and not steps.
        has_times: Whether the assignments and all tables of events have a time column.
        late_assignment_count: Assignments after `as_of`. They are excluded.
        late_event_count: Events after `as_of`. They are excluded.
        outlier_event_count: Events long after `observation_end`. They count, but close no window.
        absent_events: The named events that have not occurred, and the columns that have no value yet.
        empty_tables: The names of the tables of events that have no rows.
        date_cut_tables: The names of those whose times, and the assignments', were floored to days.
        assignment_span: The times of the first and the last unit's assignment.
        age_inputs: The window of each column that holds a reward at an earlier age, by its name.
        trigger: The option `trigger`. The rewards of a unit without that event are NULL.
    """

    unit_column: str
    unit_count: int
    crossover_unit_count: int
    tied_unit_count: int
    early_event_count: int
    untimed_event_count: int
    unmatched_id_count: int
    open_window_unit_count: int
    unassigned_row_count: int = 0
    filter_report: FilterReport | None = None
    inputs: Mapping[str, InputMaturity] = {}
    observation_end: float | None = None
    has_as_of: bool = False
    is_dated: bool = False
    has_times: bool = False
    late_assignment_count: int = 0
    late_event_count: int = 0
    outlier_event_count: int = 0
    absent_events: tuple[str, ...] = ()
    empty_tables: tuple[str, ...] = ()
    date_cut_tables: tuple[str, ...] = ()
    assignment_span: TimeSpan | None = None
    age_inputs: Mapping[str, AgeWindow] = {}
    trigger: str | None = None
