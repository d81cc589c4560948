"""Comparisons within segments. For each metric, all columns share one Bonferroni correction."""

import collections
import contextlib
from collections.abc import Sequence
from typing import Literal

import numpy as np

from banditstats.analysis.comparison import ARM, REFERENCE, ArmComparer
from banditstats.analysis.design import Design
from banditstats.analysis.pipeline import AnalyzedBatch
from banditstats.analysis.segment_effects import (
    SegmentComparisons,
    compare_segments,
    compute_family_heterogeneity,
)
from banditstats.analysis.segmentation import SegmentColumn
from banditstats.analysis.tables.grouped import GroupedColumns, create_empty_columns, merge_columns
from banditstats.arrays import Array
from banditstats.stats.heterogeneity import Heterogeneity

# The scales on which the effect clearly varies between a column's segments.
type VaryingScale = Literal["both", "difference", "lift", "neither", "untested"]

COMPARISON_COLUMNS = (
    *("metric", "arm", "versus", "n", "mean", "versus_mean", "difference", "low", "high"),
    *("lift", "lift_low", "lift_high"),
)
_COLUMNS = (
    *("column", "segment", *COMPARISON_COLUMNS),
    *("pvalue", "pvalue_adjusted", "heterogeneity_pvalue", "heterogeneity_scale", "exploratory"),
)


def build_comparison_columns(comparer: ArmComparer, comparisons: SegmentComparisons) -> dict[str, Array]:
    """Return the `COMPARISON_COLUMNS` of one metric."""
    labels = np.array(comparer.data.design.rows.arms, object)
    experiments = comparisons.experiment_index
    return {
        "metric": np.full(len(experiments), comparer.data.spec.name, object),
        "arm": labels[experiments, comparisons.arm_index],
        "versus": labels[experiments, comparer.control[experiments]],
        "n": comparisons.sample_sizes.astype(np.int64),
        "mean": comparisons.means[ARM],
        "versus_mean": comparisons.means[REFERENCE],
        "difference": comparisons.difference.estimate,
        "low": comparisons.difference.low,
        "high": comparisons.difference.high,
        "lift": comparisons.lift.estimate,
        "lift_low": comparisons.lift.low,
        "lift_high": comparisons.lift.high,
    }


def _count_tests(parent: Design, columns: Sequence[SegmentColumn]) -> Array:
    """Return, by experiment, the number of comparisons of one metric in all columns."""
    segment_counts = collections.Counter(
        group.experiment for column in columns for design in column.designs for group in design.rows.groups
    )
    _, arm_count = parent.rows.shape
    counts = np.array([segment_counts[group.experiment] for group in parent.rows.groups])
    return np.asarray(np.maximum(counts * (arm_count - 1), 1))


def _rank_segments(labels: Array, bin_labels: Sequence[str]) -> Array:
    """Return a sort key by row: bins or numbers in increasing order, and then the other labels alike."""
    ranks: dict[str, float] = {label: index for index, label in enumerate(bin_labels)}
    if not bin_labels:
        for label in set(labels.tolist()):
            with contextlib.suppress(ValueError):
                ranks[label] = float(label)
    return np.array([ranks.get(label, np.nan) for label in labels.tolist()])


def _classify_heterogeneity(heterogeneity: Heterogeneity, alpha: float) -> Array:
    conditions: dict[VaryingScale, Array] = {
        "both": heterogeneity.pvalue < alpha,
        "difference": heterogeneity.difference_pvalue < alpha,
        "lift": heterogeneity.lift_pvalue < alpha,
        "neither": np.isfinite(heterogeneity.pvalue),
    }
    return np.select(list(conditions.values()), list(conditions), "untested").astype(object)


def _build_column_rows(
    comparer: ArmComparer, column: SegmentColumn, test_counts: Array, column_count: int
) -> GroupedColumns:
    comparisons = compare_segments(comparer, column.designs, test_counts)
    if comparisons is None:
        return create_empty_columns(_COLUMNS)
    experiments = comparisons.experiment_index
    heterogeneity = compute_family_heterogeneity(comparer, comparisons, experiments)
    columns = {
        "column": np.full(len(experiments), column.name, object),
        "segment": comparisons.labels,
        **build_comparison_columns(comparer, comparisons),
        "pvalue": comparisons.pvalue,
        "pvalue_adjusted": np.minimum(1, comparisons.pvalue * test_counts[experiments]),
        "heterogeneity_pvalue": heterogeneity.pvalue,
        "heterogeneity_scale": _classify_heterogeneity(
            heterogeneity, comparer.data.boundary.alpha / column_count
        ),
        "exploratory": np.full(len(experiments), True),
    }
    order = np.lexsort([_rank_segments(comparisons.labels, column.bin_labels), experiments])
    return GroupedColumns(experiments[order], {name: values[order] for name, values in columns.items()})


def build_segment_table(batch: AnalyzedBatch) -> GroupedColumns:
    """Return a row for each metric, column, segment and variant."""
    if not batch.segments:
        return create_empty_columns(_COLUMNS)
    test_counts = _count_tests(batch.analysis.source.design, batch.segments)
    return merge_columns(
        [
            _build_column_rows(comparer, column, test_counts, len(batch.segments))
            for comparer in batch.analysis.comparers
            for column in batch.segments
        ]
    )
