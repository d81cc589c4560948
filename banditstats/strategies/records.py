"""The records that hooks receive: an arm, the current round, a reward, and a source of random numbers."""

import math
from typing import Any, NamedTuple, overload

from banditstats.arrays import Array, ArrayOrFloat
from banditstats.strategies import draws
from banditstats.strategies.arithmetic import inverse_sqrt

SEEDS_PER_ARM = 64  # positions of the random stream in each step: 16 draw numbers of 4 positions each
FORCED_SCORE_THRESHOLD = (
    1e200  # a score above this forces a play, as `Arm.untried` does, and estimates nothing
)
PROPENSITY_DRAW_COUNT = 1_000  # Monte Carlo draws for the propensities of random scores that have no formula

# A number, or a NamedTuple of numbers. Each strategy declares its own type, which only it reads.
Memory = Any

# Stream positions within one draw number. A normal draw takes two.
_POSITIONS_PER_DRAW = 4
_NORMAL_OFFSET = 1
_BETA_OFFSET = 3


@overload
def compute_arm_probability(weight_fraction: float, exploration_rate: float, arm_count: float) -> float: ...
@overload
def compute_arm_probability(
    weight_fraction: Array, exploration_rate: ArrayOrFloat, arm_count: ArrayOrFloat
) -> Array: ...
def compute_arm_probability(
    weight_fraction: ArrayOrFloat, exploration_rate: ArrayOrFloat, arm_count: ArrayOrFloat
) -> ArrayOrFloat:
    """Return an arm's probability: its fraction of the total weight, mixed with uniform exploration."""
    return (1 - exploration_rate) * weight_fraction + exploration_rate / arm_count


class Luck(NamedTuple):
    """Counter-based random numbers, which depend only on the repetition, the step and the purpose.

    An environment's `reward` receives one. Repeating a call repeats its value, so pass a different `number`
    for each independent draw.

    Examples:
        >>> import banditstats as bs
        >>> class Dice(bs.Environment):
        ...     arms = 2
        ...
        ...     def mean(self, arm, step):
        ...         return 3.5
        ...
        ...     def reward(self, arm, mean, luck):
        ...         return 1.0 + int(6 * luck.draw_uniform())
        >>> log = bs.simulate_log(Dice(), bs.Uniform(), horizon=100, rng=1, compiled=False)
        >>> sorted(set(log.reward))
        [1.0, 2.0, 3.0, 4.0, 5.0, 6.0]
    """

    seed: draws.Bits
    is_slow_path: bool  # False on the vectorized first attempt at a score, True on the retry after a NaN
    has_drawn: Array | None  # by lane: set to 1 by a draw, which tells the engine that the result is random
    lane: int  # the index of that flag, or -1 to set none

    def _derive_seed(self, offset: int) -> draws.Bits:
        """Return the seed at `offset` in the stream, and record that a draw was made."""
        if self.lane >= 0:
            self.has_drawn[self.lane] = 1.0  # type: ignore[index]  # None only with lane -1
        return draws.advance_bits(self.seed, offset)

    def draw_uniform(self, number: int = 0) -> float:
        """Return a uniform draw from (0, 1). Each `number` from 0 to 15 gives an independent draw."""
        return draws.draw_uniform(self._derive_seed(_POSITIONS_PER_DRAW * number))

    def draw_normal(self, number: int = 0) -> float:
        """Return a standard normal draw. Each `number` from 0 to 15 gives an independent draw."""
        return draws.draw_normal(self._derive_seed(_POSITIONS_PER_DRAW * number + _NORMAL_OFFSET))

    def draw_beta(self, a: float, b: float, number: int = 0) -> float:
        """Return a Beta(a, b) draw. Each `number` from 0 to 15 gives an independent draw.

        On the first attempt at a score it may be NaN. Let that propagate, and the engine retries the score.
        """
        seed = draws.mix_bits(self._derive_seed(_POSITIONS_PER_DRAW * number + _BETA_OFFSET))
        return draws.draw_beta(seed, a, b, self.is_slow_path)


class Arm(NamedTuple):
    """The state of one arm in one repetition. It has the `draw_*` methods of `Luck`.

    Attributes:
        position: The arm's index, from 0.
        plays: The number of times that it was chosen, including those whose rewards are pending.
        pulls: The number of rewards observed.
        total: The sum of those rewards.
        mean: total / pulls, and 0 before the first reward. With context, the model's prediction.
        variance: The variance of those rewards, with the divisor pulls and not pulls − 1.
        memory: The value that a hook last returned for this arm; initially `arm_memory`.
        chance: The arm's probability in the latest decision.
        uncertainty: With context, the standard error of the prediction.

    Examples:
        >>> import banditstats as bs
        >>> class LaplaceGreedy(bs.Strategy):
        ...     def score(self, arm, round):
        ...         return (arm.total + 1) / (arm.pulls + 2)
        >>> LaplaceGreedy().scores(means=[0.25, 0.0], pulls=[8, 0])
        array([0.3, 0.5])
    """

    position: int
    plays: float
    pulls: float
    total: float
    mean: float
    variance: float
    memory: Memory
    chance: float = math.nan
    uncertainty: float = math.nan
    seed: draws.Bits = draws.Bits(0)  # this field and the next three are those of `Luck`
    is_slow_path: bool = True
    has_drawn: Array | None = None
    lane: int = -1
    cached_inverse_sqrt_pulls: float = (
        math.nan
    )  # 1/√pulls as the engine caches it; valid only on the fast path

    def get_inverse_sqrt_pulls(self) -> float:
        """Return 1/√pulls, from the engine's cache on the fast path."""
        return inverse_sqrt(self.pulls) if self.is_slow_path else self.cached_inverse_sqrt_pulls

    def untried(self) -> float:
        """Return the score that forces a play: infinity, or near 1e300 if the arm's rewards are pending.

        The score falls with each play, so arms that await their first reward are played in rotation.
        """
        # Dividing by the plays would slow every score.
        return math.inf if self.plays == 0 else 1e300 - 1e286 * self.plays

    # A NamedTuple cannot inherit methods, and mypy takes these assignments for fields.
    _derive_seed = Luck._derive_seed  # type: ignore[misc]
    draw_uniform = Luck.draw_uniform  # type: ignore[misc]
    draw_normal = Luck.draw_normal  # type: ignore[misc]
    draw_beta = Luck.draw_beta  # type: ignore[misc]


class Round(NamedTuple):
    """The state of one repetition at a decision, over all arms.

    Attributes:
        t: The number of plays so far.
        arms: The number of arms that can be played.
        horizon: The planned number of plays, or t if that is unknown.
        binary: Whether every reward is 0 or 1.
        pulls: The number of rewards observed.
        variance: The variance of all those rewards.
        best_mean: The largest of the arms' means.
        memory: The value that a hook last returned for the run; initially `run_memory`.
        all_arms: The number of arms, including eliminated and unavailable ones.
        pooled_variance: The pooled within-arm variance, or `variance` while that is 0. It is set only for
            `Thompson`, `BayesUCB`, `TopTwoThompson` and their subclasses, on rewards other than 0/1.
    """

    t: float
    arms: float
    horizon: float
    binary: bool
    pulls: float
    variance: float
    best_mean: float
    memory: Memory = 0.0
    all_arms: float = math.nan
    pooled_variance: float = math.nan


class Outcome(NamedTuple):
    """A reward that has just been added to the counts and sums.

    Attributes:
        arm: The `position` of the arm that earned it.
        reward: Its value.
        propensity: That arm's probability when it was chosen.
    """

    arm: int
    reward: float
    propensity: float
