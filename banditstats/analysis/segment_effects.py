"""Each variant against the control within segments, and the test that its effect is the same in all."""

from collections.abc import Iterator, Sequence
from typing import NamedTuple

import numpy as np

from banditstats.analysis.comparison import ARM, REFERENCE, ArmComparer, build_metric_pairs, run_tests
from banditstats.analysis.design import Design, partition_groups
from banditstats.analysis.estimation import MetricData, prepare_metric
from banditstats.analysis.ranking import mask_arm
from banditstats.arrays import Array
from banditstats.stats.heterogeneity import Heterogeneity, SegmentEffects, compute_heterogeneity
from banditstats.stats.intervals import Interval, compute_lift_interval
from banditstats.stats.sequential import SequentialBoundary


class SegmentComparisons(NamedTuple):
    """One metric's comparisons. The last axis of each array has a row for each segment and variant.

    Attributes:
        experiment_index: In the batch of experiments.
        segment_index: Among all segments of the log.
        arm_index: Of the variant.
        labels: Of the segments.
        sample_sizes: Of the variant.
        means: With a first axis for the sides `ARM` and `REFERENCE`.
        effective_sizes: With the same axis.
        variances: Of the means, with the same axis.
        degrees_of_freedom: Of the difference.
        difference: The variant minus the control.
        lift: The difference relative to the control.
        pvalue: Not adjusted.
    """

    experiment_index: Array
    segment_index: Array
    arm_index: Array
    labels: Array
    sample_sizes: Array
    means: Array
    effective_sizes: Array
    variances: Array
    degrees_of_freedom: Array
    difference: Interval
    lift: Interval
    pvalue: Array


def _concatenate_in_order(parts: Sequence[SegmentComparisons]) -> SegmentComparisons:
    order = np.argsort(np.concatenate([part.segment_index for part in parts]), kind="stable")
    fields = []
    for values in zip(*parts, strict=True):
        merged = np.concatenate(values, axis=-1)[..., order]
        fields.append(Interval(*merged) if isinstance(values[0], Interval) else merged)
    return SegmentComparisons(*fields)  # type: ignore[arg-type]


def _split_by_test_count(
    parent: Design, designs: Sequence[Design], test_counts: Array
) -> Iterator[tuple[Design, Array]]:
    """Yield the segments of `parent` in batches of one test count, each with its experiments' indices."""
    experiment_indices = {group.experiment: index for index, group in enumerate(parent.rows.groups)}
    for design in designs:
        parents = np.array([experiment_indices.get(group.experiment, -1) for group in design.rows.groups])
        for groups in partition_groups(parents >= 0, test_counts[parents]):
            if parents[groups[0]] >= 0:
                yield design.select(groups), parents[groups]


def _select_boundary(data: MetricData, experiments: Array, test_count: int = 1) -> SequentialBoundary:
    fraction = data.boundary.information_fraction
    return SequentialBoundary(
        data.boundary.alpha / test_count,
        data.boundary.is_monitored,
        None if fraction is None else np.asarray(fraction)[experiments],
    )


def _compare_batch(
    comparer: ArmComparer, design: Design, parents: Array, test_count: int
) -> SegmentComparisons:
    parent_data = comparer.data
    control = comparer.control[parents]
    boundary = _select_boundary(parent_data, parents, test_count)
    data = prepare_metric(
        parent_data.spec,
        design.select_observed(parent_data.spec.metric.inputs),
        boundary,
        is_per_unit=parent_data.is_per_unit,
        is_binary=parent_data.is_binary,
    )
    comparison, test = run_tests(data, build_metric_pairs(data, control), boundary)
    _, arm_count = design.rows.shape
    pairs = np.flatnonzero(~mask_arm(control, arm_count))
    groups, arms = np.divmod(pairs, arm_count)
    means = test.means.select((..., pairs))
    return SegmentComparisons(
        experiment_index=parents[groups],
        segment_index=design.group_indices[groups],
        arm_index=arms,
        labels=np.array([group.segment for group in design.rows.groups], object)[groups],
        sample_sizes=data.sample_sizes[groups, arms],
        means=means.estimate,
        effective_sizes=test.effective_sizes[:, pairs],
        variances=comparison.variances[:, pairs],
        degrees_of_freedom=comparison.degrees_of_freedom[pairs],
        difference=test.difference.select(pairs),
        lift=compute_lift_interval(means.select(ARM), means.select(REFERENCE)),
        pvalue=test.pvalue[pairs],
    )


def compare_segments(
    comparer: ArmComparer, designs: Sequence[Design], test_counts: Array
) -> SegmentComparisons | None:
    """Return the comparisons in the order of the segments, or None if the experiments have none.

    Args:
        comparer: One metric of a batch of experiments.
        designs: The segments of those experiments, and possibly of others.
        test_counts: By experiment, the number of intervals that share the error rate.
    """
    parts = [
        _compare_batch(comparer, design, parents, int(test_counts[parents[0]]))
        for design, parents in _split_by_test_count(comparer.data.design, designs, test_counts)
    ]
    return _concatenate_in_order(parts) if parts else None


def compute_family_heterogeneity(
    comparer: ArmComparer, comparisons: SegmentComparisons, family_keys: Array
) -> Heterogeneity:
    """Return, by row, the p-values that every variant has one effect in all segments of the row's family.

    They allow for the number of variants, and for the experiment's allocation and monitoring. `family_keys`
    is by row, and no two experiments share a key.
    """
    data = comparer.data
    _, arm_count = data.sample_sizes.shape
    _, first_rows, family_index = np.unique(family_keys, return_index=True, return_inverse=True)
    experiments = comparisons.experiment_index[first_rows]
    shape = (len(experiments), arm_count)
    effects = SegmentEffects(
        family_index=family_index * arm_count + comparisons.arm_index,
        means=comparisons.means,
        sizes=comparisons.effective_sizes,
        variances=comparisons.variances,
        degrees_of_freedom=comparisons.degrees_of_freedom,
    )
    single_look = compute_heterogeneity(effects, len(experiments) * arm_count, is_rate=data.is_binary)

    overall = comparer.compare_with(comparer.control)
    sizes = overall.effective_sizes[experiments]
    information = sizes.prod(axis=-1) / np.maximum(sizes.sum(axis=-1), 1)
    boundary = _select_boundary(data, experiments)
    pvalues = []
    for pvalue in single_look:
        by_arm = boundary.compute_pvalue(
            pvalue.reshape(shape) / 2, overall.alpha_divisor[experiments], information
        )
        pvalues.append(np.minimum(np.fmin.reduce(by_arm, axis=1) * (arm_count - 1), 1)[family_index])
    return Heterogeneity(*pvalues)
