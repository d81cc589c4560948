"""A `Job` describes repetitions of one strategy, and its `Driver` runs them through the simulation kernel."""

import dataclasses
from collections.abc import Iterator, Sequence
from typing import NamedTuple

import numpy as np

from banditstats.arrays import Array
from banditstats.engine.compiler.binding import bind_kernel, lower_argument
from banditstats.engine.final_statistics import FinalStatistics, PlaySnapshot, compute_final_statistics
from banditstats.engine.kernel_errors import raise_kernel_error
from banditstats.engine.kernels.incremental_argmax import MIN_INCREMENTAL_ARMS, create_ranks
from banditstats.engine.kernels.recording import Checkpoints
from banditstats.engine.kernels.simulation import simulate_steps
from banditstats.engine.models import compute_model_size, create_prior, pack_contexts, pack_models
from banditstats.engine.records import ArmRecord, LaneRecord
from banditstats.engine.state import (
    BLOCK_LANE_COUNT,
    MAX_HISTORY_ARM_RECORDS,
    RunConfig,
    State,
    allocate_history,
    create_state,
    derive_repetition_keys,
    merge_blocks,
)
from banditstats.environments.base import Environment, Phase
from banditstats.environments.samplers import RewardSampler
from banditstats.strategies import Strategy
from banditstats.workers import ProgressCallback

# A kernel call cannot be interrupted. This many scores take about 0.1 s with the slowest strategy.
_MAX_SCORES_PER_CALL = 3_000_000
_MODEL_FLOATS_PER_SCORE = 64  # processing this many model parameters costs as much as one score
_MIN_BLOCK_COST = 16  # in lanes; a single lane is not vectorised, so it costs as much as this many
_MAX_RECORDS_PER_STATE = 20_000  # arm and decision records, over all lanes that are allocated together
_CONTEXTUAL_LANE_COUNT = 16

# Above these limits a job uses blocks of one lane, to bound its memory and to keep models in the CPU cache.
_MAX_MULTI_LANE_QUEUE = 20_000
_MAX_MULTI_LANE_WINDOW = 100_000
_MAX_BLOCK_MODEL_FLOATS = 100_000
_MIN_MULTI_LANE_REPETITIONS = 5  # with fewer, single lanes are faster than a mostly empty block


class Runs(NamedTuple):
    """The results of some repetitions. The arrays are cumulative up to each checkpoint."""

    regret: Array  # (checkpoint, repetition)
    rewards: Array  # (checkpoint, repetition), in single precision
    plays: Array  # (checkpoint, arm), summed over repetitions
    best_plays: Array  # (checkpoint,), summed over repetitions
    max_regret: Array  # (checkpoint,): the largest regret that any repetition could have had
    best_totals: Array  # (checkpoint,): the expected reward of each step's best arm, summed over repetitions
    final_statistics: FinalStatistics


def concatenate_runs(parts: Sequence[Runs]) -> Runs:
    """Return the results of the repetitions of all `parts`, in order."""
    if len(parts) == 1:
        return parts[0]
    final_columns = zip(*(part.final_statistics for part in parts), strict=True)
    return Runs(
        regret=np.hstack([part.regret for part in parts]),
        rewards=np.hstack([part.rewards for part in parts]),
        plays=np.sum([part.plays for part in parts], axis=0),
        best_plays=np.sum([part.best_plays for part in parts], axis=0),
        max_regret=np.max([part.max_regret for part in parts], axis=0),
        best_totals=np.sum([part.best_totals for part in parts], axis=0),
        final_statistics=FinalStatistics._make(map(np.concatenate, final_columns)),
    )


@dataclasses.dataclass(frozen=True)
class Job:
    """Consecutive repetitions of one strategy in one environment. It pickles, so any executor can run it."""

    strategy: Strategy
    environment: Environment
    config: RunConfig
    seed: int
    checkpoints: Array  # ascending steps; the last is the length of the run
    repetition_count: int  # of repetitions
    first_repetition: int = 0
    lane_count: int = BLOCK_LANE_COUNT  # in each block
    compiled: bool = True

    @property
    def step_count(self) -> int:
        """The number of steps in each repetition."""
        return int(self.checkpoints[-1])

    @property
    def arm_count(self) -> int:
        """The number of arms."""
        return len(self.environment.labels)

    @property
    def queue_length(self) -> int:
        """The capacity of the queue of decisions whose rewards are pending."""
        return min(self.config.batch + self.config.delay, self.step_count + 1)

    @property
    def window_length(self) -> int:
        """The capacity of the strategy's sliding window."""
        return min(int(self.strategy.recall_window()), self.step_count)

    @property
    def contexts(self) -> Array:
        """The features, with shape (row, feature). Only the intercept if the environment has no contexts."""
        contexts: Array | None = self.environment._context_features
        return np.ones((1, 1)) if contexts is None else contexts

    @property
    def model_float_count(self) -> int:
        """The number of floats in the regression models of one repetition."""
        if not self.strategy.traits.is_contextual:
            return 0
        return self.arm_count * compute_model_size(self.contexts.shape[1])

    def _choose_lane_count(self) -> int:
        needs_single_lane = (
            not self.compiled
            or self.environment._requires_single_lane
            or self.repetition_count < _MIN_MULTI_LANE_REPETITIONS
            or self.queue_length > _MAX_MULTI_LANE_QUEUE
            or self.window_length > _MAX_MULTI_LANE_WINDOW
            or _CONTEXTUAL_LANE_COUNT * self.model_float_count > _MAX_BLOCK_MODEL_FLOATS
        )
        if needs_single_lane:
            return 1
        return _CONTEXTUAL_LANE_COUNT if self.model_float_count else BLOCK_LANE_COUNT

    def split(self) -> list[Job]:
        """Return parts of whole blocks, each large enough to amortise the overhead of a worker's task."""
        lane_count = self._choose_lane_count()
        block_cost = lane_count * self.step_count * (1 + self.model_float_count // _MODEL_FLOATS_PER_SCORE)
        part_size = lane_count * max(1, _MAX_SCORES_PER_CALL // block_cost)
        return [
            dataclasses.replace(
                self,
                first_repetition=first,
                repetition_count=min(part_size, self.repetition_count - first),
                lane_count=lane_count,
            )
            for first in range(0, self.repetition_count, part_size)
        ]

    def prepare(self) -> Driver:
        """Validate the strategy against the environment, and return a driver with its compiled kernel."""
        self.strategy.check(self.arm_count, *self.environment.support)
        return Driver(self)

    def run(
        self, on_progress: ProgressCallback = lambda step_count: None, driver: Driver | None = None
    ) -> Runs:
        """Return the results. `on_progress` receives numbers of completed steps, and may raise to cancel."""
        driver = driver or self.prepare()
        # Allocation costs as much as a short run, so blocks share one state. `Models` holds only one block.
        records_per_block = self.lane_count * (self.arm_count + self.queue_length + self.window_length)
        block_count = 1 if self.model_float_count else max(1, _MAX_RECORDS_PER_STATE // records_per_block)
        group_size = block_count * self.lane_count
        stop = self.first_repetition + self.repetition_count
        groups = [
            driver.run(first, min(group_size, stop - first), on_progress)
            for first in range(self.first_repetition, stop, group_size)
        ]
        return concatenate_runs(groups)


class _Chunk(NamedTuple):
    """The steps of one kernel call, and their lowered reward sampler."""

    sampler: RewardSampler
    start: int
    stop: int


class Driver:
    """A job's compiled kernel, and the loops that call it chunk by chunk. Threads may share a driver."""

    def __init__(self, job: Job) -> None:
        self._job = job
        keys = derive_repetition_keys(job.seed, 0, job.lane_count)
        first_phase = job.environment.build_phases(keys, job.step_count)[0]
        is_binary = first_phase.sampler.is_binary
        centre = 0.0 if is_binary else float(first_phase.means.mean())
        self.config = job.config._replace(binary=is_binary, centre=centre)
        self._checkpoint_steps = np.append(job.checkpoints, job.step_count + 1)
        self._hindsight_rewards = job.environment.compute_hindsight_rewards(job.checkpoints)
        self._packed_contexts = pack_contexts(job.contexts) if job.model_float_count else None
        example_state = self._create_state(keys, queue_length=1, window_length=0)
        self._empty_history = allocate_history(example_state, 0)
        self._kernel = bind_kernel(
            simulate_steps,
            job.strategy,
            first_phase.sampler,
            self.config,
            example_state,
            0,
            0,
            self._allocate_checkpoints(1),
            self._empty_history,
            compiled=job.compiled,
        )
        self._lowered_strategy = lower_argument(job.strategy, compiled=job.compiled)

    def _create_state(self, keys: Array, queue_length: int, window_length: int) -> State:
        job = self._job
        block_keys = keys.reshape(-1, job.lane_count)
        state = create_state(
            job.strategy, job.arm_count, block_keys, queue_length=queue_length, window_length=window_length
        )
        if (
            job.strategy.traits.has_local_scores
            and job.lane_count > 1
            and job.arm_count >= MIN_INCREMENTAL_ARMS
        ):
            return state._replace(ranks=create_ranks(job.arm_count, job.lane_count, len(block_keys)))
        if self._packed_contexts is None:
            return state
        prior = create_prior(job.strategy, job.arm_count, job.contexts.shape[1])
        return state._replace(models=pack_models(prior, self._packed_contexts, len(keys)))

    def _allocate_checkpoints(self, repetition_count: int) -> Checkpoints:
        checkpoint_count = len(self._job.checkpoints)
        return Checkpoints(
            steps=self._checkpoint_steps,
            regret=np.zeros((checkpoint_count, repetition_count)),
            reward=np.zeros((checkpoint_count, repetition_count)),
            plays=np.zeros((checkpoint_count, self._job.arm_count)),
            best_plays=np.zeros(checkpoint_count),
            best_totals=np.zeros(checkpoint_count),
            max_regret=np.zeros(checkpoint_count),
        )

    def _initialize(self, first_repetition: int, repetition_count: int) -> tuple[State, list[Phase]]:
        """Return the initial state, padded to whole blocks, and the environment's phases for its lanes."""
        job = self._job
        padding = -repetition_count % job.lane_count
        keys = derive_repetition_keys(job.seed, first_repetition, repetition_count + padding)
        state = self._create_state(keys, job.queue_length, job.window_length)
        return state, job.environment.build_phases(keys, job.step_count)

    def _set_true_means(self, state: State, phase: Phase) -> None:
        arm_count, column_count = phase.means.shape  # one column if all repetitions share their means
        means = phase.means.reshape(arm_count, -1, min(column_count, self._job.lane_count))
        block_means = means.swapaxes(0, 1)  # broadcasts to (block, arm, lane)
        ArmRecord(state.arms.reshape(-1, arm_count)).true_mean = block_means
        lanes = LaneRecord(state.lanes)
        lanes.max_true_mean = block_means.max(axis=1)
        lanes.min_true_mean = block_means.min(axis=1)

    def _iterate_chunks(
        self, state: State, phases: list[Phase], max_length: int, boundaries: Sequence[int] = ()
    ) -> Iterator[_Chunk]:
        """Yield chunks that cross no phase or boundary, and set each phase's true means in `state`."""
        phase_stops = [*(phase.first_step for phase in phases[1:]), self._job.step_count]
        for phase, phase_stop in zip(phases, phase_stops, strict=True):
            self._set_true_means(state, phase)
            sampler = lower_argument(phase.sampler, compiled=self._job.compiled)
            start = phase.first_step
            while start < phase_stop:
                stop = min(step for step in (phase_stop, start + max_length, *boundaries) if step > start)
                yield _Chunk(sampler, start, stop)
                start = stop

    def _run_chunk(self, chunk: _Chunk, state: State, checkpoints: Checkpoints, history: State) -> None:
        self._kernel(
            self._lowered_strategy,
            chunk.sampler,
            self.config,
            state,
            chunk.start,
            chunk.stop,
            checkpoints,
            history,
        )
        repetition_count = checkpoints.regret.shape[1]
        raise_kernel_error(self._job.strategy, state.lanes, self._job.environment, repetition_count)

    def _compute_chunk_length(self, block_count: int) -> int:
        job = self._job
        scoring_cost = job.arm_count * block_count * max(job.lane_count, _MIN_BLOCK_COST)
        model_cost = block_count * job.lane_count * job.model_float_count // _MODEL_FLOATS_PER_SCORE
        return max(1, _MAX_SCORES_PER_CALL // (scoring_cost + model_cost))

    def run(self, first_repetition: int, repetition_count: int, on_progress: ProgressCallback) -> Runs:
        """Return the results of `repetition_count` repetitions that share one state."""
        job = self._job
        state, phases = self._initialize(first_repetition, repetition_count)
        checkpoints = self._allocate_checkpoints(repetition_count)
        block_count = len(state.lanes)
        first_quartile = job.step_count // 4
        third_quartile = job.step_count - first_quartile
        quartiles = (first_quartile, third_quartile)
        snapshots = {0: PlaySnapshot.from_state(state)} if first_quartile == 0 else {}
        late_mean_sums = np.zeros((job.arm_count, block_count * job.lane_count))
        for chunk in self._iterate_chunks(state, phases, self._compute_chunk_length(block_count), quartiles):
            self._run_chunk(chunk, state, checkpoints, self._empty_history)
            chunk_length = chunk.stop - chunk.start
            if chunk.stop > third_quartile:
                late_mean_sums += chunk_length * merge_blocks(ArmRecord(state.arms).true_mean, block_count)
            if chunk.stop in quartiles:
                snapshots[chunk.stop] = PlaySnapshot.from_state(state)
            on_progress(repetition_count * chunk_length)
        statistics = compute_final_statistics(
            state, snapshots[first_quartile], snapshots[third_quartile], late_mean_sums, job.step_count
        )
        if phases[0].sampler.has_contexts:
            statistics = statistics.clear_best_arm_statistics()
        regret = checkpoints.regret
        if self._hindsight_rewards is not None:
            regret = self._hindsight_rewards[:, None] - checkpoints.reward
        return Runs(
            regret=regret,
            rewards=checkpoints.reward.astype(np.float32),
            plays=checkpoints.plays,
            best_plays=checkpoints.best_plays,
            max_regret=checkpoints.max_regret,
            best_totals=checkpoints.best_totals,
            final_statistics=FinalStatistics._make(values[:repetition_count] for values in statistics),
        )

    def iterate_histories(self) -> Iterator[tuple[int, State]]:
        """Yield the first step of each chunk of repetition 0, and the state behind each of its decisions.

        The `arms` of each state have shape (step, arm).
        """
        arm_count = self._job.arm_count
        state, phases = self._initialize(first_repetition=0, repetition_count=1)
        checkpoints = self._allocate_checkpoints(1)
        for chunk in self._iterate_chunks(state, phases, max(1, MAX_HISTORY_ARM_RECORDS // arm_count)):
            history = allocate_history(state, chunk.stop - chunk.start)
            self._run_chunk(chunk, state, checkpoints, history)
            yield chunk.start, history._replace(arms=history.arms.reshape(-1, arm_count))

    def iterate_batches(self, first_repetition: int) -> Iterator[State]:
        """Yield one block's state before the first batch and after each. It is updated in place."""
        state, phases = self._initialize(first_repetition, self._job.lane_count)
        checkpoints = self._allocate_checkpoints(self._job.lane_count)
        yield state
        for chunk in self._iterate_chunks(state, phases, self._job.config.batch):
            self._run_chunk(chunk, state, checkpoints, self._empty_history)
            yield state
