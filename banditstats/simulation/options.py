"""Validate the options that all simulated calls share, and convert them to jobs for the engine."""

import collections
import dataclasses
from collections.abc import Iterable, Mapping

import numpy as np

from banditstats.arrays import Array
from banditstats.engine.reward_check import validate_reward_means
from banditstats.engine.runner import Job
from banditstats.engine.state import RunConfig
from banditstats.environments.base import Environment
from banditstats.errors import (
    MAX_HORIZON,
    MAX_REPETITIONS,
    InputError,
    Seed,
    resolve_seed,
    validate_choice,
    validate_float,
    validate_int,
)
from banditstats.stats.growth import compute_window_edges
from banditstats.strategies import Strategy
from banditstats.strategies.base import TIE_RULES

Strategies = Strategy | Iterable[Strategy] | Mapping[str, Strategy]
Checkpoints = int | Iterable[int] | None

MAX_STRATEGIES = 200
MAX_PENDING_REWARDS = 10_000_000  # rewards, as a limit on `batch` and on `delay`
MAX_CHECKPOINTS = 10_000
MAX_STORED_TOTALS = 200_000_000  # strategies × repetitions × checkpoints, at 12 bytes each
# The default checkpoints lie at these fractions of the linear time axis, and of the logarithmic one.
_AXIS_FRACTIONS = np.arange(1, 41) / 40


def validate_strategy(value: object) -> Strategy:
    """Return `value` if it is an instance of a strategy."""
    if not isinstance(value, Strategy):
        raise InputError(f"{value!r} is not a strategy. Pass an instance, such as bs.UCB1().")
    return value


def validate_strategy_count(strategy_count: int) -> None:
    """Raise `InputError` unless a study can have `strategy_count` strategies."""
    validate_int("The number of strategies", strategy_count, at_least=1, at_most=MAX_STRATEGIES)


def label_strategies(strategies: Strategies) -> dict[str, Strategy]:
    """Return the strategies by label. A repeated label gets a suffix such as "#2"."""
    if isinstance(strategies, Mapping):
        pairs = [(str(label), validate_strategy(value)) for label, value in strategies.items()]
    elif isinstance(strategies, Iterable) and not isinstance(strategies, str):
        pairs = [(strategy.label, strategy) for strategy in map(validate_strategy, strategies)]
    else:
        strategy = validate_strategy(strategies)
        pairs = [(strategy.label, strategy)]
    validate_strategy_count(len(pairs))

    label_counts: collections.Counter[str] = collections.Counter()
    strategies_by_label = {}
    for label, strategy in pairs:
        label_counts[label] += 1
        unique_label = label if label_counts[label] == 1 else f"{label} #{label_counts[label]}"
        strategies_by_label[unique_label] = strategy
    return strategies_by_label


def create_variants(strategy: Strategy, parameter: str, values: Iterable[float]) -> dict[float, Strategy]:
    """Return copies of `strategy` with `parameter` set to each of `values`, by value."""
    validate_strategy(strategy)
    if not strategy.parameters:
        raise InputError(f"{strategy!r} has no parameter to vary.")
    validate_choice("parameter", parameter, strategy.parameters)
    if not isinstance(values, Iterable):
        raise InputError(f"values must be a list of numbers, got {values!r}.")
    numbers = (validate_float(parameter, value) for value in values)
    return {number: dataclasses.replace(strategy, **{parameter: number}) for number in numbers}


def compute_even_steps(horizon: int, step_count: int) -> Array:
    """Return `step_count` evenly spaced steps, of which the last is `horizon`."""
    return np.arange(1, step_count + 1) * horizon // step_count


def parse_checkpoints(horizon: int, checkpoints: Checkpoints) -> Array | None:
    """Return the steps that the `checkpoints` option requests, if any. The last is always `horizon`."""
    if checkpoints is None:
        return None
    if isinstance(checkpoints, Iterable):
        steps = [validate_int("A checkpoint", step, at_least=1, at_most=horizon) for step in checkpoints]
        validate_int("The number of checkpoints", len(steps), at_least=1, at_most=MAX_CHECKPOINTS)
        return np.unique([*steps, horizon])
    step_count = validate_int("checkpoints", checkpoints, at_least=1, at_most=MAX_CHECKPOINTS)
    return compute_even_steps(horizon, min(step_count, horizon))


def choose_checkpoints(
    horizon: int, requested_steps: Array | None = None, change_points: Iterable[int] = ()
) -> Array:
    """Return the steps at which the engine stores totals.

    They include the edges of the growth rule's windows and the environment's `change_points`. Without
    `requested_steps`, there are enough for smooth curves on linear and on logarithmic time.
    """
    if requested_steps is None:
        requested_steps = np.concatenate([[1], horizon * _AXIS_FRACTIONS, horizon**_AXIS_FRACTIONS])
    steps = np.concatenate([requested_steps, compute_window_edges(horizon), list(change_points)])
    return np.unique(np.rint(steps).astype(np.int64).clip(1, horizon))


def _validate_study_size(strategy_count: int, repetition_count: int, checkpoint_count: int) -> None:
    if strategy_count * repetition_count * checkpoint_count > MAX_STORED_TOTALS:
        raise InputError(
            f"Strategies × repetitions × checkpoints is {strategy_count:,} × {repetition_count:,} ×"
            f" {checkpoint_count:,}, and the limit is {MAX_STORED_TOTALS:,}. Lower repetitions or"
            " checkpoints, or run the strategies in groups."
        )


def create_jobs(
    environment: Environment,
    strategies: Strategies,
    *,
    horizon: int,
    repetitions: int,
    rng: Seed,
    ties: str = "random",
    batch: int = 1,
    delay: int = 0,
    requested_steps: Array | None = None,
    compiled: bool = True,
) -> dict[str, Job]:
    """Return a job for each strategy, by label. The arguments are those of `simulate`."""
    if not isinstance(environment, Environment):
        raise InputError(
            f"{environment!r} is not an environment. Pass one such as bs.Bernoulli([0.02, 0.05])."
        )
    horizon = validate_int("horizon", horizon, at_least=1, at_most=MAX_HORIZON)
    repetition_count = validate_int("repetitions", repetitions, at_least=1, at_most=MAX_REPETITIONS)
    run_config = RunConfig(
        float(horizon),
        random_ties=validate_choice("ties", ties, TIE_RULES) == "random",
        batch=validate_int("batch", batch, at_least=1, at_most=MAX_PENDING_REWARDS),
        delay=validate_int("delay", delay, at_least=0, at_most=MAX_PENDING_REWARDS),
    )
    phases = environment.build_phases(np.zeros(1, np.uint64), horizon)
    steps = choose_checkpoints(horizon, requested_steps, [phase.first_step for phase in phases])
    seed = resolve_seed(rng)
    strategies_by_label = label_strategies(strategies)
    _validate_study_size(len(strategies_by_label), repetition_count, len(steps))
    validate_reward_means(environment, horizon, compiled)
    return {
        label: Job(strategy, environment, run_config, seed, steps, repetition_count, compiled=compiled)
        for label, strategy in strategies_by_label.items()
    }
