"""Replay a hypothesis through a history, to get its scores and probabilities at each decision."""

from collections.abc import Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from typing import NamedTuple

import numpy as np

from banditstats.arrays import Array
from banditstats.auditing.history import History
from banditstats.auditing.hypothesis import Hypothesis
from banditstats.engine.kernels.single_lane import LoggedDecisions
from banditstats.engine.log_replay import replay_decisions
from banditstats.engine.records import ArmRecord, LaneRecord
from banditstats.engine.state import RunConfig, State
from banditstats.engine.trace import compute_probabilities
from banditstats.strategies import Strategy
from banditstats.workers import resolve_worker_count

_MAX_TIE_BREAK_BONUS = 1e-10


class ReplayedChoices(NamedTuple):
    """What the strategy computed before each decision.

    Attributes:
        scores: Shape (arm, row), with -inf for an eliminated arm.
        probabilities: Shape (arm, row), with ties shared evenly.
        is_available: A mask of the arms that are not eliminated, with shape (arm, row).
        exploration_rate: The probability of a uniformly random choice, with shape (row,).
        is_argmax: A mask of the rows whose scores are deterministic and whose largest score is played.
        is_monte_carlo: A mask of the rows whose probabilities are estimated from draws, so that an estimate
            of 0 does not make an arm impossible.
    """

    scores: Array
    probabilities: Array
    is_available: Array
    exploration_rate: Array
    is_argmax: Array
    is_monte_carlo: Array


class ArmStatistics(NamedTuple):
    """The strategy's statistics before one decision, each with shape (arm,)."""

    pulls: Array
    means: Array


class _StateChunk(NamedTuple):
    """Consecutive decisions of one run: the value of t and the engine's state before each."""

    config: RunConfig
    clock: Array
    state: State


def _transform_rewards(hypothesis: Hypothesis, played_arms: Array, rewards: Array, arm_count: int) -> Array:
    """Return the rewards of one run as the hypothesized program uses them."""
    if hypothesis.minimizes:
        rewards = np.nanmax(rewards, initial=0) - rewards
    if hypothesis.strategy.traits.eliminates_arms:
        # The program eliminates one of several tied arms at random, and that arm leaves the log first. A
        # bonus that grows with the time of an arm's last play makes the replay eliminate the same arm.
        last_play_indices = np.zeros(arm_count)
        last_play_indices[played_arms] = np.arange(len(played_arms))
        ranks = last_play_indices.argsort().argsort()
        rewards = rewards + _MAX_TIE_BREAK_BONUS / arm_count * ranks[played_arms]
    return rewards * (1 - hypothesis.reward_perturbation)


def _select_propensities(hypothesis: Hypothesis, logged_propensities: Array) -> Array:
    """Return the propensities for importance weighting. The engine replaces NaN with the strategy's."""
    match hypothesis.propensity_source:
        case "strategy":
            return np.full(len(logged_propensities), np.nan)
        case "log":
            return logged_propensities.copy()
        case "none":
            return np.ones(len(logged_propensities))


def _build_logged_decisions(hypothesis: Hypothesis, history: History, run: slice) -> LoggedDecisions:
    trials = history.trials
    step_indices = np.arange(run.stop - run.start)
    batch_starts = step_indices - step_indices % hypothesis.batch
    observed_reward_counts = np.maximum(batch_starts - hypothesis.delay, 0)
    elapsed_counts = observed_reward_counts if hypothesis.clock_counts_rewards else step_indices
    clock = np.maximum(elapsed_counts + hypothesis.clock_offset, 0.0)
    return LoggedDecisions(
        arm=trials.arm[run].copy(),
        reward=_transform_rewards(hypothesis, trials.arm[run], trials.reward[run], len(history.arms)),
        propensity=_select_propensities(hypothesis, trials.propensity[run]),
        observed_count=observed_reward_counts,
        # The natural logarithm of this power is the logarithm of the clock to the base `log_base`.
        time=clock ** (1 / np.log(hypothesis.log_base)),
    )


def _replay_states(hypothesis: Hypothesis, history: History) -> Iterator[_StateChunk]:
    rewards = history.trials.reward
    observed_rewards = rewards[~np.isnan(rewards)]
    is_binary = bool(((observed_rewards == 0) | (observed_rewards == 1)).all())
    config = RunConfig(
        horizon=float(hypothesis.horizon),
        random_ties=True,
        binary=is_binary,
        centre=0.0 if is_binary else float(observed_rewards.mean()),
    )
    for run in history.run_slices:
        decisions = _build_logged_decisions(hypothesis, history, run)
        features = None if history.features is None else history.features[run]
        for rows, state in replay_decisions(
            hypothesis.strategy, config, len(history.arms), decisions, features, hypothesis.compiled
        ):
            yield _StateChunk(config=config, clock=decisions.time[rows], state=state)


def _extract_choices(strategy: Strategy, chunk: _StateChunk) -> ReplayedChoices:
    """Return the choices of one chunk, as copies, so that its state can be freed."""
    state = chunk.state
    arm_records = ArmRecord(state.arms)
    lane_records = LaneRecord(state.lanes)
    uses_quadrature = strategy.traits.has_probability_formula
    is_available = arm_records.is_masked[..., 0] == 0
    is_monte_carlo = (lane_records.has_drawn[:, 0] != 0) & (not uses_quadrature)
    scores = np.where(is_available, arm_records.score[..., 0], -np.inf)
    probabilities = compute_probabilities(strategy, chunk.config, chunk.clock, state.arms, state.lanes)
    return ReplayedChoices(
        scores=scores.T.copy(),
        probabilities=probabilities.T.copy(),
        is_available=is_available.T.copy(),
        exploration_rate=lane_records.explore_probability[:, 0].copy(),
        is_argmax=~is_monte_carlo & (not (strategy.softmax or uses_quadrature)),
        is_monte_carlo=is_monte_carlo,
    )


def replay_choices(hypothesis: Hypothesis, history: History) -> ReplayedChoices:
    """Return the scores and probabilities of `hypothesis` before each decision of `history`."""
    worker_count = resolve_worker_count(None)
    max_pending_chunks = 2 * worker_count  # bounds the memory, since a chunk's state is large
    futures: list[Future[ReplayedChoices]] = []
    # Quadrature takes far longer than the replay, so threads compute it while the replay continues.
    with ThreadPoolExecutor(worker_count) as executor:
        for chunk in _replay_states(hypothesis, history):
            futures.append(executor.submit(_extract_choices, hypothesis.strategy, chunk))
            if len(futures) > max_pending_chunks:
                futures[-max_pending_chunks].result()
    chunk_choices = [future.result() for future in futures]
    return ReplayedChoices._make(
        np.concatenate(arrays, axis=-1) for arrays in zip(*chunk_choices, strict=True)
    )


def replay_arm_statistics(hypothesis: Hypothesis, history: History, row_index: int) -> ArmStatistics:
    """Return each arm's statistics before the decision at `row_index`."""
    *_, last_chunk = _replay_states(hypothesis, history.take_prefix(row_index + 1))
    arm_records = ArmRecord(last_chunk.state.arms)
    return ArmStatistics(pulls=arm_records.pulls[-1, :, 0], means=arm_records.estimate[-1, :, 0])
