"""The query behind every analysis: sums by experiment, segment, arm and time bin."""

import math
from collections.abc import Collection, Mapping, Sequence

import numpy as np

from banditstats.arrays import Array
from banditstats.data.aggregation.cells import (
    CellTable,
    build_cell_table,
    build_series_keys,
    encode_blocks,
    index_arms,
    list_group_keys,
    rank_bins,
)
from banditstats.data.aggregation.clusters import ClusterLimits, ClusterQuery
from banditstats.data.aggregation.metric_vectors import (
    INVERSE_PROPENSITY_SQL,
    build_product_sum_sql,
    build_row_vector,
    build_unit_vector,
    fill_null_sums,
)
from banditstats.data.aggregation.preprocessing import PreparedLog
from banditstats.data.aggregation.statistics import (
    AggregationSpec,
    CellClusters,
    ClusterKey,
    PropensityStatistics,
    SufficientStatistics,
    UnitCounts,
    Weighting,
)
from banditstats.data.aggregation.time_binning import MAX_CELLS, TimeBinning, assign_bins
from banditstats.data.aggregation.units import UnitRollup, build_unit_key_sql
from banditstats.data.grouped_query import GroupedQuery

_TYPICAL_SUMS_PER_CELL = 32  # with more, a pass gets proportionally fewer cells
_MIN_MAX_CELLS = 1_000
_MAX_CELLS_PER_SERIES = 20_000  # of one arm of one group

# The conditions behind the fields of `UnitCounts`. A unit in k arms has k rows, which each count 1/k.
_UNIT_CONDITIONS = {
    "total": "true",
    "returning": "trial_count > 1 OR arm_count > 1",
    "crossover": "arm_count > 1",
    "sequential": "is_sequential = 1 AND unit_trials >= 4",
}


class AggregationQuery:
    """The SQL of one pass over a log, and the conversion of its result to sufficient statistics."""

    def __init__(self, log: PreparedLog, spec: AggregationSpec, *, has_missing_units: bool = True) -> None:
        self.cluster_limits = ClusterLimits()
        self._has_missing_units = has_missing_units
        self._log = log
        self._spec = spec
        self._schema = log.source.schema
        self._has_aggregated_rows = self._schema.trials is not None and not spec.by_unit
        self._counts_units = spec.by_unit and not (spec.by_segment or spec.clusters)
        self._vectors = {
            inputs: build_row_vector(log, inputs, f"metric_{index}")
            for index, inputs in enumerate(spec.inputs)
        }
        self._rollup = None
        if spec.by_unit:
            self._rollup = UnitRollup(
                log.relation,
                list_group_keys(self._schema, by_segment=spec.by_segment),
                counts_arms=self._counts_units,
                has_missing_units=has_missing_units,
            )
            self._vectors = {
                inputs: build_unit_vector(vector, self._rollup.add_sum, spec.weighting)
                for inputs, vector in self._vectors.items()
            }

    @property
    def max_cells(self) -> int:
        """The number of cells that keeps the result's memory bounded."""
        sums_per_cell = sum(vector.dimension**2 for vector in self._vectors.values())
        max_cells = MAX_CELLS * _TYPICAL_SUMS_PER_CELL // max(sums_per_cell, _TYPICAL_SUMS_PER_CELL)
        return max(max_cells, _MIN_MAX_CELLS)

    @property
    def max_cells_per_block(self) -> int:
        """The part of `max_cells` that each block may take, so that all together stay near that limit."""
        counts = self._log.source.sample_profile.distinct_counts
        block_count = math.prod(max(counts[field.alias], 1) for field in self._schema.strata)
        return max(self.max_cells // block_count, _MIN_MAX_CELLS)

    def _compute_width_factor(self) -> float:
        """Return the power of two by which bins must widen for all segments together to fit `max_cells`."""
        if not self._spec.by_segment:
            return self.cluster_limits.width_factor
        counts = self._log.source.sample_profile.distinct_counts
        series_count = counts["arm"] * self._log.group_count
        factor = max(series_count * _MAX_CELLS_PER_SERIES / self.max_cells, self.cluster_limits.width_factor)
        return 2.0 ** math.ceil(math.log2(factor))

    def build_keys(self, binning: TimeBinning) -> dict[str, str]:
        """Return the SQL of the grouping keys, by name."""
        keys = build_series_keys(self._schema, by_segment=self._spec.by_segment)
        if block_sql := self._log.relation.block_sql:
            keys["block"] = "block" if self._rollup else block_sql
        if self._log.source.has_time:
            keys["time_bin"] = binning.build_key_sql(self._compute_width_factor())
        return keys

    def _build_propensity_aggregates(self) -> dict[str, str]:
        if self._has_aggregated_rows:
            trial_count = "sum(CASE WHEN propensity IS NOT NULL THEN trials END)"
            propensity = "CASE WHEN trials > 0 THEN propensity END"
            factors = ["trials"]
        else:
            trial_count = "count(propensity)"
            propensity = "propensity"
            factors = []
        aggregates = {
            "propensity_count": trial_count,
            "min_propensity": f"min({propensity})",
            "max_propensity": f"max({propensity})",
            "max_propensity_below_one": f"max(CASE WHEN propensity < 1 THEN {propensity} END)",
        }
        if Weighting.INVERSE_PROPENSITY in self._spec.weighting:
            factors.append(INVERSE_PROPENSITY_SQL)
            aggregates["inverse_propensity_sum"] = build_product_sum_sql(*factors)
            aggregates["inverse_propensity_square_sum"] = build_product_sum_sql(
                *factors, INVERSE_PROPENSITY_SQL
            )
        return aggregates

    def build_aggregates(self) -> dict[str, str]:
        """Return the SQL of the aggregates, by name."""
        aggregates = {"trial_count": "sum(trials)" if self._has_aggregated_rows else "count(*)"}
        if self._log.source.has_time:
            aggregates |= {"min_time": "min(instant)", "max_time": "max(instant)"}
        if self._schema.has_propensity:
            aggregates |= self._build_propensity_aggregates()
        for vector in self._vectors.values():
            aggregates |= vector.build_aggregates(self._spec.weighting)
        if self._counts_units:
            for name, condition in _UNIT_CONDITIONS.items():
                aggregates[f"{name}_units"] = f"sum(CASE WHEN {condition} THEN 1 / arm_count END)"
            aggregates["unit_impurity"] = "sum(trial_count * (1 - trial_count / unit_trials))"
        return aggregates

    def _build_cluster_sql(self, key: ClusterKey) -> str:
        """Return SQL for the cluster of a trial."""
        if key.sql == "unit" and self._rollup:
            return "unit_key"
        if key.sql == "unit":
            return build_unit_key_sql(self._log.relation, has_missing_units=self._has_missing_units)
        label = f"coalesce(({key.sql})::VARCHAR, '')"
        return self._rollup.add_label("cluster_label", label) if self._rollup else label

    def _aggregate_clusters(self, keys: Mapping[str, str], key: ClusterKey) -> dict[str, Array]:
        query = ClusterQuery(
            keys, self.build_aggregates(), self._build_cluster_sql(key), self.cluster_limits.group_count
        )
        if self._rollup:
            return self._rollup.aggregate(query)
        return query.name_columns(
            self._log.relation.run_query(query.by_id.build_sql, query.build_second_stage)
        )

    def run(self, binning: TimeBinning) -> CellTable:
        """Run the pass on a log that has been validated."""
        keys = self.build_keys(binning)
        if self._spec.clusters:
            columns = self._aggregate_clusters(keys, self._spec.clusters)
        elif self._rollup is None:
            columns = self._log.relation.aggregate(keys, self.build_aggregates())
        else:
            columns = self._rollup.aggregate(GroupedQuery(keys, self.build_aggregates()))
        return build_cell_table(columns, self._schema)

    def _read_propensities(self, columns: Mapping[str, Array]) -> PropensityStatistics:
        zeros = np.zeros(len(columns["propensity_count"]))
        return PropensityStatistics(
            trial_counts=fill_null_sums(columns["propensity_count"]),
            minimum=columns["min_propensity"],
            maximum=columns["max_propensity"],
            max_below_one=columns["max_propensity_below_one"],
            inverse_sums=fill_null_sums(columns.get("inverse_propensity_sum", zeros)),
            inverse_square_sums=fill_null_sums(columns.get("inverse_propensity_square_sum", zeros)),
        )

    def _read_unit_counts(self, table: CellTable) -> UnitCounts:
        def sum_by_group(name: str) -> Array:
            return np.bincount(table.group_index, fill_null_sums(table.columns[name]), len(table.groups))

        counts = {name: sum_by_group(f"{name}_units").round().astype(int) for name in _UNIT_CONDITIONS}
        return UnitCounts(**counts, impurity=sum_by_group("unit_impurity"))

    def read_statistics(
        self, table: CellTable, binning: TimeBinning, required_arms: Sequence[Collection[str]]
    ) -> SufficientStatistics:
        """Return the statistics in `table`, whose cells must each lie within one bin of `binning`.

        `required_arms` has, for each group, the arms that it must have even without trials.
        """
        columns = table.columns
        arms, arm_index = index_arms(table, required_arms)
        no_times = np.full(len(arm_index), np.nan)
        min_time = columns.get("min_time", no_times)
        widths = np.array([binning.widths.get(group.experiment, 0) for group in table.groups])
        cell_widths = widths[table.group_index] * self._compute_width_factor()
        bins = assign_bins(binning.encoding.to_seconds(min_time), cell_widths)
        metrics = {}
        for inputs, vector in self._vectors.items():
            knots = self._log.thresholds[inputs[0]].get_table(table.groups) if inputs[0].quantile else None
            metrics[inputs] = vector.read_statistics(columns, knots, self._spec.weighting)
        return SufficientStatistics(
            groups=table.groups,
            arms=arms,
            group_index=table.group_index,
            arm_index=arm_index,
            bin_index=rank_bins(table.group_index, bins),
            min_time=min_time,
            max_time=columns.get("max_time", no_times),
            trial_counts=fill_null_sums(columns["trial_count"]),
            metrics=metrics,
            propensities=self._read_propensities(columns) if self._schema.has_propensity else None,
            is_by_unit=self._spec.by_unit,
            unit_counts=self._read_unit_counts(table) if self._counts_units else None,
            blocks=encode_blocks(columns["block"]) if "block" in columns else None,
            weighting=self._spec.weighting,
            clusters=self._spec.clusters
            and CellClusters(columns["cluster"].astype(int), self._spec.clusters),
        )
