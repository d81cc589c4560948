"""Checks on units and covariates: crossover, the denominator of a mean, and covariate balance."""

import numpy as np

from banditstats.analysis.checks import findings
from banditstats.analysis.checks.crossover import PlannedCrossover
from banditstats.analysis.comparison import ArmComparer, compare_component
from banditstats.analysis.design import Design
from banditstats.analysis.effects import MetricEffects
from banditstats.analysis.estimation import prepare_metric
from banditstats.analysis.ranking import rank_arms
from banditstats.analysis.settings import Settings
from banditstats.analysis.thresholds import CHECK_ALPHA
from banditstats.arrays import take_per_row
from banditstats.data.events.report import JoinReport

_MAX_CROSSOVER_RATE = 0.01  # under a declared split
_ROW_COUNT_COMPONENT = 1


def check_crossover(
    design: Design, unit_column: str | None, join_report: JoinReport | None, settings: Settings
) -> list[findings.Check | None]:
    """Return each experiment's finding on units that were in several arms."""
    group_count = len(design.group_indices)
    if join_report:
        unit_column = join_report.unit_column
        unit_counts = np.full(group_count, join_report.unit_count)
        crossover_counts = np.full(group_count, join_report.crossover_unit_count)
    elif design.units and design.units.unit_counts:
        unit_counts = design.units.unit_counts.total
        crossover_counts = design.units.unit_counts.crossover
    else:
        unit_counts = design.rows.sum_by_group(design.rows.trial_counts).astype(int)
        crossover_counts = np.zeros(group_count, int)
    if unit_column is None:
        return [None] * group_count
    is_split_declared = settings.split not in (None, "fixed")
    checks: list[findings.Check | None] = []
    for unit_count, crossover_count in zip(unit_counts.tolist(), crossover_counts.tolist(), strict=True):
        if not crossover_count:
            checks.append(findings.NoCrossover(unit_column, unit_count, design.units is not None))
        elif design.is_crossover:
            checks.append(PlannedCrossover(unit_column, unit_count, crossover_count))
        elif is_split_declared and crossover_count > _MAX_CROSSOVER_RATE * unit_count:
            checks.append(findings.ExcessiveCrossover(unit_column, unit_count, crossover_count))
        else:
            checks.append(findings.Crossover(unit_column, unit_count, crossover_count))
    return checks


def check_denominator(
    per_row: ArmComparer, effects: MetricEffects, settings: Settings
) -> list[findings.Check | None]:
    """Return whether the arm changes a unit's row count, or the winner differs per row and per unit."""
    data = per_row.data
    group_count, arm_count = shape = data.sample_sizes.shape
    checks: list[findings.Check | None] = [None] * group_count
    if not (data.design.is_by_unit and settings.per is None and arm_count > 1 and data.spec.metric.is_mean):
        return checks
    unit_data = prepare_metric(data.spec, data.design, data.boundary, is_per_unit=True, is_binary=False)
    per_unit = ArmComparer(unit_data, per_row.control)
    unit_ranking = rank_arms(per_unit, None)
    row_ranking = effects.ranking
    pvalues = compare_component(data, _ROW_COUNT_COMPONENT, per_row.control).pvalue.reshape(shape)
    pvalues = np.where(effects.is_variant, pvalues, np.inf)
    has_unequal_rows = pvalues.min(axis=1) * (arm_count - 1) < CHECK_ALPHA
    both_have_winner = ~(row_ranking.is_unbeaten | unit_ranking.is_unbeaten).any(axis=1)
    is_ambiguous = has_unequal_rows | (
        both_have_winner & (row_ranking.reference_arm != unit_ranking.reference_arm)
    )
    if not is_ambiguous.any():
        return checks
    arm = np.where(has_unequal_rows, pvalues.argmin(axis=1), unit_ranking.reference_arm)
    reference = np.where(has_unequal_rows, per_row.control, row_ranking.reference_arm)
    row_counts = compare_component(data, _ROW_COUNT_COMPONENT, reference).means.estimate.T.reshape(*shape, 2)
    row_counts = take_per_row(row_counts, arm)
    for index in np.flatnonzero(is_ambiguous).tolist():
        checks[index] = findings.AmbiguousDenominator(
            rows_per_unit=tuple(row_counts[index]),
            per_row=per_row.build_contrast(index, arm[index], reference),
            per_unit=per_unit.build_contrast(index, arm[index], reference),
        )
    return checks


def check_covariate_balance(comparer: ArmComparer, effects: MetricEffects) -> list[findings.Check | None]:
    """Return whether a covariate differs between the arms, with Bonferroni's correction."""
    data = comparer.data
    covariates = data.compared.values.covariates
    group_count, arm_count = shape = data.sample_sizes.shape
    if not covariates or arm_count < 2:
        return [None] * group_count
    tests = [compare_component(data, index, comparer.control) for index in range(-len(covariates), 0)]
    pvalues = np.stack(
        [np.where(effects.is_variant, test.pvalue.reshape(shape), np.inf) for test in tests], axis=1
    )
    pvalues[np.isnan(pvalues)] = np.inf
    test_count = len(covariates) * (arm_count - 1)
    checks: list[findings.Check | None] = []
    for index, arms in enumerate(data.design.rows.arms):
        term, arm = np.unravel_index(pvalues[index].argmin(), pvalues[index].shape)
        if np.isinf(pvalues[index, term, arm]):  # no pair of arms has values to compare
            checks.append(None)
        elif pvalues[index, term, arm] * test_count >= CHECK_ALPHA:
            checks.append(findings.CovariatesBalanced(tuple(dict.fromkeys(covariates))))
        else:
            checks.append(
                findings.UnbalancedCovariate(covariates[term], arms[arm], arms[comparer.control[index]])
            )
    return checks
