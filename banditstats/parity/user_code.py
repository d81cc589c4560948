"""Check a user's R code against a strategy: on generated states, or by auditing simulated runs."""

from collections.abc import Sequence
from pathlib import Path

import numpy as np
import pandas as pd

from banditstats.arrays import Array
from banditstats.auditing.audit import audit
from banditstats.auditing.result import Audit
from banditstats.errors import InputError, Seed, resolve_seed
from banditstats.parity.adapter import RUN_LENGTH, RStrategyAdapter
from banditstats.parity.aliases import PER_ARM_ROLES, compute_role_values
from banditstats.parity.case import Measurement, compute_differences, get_strategy_tolerance
from banditstats.parity.choice_frequencies import check_choice_frequencies
from banditstats.parity.r_source import format_r_vector
from banditstats.parity.states import BanditState, format_state, generate_states
from banditstats.strategies import Schedule, Strategy

_RUN_COUNT = 8
_MIN_SUCCESS_RATE = 0.3
_MAX_SUCCESS_RATE = 0.6


def _map_states(
    adapter: RStrategyAdapter,
    driver_function: str,
    states: Sequence[BanditState],
    call_counts: Sequence[int] = (),
) -> list[Array]:
    """Return the result of a function of driver.R for each state. A call into R is slow, so there is one."""
    roles = {"arms", *adapter.roles["select"].values()}
    values_by_state = [compute_role_values(adapter.strategy, state) for state in states]
    role_values = {
        role: np.concatenate([np.ravel(values[role]) for values in values_by_state]) for role in roles
    }
    role_lengths = {role: [np.size(values[role]) for values in values_by_state] for role in roles}
    try:
        output = adapter.evaluate_seeded(
            f"map_states({driver_function}, role_values, role_lengths, call_counts)",
            role_values,
            role_lengths=role_lengths,
            call_counts=call_counts,
        )
    except InputError as error:
        state = states[int(adapter.session.evaluate_numeric("driver$state_index")[0]) - 1]
        raise InputError(
            f"{error} (in {adapter.select_name}, on {format_state(adapter.strategy, state)})"
        ) from error
    result_lengths = output[: len(states)].astype(int)
    return np.split(output[len(states) :], result_lengths.cumsum()[:-1])


def _compute_expected_outputs(strategy: Strategy, states: Sequence[BanditState]) -> dict[str, list[Array]]:
    """Return the expected vector for each state, under each interpretation of a number for each arm."""
    probabilities = [strategy.probabilities(**state) for state in states]
    if strategy.traits.has_probability_formula:
        return {"probabilities": probabilities}
    return {
        "scores": [strategy.scores(**state) for state in states],
        "probabilities": probabilities,
        "probabilities with ties to the first arm": [
            strategy.probabilities(**state, ties="first") for state in states
        ],
    }


def _compute_max_difference(expected: Array, actual: Array) -> float:
    return float(compute_differences(expected, actual).max()) if len(expected) == len(actual) else np.inf


def _compare_vectors(
    function_name: str, strategy: Strategy, states: Sequence[BanditState], r_outputs: list[Array]
) -> Measurement:
    """Compare a function that returns a number for each arm, under the interpretation that fits best."""
    tolerance = get_strategy_tolerance(strategy)
    expected_outputs = _compute_expected_outputs(strategy, states)
    differences = {
        interpretation: np.array(list(map(_compute_max_difference, outputs, r_outputs, strict=True)))
        for interpretation, outputs in expected_outputs.items()
    }

    def rank_interpretation(interpretation: str) -> tuple[bool, float]:
        state_differences = differences[interpretation]
        return state_differences.max() > tolerance, np.minimum(state_differences, 1).mean()

    interpretation = min(differences, key=rank_interpretation)
    python_outputs = expected_outputs[interpretation]
    failed_indices = np.flatnonzero(differences[interpretation] > tolerance)
    if not len(failed_indices):
        detail = f"{function_name} returns the {interpretation}."
        return Measurement(np.concatenate(python_outputs), np.concatenate(r_outputs), tolerance, detail)
    index = failed_indices[0]
    detail = (
        f"They differ on {len(failed_indices)} of {len(states)} states. The smallest is"
        f" {format_state(strategy, states[index])}, where we give the {interpretation}"
        f" {format_r_vector(python_outputs[index])} and {function_name} gives"
        f" {format_r_vector(r_outputs[index])}."
    )
    return Measurement(python_outputs[index], r_outputs[index], tolerance, detail)


def _check_stateless_code(adapter: RStrategyAdapter) -> Measurement:
    """Call a function of the state on generated states."""
    for argument, role in adapter.roles["select"].items():
        if role == "state":
            raise InputError(
                f"{adapter.select_name} takes {argument}, but no function to update it was found. Name both"
                " with function, as select,update."
            )
    states = generate_states(adapter.fixed_arm_count)
    results = _map_states(adapter, "call_select_once", states)
    is_random = any(result[0] for result in results)
    r_outputs = [result[1:] for result in results]
    returns_one_arm = np.median([len(output) for output in r_outputs]) <= 1
    if is_random or returns_one_arm:
        return check_choice_frequencies(
            function_name=adapter.select_name,
            strategy=adapter.strategy,
            states=states,
            count_choices=lambda call_counts: _map_states(adapter, "count_choices", states, call_counts),
        )
    return _compare_vectors(adapter.select_name, adapter.strategy, states, r_outputs)


def _simulate_log(adapter: RStrategyAdapter) -> pd.DataFrame:
    """Return the decisions of the R code in several runs on 0/1 rewards."""
    bound_roles = {role for roles in adapter.roles.values() for role in roles.values()}
    per_arm_roles = np.array([role for role in PER_ARM_ROLES if role in bound_roles], str)
    schedules = {
        name: [value.at(step) for step in range(1, RUN_LENGTH + 1)]
        for name, value in adapter.strategy.parameters.items()
        if isinstance(value, Schedule)
    }
    rates = np.linspace(_MIN_SUCCESS_RATE, _MAX_SUCCESS_RATE, adapter.arm_count)
    runs = [
        adapter.evaluate_seeded(
            "simulate_user_run(role_values, rates, per_arm_roles, schedules, seed)",
            adapter.initial_role_values,
            rates=adapter.rng.permutation(rates),
            per_arm_roles=per_arm_roles,
            schedules=schedules,
        )
        for _ in range(_RUN_COUNT)
    ]
    arms, rewards = np.concatenate(runs).reshape(-1, 2).T
    run_numbers = np.repeat(np.arange(1, _RUN_COUNT + 1), RUN_LENGTH)
    return pd.DataFrame({"run": run_numbers, "arm": arms.astype(int), "reward": rewards})


def _check_stateful_code(adapter: RStrategyAdapter) -> Measurement:
    """Audit a simulated log. R's value is the number of impossible decisions, or else of failed counts."""
    log = _simulate_log(adapter)
    result = audit(log, adapter.strategy, arms=range(1, adapter.arm_count + 1), repetition="run")
    assert isinstance(result, Audit)  # the log has no agent column
    detail = f"{adapter.select_name} played {_RUN_COUNT} runs of {RUN_LENGTH:,} steps in R. {result.text}"
    if result.status == "undetermined":
        raise InputError(f"{detail} To do so, run it yourself and audit its log.")
    violation_count = result.fit.is_impossible.sum() or len(result.fit.failed_counts)
    return Measurement(
        python_values=0, r_values=violation_count, tolerance=0, detail=detail, value_count=len(log)
    )


def _format_differing_defaults(adapter: RStrategyAdapter) -> list[str]:
    strategy = adapter.strategy
    return [
        f"Its own default {default.argument} = {default.value:g} was used, where {strategy.label} has"
        f" {parameter} = {strategy.parameters[parameter]:g}."
        for parameter, default in adapter.differing_defaults.items()
    ]


def check_user_code(path: Path, strategy: Strategy, function: str | None, rng: Seed) -> Measurement:
    """Return the comparison of the R file at `path` with `strategy`. `function` may name its entry points."""
    adapter = RStrategyAdapter(path, strategy, np.random.default_rng(resolve_seed(rng)))
    try:
        adapter.load(function)
        measurement = _check_stateful_code(adapter) if adapter.is_stateful else _check_stateless_code(adapter)
    finally:
        adapter.session.evaluate("remove_user_globals()")
    return measurement._replace(detail=" ".join([measurement.detail, *_format_differing_defaults(adapter)]))
