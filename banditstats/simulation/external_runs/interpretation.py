"""Infer what the values of external runs mean, and convert them to cumulative regret and rewards."""

from collections.abc import Collection
from typing import NamedTuple

import numpy as np

from banditstats.arrays import Array
from banditstats.errors import InputError
from banditstats.simulation.external_runs.arms import (
    ArmMeans,
    compute_increments,
    compute_realised_regret,
    find_arm_indexes,
    validate_regret_increments,
    validate_reported_regret,
)
from banditstats.simulation.external_runs.columns import RawRuns, Role

_MIN_REWARD_RATE_RATIO = 0.9  # of the late rate of growth to the early one; learning makes regret's smaller
_MIN_MONOTONE_STEPS = 10  # fewer per-step rewards may never decrease by coincidence
_MIN_CUMULATIVE_RATIO = 3  # of the final magnitude to that in the first 1% of the steps


class CumulativeRuns(NamedTuple):
    """One strategy's runs. Arrays other than `steps` have the shape (step, repetition).

    Attributes:
        steps: In increasing order, counted from 1.
        regret: Cumulative.
        is_realised: Whether regret counts the rewards paid.
        derivation: How the regret was obtained, as a phrase for the study's notes.
        rewards: Cumulative, if known.
        arm_indexes: The arm of each play, if known.
    """

    steps: Array
    regret: Array
    is_realised: bool
    derivation: str
    rewards: Array | None
    arm_indexes: Array | None = None


def has_every_step(steps: Array) -> bool:
    """Return whether the increasing `steps` are 1, 2, 3 and so on, rather than checkpoints."""
    return bool(len(steps) == steps[-1])


def _count_steps_from_one(runs: RawRuns) -> RawRuns:
    """Return `runs` without a step 0, which is either the first play or a row of zeros before it."""
    if runs.steps[0] > 0:
        return runs
    row_count = len(runs.steps)
    may_be_padding = (
        Role.ARM not in runs.outcomes
        and row_count > 1
        and not any(values[0].any() for values in runs.outcomes.values())
    )
    # A first play may have no regret either. Then a round number of rows decides, and one step is at stake.
    has_round_length = row_count == runs.steps[-1] + 1 and row_count % 10 == 0
    if may_be_padding and not has_round_length:
        outcomes = {role: values[1:] for role, values in runs.outcomes.items()}
        return runs._replace(steps=runs.steps[1:], outcomes=outcomes)
    return runs._replace(steps=runs.steps + 1)


def _ever_decreases(values: Array) -> bool:
    return bool((compute_increments(values) < -1e-9 * np.abs(values).max()).any())


def _validate_unambiguously_cumulative(source_name: str, regret: Array) -> None:
    is_constant = len(regret) > 1 and regret.any() and not np.diff(regret, axis=0).any()
    if not (is_constant or _ever_decreases(regret)):
        return
    magnitudes = np.abs(regret)
    early_magnitude = magnitudes[: len(regret) // 100 + 1].mean()
    raise InputError(
        f"{source_name} has regret that {'is constant' if is_constant else 'sometimes decreases'}. If each"
        " value is the regret of one step, pass cumulative=False. If it is cumulative realised regret, pass"
        " cumulative=True. An average per step must first be multiplied by the step.",
        cumulative=bool(magnitudes[-1].mean() > _MIN_CUMULATIVE_RATIO * early_magnitude),
    )


def _read_total_regret(runs: RawRuns, cumulative: bool | None) -> tuple[Array, str]:
    """Return the cumulative regret, and its derivation."""
    if Role.TOTAL_REGRET in runs.outcomes:
        return runs.outcomes[Role.TOTAL_REGRET], "read as cumulative"
    regret = runs.outcomes[Role.REGRET]
    if cumulative is None:
        _validate_unambiguously_cumulative(runs.source_name, regret)
    if cumulative is not False:
        return regret, "read as cumulative"
    if not has_every_step(runs.steps):
        raise InputError(
            f"cumulative=False requires every step, and {runs.source_name} skips some. Pass the totals."
        )
    return regret.cumsum(0), "read as each step's own, and summed"


def _read_total_rewards(runs: RawRuns) -> Array | None:
    if Role.TOTAL_REWARD in runs.outcomes:
        return runs.outcomes[Role.TOTAL_REWARD]
    rewards = runs.outcomes.get(Role.REWARD)
    if rewards is None:
        return None
    is_monotone = len(runs.steps) >= _MIN_MONOTONE_STEPS and not _ever_decreases(rewards)
    if is_monotone and len(np.unique(rewards)) > 2:
        return rewards
    return rewards.cumsum(0) if has_every_step(runs.steps) else None


def _derive_from_plays(runs: RawRuns, arms: ArmMeans, rewards: Array | None) -> CumulativeRuns:
    arm_indexes = find_arm_indexes(runs, arms)
    regret = arms.gaps[arm_indexes].cumsum(0)
    validate_reported_regret(runs, arms, arm_indexes=arm_indexes, pseudo_regret=regret, total_rewards=rewards)
    return CumulativeRuns(
        steps=runs.steps,
        regret=regret,
        is_realised=False,
        derivation="worked out from the arms played",
        rewards=rewards,
        arm_indexes=arm_indexes,
    )


def _derive_from_rewards(runs: RawRuns, arms: ArmMeans | None, rewards: Array | None) -> CumulativeRuns:
    problem = f"{runs.source_name} has no regret column"
    if arms is None:
        raise InputError(f"{problem}. To compute regret, pass the arms' true means as means.")
    if rewards is None:
        raise InputError(f"{problem}. To compute regret, it needs the arm of every step.")
    return CumulativeRuns(
        steps=runs.steps,
        regret=compute_realised_regret(runs.steps, rewards, arms),
        is_realised=True,
        derivation="worked out from the rewards",
        rewards=rewards,
    )


def interpret_runs(
    runs: RawRuns, arms: ArmMeans | None, *, cumulative: bool | None, realised: bool | None
) -> CumulativeRuns:
    """Return cumulative regret from the arms played, or else the regret column, or else the rewards.

    `cumulative` and `realised` are the options of `study_from_runs`.
    """
    runs = _count_steps_from_one(runs)
    rewards = _read_total_rewards(runs)
    if arms is not None and Role.ARM in runs.outcomes and has_every_step(runs.steps):
        return _derive_from_plays(runs, arms, rewards)
    if Role.REGRET not in runs.outcomes and Role.TOTAL_REGRET not in runs.outcomes:
        return _derive_from_rewards(runs, arms, rewards)

    regret, derivation = _read_total_regret(runs, cumulative)
    is_realised = bool(realised) or _ever_decreases(regret)
    if is_realised and realised is False:
        raise InputError(
            f"{runs.source_name} has cumulative regret that decreases, which contradicts realised=False."
        )
    if arms is not None and not is_realised:
        validate_regret_increments(runs, regret, arms)
    return CumulativeRuns(
        steps=runs.steps, regret=regret, is_realised=is_realised, derivation=derivation, rewards=rewards
    )


def _grows_without_slowing(runs: CumulativeRuns) -> bool:
    middle_index = np.searchsorted(runs.steps, runs.steps[-1] / 2, side="right") - 1
    if middle_index < 0:
        return False
    middle_step = runs.steps[middle_index]
    middle_total = runs.regret[middle_index].mean()
    early_rate = middle_total / middle_step
    late_rate = (runs.regret[-1].mean() - middle_total) / (runs.steps[-1] - middle_step)
    return bool(late_rate >= _MIN_REWARD_RATE_RATIO * early_rate > 0)


def may_be_rewards(strategies: Collection[CumulativeRuns]) -> bool:
    """Return whether the totals of all strategies look like cumulative rewards: counts, or linear growth."""
    totals = [runs.regret for runs in strategies]
    is_count = any(map(np.any, totals)) and not any((total % 1).any() for total in totals)
    return is_count or all(map(_grows_without_slowing, strategies))
