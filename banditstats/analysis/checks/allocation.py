"""How each experiment's traffic was allocated, and whether it is what it should be."""

from collections.abc import Sequence
from typing import Literal, NamedTuple

import numpy as np

from banditstats.analysis.checks import findings
from banditstats.analysis.checks.strata import find_splits_by_block
from banditstats.analysis.design import Design
from banditstats.analysis.propensities import find_constant_propensities
from banditstats.analysis.ranking import find_low_count_arms
from banditstats.analysis.settings import Settings
from banditstats.analysis.stratification import Stratification
from banditstats.analysis.thresholds import CHECK_ALPHA
from banditstats.arrays import Array, safe_divide
from banditstats.data.aggregation.statistics import ExpectedAssignments, Weighting
from banditstats.stats.propensities import find_weight_sum_mismatch
from banditstats.stats.significance import compute_goodness_of_fit_pvalue

Method = Literal["fixed", "periods", "propensities"]

_NEARLY_EVEN_RATIO = 1.15  # a steady split this close to even is more often a fault than a plan
_MIN_SEGMENT_TRIALS_PER_ARM = 5
_SEVERITY: dict[findings.Status, int] = {"pass": 0, "skip": 0, "warn": 1, "fail": 2}


class Allocation(NamedTuple):
    """One experiment's kind of allocation, and the result of its `split` check."""

    method: Method
    check: findings.Check
    differs_by_block: bool


def check_sample_ratio(
    arms: Sequence[str],
    counts: Array,
    weights: Array,
    expected_split: findings.ExpectedSplit,
    design_effect: float = 1,
) -> findings.Check:
    """Test that `counts` are in proportion to `weights`."""
    pvalue = float(compute_goodness_of_fit_pvalue(counts / design_effect, weights))
    if pvalue >= CHECK_ALPHA:
        return findings.SampleRatioOk(expected_split, pvalue)
    expected = counts.sum() * weights / weights.sum()
    worst = int(np.argmax(np.abs(counts - expected) / np.sqrt(expected + 1e-9)))
    return findings.SampleRatioMismatch(expected_split, pvalue, arms[worst], counts[worst], expected[worst])


def _count_split(design: Design) -> Array:
    """Return the trials by experiment and arm, which under sampling weights are at their effective total.

    Sampling may depend on the reward, and then only the weighted proportions follow the split.
    """
    if design.is_crossover and design.units:  # the rows of unequal units are not independent assignments
        return design.units.sum_by_arm(design.units.trial_counts)
    if design.weighting != Weighting.SAMPLING:
        return design.assigned_counts
    statistics = design.compared_strata.statistics
    moments = next(iter(statistics.metrics.values())).moments.map(statistics.sum_by_arm)
    total = moments.sum(axis=1)
    return np.asarray(moments.weight * safe_divide(total.effective_size, total.weight, 0)[:, None])


def _check_undeclared_splits(
    design: Design, is_adaptive: Array, differs_by_block: Array
) -> list[findings.Check]:
    """Return each experiment's check, if nothing says what its split should be."""
    all_counts = _count_split(design)
    is_tested = ~find_low_count_arms(all_counts)
    pvalues = compute_goodness_of_fit_pvalue(all_counts * is_tested, is_tested)
    checks: list[findings.Check] = []
    for index, has_time in enumerate(design.strata.has_time.tolist()):
        if has_time and is_adaptive[index]:
            checks.append(findings.AdaptiveAllocation())
        elif differs_by_block[index]:
            checks.append(findings.SplitByBlock())
        elif pvalues[index] >= CHECK_ALPHA:
            checks.append(findings.SampleRatioOk("even", float(pvalues[index])))
        else:
            counts = all_counts[index, is_tested[index]]
            if has_time and counts.max() > _NEARLY_EVEN_RATIO * counts.min():
                checks.append(findings.UnevenSteadySplit(counts.min(), counts.max(), design.is_by_unit))
            else:
                checks.append(
                    findings.UnexplainedSplit(counts.min(), counts.max(), design.is_by_unit, has_time)
                )
    return checks


def _check_weight_sums(strata: Stratification) -> list[findings.Check]:
    """Test that each arm's Σ 1/e equals the number of trials, as it does if its propensities are right.

    A bandit may drop an arm, so periods without it are not tested, nor its two with the lowest sums.
    """
    propensities = strata.statistics.propensities
    assert propensities is not None
    counts = strata.sum_by_period(propensities.trial_counts)  # (experiment, period, arm)
    weights = strata.sum_by_period(propensities.inverse_sums)
    squares = strata.sum_by_period(propensities.inverse_square_sums)
    period_trials = counts.sum(axis=2, keepdims=True)
    is_tested = counts > 0
    binomial_variance = period_trials * safe_divide(period_trials, counts, 0) - period_trials
    variance = (is_tested * np.maximum(squares - weights, binomial_variance)).sum(axis=1)
    ratio_rank = (
        np.where(is_tested, safe_divide(weights, period_trials, 1), np.inf).argsort(axis=1).argsort(axis=1)
    )
    has_spare_periods = (strata.stratum_count >= 4)[:, None, None]
    is_tested &= ~(has_spare_periods & (ratio_rank < 2) & (weights < period_trials))
    totals = (is_tested * weights).sum(axis=1)
    expected = (is_tested * period_trials).sum(axis=1)
    checks: list[findings.Check] = []
    for index, arms in enumerate(strata.statistics.arms):
        mismatch = find_weight_sum_mismatch(totals[index], expected[index], variance[index])
        if mismatch is None:
            checks.append(findings.PropensitiesOk())
        else:
            checks.append(findings.PropensityMismatch(arms[mismatch.arm_index], mismatch))
    return checks


def _collect_split_evidence(
    design: Design, assignments: Sequence[ExpectedAssignments | None], settings: Settings
) -> list[list[findings.Check]]:
    """Return, for each experiment, the tests against a declared split and against logged propensities."""
    arms = design.rows.arms
    counts = _count_split(design)
    constant = find_constant_propensities(design.strata.statistics)
    cluster_sizes = design.compute_mean_cluster_size()
    can_test_assignments = design.strata.has_time | design.is_propensity_weighted
    evidence: list[list[findings.Check]] = [[] for _ in arms]
    for index, checks in enumerate(evidence):
        if settings.split not in (None, "fixed"):
            weights = np.array([settings.planned_weights.get(arm, 1.0) for arm in arms[index]])
            checks.append(check_sample_ratio(arms[index], counts[index], weights, "declared"))
        expected = assignments[index]
        if constant.is_constant[index]:
            checks.append(
                check_sample_ratio(arms[index], counts[index], constant.values[index], "propensities")
            )
        elif expected and expected.observed_counts.any() and can_test_assignments[index]:
            checks.append(
                check_sample_ratio(
                    expected.arms,
                    expected.observed_counts,
                    expected.expected_counts,
                    "propensities",
                    cluster_sizes[index],
                )
            )
    if design.is_propensity_weighted:
        for checks, weight_check in zip(evidence, _check_weight_sums(design.compared_strata), strict=True):
            checks.append(weight_check)
    return evidence


def classify_allocations(
    design: Design,
    assignments: Sequence[ExpectedAssignments | None],
    settings: Settings,
) -> list[Allocation]:
    """Return each experiment's allocation. A declared split is tested, and never changes the comparison."""
    statistics = design.strata.statistics
    is_constant = find_constant_propensities(statistics).is_constant
    is_adaptive = design.strata.is_adaptive
    if statistics.propensities is not None:
        has_propensities = statistics.sum_by_group(statistics.propensities.trial_counts) > 0
        is_adaptive = is_adaptive | (has_propensities & ~is_constant)
    differs_by_block = find_splits_by_block(design)
    default_checks = _check_undeclared_splits(design, is_adaptive, differs_by_block)
    allocations = []
    for index, checks in enumerate(_collect_split_evidence(design, assignments, settings)):
        should_be_steady = (settings.split is not None or is_constant[index]) and not design.is_crossover
        if is_adaptive[index] and should_be_steady:
            checks.append(findings.UnplannedAllocationChange())
        if not checks:
            checks.append(findings.SampleRatioUntested() if settings.split else default_checks[index])
        method: Method = "periods" if is_adaptive[index] and not is_constant[index] else "fixed"
        if design.is_propensity_weighted:
            method = "propensities"
        most_severe = max(checks, key=lambda check: _SEVERITY[check.status])
        allocations.append(Allocation(method, most_severe, bool(differs_by_block[index])))
    return allocations


def check_segment_ratios(
    arms: Sequence[str], segments: Sequence[str], counts: Array
) -> findings.Check | None:
    """Test that each segment has the split of the whole. `counts` has the shape (segment, arm)."""
    totals = counts.sum(axis=0)
    is_tested_arm = ~find_low_count_arms(totals)
    is_tested = counts.sum(axis=1) >= _MIN_SEGMENT_TRIALS_PER_ARM * len(arms)
    pvalues = compute_goodness_of_fit_pvalue(counts[:, is_tested_arm], totals[is_tested_arm])
    is_uneven = is_tested & (pvalues * is_tested.sum() < CHECK_ALPHA)
    if not is_uneven.any():
        return None
    proportions = safe_divide(counts, counts.sum(axis=1, keepdims=True), 0)
    distances = np.abs(proportions - totals / totals.sum()).sum(axis=1)
    worst = int(np.where(is_uneven, distances, -1).argmax())
    return findings.SegmentRatioMismatch(
        segments[worst], dict(zip(arms, counts[worst], strict=True)), int(is_uneven.sum()) - 1
    )
