"""Verify that the rewards of a user-defined environment have the expectation that its `mean` states."""

import math
from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from banditstats.arrays import Array
from banditstats.engine.compiler.binding import bind_kernel, lower_argument
from banditstats.environments.base import Environment
from banditstats.environments.samplers import CustomSampler
from banditstats.errors import InputError
from banditstats.jit import IS_JIT_DISABLED
from banditstats.strategies import draws
from banditstats.strategies.records import Luck


class DrawCounts(NamedTuple):
    """The sample sizes of the two stages of the check."""

    screening: int  # shared by all probes
    confirmation: int  # for one probe


_COMPILED_DRAWS = DrawCounts(screening=2**18, confirmation=2**24)
_INTERPRETED_DRAWS = DrawCounts(screening=2**11, confirmation=2**17)
_MIN_SCREENING_DRAWS = 32
_PROBED_STEPS = 8  # evenly spaced over the horizon, if the means depend on the step
_MAX_CONFIRMATIONS = 3
_CHUNK_SIZE = 2**16
_SCREENING_Z = 4.0
# A confirmed bias exceeds the sum of these. They are far wider than normal theory requires, because the
# sample variance understates the sampling error of heavy-tailed rewards.
_CONFIRMATION_Z = 8.0
_TOLERANCE_IN_SDS = 0.01
_ROUNDING_TOLERANCE = 1e-6  # relative to the mean
_UNSEEN_EXTREMES = 20  # rewards at either end of a finite support that a sample may have missed

type SampleFunction = Callable[[int, int, int], RewardSample]  # of an arm, a step and a draw count


class RewardSample(NamedTuple):
    """Summary of `draw_count` rewards of one arm at one step."""

    arm: int
    step: int
    draw_count: int
    expected: float
    bias: float  # NaN if a value lies outside the support
    sd: float

    @property
    def z_score(self) -> float:
        """The bias beyond rounding error, in standard errors."""
        excess = abs(self.bias) - _ROUNDING_TOLERANCE * abs(self.expected)
        return excess * math.sqrt(self.draw_count) / max(self.sd, 1e-150)


def _compute_mean(sampler: CustomSampler, arm: int, step: int) -> float:
    mean: float = sampler.environment.mean(arm, step)
    return mean


def _draw_rewards(
    sampler: CustomSampler, arm: int, mean: float, offset: int, rewards: Array, drawn_flags: Array
) -> None:
    """Fill `rewards` from position `offset` of the arm's fixed random stream."""
    for index in range(len(rewards)):
        seed = draws.mix_bits(draws.advance_bits(np.uint64(arm), offset + index))
        random_stream = Luck(seed=seed, is_slow_path=True, has_drawn=drawn_flags, lane=-1)
        rewards[index] = sampler.environment.reward(arm, mean, random_stream)


def _build_sample_function(sampler: CustomSampler, compiled: bool) -> SampleFunction:
    drawn_flags = np.zeros(1)
    draw_rewards = bind_kernel(_draw_rewards, sampler, 0, 0.0, 0, np.zeros(1), drawn_flags, compiled=compiled)
    reward_sampler = lower_argument(sampler, compiled=compiled)
    # As in a simulation, a steady environment's `mean` is not compiled, and so may be any Python.
    is_mean_compiled = compiled and sampler.updates_means
    compute_mean = bind_kernel(_compute_mean, sampler, 0, 0, compiled=is_mean_compiled)
    mean_sampler = lower_argument(sampler, compiled=is_mean_compiled)
    low, high = sampler.support

    @np.errstate(all="ignore")
    def sample_rewards(arm: int, step: int, draw_count: int) -> RewardSample:
        expected = float(compute_mean(mean_sampler, arm, step))
        total = 0.0
        squares = 0.0
        for offset in range(0, draw_count, _CHUNK_SIZE):
            rewards = np.empty(min(_CHUNK_SIZE, draw_count - offset))
            draw_rewards(reward_sampler, arm, expected, offset, rewards, drawn_flags)
            if not (low <= expected <= high and low <= rewards.min() and rewards.max() <= high):
                # The simulation reports this, with the step at which it occurs.
                return RewardSample(arm, step, draw_count, expected, bias=math.nan, sd=math.nan)
            residuals = rewards - expected
            total += residuals.sum()
            squares += np.square(residuals).sum()
        bias = total / draw_count
        sd = np.sqrt(max(squares / draw_count - bias**2, 0.0))
        return RewardSample(arm, step, draw_count, expected, bias=bias, sd=sd)

    return sample_rewards


def _is_biased(sample: RewardSample, support: tuple[float, float]) -> bool:
    tolerance = sample.sd * (_CONFIRMATION_Z / math.sqrt(sample.draw_count) + _TOLERANCE_IN_SDS)
    tolerance += _ROUNDING_TOLERANCE * abs(sample.expected)
    support_width = support[1] - support[0]
    if math.isfinite(support_width):
        tolerance += support_width * _UNSEEN_EXTREMES / sample.draw_count
    return abs(sample.bias) > tolerance


def validate_reward_means(environment: Environment, horizon: int, compiled: bool) -> None:
    """Raise `InputError` if `environment.reward` does not average `environment.mean`.

    A small sample screens each arm, and a large one confirms a suspected bias. The random stream is fixed,
    so the outcome does not depend on the study's seed.
    """
    if type(environment).reward is Environment.reward:
        return
    sampler = environment.build_phases(np.zeros(1, np.uint64), horizon)[0].sampler
    if not isinstance(sampler, CustomSampler):
        return
    sample_rewards = _build_sample_function(sampler, compiled)
    draw_counts = _COMPILED_DRAWS if compiled and not IS_JIT_DISABLED else _INTERPRETED_DRAWS
    last_step = 0 if environment.steady else horizon - 1
    steps = np.unique(np.linspace(0, last_step, _PROBED_STEPS).astype(int)).tolist()
    arm_count = len(environment.labels)
    screening_count = max(draw_counts.screening // (arm_count * len(steps)), _MIN_SCREENING_DRAWS)
    samples = (sample_rewards(arm, step, screening_count) for step in steps for arm in range(arm_count))
    suspects = [sample for sample in samples if sample.z_score > _SCREENING_Z]
    suspects.sort(key=lambda sample: sample.z_score, reverse=True)
    for suspect in suspects[:_MAX_CONFIRMATIONS]:
        sample = sample_rewards(suspect.arm, suspect.step, draw_counts.confirmation)
        if _is_biased(sample, environment.support):
            raise InputError(
                f"{environment!r}: reward() averages {sample.expected + sample.bias:.4g} over"
                f" {sample.draw_count:,} draws for arm {environment.labels[sample.arm]!r}, but mean() returns"
                f" {sample.expected:.4g} (arm={sample.arm}, step={sample.step}). Regret is computed from"
                " mean(), so it must equal the expectation of reward()."
            )
