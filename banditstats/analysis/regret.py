"""The reward that a logged experiment lost to arms other than the best."""

import dataclasses

import numpy as np

from banditstats.analysis.batch import BatchAnalysis
from banditstats.analysis.comparison import ArmComparer
from banditstats.analysis.effects import MetricEffects, select_experiment
from banditstats.analysis.messages.regret import format_regret, format_undefined_regret
from banditstats.analysis.thresholds import CHECK_ALPHA
from banditstats.analysis.time_windows import summarize_windows
from banditstats.arrays import Array, safe_divide
from banditstats.results import Columns, Serializable, table_property
from banditstats.stats.intervals import Interval
from banditstats.stats.regret import compute_gain_over_even_split, compute_regret_curve, draw_means
from banditstats.stats.significance import compute_goodness_of_fit_pvalue


@dataclasses.dataclass(frozen=True)
class Regret(Serializable):
    """In the units of the first metric. `gain` is what the allocation earned beyond an even split."""

    low: float
    estimate: float
    high: float
    gain: float
    gain_low: float
    gain_high: float
    text: str = dataclasses.field(repr=False)
    _arm_columns: Columns = dataclasses.field(repr=False)
    _curve_columns: Columns = dataclasses.field(repr=False)

    exported_attributes = (
        "low",
        "estimate",
        "high",
        "gain",
        "gain_low",
        "gain_high",
        "text",
        "by_arm",
        "curve",
    )

    @table_property
    def by_arm(self) -> Columns:
        """The estimate, divided among the arms."""
        return self._arm_columns

    @table_property
    def curve(self) -> Columns:
        """The cumulative regret over time."""
        return self._curve_columns


def _compute_min_gaps(comparer: ArmComparer, effects: MetricEffects, experiment: int) -> Array:
    """Return the lower limit of each arm's gap to a better arm, where it is reported as significant."""
    ranking = effects.ranking
    lower_limits = effects.marginal_means.orient(effects.spec.sign).low
    safest_arm = int(np.nan_to_num(lower_limits, nan=-np.inf).argmax())
    gaps = np.zeros(len(lower_limits))
    for arm in {int(ranking.reference_arm), safest_arm}:
        differences = select_experiment(
            comparer.compare_with(np.full(len(comparer.control), arm)), experiment
        )
        is_winner = arm == ranking.reference_arm and not ranking.has_contender
        is_worse = (
            differences.is_worse
            if is_winner
            else differences.find_worse_in_any_pair(comparer.data.boundary.alpha)
        )
        gaps = np.maximum(gaps, np.where(is_worse, -differences.gain.high, 0))
    gain = effects.versus_control.gain
    gaps = np.maximum(gaps, np.where(effects.is_significant, -gain.high, 0))
    gaps[effects.control] = max(gaps[effects.control], np.where(effects.is_significant, gain.low, 0).max())
    return gaps


def _count_extra_plays(batch: BatchAnalysis, experiment: int, sample_sizes: Array) -> Array:
    """Return each arm's plays beyond an even split. Return visits and duplicates do not count."""
    design = batch.source.design
    assigned = design.assigned_counts[experiment]
    duplicates = batch.source.profile.duplicates[experiment]
    sampling_interval = 1
    if duplicates is not None and duplicates.arm_counts.any():
        sampling_interval = duplicates.sampling_interval
        if not design.is_by_unit:
            assigned = np.maximum(assigned - duplicates.arm_counts * sampling_interval, 0)
    is_even = (
        compute_goodness_of_fit_pvalue(assigned / sampling_interval, np.ones(len(assigned))) >= CHECK_ALPHA
    )
    if is_even and batch.allocations[experiment].method == "fixed":
        return np.zeros(len(assigned))
    return np.asarray((assigned - assigned.mean()) * safe_divide(sample_sizes.sum(), assigned.sum(), 0))


def _build_regret(
    total: Interval, gain: Interval, text: str, arm_columns: Columns, times: Array, curve: Interval
) -> Regret:
    return Regret(
        low=float(total.low),
        estimate=float(total.estimate),
        high=float(total.high),
        gain=float(gain.estimate),
        gain_low=float(gain.low),
        gain_high=float(gain.high),
        text=text,
        _arm_columns=arm_columns,
        _curve_columns={"time": times, "regret": curve.estimate, "low": curve.low, "high": curve.high},
    )


def estimate_regret(batch: BatchAnalysis, experiment: int) -> Regret:
    """Return the regret of one experiment of a batch, on its first metric."""
    comparer = batch.comparers[0]
    effects = select_experiment(batch.metrics[0], experiment)
    sample_sizes = effects.sample_sizes
    arm_columns: dict[str, Array | tuple[str, ...]] = {
        "arm": batch.source.design.rows.arms[experiment],
        "n": sample_sizes.astype(np.int64),
    }
    is_additive = effects.spec.metric.is_mean  # over trials
    if not (is_additive and sample_sizes.any()):
        undefined = Interval(*np.full(3, np.nan))
        text = "" if is_additive else format_undefined_regret(effects.name)
        arm_columns["regret"] = np.full(len(sample_sizes), np.nan)
        return _build_regret(
            undefined, undefined, text, arm_columns, np.zeros(0), Interval(*np.zeros((3, 0)))
        )

    ranking = effects.ranking
    posterior = ranking.posterior
    means = ranking.adjusted.mean
    if effects.spec.sign < 0:
        posterior = posterior.negate()
        means = 1 - means if effects.is_binary else -means
    means = np.where(ranking.adjusted.effective_size > 0, means, posterior.mean)
    draws = draw_means(posterior, float(effects.widening))
    min_gaps = _compute_min_gaps(comparer, effects, experiment)
    best_mean = means[~ranking.is_low_count_arm].max() if min_gaps.any() else means.max()
    gaps = np.maximum(best_mean - means, min_gaps)

    windows = summarize_windows(comparer.data, experiment, batch.context.time_encoding)
    cumulative_plays = np.vstack([windows.counts.cumsum(axis=0), sample_sizes])
    curve = compute_regret_curve(cumulative_plays, gaps, min_gaps, draws, batch.settings.alpha)
    total = curve.select(-1)
    gain = compute_gain_over_even_split(
        _count_extra_plays(batch, experiment, sample_sizes), means, draws, batch.settings.alpha
    )
    arm_columns["regret"] = total.estimate * safe_divide(sample_sizes * gaps, sample_sizes @ gaps, 0)
    text = format_regret(effects, total, gain)
    return _build_regret(total, gain, text, arm_columns, windows.end, curve.select(slice(-1)))
