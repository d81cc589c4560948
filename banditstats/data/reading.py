"""An alternative reading of a log: roles for columns that the caller's options left without one."""

import dataclasses
import datetime

from banditstats.data.names import normalize_name
from banditstats.data.options import LogOptions
from banditstats.data.schema.fields import Schema


@dataclasses.dataclass(frozen=True, kw_only=True)
class Reading:
    """Options that are added to the caller's. The default instance changes nothing.

    Attributes:
        strata: Further stratum columns.
        time: The column that replaces the log's time.
        ordered: Whether the row order replaces the log's time.
        cluster: The column that replaces the unit. If rows are first summed by unit, it groups those units.
        sum_units: Whether to sum the rows of each unit first.
        window: The window of the metrics on events that have none.
    """

    strata: tuple[str, ...] = ()
    time: str | None = None
    ordered: bool = False
    cluster: str | None = None
    sum_units: bool = False
    window: float | datetime.timedelta | None = None

    @property
    def columns(self) -> tuple[str, ...]:
        """The columns that get a role."""
        return (*self.strata, *(column for column in (self.time, self.cluster) if column is not None))

    @property
    def replaces_time(self) -> bool:
        """Whether the log's own time column, if any, loses its role."""
        return self.ordered or self.time is not None

    def combine(self, other: Reading) -> Reading:
        """Return a reading with the strata of both. For any other role, this one takes precedence."""
        timed = self if self.replaces_time else other
        return Reading(
            strata=tuple(dict.fromkeys((*self.strata, *other.strata))),
            time=timed.time,
            ordered=timed.ordered,
            cluster=self.cluster or other.cluster,
            sum_units=self.sum_units or other.sum_units,
            window=self.window or other.window,
        )

    def apply_before_join(self, options: LogOptions) -> LogOptions:
        """Return `options` with every role but the cluster, since the event join needs the original unit."""
        options = dataclasses.replace(
            options, strata=(*options.strata, *self.strata), sum_units=options.sum_units or self.sum_units
        )
        if self.window is not None:
            options = dataclasses.replace(options, window=self.window)
        if not self.replaces_time:
            return options
        return dataclasses.replace(options, time=self.time or False, ordered=self.ordered)

    def apply_cluster(self, options: LogOptions) -> LogOptions:
        """Return `options` with the cluster as the unit, unless they describe the input of the event join."""
        if self.cluster is None or options.needs_join:
            return options
        # A segment that is one cluster has a single arm, and so no comparison.
        segments = tuple(name for name in options.by if normalize_name(name) != normalize_name(self.cluster))
        return dataclasses.replace(options, unit=self.cluster, by=segments)


def pin_inferred_roles(options: LogOptions, schema: Schema) -> LogOptions:
    """Return `options` with the columns of `schema` named, so that a new role changes no inferred one."""
    return dataclasses.replace(
        options,
        arm=schema.arm.column,
        rewards=tuple(schema.rewards),
        find_reward=False,
        time=schema.timestamp.column if schema.timestamp else False,
        unit=schema.unit.column if schema.unit else False,
        count=schema.trials.column if schema.trials else False,
    )
