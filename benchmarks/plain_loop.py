"""The speed baseline: the numba loop that an experienced user would write, one repetition at a time.

It supports only 0/1 rewards, selects the first of tied arms, and keeps only the final regret.
"""

import ctypes
import functools
import math
from collections.abc import Callable

import numpy as np
from numba import njit
from numba.extending import get_cython_function_address
from scipy.special import cython_special

from banditstats.arrays import Array

STRATEGY_NAMES = ("epsilon", "ucb1", "softmax", "exp3", "thompson", "klucb", "bayesucb")
_EPSILON_GREEDY, _UCB1, _SOFTMAX, _EXP3, _THOMPSON, _KLUCB, _BAYES_UCB = range(len(STRATEGY_NAMES))
EPSILON = 0.1
TEMPERATURE = 0.01
GAMMA = 0.05

# Takes the rates, the horizon, the number of repetitions and a generator. Returns each repetition's regret.
type SimulationLoop = Callable[[Array, int, int, np.random.Generator], Array]

# The double-precision specialisation of SciPy's `betaincinv`, which compiled code can call.
_BETA_QUANTILE_SYMBOL = next(
    name
    for name, capsule in cython_special.__pyx_capi__.items()
    if name.endswith("betaincinv") and "double (double" in repr(capsule)
)
_compute_beta_quantile = ctypes.CFUNCTYPE(*[ctypes.c_double] * 4, ctypes.c_int)(
    get_cython_function_address("scipy.special.cython_special", _BETA_QUANTILE_SYMBOL)
)


@njit
def _compute_kl_bound(mean: float, max_divergence: float) -> float:
    """Return the largest rate within `max_divergence` of `mean`, by Newton's method from above."""
    if mean >= 1:
        return 1.0
    if mean <= 0:
        return -math.expm1(-max_divergence)
    pinsker_bound = mean + math.sqrt(max_divergence / 2)
    chernoff_bound = (
        mean + max_divergence + math.sqrt(max_divergence * max_divergence + 2 * mean * max_divergence)
    )
    bound = min(pinsker_bound, chernoff_bound, 1 - 1e-12)
    for _ in range(100):
        divergence = mean * math.log(mean / bound) + (1 - mean) * math.log((1 - mean) / (1 - bound))
        excess = divergence - max_divergence
        if excess < 1e-10:
            break
        bound -= excess * bound * (1 - bound) / (bound - mean)
    return bound


# The branches on `strategy` are compile-time constants. Helpers would change the baseline's speed.
@functools.cache
def build_loop(strategy_name: str) -> SimulationLoop:  # noqa: C901
    """Return the compiled loop of one of `STRATEGY_NAMES`."""
    strategy = STRATEGY_NAMES.index(strategy_name)
    is_index_policy = strategy in (_UCB1, _KLUCB)
    is_softmax = strategy in (_SOFTMAX, _EXP3)

    @njit(error_model="numpy")
    def simulate_regrets(  # noqa: C901
        rates: Array, horizon: int, repetition_count: int, generator: np.random.Generator
    ) -> Array:
        arm_count = len(rates)
        regrets = np.empty(repetition_count)
        for repetition in range(repetition_count):
            pulls = np.zeros(arm_count)
            successes = np.zeros(arm_count)
            log_weights = np.zeros(arm_count)
            probabilities = np.zeros(arm_count)
            for step in range(horizon):
                selected = 0
                if strategy == _EPSILON_GREEDY and generator.random() < EPSILON:
                    selected = int(generator.random() * arm_count)
                elif is_index_policy and step < arm_count:
                    selected = step
                elif is_softmax:
                    max_log_weight = log_weights.max()
                    total_weight = 0.0
                    for arm in range(arm_count):
                        probabilities[arm] = math.exp(log_weights[arm] - max_log_weight)
                        total_weight += probabilities[arm]
                    for arm in range(arm_count):
                        if strategy == _SOFTMAX:
                            probabilities[arm] = probabilities[arm] / total_weight
                        else:
                            probabilities[arm] = (1 - GAMMA) * probabilities[
                                arm
                            ] / total_weight + GAMMA / arm_count
                    remainder = generator.random() - probabilities[0]
                    while remainder >= 0 and selected < arm_count - 1:
                        selected += 1
                        remainder -= probabilities[selected]
                else:
                    best_score = -np.inf
                    log_step = math.log(max(step, 1)) if is_index_policy else 0.0
                    for arm in range(arm_count):
                        count = pulls[arm]
                        total = successes[arm]
                        if strategy == _EPSILON_GREEDY:
                            score = total / max(count, 1.0)
                        elif strategy == _UCB1:
                            score = total / count + math.sqrt(2 * log_step / count)
                        elif strategy == _THOMPSON:
                            score = generator.beta(1 + total, 1 + count - total)
                        elif strategy == _KLUCB:
                            score = _compute_kl_bound(total / count, log_step / count)
                        else:
                            quantile = 1 - 1 / (step + 1)
                            score = _compute_beta_quantile(1 + total, 1 + count - total, quantile, 0)
                        if score > best_score:
                            best_score = score
                            selected = arm
                reward = np.float64(generator.random() < rates[selected])
                pulls[selected] += 1
                successes[selected] += reward
                if strategy == _SOFTMAX:
                    log_weights[selected] = successes[selected] / pulls[selected] / TEMPERATURE
                elif strategy == _EXP3:
                    log_weights[selected] += GAMMA * reward / probabilities[selected] / arm_count
            regrets[repetition] = ((rates.max() - rates) * pulls).sum()
        return regrets

    return simulate_regrets
