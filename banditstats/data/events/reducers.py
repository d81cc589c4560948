"""Each input as SQL: which of a unit's events count, how they are reduced, and when the value is final."""

from typing import NamedTuple

from banditstats.data import sql
from banditstats.data.events.report import AgeWindow
from banditstats.data.events.survey import SurveyedTable
from banditstats.data.events.table_selection import list_named_events
from banditstats.data.events.timing import floor_to_day
from banditstats.metrics.events import EventInput


class JoinedTable(NamedTuple):
    """A table of events, and how its times relate to the assignments'.

    Attributes:
        survey: The events.
        is_comparable: Whether both tables have a time column. If not, every event has the age 0.
        is_cut_to_days: Whether both times are floored to days, since only one has a time of day.
        observation_end: The latest time by which a window may end and be closed. None closes none.
    """

    survey: SurveyedTable
    is_comparable: bool
    is_cut_to_days: bool
    observation_end: float | None

    def build_time_sql(self, time: str) -> str:
        """Return SQL for the column `time` at the resolution at which it is compared."""
        return floor_to_day(time) if self.is_cut_to_days else time

    def build_age_sql(self, origin: str = "assigned_at") -> str:
        """Return SQL for the time from the unit's column `origin` to an event."""
        has_origin = self.is_comparable or origin != "assigned_at"
        if not has_origin or self.survey.table.time_field is None:
            return "0"
        return f"{self.build_time_sql('occurred_at')} - {self.build_time_sql(origin)}"


class Reducer(NamedTuple):
    """One column of the table of units.

    Attributes:
        name: The name of the column.
        source: The selection of events and their reduction.
        table: The table that it reads.
        value_alias: The column of an event's value, if it reads one.
        window: None counts all events from the assignment on.
        needs_trigger: Whether only triggered units have a value, with ages measured from `triggered_at`.
    """

    name: str
    source: EventInput
    table: JoinedTable
    value_alias: str | None
    window: AgeWindow | None
    needs_trigger: bool = False

    @property
    def _origin(self) -> str:
        # A look-back from the trigger would reach past the assignment, and so depend on the arm.
        return "triggered_at" if self.needs_trigger and not self.source.looks_back else "assigned_at"

    @property
    def origin_sql(self) -> str:
        """SQL for the time from which a unit's ages are measured."""
        return self.table.build_time_sql(self._origin)

    @property
    def age_sql(self) -> str:
        """SQL for the age of a matched event."""
        return self.table.build_age_sql(self._origin)

    @property
    def has_value_sql(self) -> str:
        """SQL, never NULL, for whether a unit's value is final."""
        is_closed = self.is_closed_sql
        return f"(triggered_at IS NOT NULL AND {is_closed})" if self.needs_trigger else is_closed

    @property
    def closing_age(self) -> float | None:
        """The age at which the value is final. None if no unit is ever pending."""
        return self.window.end if self.window and self.window.end > 0 else None

    @property
    def is_closed_sql(self) -> str:
        """SQL, never NULL, for whether a unit's window has ended by the end of observation."""
        if self.closing_age is None:
            return "true"
        if self.table.observation_end is None:
            return "false"
        latest_origin = sql.format_double(self.table.observation_end - self.closing_age)
        return f"coalesce({self.origin_sql} <= {latest_origin}, false)"

    @property
    def is_selected_sql(self) -> str:
        """SQL for whether a matched event counts."""
        return self._build_is_selected_sql(list_named_events(self.source))

    def _build_is_selected_sql(self, event_names: tuple[str, ...]) -> str:
        in_window = self.window.build_condition_sql(self.age_sql) if self.window else f"{self.age_sql} >= 0"
        return f"event IN ({sql.quote_literals(event_names)}) AND {in_window}" if event_names else in_window

    def list_aggregates(self) -> list[str]:
        """Return the aggregates of a unit's matched events that the value needs.

        For a funnel, they are the earliest time of its first step and the latest time of its last.
        """
        if steps := self.source.steps:
            return [
                f"min(CASE WHEN {self._build_is_selected_sql(steps[:1])} THEN occurred_at END)",
                f"max(CASE WHEN {self._build_is_selected_sql(steps[-1:])} THEN occurred_at END)",
            ]
        if self.value_alias is None:
            return [sql.count_where(self.is_selected_sql)]
        function = "count" if self.source.reduction in ("count", "values") else "sum"
        return [f"{function}(CASE WHEN {self.is_selected_sql} THEN {self.value_alias} END)"]
