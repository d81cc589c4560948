"""The pass whose cells are also split by cluster, and the limits that bound its result."""

from collections.abc import Mapping, Sequence
from typing import NamedTuple

import numpy as np

from banditstats.arrays import Array
from banditstats.data.aggregation.statistics import ClusterKey, SufficientStatistics
from banditstats.data.aggregation.time_binning import TimeBinning, assign_bins
from banditstats.data.grouped_query import GroupedQuery

MAX_CLUSTER_CELLS = 400_000  # the jackknife of this many takes about half a second
MAX_CLUSTER_GROUPS = 500  # with this many, the jackknife's standard error is itself accurate to 3%
_MIN_CLUSTER_GROUPS = 50
_MIN_BINS = 32  # of one arm of one block; longer time strata would let drift bias a ramp


class ClusterLimits(NamedTuple):
    """How a pass by cluster is coarsened. The default changes nothing.

    Attributes:
        width_factor: The power of two by which time bins widen.
        group_count: An experiment with more clusters has them merged into this many groups. Groups of
            independent clusters are independent too, so the jackknife stays valid.
    """

    width_factor: float = 1
    group_count: int | None = None


def choose_cluster_limits(
    rows: SufficientStatistics, binning: TimeBinning, key: ClusterKey, max_cells: int
) -> ClusterLimits:
    """Return limits under which splitting the cells of `rows` by cluster gives about `max_cells` at most."""
    series_codes = rows.compute_series_offsets()[rows.group_index] + rows.arm_index
    if rows.blocks:
        series_codes = series_codes * len(rows.blocks.labels) + rows.blocks.indices
    _, series_index = np.unique(series_codes, return_inverse=True)
    seconds = np.nan_to_num(binning.encoding.to_seconds(rows.min_time))
    widths = np.array([binning.widths.get(group.experiment, 0) for group in rows.groups])[rows.group_index]
    order = np.lexsort((seconds, series_index))
    starts_series = np.diff(series_index[order], prepend=-1) != 0

    def count_cells(width_factor: float) -> int:
        bins = assign_bins(seconds, widths * width_factor)[order]
        return int((starts_series | (np.diff(bins, prepend=0) != 0))[widths[order] > 0].sum())

    target_count = max(max_cells // MAX_CLUSTER_GROUPS, _MIN_BINS * int(starts_series.sum()))
    width_factor = 1.0
    while (cell_count := count_cells(width_factor)) > target_count:
        width_factor *= 2
    if key.has_effects:  # a group's effect would not stand for those of its clusters
        return ClusterLimits(width_factor)
    group_count = max_cells // max(cell_count, int(starts_series.sum()))
    return ClusterLimits(width_factor, min(max(group_count, _MIN_CLUSTER_GROUPS), MAX_CLUSTER_GROUPS))


def _build_merge_sql(aggregate: str, column: str) -> str:
    """Return the aggregate that combines partial results of `aggregate`, which are in `column`."""
    function = aggregate.partition("(")[0]
    return f"{function if function in ('min', 'max') else 'sum'}({column})"


class ClusterQuery:
    """A grouped query in two stages: by the cluster's id, and then by its number within its experiment.

    Ids never leave the database, and the second stage also merges the results of several files.
    """

    def __init__(
        self,
        keys: Mapping[str, str],
        aggregates: Mapping[str, str],
        cluster_sql: str,
        group_count: int | None,
    ) -> None:
        """`keys` and `aggregates` are SQL by name. The result has those columns and "cluster"."""
        self.by_id = GroupedQuery({**keys, "cluster": cluster_sql}, aggregates, "arm IS NOT NULL")
        columns = self.by_id.column_names
        partition = f"PARTITION BY {columns['experiment']} " if "experiment" in keys else ""
        # The order of text is the same whichever type a format stores the ids in.
        self._number_sql = f"dense_rank() OVER ({partition}ORDER BY {columns['cluster']}::VARCHAR)"
        group_sql = f"cluster_number % {group_count}" if group_count else "cluster_number"
        self._by_number = GroupedQuery(
            {name: columns[name] for name in keys} | {"cluster": group_sql},
            {name: _build_merge_sql(aggregate, columns[name]) for name, aggregate in aggregates.items()},
        )

    def build_second_stage(self, by_id: str) -> str:
        """Return the query on `by_id`, the relation that the first stage gives."""
        return self._by_number.build_sql(
            f"(SELECT *, {self._number_sql} AS cluster_number FROM {by_id} AS ids)"
        )

    def build_sql(self, relation: str) -> str:
        """Return both stages as one query on `relation`."""
        return self.build_second_stage(f"({self.by_id.build_sql(relation)})")

    def name_columns(self, columns: Sequence[Array]) -> dict[str, Array]:
        """Return the second stage's result `columns` by name."""
        return self._by_number.name_columns(columns)
