"""Evaluate one decision from given means and pulls, in plain Python and without the engine."""

import math
from typing import ClassVar, NamedTuple, Protocol, TypedDict

import numpy as np
from numpy.typing import ArrayLike

from banditstats.arrays import Array
from banditstats.errors import MAX_SWEEPS, InputError, Seed, resolve_seed, validate_float
from banditstats.strategies import draws, inspection
from banditstats.strategies.definition import Parameters
from banditstats.strategies.records import (
    PROPENSITY_DRAW_COUNT,
    SEEDS_PER_ARM,
    Arm,
    Memory,
    Round,
    compute_arm_probability,
)
from banditstats.strategies.traits import Traits


class _Strategy(Protocol):
    """The part of `Strategy` that a decision uses. That class imports this module, and documents these."""

    traits: ClassVar[Traits]
    softmax: ClassVar[bool]
    arm_memory: ClassVar[Memory]
    run_memory: ClassVar[Memory]

    @property
    def parameters(self) -> Parameters: ...
    def check(self, arms: int, low: float, high: float) -> None: ...
    def score(self, arm: Arm, round: Round) -> float: ...
    def score_weight(self, score: float, best: float) -> float: ...
    def explore(self, round: Round) -> float: ...
    def top_chances(self, arms: Arm, round: Round) -> Array: ...
    def wants_sweep(self, round: Round, done: int) -> bool: ...
    def begin_sweep(self, round: Round) -> Memory: ...
    def visit_arm(self, arm: Arm, round: Round) -> Memory: ...
    def stays_on(self, arm: Arm, round: Round) -> bool: ...


class StateOptions(TypedDict, total=False):
    """The optional state that `Strategy.scores` and `Strategy.probabilities` take by keyword."""

    variances: ArrayLike | None
    memory: ArrayLike | None
    run_memory: Memory
    horizon: float
    rng: Seed


class _ArmColumns(NamedTuple):
    """The leading fields of `Arm`, each with one value for each arm."""

    position: Array
    plays: Array
    pulls: Array
    total: Array
    mean: Array
    variance: Array
    memory: list[Memory]


class _ScoreSample(NamedTuple):
    scores: Array  # by arm; -inf for an eliminated arm
    active_arms: list[int]
    round: Round  # after the sweeps


class SingleDecision:
    """A strategy in one validated state. The arguments are those of `Strategy.scores`."""

    def __init__(
        self,
        strategy: _Strategy,
        means: ArrayLike,
        pulls: ArrayLike,
        *,
        variances: ArrayLike | None = None,
        memory: ArrayLike | None = None,
        run_memory: Memory = None,
        horizon: float = 0,
        rng: Seed = None,
    ) -> None:
        inspection.validate_randomness(strategy)
        arm_count = max(np.size(np.array(means, object)), 1)
        means = _validate_per_arm("means", means, (arm_count,))
        pulls = _validate_per_arm("pulls", pulls, (arm_count,))
        validate_float("pulls", pulls.min(), at_least=0)
        strategy.check(arm_count, means.min(), means.max())
        known_sd = strategy.parameters.get("sd") if strategy.traits.reads_pooled_variance else None
        if variances is None and known_sd is not None:
            variances = np.full(arm_count, known_sd**2)
        is_binary = bool(variances is None and means.min() >= 0 and means.max() <= 1)
        self._lacks_variances = variances is None and not is_binary
        _validate_state_is_complete(strategy, memory, horizon, self._lacks_variances)
        self._strategy = strategy
        self._columns = _ArmColumns(
            position=np.arange(arm_count),
            plays=pulls,
            pulls=pulls,
            total=means * pulls,
            mean=means,
            variance=_resolve_variances(variances, means, is_binary),
            memory=_resolve_arm_memories(memory, strategy.arm_memory, arm_count),
        )
        run_memory = strategy.run_memory if run_memory is None else run_memory
        self._round = _build_round(self._columns, horizon, is_binary, run_memory)
        self._draw_flags = np.zeros(1)
        self._key = np.uint64(resolve_seed(rng) % 2**64)

    def compute_scores(self) -> Array:
        """Return each arm's score, which is one draw if scores are random."""
        return self._sample_scores(0).scores

    def compute_probabilities(self, random_ties: bool) -> Array:
        """Return each arm's probability: by the strategy's formula if it has one, else from its scores."""
        strategy = self._strategy
        if strategy.traits.has_probability_formula:
            one_row_fields = [np.array([column]) for column in self._columns]
            arms = Arm._make([*one_row_fields, *Arm._field_defaults.values()])
            weights = strategy.top_chances(arms, self._round)[0]
            fractions: Array = weights / weights.sum()
            return compute_arm_probability(fractions, strategy.explore(self._round), self._round.arms)
        probabilities = self._sample_probabilities(0, random_ties)
        has_random_scores = self._draw_flags[0]
        if not has_random_scores:
            return probabilities
        samples = [self._sample_probabilities(index, random_ties) for index in range(PROPENSITY_DRAW_COUNT)]
        return np.asarray(np.mean(samples, axis=0))

    def _run_sweeps(self, arms: list[Arm]) -> tuple[list[Arm], Round]:
        """Return the arms that the strategy's sweeps do not eliminate, and the round after the sweeps."""
        strategy = self._strategy
        round = self._round
        for sweep_count in range(MAX_SWEEPS if strategy.traits.has_sweeps else 0):
            if not strategy.wants_sweep(round, sweep_count):
                break
            round = round._replace(memory=strategy.begin_sweep(round))
            for arm in arms:
                round = round._replace(memory=strategy.visit_arm(arm, round))
            arms = [arm for arm in arms if strategy.stays_on(arm, round)] or arms[-1:]
            round = round._replace(arms=np.float64(len(arms)))
        return arms, round

    @np.errstate(all="ignore")
    def _sample_scores(self, sample_index: int) -> _ScoreSample:
        columns = self._columns
        sample_seed = draws.mix_bits(draws.advance_bits(self._key, sample_index))
        arm_seeds = draws.advance_bits(sample_seed, columns.position * SEEDS_PER_ARM)
        all_arms = [
            Arm(*fields)._replace(seed=seed, has_drawn=self._draw_flags, lane=0)
            for *fields, seed in zip(*columns, arm_seeds, strict=True)
        ]
        arms, round = self._run_sweeps(all_arms)
        active_arms = [arm.position for arm in arms]
        scores = np.full(len(all_arms), -np.inf)
        scores[active_arms] = [self._strategy.score(arm, round) for arm in arms]
        if np.isnan(scores).any():
            advice = " If it reads variances, pass variances=." if self._lacks_variances else ""
            raise InputError(
                f"{self._strategy!r} scores NaN on means {columns.mean} and pulls {columns.pulls}.{advice}"
            )
        return _ScoreSample(scores=scores, active_arms=active_arms, round=round)

    def _sample_probabilities(self, sample_index: int, random_ties: bool) -> Array:
        """Return each arm's probability, conditional on one draw of the scores."""
        strategy = self._strategy
        scores, active_arms, round = self._sample_scores(sample_index)
        best_score = scores.max()
        weights = np.array([strategy.score_weight(score, best_score) for score in scores[active_arms]])
        if not (random_ties or strategy.softmax):
            weights[weights.argmax() + 1 :] = 0
        fractions = weights / weights.sum()
        probabilities = np.zeros(len(scores))
        probabilities[active_arms] = compute_arm_probability(fractions, strategy.explore(round), round.arms)
        return probabilities


def _validate_per_arm(name: str, values: ArrayLike, shape: tuple[int, ...]) -> Array:
    """Return `values` as finite floats of shape (arm,) or (arm, memory field)."""
    try:
        array = np.asarray(values, float)
    except TypeError, ValueError:
        array = np.array([math.nan])
    if array.shape != shape or not np.isfinite(array).all():
        expected = "one finite number" if len(shape) == 1 else f"{shape[1]} finite numbers"
        raise InputError(f"{name} must be {expected} for each arm, got {values!r}.")
    return array


def _validate_state_is_complete(
    strategy: _Strategy, memory: ArrayLike | None, horizon: float, lacks_variances: bool
) -> None:
    traits = strategy.traits
    if traits.is_contextual:
        raise InputError(f"{strategy!r} depends on a context and a fitted model. Use Agent.scores(context=).")
    if traits.has_memory and memory is None:
        raise InputError(
            f"{strategy!r} depends on its history, not only on means and pulls. Use an Agent, or pass"
            " memory=."
        )
    if traits.needs_horizon and not horizon:
        raise InputError(f"{strategy!r} needs the planned number of plays. Pass horizon=.")
    if lacks_variances and traits.needs_variance and traits.has_declared_needs:
        raise InputError(f"{strategy!r} needs variances=, since means has values outside [0, 1].")


def _resolve_variances(variances: ArrayLike | None, means: Array, is_binary: bool) -> Array:
    """Return each arm's reward variance, or NaN if it is unknown."""
    if is_binary:
        return np.asarray(means * (1 - means))
    if variances is None:
        return np.full(means.shape, np.nan)
    return _validate_per_arm("variances", variances, means.shape)


def _resolve_arm_memories(memory: ArrayLike | None, initial_memory: Memory, arm_count: int) -> list[Memory]:
    """Return each arm's memory, in the type of `initial_memory`."""
    if memory is None:
        return [initial_memory] * arm_count
    values = _validate_per_arm("memory", memory, (arm_count, *np.shape(initial_memory)))
    if values.ndim == 1:
        return list(values)
    return [initial_memory._make(row) for row in values]


def _build_round(columns: _ArmColumns, horizon: float, is_binary: bool, run_memory: Memory) -> Round:
    total_pulls = columns.pulls.sum()
    arm_count = np.float64(len(columns.pulls))
    pull_fractions = columns.pulls / total_pulls if total_pulls else columns.pulls
    overall_mean = pull_fractions @ columns.mean
    total_variance = pull_fractions @ (columns.variance + (columns.mean - overall_mean) ** 2)
    within_arm_variance = pull_fractions @ columns.variance
    return Round(
        t=total_pulls,
        arms=arm_count,
        horizon=max(horizon, total_pulls),
        binary=is_binary,
        pulls=total_pulls,
        variance=np.float64(total_variance),
        best_mean=columns.mean.max(),
        memory=run_memory,
        all_arms=arm_count,
        pooled_variance=np.float64(within_arm_variance or total_variance),
    )
