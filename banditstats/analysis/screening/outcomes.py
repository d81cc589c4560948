"""What one reading of a log says about each experiment, and how two readings differ."""

import dataclasses
import functools
import math
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from banditstats.analysis.batch import BatchAnalysis, replace_checks
from banditstats.analysis.comparison import Contrast
from banditstats.analysis.pipeline import AnalyzedBatch
from banditstats.analysis.recommendation import Advice
from banditstats.analysis.screening.findings import ReadingResult
from banditstats.analysis.thresholds import CHECK_ALPHA
from banditstats.analysis.verdicts import Winner
from banditstats.arrays import safe_divide
from banditstats.stats.intervals import Interval, compute_critical_value


@dataclasses.dataclass(frozen=True, eq=False)
class ReadingBatch:
    """A batch of experiments under one reading."""

    batch: AnalyzedBatch

    @functools.cached_property
    def unchecked(self) -> BatchAnalysis:
        """The decisions as if no check had failed, so that one failure cannot mask another."""
        analysis = self.batch.analysis
        return replace_checks(analysis, [[] for _ in analysis.checks])


class Outcome(NamedTuple):
    """One experiment under one reading."""

    source: ReadingBatch
    batch_index: int

    @property
    def advice(self) -> Advice:
        """The recommendation, regardless of the checks."""
        return self.source.unchecked.advice[self.batch_index]

    @property
    def is_decided(self) -> bool:
        """Whether the reading names a winner or ends the experiment."""
        conclusion = self.source.unchecked.conclusions[self.batch_index]
        return self.advice.action != "continue" or isinstance(conclusion, Winner)

    @property
    def has_estimate(self) -> bool:
        """Whether some variant's difference from the control has an interval."""
        return any(
            math.isfinite(_compute_margin(difference)) for difference in self.list_differences(0).values()
        )

    @property
    def deciding_metrics(self) -> list[int]:
        """The indices of the first metric and the guardrails."""
        metrics = self.source.batch.analysis.metrics
        return [index for index, effects in enumerate(metrics) if index == 0 or effects.spec.is_guardrail]

    def build_contrast(self, metric_index: int, arm_index: int) -> Contrast:
        """Return the contrast of an arm with the control."""
        comparer = self.source.batch.analysis.comparers[metric_index]
        return comparer.build_contrast(self.batch_index, arm_index, comparer.control)

    def build_result(self, metric_index: int, arm_index: int) -> ReadingResult:
        """Return the action, with the contrast of an arm with the control."""
        advice = self.advice
        arm = advice.contrast.arm if advice.action == "ship" else advice.contrast.versus
        return ReadingResult(advice.action, arm, self.build_contrast(metric_index, arm_index))

    def list_differences(self, metric_index: int) -> dict[int, Interval]:
        """Return each variant's difference from the control, by the index of the arm."""
        effects = self.source.batch.analysis.metrics[metric_index]
        control = effects.control[self.batch_index]
        return {
            arm: effects.versus_control.difference.select((self.batch_index, arm))
            for arm in range(effects.sample_sizes.shape[1])
            if arm != control
        }


class Disagreement(NamedTuple):
    """The results of two readings, on the metric and the arm where they differ."""

    baseline: ReadingResult
    alternative: ReadingResult

    @property
    def retained_proportion(self) -> float:
        """The alternative's estimate as a proportion of the baseline's."""
        baseline, alternative = (result.contrast.difference.estimate for result in self)
        return float(safe_divide(alternative, baseline, np.inf))


def index_outcomes(batches: Sequence[AnalyzedBatch]) -> dict[str, Outcome]:
    """Return the outcome of each experiment, by its name."""
    return {
        group.experiment: Outcome(source, index)
        for source in map(ReadingBatch, batches)
        for index, group in enumerate(source.batch.analysis.source.design.rows.groups)
    }


def _compute_margin(difference: Interval) -> float:
    """Return half the width of the interval, or infinity if it is undefined."""
    margin = float(difference.high - difference.low) / 2
    return math.inf if math.isnan(margin) else margin


def _get_sign(difference: Interval) -> int:
    """Return the sign of a significant difference, and otherwise 0."""
    return int(difference.low > 0) - int(difference.high < 0)


def compute_width_ratios(baseline: Outcome, alternative: Outcome) -> list[float]:
    """Return, by metric, the alternative's interval widths over the baseline's, where those are finite."""
    ratios = []
    for metric_index in range(len(baseline.source.batch.analysis.metrics)):
        margins = np.array(
            [
                list(map(_compute_margin, outcome.list_differences(metric_index).values()))
                for outcome in (baseline, alternative)
            ]
        )
        baseline_width, alternative_width = margins[:, np.isfinite(margins[0])].sum(axis=1)
        ratios.append(float(alternative_width / baseline_width) if baseline_width > 0 else 1.0)
    return ratios


def _is_shift_significant(disagreement: Disagreement) -> bool:
    """Return whether the estimates differ beyond sampling error, by Hausman's test at `CHECK_ALPHA`."""
    baseline, alternative = (result.contrast.difference for result in disagreement)
    level = disagreement.baseline.contrast.confidence_level
    scale = compute_critical_value(CHECK_ALPHA) / compute_critical_value(1 - level)
    margin = math.sqrt(abs(_compute_margin(alternative) ** 2 - _compute_margin(baseline) ** 2))
    return bool(abs(alternative.estimate - baseline.estimate) > scale * margin)


def _describe_disagreement(baseline: Outcome, alternative: Outcome) -> Disagreement:
    """Return the first contrast of either focus arm whose significance differs, or else the main one."""
    arms = [outcome.advice.focus_arm for outcome in (baseline, alternative)]
    candidates = [
        Disagreement(baseline.build_result(metric, arm), alternative.build_result(metric, arm))
        for metric in baseline.deciding_metrics
        for arm in arms
    ]
    for candidate in candidates:
        if len({_get_sign(result.contrast.difference) for result in candidate}) > 1:
            return candidate
    return candidates[0]


def find_action_change(baseline: Outcome, alternative: Outcome) -> Disagreement | None:
    """Return both results if the two readings lead to different actions."""
    advice = baseline.advice
    other_advice = alternative.advice
    if advice.action == other_advice.action:
        shippable_arms = (other_advice.contrast.arm, *other_advice.tied_arms)
        if advice.action != "ship" or advice.contrast.arm in shippable_arms:
            return None
    disagreement = _describe_disagreement(baseline, alternative)
    # Each further reading is a further test, so one will reach significance by chance where the baseline
    # does not. That is no reason to doubt the baseline.
    return disagreement if baseline.is_decided or _is_shift_significant(disagreement) else None


def find_estimate_shift(baseline: Outcome, alternative: Outcome) -> Disagreement | None:
    """Return both results if a deciding estimate moves significantly, and out of the baseline's interval."""
    for metric in baseline.deciding_metrics:
        other_differences = alternative.list_differences(metric)
        for arm, difference in baseline.list_differences(metric).items():
            if not abs(other_differences[arm].estimate - difference.estimate) > _compute_margin(difference):
                continue
            disagreement = Disagreement(
                baseline.build_result(metric, arm), alternative.build_result(metric, arm)
            )
            if _is_shift_significant(disagreement):
                return disagreement
    return None
