"""Runs of ε-greedy from a plain NumPy loop, as another program would produce them.

Arrays have the shape (step, repetition).
"""

from typing import NamedTuple

import numpy as np
import pandas as pd

RATES = [0.2, 0.5, 0.8]
GAPS = max(RATES) - np.array(RATES)
HORIZON = 200
REPETITION_COUNT = 40


class Plays(NamedTuple):
    arms: np.ndarray
    rewards: np.ndarray


def simulate_epsilon_greedy(seed, *, epsilon=0.1, ties="random"):
    rng = np.random.default_rng(seed)
    repetitions = np.arange(REPETITION_COUNT)
    pulls = np.zeros((REPETITION_COUNT, len(RATES)))
    successes = np.zeros_like(pulls)
    tie_noise_scale = 1e-9 if ties == "random" else 0
    arms = np.zeros((HORIZON, REPETITION_COUNT), int)
    rewards = np.zeros(arms.shape)
    for step in range(HORIZON):
        scores = successes / np.maximum(pulls, 1) + tie_noise_scale * rng.random(pulls.shape)
        explores = rng.random(REPETITION_COUNT) < epsilon
        arms[step] = np.where(explores, rng.integers(len(RATES), size=REPETITION_COUNT), scores.argmax(1))
        rewards[step] = rng.random(REPETITION_COUNT) < np.take(RATES, arms[step])
        pulls[repetitions, arms[step]] += 1
        successes[repetitions, arms[step]] += rewards[step]
    return Plays(arms, rewards)


ARMS, REWARDS = simulate_epsilon_greedy(0)
REGRET = GAPS[ARMS].cumsum(0)
REALISED_REGRET = (max(RATES) - REWARDS).cumsum(0)


def build_long_table(*, first_step=1, **columns):
    """Return a shuffled table with one row per step and repetition."""
    steps, repetitions = np.indices(ARMS.shape)
    columns = {"sim": repetitions, "t": steps + first_step} | columns
    table = pd.DataFrame({name: values.ravel() for name, values in columns.items()})
    return table.sample(frac=1, random_state=0)
