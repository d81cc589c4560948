"""Strategies that draw an arm from weights. Except in `TsallisINF`, a score is the logarithm of a weight."""

import math
from collections.abc import Sequence
from typing import ClassVar, NamedTuple, override

from banditstats.errors import validate_float
from banditstats.strategies.arithmetic import sqrt
from banditstats.strategies.base import Strategy
from banditstats.strategies.records import Arm, Outcome, Round

_NORMALIZATION_TOLERANCE = 1e-10  # on the sum of the probabilities of `TsallisINF`


class Softmax(Strategy):
    """Play each arm with probability proportional to exp(m / temperature): Boltzmann exploration.

    Source: Sutton and Barto (1998), Reinforcement Learning, section 2.3.

    Limits: `temperature` must be on the scale of the suboptimality gaps, so avoid it if they are unknown.

    Args:
        temperature: A positive number. Play is greedy near 0, and uniform for large values.

    Raises:
        InputError: If `temperature` is out of range.

    Examples:
        >>> import banditstats as bs
        >>> bs.Softmax(temperature=0.01).probabilities(means=[0.03, 0.06], pulls=[100, 400]).round(3)
        array([0.047, 0.953])
    """

    temperature: float
    softmax = True
    needs = ()
    _never_scores_nan = True

    def __post_init__(self) -> None:
        validate_float("temperature", self.temperature, at_least=1e-300)

    @override
    def score(self, arm: Arm, round: Round) -> float:
        return arm.mean * (1 / self.temperature)  # the reciprocal is computed once, outside the loop


class Exp3(Strategy):
    """Play with p = (1 − γ)·w/Σw + γ/K, and multiply the played arm's w by exp(γ·(reward/p)/K).

    An arm's memory is ln w.

    Source: Auer, Cesa-Bianchi, Freund and Schapire (2002), The nonstochastic multiarmed bandit problem.

    Limits: Rewards must lie in [0, 1]. It is designed for adversarial rewards, and on stationary ones a
    constant γ gives linear regret.

    Args:
        gamma: The exploration rate γ, in (0, 1].

    Raises:
        InputError: If `gamma` is out of range.

    Examples:
        >>> import banditstats as bs
        >>> bs.Exp3(0.1).probabilities(means=[0.2, 0.6], pulls=[10, 30], memory=[0, 1]).round(3)
        array([0.292, 0.708])
    """

    gamma: float = 0.05
    softmax = True
    unit_rewards = True
    needs: ClassVar[tuple[str, ...]] = ("propensity",)
    _never_scores_nan = True

    def __post_init__(self) -> None:
        validate_float("gamma", self.gamma, above=0, at_most=1)

    @override
    def score(self, arm: Arm, round: Round) -> float:
        log_weight: float = arm.memory
        return log_weight

    @override
    def explore(self, round: Round) -> float:
        return self.gamma

    @override
    def remember(self, arm: Arm, round: Round, reward: float, propensity: float) -> float:
        log_weight: float = arm.memory
        return log_weight + self.gamma / round.arms * reward / propensity

    @override
    def newcomer_memory(self, others: Sequence[float]) -> float:
        return max(others)  # with a log weight of 0, a new arm could never catch up


class Exp3Mean(Exp3):
    """Play each arm once and then as `Exp3`, but multiply the played arm's w by exp(γ·m/K).

    Source: a variant of EXP3 (Auer, Cesa-Bianchi, Freund and Schapire, 2002) that circulates in tutorials.

    Limits: Avoid it in practice. It has no regret bound: without importance weighting an arm gains weight by
    being played, so an early leader can stay ahead. Rewards must lie in [0, 1].

    Args:
        gamma: The exploration rate γ, in (0, 1].

    Raises:
        InputError: If `gamma` is out of range.

    Examples:
        >>> import banditstats as bs
        >>> bs.Exp3Mean().probabilities(means=[1, 0], pulls=[1, 0], memory=[0.025, 0])
        array([0., 1.])
    """

    needs = ()

    @override
    def score(self, arm: Arm, round: Round) -> float:
        return math.inf if arm.plays == 0 else arm.memory

    @override
    def explore(self, round: Round) -> float:
        return 0.0 if round.t < round.arms else self.gamma

    @override
    def remember(self, arm: Arm, round: Round, reward: float, propensity: float) -> float:
        log_weight: float = arm.memory
        return log_weight + self.gamma / round.arms * arm.mean


class GradientBandit(Strategy):
    """Play a softmax of preferences, and move each by step·(reward − b)·(1[arm was played] − p).

    The baseline b is the mean of all earlier rewards, and p is the arm's probability in the latest decision.
    An arm's memory is its preference, and the run's memory is b.

    Source: Sutton and Barto (2018), Reinforcement Learning, section 2.8.

    Limits: `step` must suit the scale of the rewards. If it is too large, play converges to an early leader.

    Args:
        step: The learning rate, above 0.

    Raises:
        InputError: If `step` is out of range.

    Examples:
        >>> import banditstats as bs
        >>> bs.GradientBandit().probabilities(means=[0.2, 0.6], pulls=[10, 30], memory=[-0.5, 0.5]).round(3)
        array([0.269, 0.731])
    """

    step: float = 0.1
    softmax = True
    needs = ("propensity",)

    def __post_init__(self) -> None:
        validate_float("step", self.step, above=0)

    @override
    def score(self, arm: Arm, round: Round) -> float:
        preference: float = arm.memory
        return preference

    @override
    def remember_every(self, arm: Arm, round: Round, outcome: Outcome) -> float:
        preference: float = arm.memory
        baseline: float = round.memory
        advantage = outcome.reward - baseline if round.pulls > 1 else 0.0
        played_indicator = 1.0 if arm.position == outcome.arm else 0.0
        return preference + self.step * advantage * (played_indicator - arm.chance)

    @override
    def remember_run(self, round: Round, outcome: Outcome) -> float:
        baseline: float = round.memory
        return baseline + (outcome.reward - baseline) / round.pulls

    @override
    def newcomer_memory(self, others: Sequence[float]) -> float:
        return max(others)  # as in `Exp3`


class NormalizerState(NamedTuple):
    """The state of Newton's method for the normalizer x of `TsallisINF`. A sweep is one iteration."""

    normalizer: float = -1.0
    min_loss: float = 0.0
    weight_sum: float = 1.0  # Σp
    derivative_sum: float = 1.0  # Σp^1.5, which is proportional to the derivative of Σp in x


class TsallisINF(Strategy):
    """Play with p = t / (L − x)², where L sums (1 − reward)/p over the arm's plays and x makes Σp = 1.

    The score is p itself, and an arm's memory is its importance-weighted loss L. Regret is logarithmic on
    stationary rewards, and of order √(K·t) on adversarial ones.

    Source: Zimmert and Seldin (2021), Tsallis-INF: an optimal algorithm for stochastic and adversarial
    bandits; with the learning rate η = 2/√t.

    Limits: Rewards must lie in [0, 1]. On click rates nearly every loss is 1, so over short runs the loss
    estimates have a high variance.

    Examples:
        >>> import banditstats as bs
        >>> bs.TsallisINF().probabilities(means=[0.2, 0.6], pulls=[30, 70], memory=[80, 40]).round(3)
        array([0.04, 0.96])
    """

    softmax = True
    unit_rewards = True
    needs = ("propensity",)
    run_memory = NormalizerState()

    def compute_sqrt_weight(self, arm: Arm, round: Round) -> float:
        """Return the square root of the arm's p at the current normalizer."""
        sqrt_time = sqrt(round.t + 1)
        # The normalizer may have passed the loss of an arm that was unavailable.
        return sqrt_time / max(arm.memory - round.memory.normalizer, sqrt_time / 2)

    @override
    def wants_sweep(self, round: Round, done: int) -> bool:
        state: NormalizerState = round.memory
        return (done == 0) | (abs(state.weight_sum - 1) > _NORMALIZATION_TOLERANCE)

    @override
    def begin_sweep(self, round: Round) -> NormalizerState:
        state: NormalizerState = round.memory
        sqrt_time = sqrt(round.t + 1)
        # The step is on 1/√Σp, which is nearly linear in x.
        newton_step = sqrt_time * state.weight_sum * (1 - sqrt(state.weight_sum)) / state.derivative_sum
        normalizer = min(state.normalizer + newton_step, state.min_loss - sqrt_time)  # no p may exceed 1
        return NormalizerState(normalizer=normalizer, min_loss=math.inf, weight_sum=0.0, derivative_sum=0.0)

    @override
    def visit_arm(self, arm: Arm, round: Round) -> NormalizerState:
        state: NormalizerState = round.memory
        sqrt_weight = self.compute_sqrt_weight(arm, round)
        return NormalizerState(
            normalizer=state.normalizer,
            min_loss=min(state.min_loss, arm.memory),
            weight_sum=state.weight_sum + sqrt_weight * sqrt_weight,
            derivative_sum=state.derivative_sum + sqrt_weight * sqrt_weight * sqrt_weight,
        )

    @override
    def score(self, arm: Arm, round: Round) -> float:
        sqrt_weight = self.compute_sqrt_weight(arm, round)
        return sqrt_weight * sqrt_weight

    @override
    def score_weight(self, score: float, best: float) -> float:
        return score

    @override
    def remember(self, arm: Arm, round: Round, reward: float, propensity: float) -> float:
        loss: float = arm.memory
        return loss + (1 - reward) / propensity

    @override
    def newcomer_memory(self, others: Sequence[float]) -> float:
        return min(others)  # with a loss of 0, a new arm would take all traffic
