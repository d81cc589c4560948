"""The passes over a log that an analysis can ask for."""

import dataclasses
import logging
from collections.abc import Collection, Mapping, Sequence
from typing import NamedTuple

import numpy as np

from banditstats.arrays import Array
from banditstats.data.aggregation.bin_search import choose_binning, estimate_binning
from banditstats.data.aggregation.cells import CellTable, build_cell_table
from banditstats.data.aggregation.clusters import MAX_CLUSTER_CELLS, ClusterLimits, choose_cluster_limits
from banditstats.data.aggregation.duplicate_rows import DuplicateSearch
from banditstats.data.aggregation.expected_assignments import (
    build_assignment_aggregates,
    read_expected_assignments,
)
from banditstats.data.aggregation.preprocessing import PreparedLog, prepare_log
from banditstats.data.aggregation.query import AggregationQuery
from banditstats.data.aggregation.statistics import (
    AggregationSpec,
    ClusterKey,
    ExperimentProfile,
    GroupKey,
    SufficientStatistics,
)
from banditstats.data.aggregation.time_binning import TimeBinning
from banditstats.data.aggregation.units import UniqueUnitProof
from banditstats.data.aggregation.unobserved import (
    build_reward_count_aggregates,
    has_unobserved_rewards,
    read_reward_counts,
)
from banditstats.data.aggregation.validation import validate_experiments
from banditstats.data.relation import IngestReport, LogRelation
from banditstats.data.schema.fields import Schema
from banditstats.data.sql import count_where
from banditstats.metrics.inputs import MetricInputs

logger = logging.getLogger(__name__)


class LogProfile(NamedTuple):
    """The result of the first pass, which validates every row.

    Attributes:
        log: The rows, for further passes.
        report: What was left out of the whole log.
        time_binning: The bins that every pass uses.
        experiments: The statistics with a row as a trial.
        has_missing_units: Whether some rows may lack a unit id.
    """

    log: PreparedLog
    report: IngestReport
    time_binning: TimeBinning
    experiments: ExperimentProfile
    has_missing_units: bool


def _build_completeness_aggregates(schema: Schema) -> dict[str, str]:
    aggregates = {}
    if schema.unit:
        aggregates["filled_unit"] = "count(unit)"
    if schema.has_propensity and schema.trials:
        aggregates["missing_propensity"] = count_where("propensity IS NULL AND trials > 0")
    return aggregates


def _count_missing_propensities(schema: Schema, columns: Mapping[str, Array]) -> Array:
    if not schema.has_propensity:
        return np.zeros_like(columns["row_count"])
    if schema.trials:
        return columns["missing_propensity"]
    return np.asarray(columns["row_count"] - columns["propensity_count"])


def _read_statistics(
    query: AggregationQuery,
    log: PreparedLog,
    table: CellTable,
    binning: TimeBinning,
    required_arms: Sequence[Collection[str]],
) -> SufficientStatistics:
    statistics = query.read_statistics(table, binning, required_arms)
    return dataclasses.replace(statistics, has_unobserved_trials=has_unobserved_rewards(log.source))


def profile_log(
    relation: LogRelation, inputs: tuple[MetricInputs, ...], planned_arms: Collection[str] = ()
) -> LogProfile:
    """Validate every row, choose the time bins and sum the rows. `planned_arms` are in every experiment."""
    schema = relation.schema
    log = prepare_log(relation, inputs)
    query = AggregationQuery(log, AggregationSpec(inputs))
    unique_units = UniqueUnitProof(relation)
    aggregates = (
        query.build_aggregates()
        | build_reward_count_aggregates(relation)
        | _build_completeness_aggregates(schema)
        | build_assignment_aggregates(schema)
    )
    binning = estimate_binning(relation, query.max_cells_per_block)
    while True:
        logger.info("Validating and aggregating all rows")
        duplicate_search = DuplicateSearch(relation, query.max_cells, has_unique_units=unique_units.holds)
        keys = query.build_keys(binning) | duplicate_search.build_keys()
        result, report = log.relation.validate_and_aggregate(
            keys, aggregates | unique_units.build_aggregates()
        )
        if not unique_units.verify(result):
            logger.info("Some unit ids may repeat, so the pass must also search for duplicate rows")
            continue
        table = build_cell_table(result, schema)
        queried_binning = binning
        binning, is_resolved = choose_binning(relation, table, query.max_cells_per_block)
        if is_resolved or binning == queried_binning:
            break
        logger.info("The estimated time bins were too wide")

    columns = table.columns
    statistics = _read_statistics(query, log, table, binning, [planned_arms for _ in table.groups])
    reward_counts = read_reward_counts(relation, columns)
    experiments = ExperimentProfile(
        statistics=statistics,
        row_counts=columns["row_count"],
        filled_counts=reward_counts.filled_counts,
        missing_propensity_counts=_count_missing_propensities(schema, columns),
        assignments=read_expected_assignments(relation, table),
        duplicates=duplicate_search.count_duplicates(table, statistics),
        has_unique_units=unique_units.holds,
        pending_counts=reward_counts.pending_counts,
    )
    validate_experiments(relation, experiments)
    has_missing_units = schema.unit is None or bool((columns["filled_unit"] < columns["row_count"]).any())
    return LogProfile(log, report, binning, experiments, has_missing_units)


def _limit_clusters(profile: LogProfile, key: ClusterKey, max_cells: int) -> ClusterLimits:
    """Return the limits of a pass by cluster. A short log needs none, since each cell has a row."""
    rows = profile.experiments.statistics
    # The cells of the reference arm are repeated for each other arm.
    max_cells = min(max_cells, MAX_CLUSTER_CELLS) * 2 // max(2, *map(len, rows.arms))
    if profile.experiments.row_counts.sum() <= max_cells:
        return ClusterLimits()
    return choose_cluster_limits(rows, profile.time_binning, key, max_cells)


def aggregate_log(
    profile: LogProfile, spec: AggregationSpec, groups: Sequence[GroupKey] | None = None
) -> SufficientStatistics:
    """Run a further pass over a validated log.

    The result has exactly `groups`, or by default the groups that have rows. Each group has all the arms of
    its experiment.
    """
    logger.info(
        "Aggregating again with by_unit=%s, weighting=%s, by_segment=%s, clusters=%s",
        spec.by_unit,
        spec.weighting,
        spec.by_segment,
        spec.clusters,
    )
    query = AggregationQuery(profile.log, spec, has_missing_units=profile.has_missing_units)
    if spec.clusters:
        query.cluster_limits = _limit_clusters(profile, spec.clusters, query.max_cells)
    table = query.run(profile.time_binning)
    if groups is not None:
        table = table.expand_groups(groups)
    experiments = profile.experiments.statistics
    arms = {
        group.experiment: labels for group, labels in zip(experiments.groups, experiments.arms, strict=True)
    }
    return _read_statistics(
        query, profile.log, table, profile.time_binning, [arms[group.experiment] for group in table.groups]
    )
