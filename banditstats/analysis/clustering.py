"""Which experiments need the jackknife over units, and in which a unit is compared with itself."""

import enum

import numpy as np
from scipy import special

from banditstats.analysis.stratification import Stratification
from banditstats.analysis.thresholds import CHECK_ALPHA, MIN_EVENTS
from banditstats.arrays import Array, safe_divide, take_per_row
from banditstats.data.aggregation.clusters import MAX_CLUSTER_CELLS, MAX_CLUSTER_GROUPS
from banditstats.data.aggregation.statistics import ClusterKey, SufficientStatistics

# All tuned. The unit is the randomization unit if its crossover rate is under this proportion of the rate
# expected under per-row randomization.
_MAX_CROSSOVER_RATIO = 0.25
_MAX_FEW_UNITS = 50  # effective units in an arm; from here on the delta method holds its error rate
_MIN_ARM_RATIO = 0.1  # of the largest arm's rows; a bandit's losing arm does not choose the method
_MIN_PANEL_ROWS = 20  # per unit; such units are stores or regions, not returning visitors
# The proportion of the arm's variance that must lie within units. Less comes from logging errors, or from
# visitors who are reassigned now and then, and comparing units with themselves would waste most of the log.
_MIN_WITHIN_PANEL_UNITS = 0.1
_MIN_WITHIN_SMALL_UNITS = 0.4
_MIN_VARIANCE_GAIN = 1.25  # that justifies unit effects under per-row randomization
_MAX_OPTIONAL_UNITS = 1_000  # with more, unit effects take several times as long, so a design must need them
_MIN_CROSSOVER_DESIGN_RATE = 0.9  # of units; a new hash seed in mid-experiment moves only about half
_MIN_SEQUENTIAL_RATE = 0.75  # of the units in several arms; per-row randomization gives at most half
_MAX_ROLLOUT_RATIO = 0.25  # of an arm's proportion at the start or the end, to its proportion overall
_MAX_PANEL_CELLS = 2_000_000  # unit effects need a cell for each unit, arm and time bin in memory


class UnitAnalysis(enum.IntEnum):
    """How repeated units enter the comparison."""

    DELTA_METHOD = enum.auto()  # many similar units: trials themselves, or a design effect on rows
    JACKKNIFE = enum.auto()  # few or unequal units
    UNIT_EFFECTS = enum.auto()  # the jackknife, with each unit compared with itself
    CROSSOVER = enum.auto()  # the same, where units change arms by design

    @property
    def clusters(self) -> ClusterKey | None:
        """The clusters of the pass that it needs."""
        if self == UnitAnalysis.DELTA_METHOD:
            return None
        return ClusterKey(has_effects=self >= UnitAnalysis.UNIT_EFFECTS)


def _compute_same_arm_probability(row_strata: Stratification) -> Array:
    """Return, by experiment, the probability that two rows of one stratum have the same arm."""
    trials = row_strata.stratum_trials
    same_arm_trials = safe_divide((trials**2).sum(axis=1), trials.sum(axis=1), 0)
    total_trials = row_strata.period_trials.sum(axis=(1, 2))
    return safe_divide(np.bincount(row_strata.stratum_group, same_arm_trials), total_trials, 0)


def is_randomized_by_unit(row_strata: Stratification, units: SufficientStatistics) -> Array:
    """Return, by experiment, whether far fewer units change arms than per-row randomization would give."""
    counts = units.unit_counts
    assert counts is not None
    expected_crossovers = (1 - _compute_same_arm_probability(row_strata)) * counts.returning
    return np.asarray(
        (counts.crossover == 0) | (counts.crossover < _MAX_CROSSOVER_RATIO * expected_crossovers)
    )


def has_few_units(units: SufficientStatistics) -> Array:
    """Return, by experiment, whether an arm has few units, or a few that hold much of its rows."""
    products = units.sum_by_arm(next(iter(units.metrics.values())).moments.products)
    row_counts = products[..., 0, 1]
    effective_counts = safe_divide(row_counts**2, products[..., 1, 1], np.inf)
    has_large_units = safe_divide(products[..., 1, 1], row_counts, 0) >= _MIN_PANEL_ROWS
    is_relevant = has_large_units | (row_counts >= _MIN_ARM_RATIO * row_counts.max(axis=1, keepdims=True))
    return np.asarray(((effective_counts < _MAX_FEW_UNITS) & is_relevant).any(axis=1))


def has_few_single_row_units(rows: SufficientStatistics) -> Array:
    """Return, by experiment, whether an arm is too small for the methods of large samples.

    A geo test with a row for each region is, and so is one with too few regions to fit slopes in each arm.
    """
    trial_counts = rows.sum_by_arm(rows.trial_counts)
    term_count = len(next(iter(rows.metrics.values())).covariates)
    is_small = trial_counts < min(MIN_EVENTS * (term_count + 1), _MAX_FEW_UNITS)
    is_relevant = trial_counts >= _MIN_ARM_RATIO * trial_counts.max(axis=1, keepdims=True)
    return np.asarray((is_small & is_relevant).any(axis=1))


def _estimate_design_effect(rows: SufficientStatistics, units: SufficientStatistics) -> Array:
    """Return, by experiment, the factor by which units raise the variance of the first value."""
    row_products = rows.sum_by_arm(next(iter(rows.metrics.values())).moments.products[:, :2, :2])
    unit_products = units.sum_by_arm(next(iter(units.metrics.values())).moments.products[:, 1:3, 1:3])
    means = safe_divide(row_products[..., 0, 1], row_products[..., 0, 0], 0)
    residual = np.stack([-means, np.ones(means.shape)], axis=-1)
    row_squares, unit_squares = (
        np.einsum("gai,gaij,gaj->g", residual, products, residual)
        for products in (row_products, unit_products)
    )
    return safe_divide(unit_squares, row_squares, 1)


def _can_hold_panel(rows: SufficientStatistics, units: SufficientStatistics) -> Array:
    """Return, by experiment, whether a cell for each unit, arm and time bin fits in memory."""
    bin_counts = np.ones(len(rows.groups), int)
    np.maximum.at(bin_counts, rows.group_index, rows.bin_index + 1)
    max_bins = MAX_CLUSTER_CELLS // MAX_CLUSTER_GROUPS // rows.shape[1]
    cell_counts = units.sum_by_group(units.trial_counts) * np.minimum(bin_counts, max_bins)
    return np.asarray(np.minimum(cell_counts, rows.sum_by_group(rows.trial_counts)) <= _MAX_PANEL_CELLS)


def _is_rollout(row_strata: Stratification) -> Array:
    """Return, by experiment, whether some arm is almost absent from the first or the last period."""
    trials = row_strata.period_trials
    period_totals = trials.sum(axis=2)
    last_period = period_totals.shape[1] - 1 - (period_totals[:, ::-1] > 0).argmax(axis=1)
    proportions = safe_divide(trials, period_totals[..., None], 1)
    at_ends = np.minimum(proportions[:, 0], take_per_row(proportions, last_period))
    overall = safe_divide(trials.sum(axis=1), period_totals.sum(axis=1, keepdims=True), 0)
    return np.asarray((at_ends < _MAX_ROLLOUT_RATIO * overall).any(axis=1))


def choose_unit_analysis(row_strata: Stratification, units: SufficientStatistics) -> Array:
    """Return each experiment's `UnitAnalysis`.

    The χ² of the table of units by arms tells designs apart. It is near its degrees of freedom under per-row
    randomization, far below them if each unit gets every arm by design, and far above them if units keep
    an arm for long, as in a stepped wedge.
    """
    counts = units.unit_counts
    assert counts is not None
    is_few = has_few_units(units)
    without_effects = np.where(is_few, UnitAnalysis.JACKKNIFE, UnitAnalysis.DELTA_METHOD)
    if not counts.crossover.any():
        return without_effects
    rows = row_strata.statistics
    arm_trials = rows.sum_by_arm(rows.trial_counts)
    trial_count = arm_trials.sum(axis=1)
    impurity = 1 - safe_divide((arm_trials**2).sum(axis=1), trial_count**2, 1)
    within_proportion = safe_divide(counts.impurity, trial_count * impurity, 0)
    arm_df = np.maximum(np.count_nonzero(arm_trials, axis=1) - 1, 1)
    degrees_of_freedom = arm_df * np.maximum(counts.total - 1, 1)
    is_panel = is_few | (trial_count >= _MIN_PANEL_ROWS * counts.total)

    def compute_chi_square(expected_impurity: Array) -> Array:
        between = trial_count - safe_divide(counts.impurity, expected_impurity, 0)
        return np.asarray(arm_df * np.maximum(between, 0))

    # Under a ramp, a visitor's rows are close in time, and so share an arm more often than any two rows do.
    min_impurity = np.where(is_panel, impurity, 1 - _compute_same_arm_probability(row_strata))
    is_balanced = special.chdtr(degrees_of_freedom, compute_chi_square(impurity)) < CHECK_ALPHA
    is_persistent = special.chdtrc(degrees_of_freedom, compute_chi_square(min_impurity)) < CHECK_ALPHA
    # A crossover with periods of equal length has the χ² of per-row randomization, but not its order.
    is_sequential = counts.sequential > _MIN_SEQUENTIAL_RATE * counts.crossover
    has_pre_period = is_panel & (np.count_nonzero(row_strata.period_trials[:, 0], axis=1) == 1)
    is_per_row = ~(is_balanced | is_persistent | is_sequential | has_pre_period)
    has_gain = within_proportion * _estimate_design_effect(rows, units) >= _MIN_VARIANCE_GAIN
    is_within = (counts.crossover > 1) & (
        within_proportion >= np.where(is_panel, _MIN_WITHIN_PANEL_UNITS, _MIN_WITHIN_SMALL_UNITS)
    )
    is_designed = is_balanced | is_sequential | has_pre_period | (is_persistent & is_panel)
    is_worthwhile = (has_gain | is_persistent) & (counts.total <= _MAX_OPTIONAL_UNITS)
    needs_effects = is_within & (is_designed | is_worthwhile)
    has_effects = needs_effects & _can_hold_panel(rows, units)
    is_planned = (counts.crossover >= _MIN_CROSSOVER_DESIGN_RATE * counts.total) | (
        is_panel & _is_rollout(row_strata)
    )
    return np.select(
        [
            has_effects & is_planned & ~is_per_row,
            has_effects,
            needs_effects & is_balanced,  # in balance, unit effects cancel from the difference by themselves
            is_per_row & ~is_randomized_by_unit(row_strata, units),
        ],
        [
            UnitAnalysis.CROSSOVER,
            UnitAnalysis.UNIT_EFFECTS,
            UnitAnalysis.JACKKNIFE,
            UnitAnalysis.DELTA_METHOD,
        ],
        without_effects,
    )
