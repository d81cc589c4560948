"""The common ways in which a program departs from a strategy, as alternative hypotheses."""

import dataclasses
import math
from collections.abc import Iterator
from typing import Literal, NamedTuple

import numpy as np

from banditstats.auditing.fit import GoodnessOfFit
from banditstats.auditing.hypothesis import Hypothesis

# The values of `Audit.cause`.
type CauseKind = Literal[
    "constant", "logarithm", "clock", "ties", "exploration",
    "batch", "delay", "warmup", "minimizes", "rounding", "weights", "clipping",
]  # fmt: skip

_COMMON_LAGS = (1, 2, 5, 10, 20, 25, 50, 100, 200, 250, 500, 1_000)  # batch sizes and delays, in steps
_MAX_UNEXPLORED_ARM_CANDIDATES = 20
_MAX_WARMUP_STEPS_PER_ARM = 20
_ROUNDING_TOLERANCE_FACTOR = 100


class Departure(NamedTuple):
    """The declared hypothesis with one kind of change."""

    kind: CauseKind
    hypothesis: Hypothesis


def list_clock_offsets(fit: GoodnessOfFit) -> tuple[int, ...]:
    """Return the declared clock's offset and, for a deterministic strategy, that of the other clock."""
    offset = fit.hypothesis.clock_offset
    return (offset,) if fit.model.is_random else (offset, 1 - offset)


def _generate_score_departures(fit: GoodnessOfFit) -> Iterator[Departure]:
    """Yield the departures in how scores are computed and compared."""
    declared = fit.hypothesis
    if declared.ties:
        yield Departure("ties", dataclasses.replace(declared, ties=None))
    for offset in (0, 1, -1):
        if abs(offset - declared.clock_offset) == 1:
            yield Departure("clock", dataclasses.replace(declared, clock_offset=offset))
    if fit.model.is_random:
        return
    for log_base in (10, 2):
        for offset in list_clock_offsets(fit):
            yield Departure(
                "logarithm", dataclasses.replace(declared, log_base=log_base, clock_offset=offset)
            )
    tolerance = _ROUNDING_TOLERANCE_FACTOR * declared.tolerance
    yield Departure("rounding", dataclasses.replace(declared, tolerance=tolerance))


def _generate_warmup_departures(fit: GoodnessOfFit) -> Iterator[Departure]:
    """Yield a warm-up of equally many steps for each arm, if all impossible decisions are early in a run."""
    if not fit.is_impossible.any():
        return
    history = fit.history
    arm_count = len(history.arms)
    last_impossible_step = history.step_indices[fit.is_impossible].max() + 1
    max_warmup = min(
        _MAX_WARMUP_STEPS_PER_ARM * arm_count, history.row_count / 4, history.run_lengths.max() / 2
    )
    if last_impossible_step <= max_warmup:
        warmup = math.ceil(last_impossible_step / arm_count) * arm_count
        yield Departure("warmup", dataclasses.replace(fit.hypothesis, warmup=warmup))


def _generate_exploration_departures(fit: GoodnessOfFit) -> Iterator[Departure]:
    """Yield the departures in which exploration omits one arm."""
    if not fit.model.choices.exploration_rate.any():
        return
    yield Departure("exploration", dataclasses.replace(fit.hypothesis, unexplored_arm="greedy"))
    for arm_index in range(min(len(fit.history.arms), _MAX_UNEXPLORED_ARM_CANDIDATES)):
        yield Departure("exploration", dataclasses.replace(fit.hypothesis, unexplored_arm=arm_index))


def _generate_lag_departures(fit: GoodnessOfFit) -> Iterator[Departure]:
    """Yield the departures with batched updates or delayed rewards."""
    history = fit.history
    # A deterministic strategy changes its arm only after an update, so those steps reveal the batch size.
    switch_steps = history.step_indices[1:][np.diff(history.trials.arm) != 0]
    switch_period = int(np.gcd.reduce(switch_steps[len(switch_steps) // 2 :]))
    lag_limit = min(history.row_count / 4, history.run_lengths.max())
    lags = [lag for lag in dict.fromkeys([switch_period, *_COMMON_LAGS]) if 0 < lag < lag_limit]
    clock_variants = (False,) if fit.model.is_random else (False, True)
    for lag in lags:
        for clock_counts_rewards in clock_variants:
            hypothesis = dataclasses.replace(fit.hypothesis, clock_counts_rewards=clock_counts_rewards)
            yield Departure("batch", dataclasses.replace(hypothesis, batch=lag))
            yield Departure("delay", dataclasses.replace(hypothesis, delay=lag))


def generate_departures(fit: GoodnessOfFit) -> Iterator[Departure]:
    """Yield the departures from a rejected fit that need no parameter estimate, the more common first."""
    declared = fit.hypothesis
    yield from _generate_score_departures(fit)
    yield from _generate_warmup_departures(fit)
    yield from _generate_exploration_departures(fit)
    if declared.strategy.traits.needs_propensities:
        yield Departure("weights", dataclasses.replace(declared, propensity_source="none"))
    yield Departure("minimizes", dataclasses.replace(declared, minimizes=True))
    yield from _generate_lag_departures(fit)
