"""Theoretical results on each strategy's asymptotic regret, for stationary arms."""

import math
from collections.abc import Collection
from typing import NamedTuple

import numpy as np
import pandas as pd

from banditstats import strategies as builtin
from banditstats.arrays import Array
from banditstats.environments.base import Environment
from banditstats.environments.contextual import Contextual
from banditstats.environments.synthetic import Bernoulli, Gaussian
from banditstats.stats.growth import compute_lai_robbins_constant, compute_ucb1_bound
from banditstats.strategies import Strategy

# Values of the column `bound`.
LAI_ROBBINS_LINE = "Lai-Robbins line"
UCB1_BOUND = "UCB1's bound"
BEST_SINGLE_ARM = "Best single arm"

_LOGARITHMIC_STRATEGIES = (
    builtin.UCB2,
    builtin.UCB1Tuned,
    builtin.UCB1Normal,
    builtin.KLUCB,
    builtin.BayesUCB,
    builtin.IMED,
    builtin.MOSS,
    builtin.TsallisINF,
)
_LOCKING_STRATEGIES = (
    builtin.Greedy,
    builtin.Optimistic,
    builtin.ExploreThenCommit,
    builtin.Exp3Mean,
    builtin.SuccessiveHalving,
)
_CONVERGING_SCHEDULES = (builtin.LinearDecay, builtin.GeometricDecay)
_LATE_STEP = 1e18  # at which every schedule has reached its limit
_NEWTON_ITERATIONS = 30


class GrowthPrediction(NamedTuple):
    """The asymptotic growth of regret, according to theory."""

    growth: str  # one of GROWTH_CLASSES, or "unknown"
    slope: float = math.nan  # regret per step, where it has a closed form


_UNKNOWN = GrowthPrediction("unknown")
_LOGARITHMIC = GrowthPrediction("logarithmic")
_LINEAR = GrowthPrediction("linear")


def _is_builtin(strategy: Strategy) -> bool:
    """Return False for a user's subclass, which may behave differently from its base class."""
    return type(strategy) is getattr(builtin, type(strategy).__name__, None)


def _has_sufficient_bonus(strategy: builtin.UCB1, environment: Environment) -> bool:
    """Return whether the exploration bonus covers the reward noise, as the proof of UCB1's bound requires."""
    return strategy.c >= math.sqrt(2) * environment.max_reward_sd


def _predict_from_exploration_rate(strategy: Strategy, gaps: Array) -> GrowthPrediction:
    """Return the linear regret of a strategy that explores uniformly at a limiting rate."""
    late_round = builtin.Round(
        t=_LATE_STEP,
        arms=len(gaps),
        horizon=_LATE_STEP,
        binary=True,
        pulls=_LATE_STEP,
        variance=0,
        best_mean=0,
    )
    slope = float(strategy.explore(late_round) * gaps.mean())
    # At a rate of 0, the slope depends on the probability of a lock-in.
    return GrowthPrediction("linear", slope) if slope else _LINEAR


def _predict_epsilon_greedy(strategy: builtin.EpsilonGreedy, gaps: Array) -> GrowthPrediction:
    epsilon = strategy.epsilon
    if isinstance(epsilon, builtin.InverseSqrtDecay):
        return GrowthPrediction("power")
    if isinstance(epsilon, builtin.Schedule) and type(epsilon) not in _CONVERGING_SCHEDULES:
        return _UNKNOWN
    return _predict_from_exploration_rate(strategy, gaps)


def _predict_top_two(strategy: builtin.TopTwoThompson, gaps: Array) -> GrowthPrediction:
    if strategy.beta >= 1:
        return _LOGARITHMIC
    if len(gaps) > 2:
        return _LINEAR
    # With two arms, the challenger is the suboptimal one.
    return GrowthPrediction("linear", (1 - strategy.beta) * gaps.max())


def _predict_from_parameters(strategy: Strategy, environment: Environment, means: Array) -> GrowthPrediction:
    """Return the growth of a strategy whose class alone does not determine it."""
    gaps = means.max() - means
    match strategy:
        case builtin.UCB1() if _has_sufficient_bonus(strategy, environment):
            return _LOGARITHMIC
        case builtin.GradientBandit():
            # Mei and others (2023) prove O(ln t) for a step size that is small enough.
            max_step_size = gaps[gaps > 0].min() ** 2 / (40 * len(means) ** 1.5)
            return _LOGARITHMIC if strategy.step <= max_step_size and environment.binary else _UNKNOWN
        case builtin.TopTwoThompson():
            return _predict_top_two(strategy, gaps)
        case builtin.Thompson(floor=0):
            return _LOGARITHMIC
        case builtin.EpsilonGreedy():
            return _predict_epsilon_greedy(strategy, gaps)
        case builtin.Softmax():
            probabilities = strategy.probabilities(means, np.ones(len(means)))
            return GrowthPrediction("linear", float(probabilities @ gaps))
        case builtin.Uniform() | builtin.Exp3() | builtin.Thompson():
            return _predict_from_exploration_rate(strategy, gaps)
    return _UNKNOWN


def get_single_arm_gap(environment: Environment | None) -> float:
    """Return the regret per step of the best single arm, which is positive only where context matters."""
    if not isinstance(environment, Contextual):
        return 0.0
    _, gap = environment.best_single_arm
    return float(gap)


def predict_growth(strategy: Strategy, environment: Environment) -> GrowthPrediction:
    """Return the asymptotic growth of a built-in strategy's regret. Any other strategy gets "unknown"."""
    # A contextual strategy's growth depends on whether its model can fit the means.
    if not _is_builtin(strategy) or strategy.traits.is_contextual:
        return _UNKNOWN
    if get_single_arm_gap(environment) > 0:
        return _LINEAR
    means = environment.get_fixed_means()
    if means is None:
        return _UNKNOWN
    if means.min() == means.max():
        return GrowthPrediction("bounded", slope=0.0)
    if type(strategy) in _LOGARITHMIC_STRATEGIES:
        return _LOGARITHMIC
    discards_rewards = strategy.retention() < 1 or strategy.recall_window()
    if type(strategy) in _LOCKING_STRATEGIES or discards_rewards:
        return _LINEAR
    return _predict_from_parameters(strategy, environment, means)


def can_lock_in(strategy: Strategy | None, environment: Environment | None) -> bool | None:
    """Return whether a run can stay on a suboptimal arm indefinitely, or None if theory does not say."""
    if strategy is None or environment is None or not _is_builtin(strategy):
        return None
    if type(strategy) in _LOCKING_STRATEGIES:
        return True
    if type(strategy) in _LOGARITHMIC_STRATEGIES:
        return False
    match strategy:
        case builtin.Thompson() | builtin.TopTwoThompson():
            return False
        case builtin.UCB1() if _has_sufficient_bonus(strategy, environment):
            return False
        case builtin.EpsilonGreedy(epsilon=0 | builtin.GeometricDecay() | builtin.LinearDecay(end=0)):
            return True
    return None


def is_tuned_to_horizon(strategy: Strategy | None) -> bool:
    """Return whether the strategy reads `round.horizon`, so that a run is no prefix of a longer one."""
    return strategy is not None and (strategy.traits.needs_horizon or isinstance(strategy, builtin.MOSS))


def approximate_regret(strategy: Strategy, environment: Environment, steps: Array) -> Array | None:
    """Return the fluid approximation of UCB1's mean regret at `steps`, or None for any other strategy.

    UCB1 keeps all arms' scores equal. If that score exceeds the best mean by `excess`, an arm has had
    c²·ln t / (gap + excess)² plays, and `excess` follows from their sum being t.
    """
    means = environment.get_fixed_means()
    if means is None or type(strategy) is not builtin.UCB1:
        return None
    if predict_growth(strategy, environment).growth != "logarithmic":
        return None
    gaps = (means.max() - means)[:, None]
    steps = np.maximum(steps, 2)
    squared_bonus_scale = strategy.c**2 * np.log(steps)
    # Start as if the best arm had every play. From there, Newton's method converges monotonically.
    excess = np.sqrt(squared_bonus_scale / steps)
    for _ in range(_NEWTON_ITERATIONS):
        plays = squared_bonus_scale / (gaps + excess) ** 2
        excess = excess + (plays.sum(0) - steps) / (2 * plays / (gaps + excess)).sum(0)
    return np.asarray((gaps * plays).sum(0))


def compute_lower_bound_constant(environment: Environment | None) -> float:
    """Return the Lai-Robbins constant of Gaussian or Bernoulli arms, and NaN for any others."""
    if isinstance(environment, Gaussian):
        return compute_lai_robbins_constant(environment.means, environment.sd**2)
    if isinstance(environment, Bernoulli):
        return compute_lai_robbins_constant(environment.means)
    return math.nan


def build_bounds_table(
    environment: Environment | None, strategies: Collection[Strategy | None], steps: Array
) -> pd.DataFrame:
    """Return the theoretical regret curves that apply, at `steps`."""
    steps = steps[steps > 1]
    curves = {}
    if (constant := compute_lower_bound_constant(environment)) > 0:
        curves[LAI_ROBBINS_LINE] = constant * np.log(steps)
    if isinstance(environment, Bernoulli) and builtin.UCB1() in strategies and np.ptp(environment.means):
        curves[UCB1_BOUND] = compute_ucb1_bound(environment.means, steps)
    if single_arm_gap := get_single_arm_gap(environment):
        curves[BEST_SINGLE_ARM] = single_arm_gap * steps
    rows = [
        (name, step, regret)
        for name, curve in curves.items()
        for step, regret in zip(steps, curve, strict=True)
    ]
    return pd.DataFrame(rows, columns=["bound", "step", "regret"])
