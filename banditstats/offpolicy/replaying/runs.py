"""The runs of each strategy over a thinned log, on the simulation engine."""

import dataclasses
import math
from collections.abc import Mapping
from concurrent.futures import Executor
from typing import NamedTuple

import numpy as np

from banditstats.arrays import Array
from banditstats.engine.runner import Job, Runs
from banditstats.engine.schedule import run_jobs
from banditstats.environments.logged import ContextualReplayEnvironment, ReplayEnvironment
from banditstats.offpolicy.replaying.rejection import RejectionSampler
from banditstats.simulation.options import create_jobs
from banditstats.stats.context_columns import normalize_columns
from banditstats.stats.features import FeatureEncoding
from banditstats.strategies import Strategy

# The proportion of a strategy's runs that may exhaust a truncated log before the common length.
_SHORT_RUN_PROPORTION = 0.1
# The step limit of an untruncated replay has these margins, so that runs end by exhausting the log.
_RELATIVE_STEP_MARGIN = 0.02
_STEP_MARGIN_STDS = 8


class ReplayConfig(NamedTuple):
    """The strategies by label, and the arguments of `replay` that the engine takes."""

    strategies: Mapping[str, Strategy]
    repetitions: int
    seed: int
    ties: str
    batch: int
    delay: int
    compiled: bool
    workers: int | None
    executor: Executor | None


class ReplayRuns(NamedTuple):
    """The outcomes of all strategies.

    Attributes:
        logged: By label, the runs on the logged rewards.
        resampled: By label, the runs on resampled rewards, which also vary by the log's sampling error.
        checkpoints: The steps at which the runs recorded their totals.
        length: The number of trials of the experiment that the runs represent.
    """

    logged: dict[str, Runs]
    resampled: dict[str, Runs]
    checkpoints: Array
    length: int


class _RunLength(NamedTuple):
    """The horizon that strategies plan for, and the step at which a run is stopped."""

    horizon: float
    max_steps: float


class _JobBuilder:
    """Builds the jobs of a replay. Contexts are encoded once, and only if a strategy uses them."""

    def __init__(self, sampler: RejectionSampler, config: ReplayConfig) -> None:
        self._trials = sampler.trials
        self._acceptance_probabilities = sampler.acceptance_probabilities
        self._config = config
        self._design_matrix = None
        if any(strategy.traits.is_contextual for strategy in config.strategies.values()):
            columns = normalize_columns(self._trials.context)
            self._design_matrix = FeatureEncoding.from_columns(columns).encode(columns, len(self._trials.arm))

    def build_jobs(self, length: _RunLength, *, resample: bool) -> list[Job]:
        """Return a job for each strategy, on the logged rewards or on resampled ones."""
        trials = self._trials
        config = self._config
        log_arguments = (tuple(trials.arms), trials.arm, trials.reward, self._acceptance_probabilities)
        environment = ReplayEnvironment(*log_arguments, resample=resample)
        contextual_environment = environment
        if self._design_matrix is not None:
            contextual_environment = ContextualReplayEnvironment(
                *log_arguments, self._design_matrix, resample=resample
            )
        jobs = []
        for strategy in config.strategies.values():
            [job] = create_jobs(
                contextual_environment if strategy.traits.is_contextual else environment,
                strategy,
                horizon=min(len(trials.arm), math.ceil(length.max_steps)),
                repetitions=config.repetitions,
                rng=config.seed,
                ties=config.ties,
                batch=config.batch,
                delay=config.delay,
                compiled=config.compiled,
            ).values()
            jobs.append(dataclasses.replace(job, config=job.config._replace(horizon=length.horizon)))
        return jobs


def _choose_run_length(sampler: RejectionSampler, builder: _JobBuilder, config: ReplayConfig) -> _RunLength:
    expected_count = sampler.expected_match_count
    if not sampler.is_truncated.any():
        accepted_per_arm = sampler.acceptance_probabilities.sum() / len(sampler.trials.arms)
        relative_margin = _RELATIVE_STEP_MARGIN * (accepted_per_arm + expected_count)
        sampling_margin = _STEP_MARGIN_STDS * (math.sqrt(expected_count) + 1)
        return _RunLength(expected_count, max_steps=accepted_per_arm + relative_margin + sampling_margin)
    # A run that chooses rare arms exhausts the log early. Without a common length, the mean over matched
    # rows would overweight the other runs. Pilot runs find a length that most runs reach.
    pilot_jobs = builder.build_jobs(_RunLength(expected_count, max_steps=expected_count), resample=False)
    reached_lengths = [
        float(np.quantile(runs.final_statistics.matched_count, _SHORT_RUN_PROPORTION, method="lower"))
        for runs in run_jobs(pilot_jobs, config.workers, config.executor)
    ]
    common_length = max(min(reached_lengths), 1)
    return _RunLength(common_length, max_steps=common_length)


def run_strategies(sampler: RejectionSampler, config: ReplayConfig) -> ReplayRuns:
    """Run every strategy on the logged rewards, and again on resampled rewards."""
    builder = _JobBuilder(sampler, config)
    length = _choose_run_length(sampler, builder, config)
    jobs = [*builder.build_jobs(length, resample=False), *builder.build_jobs(length, resample=True)]
    outcomes = run_jobs(jobs, config.workers, config.executor)
    strategy_count = len(config.strategies)
    return ReplayRuns(
        logged=dict(zip(config.strategies, outcomes[:strategy_count], strict=True)),
        resampled=dict(zip(config.strategies, outcomes[strategy_count:], strict=True)),
        checkpoints=jobs[0].checkpoints,
        length=max(round(length.horizon), 1),
    )
