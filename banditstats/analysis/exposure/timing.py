"""Test whether one arm's outcomes come sooner than another's, and whether its lead survives that."""

import dataclasses
import functools
from collections.abc import Callable, Sequence
from typing import NamedTuple

import numpy as np

from banditstats.analysis.checks.findings import Check
from banditstats.analysis.comparison import ArmComparer, ArmDifferences
from banditstats.analysis.exposure.age_metrics import AgedMetric, TimingMetrics
from banditstats.analysis.exposure.findings import Age, AgeSplit, FadingEffect, GrowingEffect, UnsettledEffect
from banditstats.arrays import Array
from banditstats.metrics.base import Metric
from banditstats.stats.intervals import Interval

# benchmarks/exposure.py measures the error rates and the power under these values.
_TIMING_ALPHA = 0.05  # one-sided, for all ages and arms together
_OPPOSING_Z = 1.0  # of a late difference against the sooner arm, once the timing is known to differ
_MAX_SETTLED_BIAS = 0.2  # in standard errors; it raises a one-sided 2.5% to 3.9%
_TAIL_FACTOR = 3.0  # the late difference is censored by the end of observation, so the rest is larger
_MIN_RECURRING_RATE = 0.25  # the rate between the last two ages, relative to the rate before them
_MIN_MATURED_PROPORTION = 0.05  # of the units, for a window to be usable

type ComparerFactory = Callable[[Metric], ArmComparer]


class PairFinding(NamedTuple):
    """The finding on two arms, and the index of their experiment in its batch."""

    experiment: int
    finding: Check


@dataclasses.dataclass(frozen=True)
class TimingTest:
    """One metric of a batch of experiments, by age.

    Attributes:
        aged: The metric.
        total: Its comparisons on all events, as the analysis has them.
        get_comparer: Returns the comparisons of one of the metrics in `TimingMetrics`.
        is_dated: Whether ages are in seconds.
    """

    aged: AgedMetric
    total: ArmComparer
    get_comparer: ComparerFactory
    is_dated: bool

    @functools.cached_property
    def metrics(self) -> TimingMetrics:
        """The metrics that the test compares."""
        return TimingMetrics.from_aged_metric(self.aged)

    def compare_ages(self, metrics: Sequence[Metric], reference: Array) -> list[ArmDifferences]:
        """Return each arm minus the `reference` arm of its experiment, for each of `metrics`."""
        return [self.get_comparer(metric).compare_with(reference) for metric in metrics]

    def check_pairs(self, reference: Array, is_tested: Array) -> list[PairFinding]:
        """Return a finding for each pair whose timing differs.

        Args:
            reference: By experiment, the second arm of its pairs.
            is_tested: With shape (experiment, arm), the first arms.
        """
        by_age = self.compare_ages(self.metrics.early_proportion, reference)
        pvalues = np.array([np.where(ages.has_enough_events, ages.pvalue, 1) for ages in by_age])
        pvalues = np.nan_to_num(pvalues, nan=1)
        test_count = len(by_age) * is_tested.sum(axis=1, keepdims=True)
        differs = is_tested & (pvalues.min(axis=0) / 2 * test_count < _TIMING_ALPHA)
        pair_findings = []
        for experiment, arm in np.argwhere(differs).tolist():
            z_scores = np.array([_compute_z_score(ages, experiment, arm) for ages in by_age])
            peak_index = int(np.abs(z_scores).argmax())
            pair = _ArmPair(self, experiment, arm, reference, peak_index, np.sign(z_scores[peak_index]))
            pair_findings.append(PairFinding(experiment, pair.classify_timing()))
        return pair_findings


def _compute_standard_error(differences: ArmDifferences, experiment: int, arm: int) -> float:
    interval = differences.difference.select((experiment, arm))
    return float((interval.high - interval.low) / (2 * differences.critical_value[experiment, arm]))


def _compute_z_score(differences: ArmDifferences, experiment: int, arm: int) -> float:
    """Return 0 where there is no interval."""
    standard_error = _compute_standard_error(differences, experiment, arm)
    if not (standard_error > 0 and differences.has_enough_events[experiment, arm]):
        return 0.0
    return float(differences.difference.estimate[experiment, arm] / standard_error)


@dataclasses.dataclass(frozen=True)
class _ArmPair:
    """Two arms of one experiment whose timing differs, most clearly at the age `peak_index`."""

    test: TimingTest
    experiment: int
    arm: int
    reference: Array  # by experiment
    peak_index: int
    sign: int  # 1 if `arm` is the sooner, and otherwise −1

    @property
    def _has_margin(self) -> bool:
        spec = self.test.aged.spec
        return spec.noninferiority is not None or spec.tolerance is not None

    def _get_lead(self, differences: ArmDifferences) -> Interval:
        """Return the sooner arm minus the later one."""
        return differences.difference.select((self.experiment, self.arm)).orient(self.sign)

    @functools.cached_property
    def _early(self) -> list[ArmDifferences]:
        return self.test.compare_ages(self.test.metrics.early, self.reference)

    @functools.cached_property
    def _late(self) -> list[ArmDifferences]:
        return self.test.compare_ages(self.test.metrics.late, self.reference)

    def _get_age(self, index: int) -> Age:
        return Age(self.test.aged.ages[index], self.test.is_dated)

    def _build_split(self) -> AgeSplit:
        """Split at the first age from the peak on with no clear later gain, or else at the peak."""
        indices = range(self.peak_index, len(self._late))
        index = next((index for index in indices if self._get_lead(self._late[index]).low <= 0), indices[0])
        early, late = (
            self.test.get_comparer(metrics[index]).build_contrast(self.experiment, self.arm, self.reference)
            for metrics in (self.test.metrics.early, self.test.metrics.late)
        )
        return AgeSplit(self._get_age(index), early.arm if self.sign > 0 else early.versus, early, late)

    def _is_recurring(self, index: int) -> bool:
        """Return whether the later arm's outcomes still accrue between this age and the next."""
        samples = [
            self.test.get_comparer(early).data.counted for early in self.test.metrics.early[index:][:2]
        ]
        cells = samples[0].statistics
        later_arm = self.reference[self.experiment] if self.sign > 0 else self.arm
        unit_counts = samples[0].moments.weight
        is_included = (cells.group_index == self.experiment) & (cells.arm_index == later_arm)
        is_included &= unit_counts == samples[1].moments.weight  # so that both sums are over the same units
        total, next_total = (
            (sample.moments.products[:, 0, 1] + unit_counts * sample.values.center[0])[is_included].sum()
            for sample in samples
        )
        age, next_age = self.test.aged.ages[index : index + 2]
        return bool((next_total - total) / (next_age - age) > _MIN_RECURRING_RATE * total / age)

    def _list_usable_ages(self) -> list[int]:
        unit_count = self.test.total.data.sample_sizes[self.experiment].sum()
        return [
            index
            for index, metric in enumerate(self.test.metrics.early)
            if self.test.get_comparer(metric).data.sample_sizes[self.experiment].sum()
            >= _MIN_MATURED_PROPORTION * unit_count
            and self._early[index].has_enough_events[self.experiment, self.arm]
            and np.isfinite(self._get_lead(self._early[index])).all()
        ]

    def _is_settled(self, index: int) -> bool:
        """Return whether the later arm regains a negligible amount after this age."""
        standard_error = _compute_standard_error(self._early[index], self.experiment, self.arm)
        return bool(-self._get_lead(self._late[index]).estimate <= _MAX_SETTLED_BIAS * standard_error)

    def _choose_window(self, split: AgeSplit, usable: Sequence[int]) -> UnsettledEffect:
        """Return the shortest window from which the difference is settled, or else the longest one."""
        if not usable:
            return UnsettledEffect(split, "speed")
        index = usable[-1]
        if self._is_settled(index):
            for earlier_index in reversed(usable):
                if not self._is_settled(earlier_index):
                    break
                index = earlier_index
            return UnsettledEffect(split, "speed", self._get_age(index))
        lead = self._get_lead(self._early[index])
        remaining_change = _TAIL_FACTOR * self._get_lead(self._late[index]).estimate
        # A guardrail without a tolerance matters only if it differs significantly.
        is_lead_gone = lead.low <= 0 if self.test.aged.spec.is_guardrail else lead.high < 0
        is_decided = lead.low + remaining_change > 0 or (is_lead_gone and not self._has_margin)
        return UnsettledEffect(split, "speed" if is_decided else "converging", self._get_age(index))

    def classify_timing(self) -> Check:
        """Return what the difference in timing means for the decision."""
        split = self._build_split()
        total_lead = self._get_lead(self.test.total.compare_with(self.reference))
        has_window = self.test.aged.window_end is not None
        if total_lead.high < 0 and (has_window or not self._has_margin):
            return GrowingEffect(split)
        if has_window:
            return FadingEffect(split)
        usable = self._list_usable_ages()
        if len(usable) > 1 and self._is_recurring(usable[-2]):
            late_lead = self._get_lead(self._late[usable[-2]])
            is_lasting = late_lead.high > 0 if self._has_margin else late_lead.low > 0
            return FadingEffect(split) if is_lasting else UnsettledEffect(split, "recurring")
        late_z_scores = [self.sign * _compute_z_score(late, self.experiment, self.arm) for late in self._late]
        if min(late_z_scores) < -_OPPOSING_Z:
            return self._choose_window(split, usable)
        return FadingEffect(split)
