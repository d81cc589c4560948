"""Analyse simulated logs from their sums, skipping only the pass that would add up 100 million rows.

A test checks that this gives what `analyze` gives on the rows.
"""

import dataclasses
import functools
from collections.abc import Sequence

import numpy as np

from banditstats.analysis.batch import BatchAnalysis, BatchInput, LogContext, analyze_batch
from banditstats.analysis.design import infer_designs
from banditstats.analysis.settings import Settings
from banditstats.analysis.specs import MetricSpec
from banditstats.data.aggregation.statistics import (
    CellClusters,
    ClusterKey,
    ExperimentProfile,
    GroupKey,
    MetricStatistics,
    PropensityStatistics,
    SufficientStatistics,
    UnitCounts,
    Weighting,
)
from banditstats.data.aggregation.time_encoding import TimeEncoding
from banditstats.data.provenance import Provenance
from banditstats.data.relation import IngestReport
from banditstats.data.schema.fields import Field, Schema
from banditstats.metrics.mean import Mean
from banditstats.stats.moments import Moments
from benchmarks.truth import AggregatedLog, RewardModel

_SPEC = MetricSpec("reward", Mean("reward"))


def _sum_metric(counts: np.ndarray, vectors: np.ndarray, weights: np.ndarray | None) -> MetricStatistics:
    """`counts` has the shape (cell, trial type), and `vectors` (trial type, element)."""
    products = np.tensordot(counts, vectors[:, :, None] * vectors[:, None], 1)
    moments = Moments(products)
    if weights is not None:
        moments = Moments(products * weights[:, None, None], products * weights[:, None, None] ** 2)
    values = vectors[:, -1]
    return MetricStatistics(
        moments=moments,
        center=np.zeros(1),
        zero_counts=counts @ (values == 0),
        one_counts=counts @ (values == 1),
        cube_sums=counts @ values**3,
        minimum=np.full(len(counts), values.min()),
        maximum=np.full(len(counts), values.max()),
    )


def _build_statistics(
    logs: Sequence[AggregatedLog],
    model: RewardModel,
    arm_count: int,
    *,
    has_propensity: bool,
    by_unit: bool,
    weighted: bool,
) -> SufficientStatistics:
    _, row_counts, paying_counts, amounts = np.array(model.trial_types).T
    group_index = np.repeat(np.arange(len(logs)), [len(log.arm) for log in logs])
    counts = np.concatenate([log.counts for log in logs]).astype(float)
    propensity = np.concatenate([log.propensity for log in logs])
    times = np.concatenate([log.time for log in logs]).astype(float)
    unit_counts = None
    if by_unit:
        vectors = np.column_stack([np.ones(len(row_counts)), row_counts, paying_counts * amounts])
        total = np.bincount(group_index, counts.sum(axis=1)).astype(int)
        returning = np.bincount(group_index, counts[:, row_counts > 1].sum(axis=1)).astype(int)
        unit_counts = UnitCounts(total, returning, *np.zeros((3, len(logs)), int))
    else:  # the row types: those that pay each amount, and those that pay nothing
        counts = np.column_stack([counts * paying_counts, counts @ (row_counts - paying_counts)])
        vectors = np.column_stack([np.ones(len(row_counts) + 1), np.append(amounts, 0)])
    trial_counts = counts.sum(axis=1)
    propensities = PropensityStatistics(
        trial_counts=trial_counts,
        minimum=propensity,
        maximum=propensity,
        max_below_one=np.where(propensity < 1, propensity, np.nan),
        inverse_sums=trial_counts / propensity,
        inverse_square_sums=trial_counts / propensity**2,
    )
    return SufficientStatistics(
        groups=[GroupKey(str(index)) for index in range(len(logs))],
        arms=[tuple(map(str, range(arm_count)))] * len(logs),
        group_index=group_index,
        arm_index=np.concatenate([log.arm for log in logs]),
        bin_index=np.concatenate([np.cumsum(np.diff(log.time, prepend=log.time[0]) > 0) for log in logs]),
        min_time=times,
        max_time=times,
        trial_counts=trial_counts,
        metrics={_SPEC.metric.inputs: _sum_metric(counts, vectors, 1 / propensity if weighted else None)},
        propensities=propensities if has_propensity else None,
        is_by_unit=by_unit,
        unit_counts=unit_counts,
        weighting=Weighting.INVERSE_PROPENSITY if weighted else Weighting.NONE,
    )


def _split_into_units(log: AggregatedLog) -> AggregatedLog:
    """Return `log` with a cell for each unit."""
    cells, trial_types = np.nonzero(log.counts)
    repeats = log.counts[cells, trial_types].astype(int)
    cells = cells.repeat(repeats)
    counts = np.eye(log.counts.shape[1], dtype=int)[trial_types.repeat(repeats)]
    return log._replace(
        time=log.time[cells], arm=log.arm[cells], propensity=log.propensity[cells], counts=counts
    )


def analyze_sums(
    logs: Sequence[AggregatedLog], model: RewardModel, arm_count: int, *, has_propensity: bool
) -> list[BatchAnalysis]:
    """Return the analyses of `logs`, in batches of one design."""

    @functools.cache
    def aggregate_all_groups(
        by_unit: bool, weighting: Weighting, clusters: ClusterKey | None
    ) -> SufficientStatistics:
        statistics = _build_statistics(
            [_split_into_units(log) for log in logs] if clusters else logs,
            model,
            arm_count,
            has_propensity=has_propensity,
            by_unit=by_unit,
            weighted=bool(weighting),
        )
        unit_index = np.arange(len(statistics.group_index))
        return dataclasses.replace(statistics, clusters=clusters and CellClusters(unit_index, clusters))

    def aggregate(
        *,
        by_unit: bool,
        weighting: Weighting = Weighting.NONE,
        clusters: ClusterKey | None = None,
        needed_groups: np.ndarray | None = None,
    ) -> SufficientStatistics:
        """Ignore `needed_groups`, which only permits an `Aggregator` to omit the other groups."""
        return aggregate_all_groups(by_unit, weighting, clusters)

    has_units = len(model.unconverted) > 1
    schema = Schema(
        arm=Field("arm", "arm"),
        rewards={"reward": Field("reward", "reward")},
        timestamp=Field("time", "instant"),
        propensity=Field("propensity", "propensity") if has_propensity else None,
        unit=Field("user_id", "unit") if has_units else None,
    )
    context = LogContext(schema, IngestReport(Provenance((), ()), 0, 0), TimeEncoding(), None)
    rows = aggregate(by_unit=False)
    profile = ExperimentProfile(
        statistics=rows,
        row_counts=rows.trial_counts,
        filled_counts={"reward": rows.trial_counts},
        missing_propensity_counts=np.zeros(len(rows.trial_counts)),
        assignments=[None] * len(logs),
        duplicates=[None] * len(logs),
    )
    batches: list[BatchAnalysis] = []
    for design in infer_designs(rows, aggregate, may_repeat_units=has_units, is_per_unit=False):
        no_findings = [None] * len(design.group_indices)
        source = BatchInput(design, profile.select(design.group_indices), no_findings)
        batches += analyze_batch(source, [_SPEC], context, Settings())
    return batches
