"""Bandit programs as plain loops, which share no code with the engine.

A policy is a function of (means, pulls, t, rng) that returns an arm index.
"""

import numpy as np
import pandas as pd

RATES = np.array([0.2, 0.3, 0.35])


def simulate_policy(policy, step_count=3_000, seed=0, batch=1):
    """Return a log of `policy` on RATES, with the arms 1, 2 and 3. Its inputs change every `batch` steps."""
    rng = np.random.default_rng(seed)
    successes = np.zeros(len(RATES))
    pulls = np.zeros(len(RATES))
    rows = []
    for t in range(step_count):
        if t % batch == 0:
            visible_state = {"means": successes / np.maximum(pulls, 1), "pulls": pulls.copy(), "t": t}
        arm_index = policy(**visible_state, rng=rng)
        reward = int(rng.random() < RATES[arm_index])
        successes[arm_index] += reward
        pulls[arm_index] += 1
        rows.append((arm_index + 1, reward))
    return pd.DataFrame(rows, columns=["arm", "reward"])


def create_ucb_policy(c=2**0.5, logarithm=np.log, clock_offset=0, reward_sign=1):
    def choose_arm(means, pulls, t, rng):
        if not pulls.all():
            return pulls.argmin()
        return np.argmax(reward_sign * means + c * np.sqrt(logarithm(t + clock_offset) / pulls))

    return choose_arm


def create_epsilon_greedy_policy(epsilon=0.1, explored_arm_count=3):
    def choose_arm(means, pulls, t, rng):
        return rng.integers(explored_arm_count) if rng.random() < epsilon else means.argmax()

    return choose_arm


def explore_non_greedy_arms(means, pulls, t, rng):
    """Return the arm of an ε-greedy policy whose exploration omits the greedy arm."""
    offset = rng.integers(1, len(means)) if rng.random() < 0.1 else 0
    return (means.argmax() + offset) % len(means)
