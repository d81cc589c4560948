"""Plays that an agent did not select: the totals passed to `Agent.observe`, and the rows of a log."""

import dataclasses
import math
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from banditstats.agent.context import Context
from banditstats.agent.learner import Learner
from banditstats.arrays import Array
from banditstats.engine.state import MAX_STEP, NO_ARM
from banditstats.errors import InputError, validate_choice, validate_float, validate_int
from banditstats.stats.context_columns import normalize_columns
from banditstats.strategies import Strategy
lazy from banditstats.data.loader import open_log
lazy from banditstats.data.options import LogOptions
lazy from banditstats.data.relation import LogRelation
lazy from banditstats.data.sources.data_source import DataSource
lazy from banditstats.data.trials import Trials, read_trials

MAX_PLAYS_PER_CALL = 10_000_000  # decisions, or observed plays that are applied one by one
_MAX_SUMMED_PLAYS = MAX_STEP / 1_000
_MAX_REWARD = 1e100  # sums of squares must not overflow


class Observation(NamedTuple):
    """The validated arguments of `Agent.observe` that describe the rewards."""

    total: float
    play_count: int
    sd: float | None
    propensity: float  # NaN if it is unknown


def validate_reward(reward: float) -> float:
    """Return `reward` as a float, or raise `InputError`."""
    if type(reward) in (float, int, bool, np.bool_) and -_MAX_REWARD < reward < _MAX_REWARD:  # the fast path
        return float(reward)
    return validate_float("reward", reward, above=-_MAX_REWARD, below=_MAX_REWARD)


def validate_observation(
    reward: float, count: int, sd: float | None, propensity: float | None
) -> Observation:
    """Return the arguments of `Agent.observe` as an `Observation`, or raise `InputError`."""
    return Observation(
        total=validate_reward(reward),
        play_count=validate_int("count", count, at_least=1, at_most=_MAX_SUMMED_PLAYS),
        propensity=math.nan
        if propensity is None
        else validate_float("propensity", propensity, above=0, at_most=1),
        sd=None if sd is None else validate_float("sd", sd, at_least=0, below=_MAX_REWARD),
    )


def depends_on_order(strategy: Strategy) -> bool:
    """Return whether the state of `strategy` is more than the sums of each arm's rewards."""
    return strategy.traits.has_memory or strategy.traits.has_discount or strategy.traits.has_sliding_window


def _expand_successes(play_count: int, success_count: int) -> Array:
    """Return 0/1 rewards in which the successes are evenly spaced."""
    cumulative_successes = np.arange(play_count + 1) * success_count // play_count
    return np.diff(cumulative_successes).astype(float)


def _expand_moments(play_count: int, mean: float, scatter: float) -> Array:
    """Return rewards that alternate around `mean`, with Σ(reward − mean)² equal to `scatter`."""
    paired_count = play_count - play_count % 2
    signs = np.resize([1.0, -1.0], play_count)
    signs[paired_count:] = 0.0
    deviation = math.sqrt(scatter / max(paired_count, 1))
    return np.asarray(mean + signs * deviation)


def apply_observation(
    learner: Learner, arm_index: int, observation: Observation, context: Context | None
) -> None:
    """Update `learner` with the plays of one arm that `observation` summarises."""
    strategy = learner.strategy
    total, play_count, sd, propensity = observation
    needs_each_play = depends_on_order(strategy) or strategy.traits.is_contextual
    if needs_each_play and play_count > MAX_PLAYS_PER_CALL:
        raise InputError(
            f"{strategy!r} is updated play by play, so count must be at most {MAX_PLAYS_PER_CALL:,}, got"
            f" {play_count:,}."
        )
    is_binary = learner.config.binary and sd is None and total.is_integer() and 0 <= total <= play_count
    needs_variance = strategy.traits.needs_variance and strategy.traits.has_declared_needs
    if needs_variance and not is_binary and play_count > 1 and sd is None:
        raise InputError(
            f"{strategy!r} needs the standard deviation of these {play_count:,} rewards. Pass sd=."
        )
    previous_config = learner.config
    mean = total / play_count
    learner.prepare_for_rewards(mean, mean, is_binary=is_binary)
    scatter = total * (1 - mean) if is_binary else (play_count - 1) * (sd or 0.0) ** 2
    if not needs_each_play:
        learner.add_sums(arm_index, play_count, total, scatter)
        return
    rewards = (
        _expand_successes(play_count, int(total)) if is_binary else _expand_moments(play_count, mean, scatter)
    )
    learner.set_context(context, update_encoder=True)
    try:
        learner.apply_plays(np.full(play_count, arm_index), rewards, np.full(play_count, propensity))
    except InputError:
        learner.config = previous_config
        raise


def read_log_trials(strategy: Strategy, source: DataSource, options: LogOptions) -> Trials:
    """Return the rows of a log in time order, with normalised context columns."""

    def read_rows(relation: LogRelation) -> Trials:
        if depends_on_order(strategy):
            relation.validate_row_order()
        return read_trials(relation)

    with open_log(source, dataclasses.replace(options, allows_stacked_tables=True), read_rows) as log:
        trials = log.first_pass_result
    contexts = normalize_columns(trials.context)
    if strategy.traits.is_contextual and not contexts:
        raise InputError(f"{strategy!r} chooses by context. Name its columns with context.")
    return trials._replace(context=contexts)


def filter_trials(trials: Trials, arm_labels: Sequence[str]) -> Trials:
    """Return the rows with a reward and one of `arm_labels`, with `arm` as an index into those labels."""
    arm_indices = np.array(
        [arm_labels.index(label) if label in arm_labels else NO_ARM for label in trials.arms]
    )
    if (arm_indices == NO_ARM).all():
        validate_choice("arm", arm_labels[0], trials.arms)  # raises, and lists the arms of the log
    trials = trials._replace(arm=arm_indices[trials.arm])
    return trials.select_rows((trials.arm != NO_ARM) & ~np.isnan(trials.reward))


def apply_trials(learner: Learner, trials: Trials) -> None:
    """Update `learner` with the result of `filter_trials`, in which each row is one play."""
    if not len(trials.arm):
        return
    is_binary = bool(np.isin(trials.reward, (0, 1)).all())
    learner.prepare_for_rewards(trials.reward.min(), trials.reward.max(), is_binary=is_binary)
    learner.apply_plays(trials.arm, trials.reward, trials.propensity, trials.context)
