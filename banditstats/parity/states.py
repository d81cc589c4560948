"""States on which a strategy is compared: all small ones, and then ties, unplayed arms and extremes."""

import itertools
from typing import TypedDict

import numpy as np

from banditstats.arrays import Array
from banditstats.parity.r_source import format_r_vector
from banditstats.strategies import Strategy

_MAX_ENUMERATED_PULLS = 3
_RANDOM_STATE_COUNT = 150
_MAX_RANDOM_ARMS = 6
_MAX_PULL_EXPONENTS = (1, 3, 7)  # to base 10
_SUCCESS_RATES = (0, 0.001, 0.05, 0.5, 0.95, 1)
_MEMORY_SCALES = (1, 1e4)
_TIE_PROBABILITY = 0.3


class BanditState(TypedDict):
    """The keyword arguments of `Strategy.scores` for 0/1 rewards. Arrays have shape (arm,)."""

    means: Array
    pulls: Array
    memory: Array
    horizon: float


def _create_state(successes: Array, pulls: Array, memory: Array) -> BanditState:
    return BanditState(
        means=successes / np.maximum(pulls, 1),
        pulls=pulls.astype(float),
        memory=memory,
        horizon=max(10.0 * pulls.sum(), 1),
    )


def create_empty_state(arm_count: int, horizon: int) -> BanditState:
    """Return the state before the first play."""
    return BanditState(
        means=np.zeros(arm_count),
        pulls=np.zeros(arm_count),
        memory=np.zeros(arm_count),
        horizon=horizon,
    )


def _enumerate_small_states(arm_count: int) -> list[BanditState]:
    """Return every state of two arms with few pulls. Further arms repeat those two."""
    arm_outcomes = [
        (successes, pulls) for pulls in range(_MAX_ENUMERATED_PULLS + 1) for successes in range(pulls + 1)
    ]
    states = []
    for outcome_pair in itertools.product(arm_outcomes, repeat=2):
        successes, pulls = np.resize(outcome_pair, (arm_count, 2)).T
        states.append(_create_state(successes, pulls, memory=successes / 2))
    return states


def _draw_state(rng: np.random.Generator, arm_count: int) -> BanditState:
    pulls = np.floor(10 ** rng.uniform(-0.5, rng.choice(_MAX_PULL_EXPONENTS), arm_count))
    successes = rng.binomial(pulls.astype(int), rng.choice(_SUCCESS_RATES, arm_count))
    memory = rng.normal(0, rng.choice(_MEMORY_SCALES), arm_count)
    arm_indices = np.arange(arm_count)
    if rng.random() < _TIE_PROBABILITY:
        arm_indices = rng.integers(arm_count, size=arm_count)  # a repeated index makes a tie
    return _create_state(successes[arm_indices], pulls[arm_indices], memory[arm_indices])


def generate_states(arm_count: int | None = None) -> list[BanditState]:
    """Return the same states on every call, sorted by total pulls. By default they have 2 to 6 arms."""
    states = _enumerate_small_states(arm_count or 2)
    rng = np.random.default_rng(0)
    for _ in range(_RANDOM_STATE_COUNT):
        states.append(_draw_state(rng, arm_count or int(rng.integers(2, _MAX_RANDOM_ARMS + 1))))
    return sorted(states, key=lambda state: (state["pulls"].sum(), len(state["pulls"])))


def format_state(strategy: Strategy, state: BanditState) -> str:
    """Return the parts of `state` that `strategy` reads, as R arguments."""
    text = f"means = {format_r_vector(state['means'])}, pulls = {format_r_vector(state['pulls'])}"
    if strategy.traits.has_memory:
        text += f", memory = {format_r_vector(state['memory'])}"
    return text
