"""`Strategy`: the base class, with the declarations and hooks that the engine reads."""

import inspect
from collections.abc import Callable, Iterable, Sequence
from typing import ClassVar, Unpack, override

import numpy as np
from numpy.typing import ArrayLike, NDArray

from banditstats.errors import InputError, validate_choice
from banditstats.strategies.arithmetic import exp
from banditstats.strategies.definition import Definition, Parameters, hook
from banditstats.strategies.records import Arm, Memory, Outcome, Round
from banditstats.strategies.single_decision import SingleDecision, StateOptions
from banditstats.strategies.traits import Traits

TIE_RULES = ("random", "first")
_VALID_NEEDS = ("variance", "best_mean", "binary", "propensity", "horizon")
_UNDECLARED_NEEDS = {"variance", "best_mean", "binary"}  # assumed where `needs` is missing or out of date


class Strategy(Definition):
    """A policy for choosing arms. Subclass it, declare parameters as fields, and implement `score`.

    The arm with the largest score is played or, with `softmax = True`, an arm is drawn with probability
    proportional to exp(score). `explore` mixes in uniform exploration. All other hooks are optional.

    Attributes:
        softmax: Whether the arm is drawn in proportion to `score_weight`, instead of by the largest score.
        unit_rewards: Whether rewards must lie in [0, 1].
        needs: Which of "variance", "best_mean", "binary", "propensity" and "horizon" the hooks read. If it
            is declared, the engine skips the other statistics, which then read as NaN.
        arm_memory: The initial `arm.memory`: a number, or a NamedTuple of numbers.
        run_memory: The initial `round.memory`, of the same kinds.

    Examples:
        >>> import banditstats as bs
        >>> class CountBonus(bs.Strategy):
        ...     c: float = 1.0
        ...
        ...     def score(self, arm, round):
        ...         return arm.mean + self.c / (1 + arm.pulls)
        >>> CountBonus(c=2).scores(means=[0.5, 0.3], pulls=[19, 4])
        array([0.6, 0.7])
    """

    softmax: ClassVar[bool] = False
    unit_rewards: ClassVar[bool] = False
    needs: ClassVar[tuple[str, ...]]
    arm_memory: ClassVar[Memory] = 0.0
    run_memory: ClassVar[Memory] = 0.0

    # Declarations of the built-in strategies, from which the last five `Traits` are derived.
    _is_contextual: ClassVar[bool] = False
    _has_local_scores: ClassVar[bool] = False
    _never_scores_nan: ClassVar[bool] = False
    _reads_inverse_sqrt_pulls: ClassVar[bool] = False
    _reads_pooled_variance: ClassVar[bool] = False
    traits: ClassVar[Traits]

    def __init_subclass__(cls) -> None:
        super().__init_subclass__()
        cls.traits = _derive_traits(cls)

    @override
    def _get_compiled_values(self) -> Parameters:
        return self.parameters | {"arm_memory": self.arm_memory, "run_memory": self.run_memory}

    # Choosing an arm

    @hook
    def score(self, arm: Arm, round: Round) -> float:
        """Return the arm's score in this round. Larger is better, and NaN is an error."""
        raise InputError(f"{type(self).__name__} needs a method score(self, arm, round).")

    @hook
    def score_weight(self, score: float, best: float) -> float:
        """Return an arm's unnormalized probability before exploration. `best` is the largest score."""
        if score == best:  # also for infinite scores, whose difference is NaN
            return 1.0
        return exp(score - best) if self.softmax else 0.0

    @hook
    def explore(self, round: Round) -> float:
        """Return the probability of playing a uniformly random arm instead."""
        return 0.0

    def top_chances(self, arms: Arm, round: Round) -> NDArray[np.float64]:
        """Return each arm's probability of having the largest score, for a strategy with random scores.

        Without it, propensities are estimated by Monte Carlo. Here the fields of `arms`, and the result,
        are arrays of shape (decision, available arm).
        """
        raise InputError(f"{type(self).__name__} has no method top_chances(self, arms, round).")

    # Before a decision: sweeps, which fold over the arms with the run's memory as the accumulator

    @hook
    def wants_sweep(self, round: Round, done: int) -> bool:
        """Return whether to sweep over the arms, after `done` sweeps in this round."""
        return done == 0

    @hook
    def begin_sweep(self, round: Round) -> Memory:
        """Return the run's memory at the start of a sweep."""
        return round.memory

    @hook
    def visit_arm(self, arm: Arm, round: Round) -> Memory:
        """Return the run's memory after the sweep has visited `arm`."""
        return round.memory

    @hook
    def stays_on(self, arm: Arm, round: Round) -> bool:
        """Return False after a sweep to eliminate `arm` permanently. The last arm is never eliminated."""
        return True

    # After a reward, which `arm` and `round` already include

    @hook
    def remember(self, arm: Arm, round: Round, reward: float, propensity: float) -> Memory:
        """Return the played arm's new memory."""
        return arm.memory

    @hook
    def remember_every(self, arm: Arm, round: Round, outcome: Outcome) -> Memory:
        """Return the new memory of `arm`. It is called for every arm, played or not."""
        return arm.memory

    @hook
    def remember_run(self, round: Round, outcome: Outcome) -> Memory:
        """Return the run's new memory. It is called after the arms' memories are updated."""
        return round.memory

    @hook
    def retention(self) -> float:
        """Return the discount factor that multiplies all counts and sums before each new reward."""
        return 1.0

    # Outside the compiled loop

    def recall_window(self) -> int:
        """Return the number of latest rewards that counts and sums cover, or 0 for all rewards."""
        return 0

    def newcomer_memory(self, others: Sequence[Memory]) -> Memory:
        """Return the memory of an arm that is added to a running agent, given the other arms' memories."""
        return self.arm_memory

    def check(self, arms: int, low: float, high: float) -> None:
        """Raise `InputError` if the strategy cannot run on `arms` arms with rewards in [low, high]."""
        if self.unit_rewards and (low < 0 or high > 1):
            raise InputError(
                f"{self!r} needs rewards between 0 and 1, but they range from {low:g} to {high:g}. "
                "Rescale them, or use Thompson, BayesUCB or UCB1Normal."
            )

    def scores(
        self, means: ArrayLike, pulls: ArrayLike, **state: Unpack[StateOptions]
    ) -> NDArray[np.float64]:
        """Return each arm's score at t = sum(pulls).

        Args:
            means: Each arm's mean reward.
            pulls: Each arm's number of rewards.
            **state: What else the strategy reads: `variances` (by default those of 0/1 rewards), `memory`
                (one for each arm), `run_memory`, `horizon`, and `rng` for random scores.

        Raises:
            InputError: If the state is invalid or incomplete, or the strategy is contextual.
        """
        return SingleDecision(self, means, pulls, **state).compute_scores()

    def probabilities(
        self, means: ArrayLike, pulls: ArrayLike, *, ties: str = "random", **state: Unpack[StateOptions]
    ) -> NDArray[np.float64]:
        """Return each arm's probability of being played next.

        Args:
            means: Each arm's mean reward.
            pulls: Each arm's number of rewards.
            ties: "random" to break ties uniformly, or "first" for the lowest index.
            **state: As in `scores`.

        Raises:
            InputError: If the state is invalid or incomplete, or the strategy is contextual.
        """
        decision = SingleDecision(self, means, pulls, **state)
        return decision.compute_probabilities(
            random_ties=validate_choice("ties", ties, TIE_RULES) == "random"
        )


def _find_defining_class(cls: type, name: str) -> type | None:
    """Return the class from which `cls` gets the attribute `name`, which may be `cls` itself."""
    return next((base for base in cls.__mro__ if name in vars(base)), None)


def _overrides_any(cls: type[Strategy], *hooks: Callable[..., object]) -> bool:
    return any(_find_defining_class(cls, method.__name__) is not Strategy for method in hooks)


def _is_declaration_current(cls: type[Strategy], name: str, method_names: Iterable[str]) -> bool:
    """Return whether the class that defined `name` had the same methods, so that `name` describes them."""
    defining_class = _find_defining_class(cls, name)
    return all(getattr(defining_class, method, None) is getattr(cls, method) for method in method_names)


def _list_method_names(cls: type[Strategy]) -> set[str]:
    """Return the names of the methods that can affect a decision."""
    names = {
        name for name in dir(cls) if not name.startswith("__") and inspect.isfunction(getattr(cls, name))
    }
    return names - {Strategy.check.__name__}


def _derive_traits(cls: type[Strategy]) -> Traits:
    method_names = _list_method_names(cls)
    has_declared_needs = _is_declaration_current(cls, "needs", method_names)
    needs = {validate_choice("need", need, _VALID_NEEDS) for need in getattr(cls, "needs", ())}
    if not has_declared_needs:
        needs |= _UNDECLARED_NEEDS
    has_local_scores = (
        cls._has_local_scores
        and _is_declaration_current(cls, "_has_local_scores", method_names - {Strategy.explore.__name__})
        and not cls.softmax
        and "propensity" not in needs
    )
    updates_memory = _overrides_any(cls, Strategy.remember, Strategy.remember_every, Strategy.remember_run)
    has_probability_formula = _overrides_any(cls, Strategy.top_chances) and _is_declaration_current(
        cls, Strategy.top_chances.__name__, (Strategy.score.__name__, Strategy.visit_arm.__name__)
    )
    own_attributes = vars(cls)  # for the declarations that a subclass does not inherit
    return Traits(
        has_declared_needs=has_declared_needs,
        needs_variance="variance" in needs,
        needs_best_mean="best_mean" in needs,
        needs_binary="binary" in needs,
        declares_propensity="propensity" in needs,
        needs_horizon="horizon" in needs,
        needs_propensities="propensity" in needs or (updates_memory and not has_declared_needs),
        has_exploration=_overrides_any(cls, Strategy.explore),
        updates_played_arm_memory=_overrides_any(cls, Strategy.remember),
        updates_every_arm_memory=_overrides_any(cls, Strategy.remember_every),
        updates_run_memory=_overrides_any(cls, Strategy.remember_run),
        has_discount=_overrides_any(cls, Strategy.retention),
        has_sliding_window=_overrides_any(cls, Strategy.recall_window),
        has_sweeps=_overrides_any(cls, Strategy.begin_sweep, Strategy.visit_arm, Strategy.stays_on),
        eliminates_arms=_overrides_any(cls, Strategy.stays_on),
        has_probability_formula=has_probability_formula,
        is_contextual=cls._is_contextual,
        has_local_scores=has_local_scores,
        never_scores_nan=has_local_scores or own_attributes.get("_never_scores_nan", False),
        reads_inverse_sqrt_pulls=own_attributes.get("_reads_inverse_sqrt_pulls", False),
        reads_pooled_variance=cls._reads_pooled_variance,
    )
