"""Draw the copies of a log, and analyse them in batches with the pipeline of `analyze`."""

import dataclasses
import functools
import itertools
from collections.abc import Iterator, Sequence
from typing import NamedTuple

import numpy as np

from banditstats.analysis.batch import BatchAnalysis
from banditstats.analysis.checks.findings import Check
from banditstats.analysis.effects import MetricEffects
from banditstats.analysis.pipeline import analyze_log
from banditstats.analysis.recommendation import Action
from banditstats.analysis.request import AnalysisRequest
from banditstats.analysis.verdicts import Winner
from banditstats.arrays import Array
from banditstats.calibration.outcomes import RewardScaling
from banditstats.calibration.schemes import Scheme
from banditstats.data.aggregation.clusters import MAX_CLUSTER_CELLS
from banditstats.data.aggregation.time_binning import MAX_CELLS
from banditstats.data.copies import LogRows, open_copies
from banditstats.data.relation import LogRelation
from banditstats.stats.intervals import Interval
from banditstats.workers import ProgressCallback, map_on_threads, resolve_worker_count, show_progress

# So that a copy gets the same time bins and clusters in a batch as by itself.
_MAX_BATCH_ROWS = min(MAX_CELLS, MAX_CLUSTER_CELLS)
_MAX_BATCH_COPIES = 100
_MAX_THREADS = 4  # each holds a batch in memory
_SIGNIFICANT_BITS = 24  # parallel sums differ in their last bits from run to run


class CopyResult(NamedTuple):
    """The analysis of one copy. Arrays have the shape (metric, arm), with NaN where there is no comparison.

    Attributes:
        status: Of the verdict.
        winner: The arm that the verdict names, if any.
        action: Of the recommendation.
        failed_check: The first, if any.
        difference: From the control.
        lift: Against the control.
        pvalue: Of the difference, not adjusted for the number of arms.
        is_significant: Whether the difference is, after that adjustment.
    """

    status: str
    winner: str | None
    action: Action
    failed_check: Check | None
    difference: Interval
    lift: Interval
    pvalue: Array
    is_significant: Array


def _round_mantissa(values: Array) -> Array:
    mantissas, exponents = np.frexp(values)
    return np.asarray(np.ldexp(np.round(mantissas * 2**_SIGNIFICANT_BITS), exponents - _SIGNIFICANT_BITS))


def _stack_comparisons(effects: MetricEffects) -> Array:
    """Return the numbers of `CopyResult` in its order, with shape (experiment, number, arm)."""
    differences = effects.versus_control
    numbers = (*differences.difference, *differences.lift, differences.pvalue, effects.is_significant)
    return _round_mantissa(np.stack(numbers, axis=1))


@dataclasses.dataclass(frozen=True)
class CopyRunner:
    """Draws and analyses copies.

    Attributes:
        log: Gives the roles that the analysis uses. Its rows are not read.
        request: The metrics and settings of the analysis.
        rows: The log's rows, without their own effect.
        scheme: Draws the arms.
        control: The label of the control arm.
    """

    log: LogRelation
    request: AnalysisRequest
    rows: LogRows
    scheme: Scheme
    control: str

    def _read_batch(self, batch: BatchAnalysis) -> Iterator[tuple[int, CopyResult]]:
        """Yield each result with the index of its copy. A copy may lack an arm of the log."""
        design = batch.source.design
        all_arms = self.rows.labels["arm"]
        arm_indices = {arm: index for index, arm in enumerate(all_arms)}
        comparisons = np.stack([_stack_comparisons(effects) for effects in batch.metrics], axis=2)
        for index, copy_index in enumerate(design.group_indices.tolist()):
            arms = design.rows.arms[index]
            numbers = np.full((*comparisons.shape[1:3], len(all_arms)), np.nan)
            if self.control in arms:
                numbers[..., [arm_indices[arm] for arm in arms]] = comparisons[index]
            conclusion = batch.conclusions[index]
            result = CopyResult(
                status=conclusion.status,
                winner=conclusion.arm if isinstance(conclusion, Winner) else None,
                action=batch.advice[index].action,
                failed_check=next((check for check in batch.checks[index] if check.status == "fail"), None),
                difference=Interval(*numbers[:3]),
                lift=Interval(*numbers[3:6]),
                pvalue=numbers[6],
                is_significant=numbers[7] == 1,
            )
            yield copy_index, result

    def _draw_copy(self, seed: np.random.SeedSequence, scaling: RewardScaling | None) -> LogRows:
        generator = np.random.default_rng(seed)
        rows = self.scheme.draw_copy(self.rows, generator)
        return scaling.apply(rows, generator) if scaling else rows

    def _run_batch(
        self,
        seeds: Sequence[np.random.SeedSequence],
        scaling: RewardScaling | None,
        advance: ProgressCallback,
    ) -> list[CopyResult]:
        copies = [self._draw_copy(seed, scaling) for seed in seeds]
        with open_copies(self.log, copies) as relation:
            batches = analyze_log(self.request.scan(relation), self.request.settings)
        results = dict(itertools.chain.from_iterable(self._read_batch(batch.analysis) for batch in batches))
        advance(len(seeds))
        return [results[index] for index in range(len(seeds))]

    def _choose_batch_size(self) -> int:
        metrics = (*self.request.rewards, *self.request.guardrails)
        # In a batch each copy has its own knots, which squares the sums in each of a quantile's time bins.
        if self.log.has_time and any(labeled.metric.inputs[0].quantile for labeled in metrics):
            return 1
        return min(max(_MAX_BATCH_ROWS // self.rows.row_count, 1), _MAX_BATCH_COPIES)

    def run(self, seeds: Sequence[np.random.SeedSequence], scaling: RewardScaling | None) -> list[CopyResult]:
        """Return the result of a copy for each of `seeds`. `scaling` applies after the arms are drawn."""
        with show_progress("Copies with a lift" if scaling else "A/A copies", len(seeds)) as advance:
            tasks = [
                functools.partial(self._run_batch, batch_seeds, scaling, advance)
                for batch_seeds in itertools.batched(seeds, self._choose_batch_size(), strict=False)
            ]
            results = map_on_threads(tasks, min(resolve_worker_count(None), _MAX_THREADS))
        return list(itertools.chain.from_iterable(results))
