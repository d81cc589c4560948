"""Strategies that play the largest estimated mean, with undirected exploration or none."""

from typing import override

from banditstats.errors import InputError, validate_float, validate_int
from banditstats.strategies.base import Strategy
from banditstats.strategies.records import Arm, Round
from banditstats.strategies.schedules import Schedule, evaluate_schedule


class Uniform(Strategy):
    """Play every arm with probability 1/K: the classic A/B test.

    Source: Fisher (1935), The Design of Experiments.

    Limits: Regret is linear, so avoid it if the reward earned during the test matters.

    Examples:
        >>> import banditstats as bs
        >>> bs.Uniform().probabilities(means=[0.2, 0.6], pulls=[10, 10])
        array([0.5, 0.5])
    """

    needs = ()

    @override
    def score(self, arm: Arm, round: Round) -> float:
        return 0.0

    @override
    def explore(self, round: Round) -> float:
        return 1.0


class Greedy(Strategy):
    """Play the arm with the largest m, with estimates that start at 0.

    Source: Sutton and Barto (2018), Reinforcement Learning, section 2.2.

    Limits: It never explores, and stays with the first arm that pays. Use it only as a baseline.

    Examples:
        >>> import banditstats as bs
        >>> bs.Greedy().probabilities(means=[0.2, 0.6], pulls=[10, 10])
        array([0., 1.])
    """

    needs = ()
    _has_local_scores = True

    @override
    def score(self, arm: Arm, round: Round) -> float:
        return arm.mean


class EpsilonGreedy(Greedy):
    """Play the arm with the largest m with probability 1 − ε + ε/K, and each other arm with ε/K.

    Source: Sutton and Barto (2018), Reinforcement Learning, section 2.2.

    Limits: A constant ε costs ε times the mean suboptimality gap at every step, so regret is linear.

    Args:
        epsilon: The exploration rate ε: a number in [0, 1], or a `Schedule`.

    Raises:
        InputError: If `epsilon` is out of range.

    Examples:
        >>> import banditstats as bs
        >>> bs.EpsilonGreedy(0.2).probabilities(means=[0.2, 0.6], pulls=[10, 10])
        array([0.1, 0.9])
    """

    epsilon: float | Schedule = 0.1
    needs = ()

    def __post_init__(self) -> None:
        if not isinstance(self.epsilon, Schedule):
            validate_float("epsilon", self.epsilon, at_least=0, at_most=1)

    @override
    def explore(self, round: Round) -> float:
        return evaluate_schedule(self.epsilon, round.t + 1)


class ExploreThenCommit(Strategy):
    """Play the arms in rotation for `steps` plays, then commit to the one with the largest m at that point.

    An arm's memory is its mean over the exploration phase.

    Source: Lattimore and Szepesvári (2020), Bandit Algorithms, chapter 6.

    Limits: The best `steps` depends on the suboptimality gaps. Too few commit to a suboptimal arm, and too
    many waste traffic.

    Args:
        steps: The length of the exploration phase over all arms, at least K.

    Raises:
        InputError: If `steps` is not a positive integer.

    Examples:
        >>> import banditstats as bs
        >>> strategy = bs.ExploreThenCommit(steps=4)
        >>> log = bs.simulate_log(bs.Bernoulli([0, 1]), strategy, horizon=8, rng=1, compiled=False)
        >>> "".join(log.arm)
        'ABABBBBB'
    """

    steps: int
    needs = ()

    def __post_init__(self) -> None:
        validate_int("steps", self.steps, at_least=1)

    @override
    def check(self, arms: int, low: float, high: float) -> None:
        if self.steps < arms:
            raise InputError(f"{self!r} cannot play all {arms} arms. Increase steps to at least {arms}.")

    @override
    def score(self, arm: Arm, round: Round) -> float:
        if round.t < self.steps:
            return 1.0 if arm.position == int(round.t) % int(round.arms) else 0.0
        exploration_mean: float = arm.memory
        return exploration_mean

    @override
    def remember(self, arm: Arm, round: Round, reward: float, propensity: float) -> float:
        # A reward may be delayed, so its step is inferred from the rotation and not read from `round.t`.
        play_step = (arm.pulls - 1) * round.arms + arm.position
        return arm.mean if play_step < self.steps else arm.memory


class Optimistic(Strategy):
    """Play the arm with the largest (initial + n·m) / (1 + n): greedy with optimistic initial values.

    Source: Sutton and Barto (2018), Reinforcement Learning, section 2.6.

    Limits: It explores only at the start, so it can converge to a suboptimal arm on long runs, and does not
    track nonstationary rewards.

    Args:
        initial: Each arm's initial estimate, with the weight of one observation.

    Raises:
        InputError: If `initial` is not a finite number.

    Examples:
        >>> import banditstats as bs
        >>> bs.Optimistic(initial=1).scores(means=[0.5, 0.0], pulls=[4, 0])
        array([0.6, 1. ])
    """

    initial: float = 1.0
    needs = ()
    _has_local_scores = True

    def __post_init__(self) -> None:
        validate_float("initial", self.initial)

    @override
    def score(self, arm: Arm, round: Round) -> float:
        return (self.initial + arm.total) / (1 + arm.pulls)
