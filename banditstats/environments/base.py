"""`Environment`: the base class that users subclass, and the engine's interface to all environments."""

import dataclasses
import functools
import inspect
import math
import string
from collections.abc import Iterable, Sequence
from pathlib import Path
from typing import NamedTuple, dataclass_transform, override

import numpy as np

from banditstats.arrays import Array
from banditstats.environments.samplers import RewardSampler, create_custom_sampler
from banditstats.errors import MAX_ARMS, InputError, validate_arm_labels, validate_float, validate_int
from banditstats.strategies import draws, inspection
from banditstats.strategies.definition import Compilable, Parameters, hook
from banditstats.strategies.records import Luck

UNIT_SUPPORT = (0.0, 1.0)
REAL_SUPPORT = (-math.inf, math.inf)

_SD_SAMPLE_SIZE = 400  # rewards of each arm, to estimate the standard deviation on an unbounded support


class Phase(NamedTuple):
    """Consecutive steps with one sampler. The means are constant unless the sampler updates them."""

    first_step: int
    sampler: RewardSampler
    means: Array  # shape (arm, repetition), or (arm, 1) if all repetitions have the same means


class RewardSupport(NamedTuple):
    """The values that rewards can take."""

    is_binary: bool
    bounds: tuple[float, float]


def generate_arm_labels(count: int) -> tuple[str, ...]:
    """Return the labels A, B, C, ... for up to 26 arms, and 1, 2, 3, ... for more."""
    count = validate_int("The number of arms", count, at_least=0, at_most=10 * MAX_ARMS)
    if count <= len(string.ascii_uppercase):
        return validate_arm_labels(string.ascii_uppercase[:count])
    return validate_arm_labels(range(1, count + 1))


@dataclass_transform(frozen_default=True)
class Environment(Compilable):
    """The arms of a simulated experiment. Subclass it, set `arms`, and implement `mean`.

    Parameters are fields, as in a strategy. Rewards are Bernoulli unless you also implement `reward`. Regret
    is measured against the best arm of each step.

    Attributes:
        arms: The arms' labels, or their number.
        steady: Whether `mean` is independent of the step. Verdicts on the growth of regret require it.
        support: The smallest and the largest possible reward.
        binary: Whether every reward is 0 or 1.

    Examples:
        >>> import banditstats as bs
        >>> class Expiring(bs.Environment):
        ...     last_step: int = 2
        ...     arms = ("offer", "default")
        ...
        ...     def mean(self, arm, step):
        ...         return 1.0 if arm == 0 and step <= self.last_step else 0.0
        >>> log = bs.simulate_log(Expiring(), bs.Greedy(), horizon=5, ties="first", rng=1, compiled=False)
        >>> log.reward.tolist()
        [1.0, 1.0, 1.0, 0.0, 0.0]
    """

    arms: Sequence[object] | int = ()
    steady = False
    support: tuple[float, float] = UNIT_SUPPORT
    binary = True

    def __init_subclass__(cls) -> None:
        own_attributes = vars(cls)
        if Environment.reward.__name__ in own_attributes:  # inherited declarations describe other rewards
            cls.binary = own_attributes.get("binary", False)
            cls.support = own_attributes.get("support", UNIT_SUPPORT if cls.binary else REAL_SUPPORT)
        inherits_no_custom_constructor = cls.__init__ is object.__init__ or dataclasses.is_dataclass(cls)
        if "__init__" not in own_attributes and inherits_no_custom_constructor:
            dataclasses.dataclass(frozen=True, repr=False, eq=False)(cls)

    @hook
    def mean(self, arm: int, step: int) -> float:
        """Return the expected reward of `arm` at `step`. Both count from 0."""
        raise InputError(f"{type(self).__name__} needs a method mean(self, arm, step).")

    @hook
    def reward(self, arm: int, mean: float, luck: Luck) -> float:
        """Return one reward with the expectation `mean`, using the random numbers of `luck`."""
        return 1.0 if luck.draw_uniform() < mean else 0.0

    # The engine's interface, which the built-in environments implement without `mean` and `reward`

    _context_features: Array | None = None  # shape (row, feature), if steps have contexts
    _requires_single_lane = False  # whether repetitions must run one at a time
    input_paths: tuple[Path, ...] = ()  # the files that the environment was read from

    @property
    @override
    def parameters(self) -> Parameters:
        return {name: value for name, value in vars(self).items() if not self._is_cached_property(name)}

    @classmethod
    def _is_cached_property(cls, name: str) -> bool:
        """Return whether `name` is a cached property of this base class that `cls` has not redefined."""
        member = vars(Environment).get(name)
        return isinstance(member, functools.cached_property) and inspect.getattr_static(cls, name) is member

    @override
    def _get_compiled_values(self) -> Parameters:
        return {name: value for name, value in self.parameters.items() if _is_numeric(value)}

    @functools.cached_property
    def labels(self) -> tuple[str, ...]:
        """The arms' labels, as strings."""
        if isinstance(self.arms, Iterable):
            return validate_arm_labels(self.arms)
        return generate_arm_labels(self.arms)

    def _compute_initial_means(self) -> Array:
        """Return each arm's mean at step 0, validated against `support`."""
        inspection.validate_randomness(self, "luck")
        low, high = self.support
        means = [
            validate_float(f"The mean of arm {label!r}", self.mean(arm, 0), at_least=low, at_most=high)
            for arm, label in enumerate(self.labels)
        ]
        return np.array(means)

    def build_phases(self, keys: draws.BitsArray, horizon: int) -> list[Phase]:
        """Return the phases that start before `horizon`, for the repetitions with the random `keys`."""
        sampler = create_custom_sampler(self)
        return [Phase(first_step=0, sampler=sampler, means=self._compute_initial_means()[:, None])]

    def get_fixed_means(self) -> Array | None:
        """Return the arms' means, or None if they vary between steps or repetitions."""
        return self._compute_initial_means() if self.steady else None

    def compute_min_gap(self, keys: draws.BitsArray, horizon: int) -> float | None:
        """Return the smallest positive suboptimality gap in these repetitions, or None if means change."""
        first_phase, *later_phases = self.build_phases(keys, horizon)
        if (
            later_phases
            or first_phase.sampler.updates_means
            or self.compute_hindsight_rewards(np.array([horizon])) is not None
        ):
            return None
        gaps = first_phase.means.max(axis=0) - first_phase.means
        return float(gaps[gaps > 0].min(initial=np.inf))

    @property
    def has_random_rewards(self) -> bool:
        """False only if an arm's reward at each step is known to be the same in every repetition."""
        means = self.get_fixed_means()
        if means is None:
            return True
        if self.binary:
            return bool((means % 1).any())  # a rate other than 0 or 1
        return bool(self.max_reward_sd > 0)

    def compute_hindsight_rewards(self, steps: Array) -> Array | None:
        """Return the cumulative reward of the best arm in hindsight at each of `steps`.

        It is None if regret is measured against expected rewards instead.
        """
        return None

    @functools.cached_property
    @np.errstate(over="ignore")
    def max_reward_sd(self) -> float:
        """The largest standard deviation of rewards: a bound on a finite support, else an estimate."""
        low, high = self.support
        if math.isfinite(low) and math.isfinite(high):
            return (high - low) / 2
        seeds = draws.mix_bits(draws.advance_bits(np.uint64(0), np.arange(_SD_SAMPLE_SIZE)))
        generators = [Luck(seed=seed, is_slow_path=True, has_drawn=None, lane=-1) for seed in seeds]
        standard_deviations = [
            float(np.std([self.reward(arm, mean, luck) for luck in generators]))
            for arm, mean in enumerate(self._compute_initial_means())
        ]
        return max(standard_deviations)


def _is_numeric(value: object) -> bool:
    """Return whether `value` is a number, or a rectangular array of numbers."""
    try:
        return np.asarray(value).dtype.kind in "biuf"
    except ValueError:  # a ragged sequence
        return False


def infer_support(rewards: Array) -> RewardSupport:
    """Return the support of an environment that pays only values from `rewards`."""
    if np.isin(rewards, (0, 1)).all():
        return RewardSupport(is_binary=True, bounds=UNIT_SUPPORT)
    return RewardSupport(is_binary=False, bounds=(rewards.min(), rewards.max()))
