"""Compare the regret of externally simulated runs with that of reference runs, in distribution."""

import math
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
from scipy import special

from banditstats import formatting as fmt
from banditstats.arrays import Array
from banditstats.data.names import normalize_name
from banditstats.environments.base import Environment
from banditstats.environments.synthetic import Bernoulli
from banditstats.errors import (
    InputError,
    Seed,
    format_quoted_list,
    resolve_seed,
    validate_choice,
    validate_int,
)
from banditstats.parity.case import DEFAULT_SEED, CaseResult, RegretCurve
from banditstats.parity.permutation import run_permutation_tests
from banditstats.parity.regret_features import build_feature_sets
from banditstats.parity.result import Parity
from banditstats.results import VariableName
from banditstats.simulation.external_runs.study import study_from_runs
from banditstats.simulation.study import Study, simulate
from banditstats.strategies import Strategy

_ALPHA = 0.001  # of all cases together
_POWER = 0.8
_MIN_USER_RUNS = 5
_MAX_USER_RUNS = 5_000
_HORIZON_FRACTIONS = np.array([1 / 64, 1 / 32, 1 / 16, 1 / 8, 1 / 4, 1 / 2, 3 / 4, 1])
_READING_OPTIONS = ("cumulative", "realised", "transpose", "steps", "table", "sheet", "decimal", "encoding")


class _RunComparison(NamedTuple):
    """The cases under one tie rule, and the reference regret with shape (step, run)."""

    cases: pd.DataFrame
    reference_regret: Array

    @property
    def max_relative_difference(self) -> float:
        return float((self.cases.difference / self.cases.tolerance).max())


def compare_regret_samples(
    user_regret: Array, reference_regret: Array, steps: Array, rng: np.random.Generator, alpha: float = _ALPHA
) -> pd.DataFrame:
    """Return a row for each case. Both regrets have shape (step, run), with a row for each of `steps`."""
    run_count = user_regret.shape[1]
    feature_sets = build_feature_sets(user_regret, reference_regret, steps)
    tests = run_permutation_tests(
        [feature_set.features for feature_set in feature_sets], run_count, rng, alpha
    )
    results = []
    for feature_set, test in zip(feature_sets, tests, strict=True):
        display_values = feature_set.display_values[test.feature_index]
        user_summary = feature_set.summarize(display_values[:run_count])
        reference_summary = feature_set.summarize(display_values[run_count:])
        detail = (
            f"{feature_set.descriptions[test.feature_index]} is {fmt.format_number(user_summary)} in your"
            f" runs and {fmt.format_number(reference_summary)} in ours."
        )
        result = CaseResult(
            case=feature_set.title,
            basis="independent",
            call="",
            python=reference_summary,
            r=user_summary,
            difference=test.statistic,
            tolerance=test.critical_value,
            values=run_count * feature_set.values_per_run,
            passed=test.passed,
            detail="" if test.passed else detail,
        )
        results.append(result)
    return pd.DataFrame(results)


def _select_label(study: Study, strategy: Strategy, label: str | None) -> str:
    """Return the label under which `study` has the runs of `strategy`."""
    labels = list(study.strategy_runs)
    if label is not None:
        return validate_choice("label", label, labels)
    if len(labels) == 1:
        return labels[0]
    strategy_names = {normalize_name(strategy.label), normalize_name(type(strategy).__name__)}
    matches = [candidate for candidate in labels if normalize_name(candidate) in strategy_names]
    if len(matches) != 1:
        raise InputError(
            f"The runs are of {format_quoted_list(labels)}. Name those of {strategy.label} with label."
        )
    return matches[0]


def _select_steps(study: Study, arm_count: int) -> Array:
    """Return the steps to compare, without the first two rounds, in which programs order arms differently."""
    available_steps = study.steps if study.config.requested_steps is None else study.config.requested_steps
    target_steps = np.floor(study.horizon * _HORIZON_FRACTIONS)
    steps = np.unique(available_steps[np.searchsorted(available_steps, target_steps)])
    return np.asarray(steps[steps >= min(2 * arm_count, study.horizon)])


def _validate_realised_regret(regret: Array, steps: Array, best_mean: float) -> None:
    """Raise `InputError` unless `regret` implies integer totals of 0/1 rewards, up to rounding."""
    total_rewards = steps[:, None] * best_mean - regret
    if not np.allclose(total_rewards, total_rewards.round(), rtol=0, atol=0.011):
        raise InputError(
            f"This realised regret is not the steps times the best rate, {best_mean:g}, minus an integer"
            " number of rewards. Check arms, or pass the played arms or the rewards instead of regret."
        )


def _compute_detectable_difference(comparison: _RunComparison, user_run_count: int) -> float:
    """Return the minimum detectable difference in mean final regret, by the normal approximation."""
    final_regret = comparison.reference_regret[-1]
    standard_error = final_regret.std(ddof=1) * math.sqrt(1 / user_run_count + 1 / len(final_regret))
    critical_value = comparison.cases.tolerance[0]
    return float((critical_value + special.ndtri(_POWER)) * standard_error)


def _format_sensitivity(detectable_difference: float, mean_regret: float) -> str:
    change = fmt.format_number(detectable_difference, digits=2)
    if mean_regret > 0:
        change += f" ({detectable_difference / mean_regret:.0%})"
    return (
        f"A change of about {change} in the mean final regret would be caught with {_POWER:.0%} power; four"
        " times the runs would about halve that. Differences and tolerances are in standard errors. Correct"
        f" runs fail at most once in {1 / _ALPHA:,.0f} checks."
    )


def _extract_reference_regret(reference: Study, user_study: Study, label: str, steps: Array) -> Array:
    """Return the reference's regret at `steps`, of the same kind as the user's."""
    record = reference.strategy_runs[label]
    step_indices = np.searchsorted(reference.steps, steps)
    if user_study.config.is_realised:
        return np.asarray(
            steps[:, None] * user_study.best_mean - np.asarray(record.rewards, float)[step_indices]
        )
    return np.asarray(record.regret[step_indices])


def check_runs(
    runs: Any,
    strategy: Strategy | None,
    arms: Any,
    *,
    label: str | None = None,
    ties: str | None = None,
    batch: int = 1,
    delay: int = 0,
    repetitions: int | None = None,
    rng: Seed = DEFAULT_SEED,
    **reading_options: Any,
) -> Parity:
    """Return the tests of whether `runs` could have come from `strategy` on `arms`.

    Args:
        runs: The runs, in any form that `study_from_runs` reads.
        strategy: The strategy that they should implement.
        arms: The arms' rates, or an environment with fixed means.
        label: The label of the runs to compare, if `runs` has several strategies.
        ties: "random" or "first". By default the runs pass if either rule fits.
        batch: As in `simulate`.
        delay: As in `simulate`.
        repetitions: The number of reference runs. By default ten times the user's, from 2,000 to 10,000.
        rng: The seed of the reference runs and of the permutations.
        **reading_options: The options of `study_from_runs` that say how to read `runs`.
    """
    if strategy is None or arms is None:
        raise InputError("Name the runs' strategy and arms, such as --strategy ucb1 --arms 0.02,0.05,0.08.")
    for name in reading_options:
        validate_choice("option", name, _READING_OPTIONS)
    environment = arms if isinstance(arms, Environment) else Bernoulli(arms)
    study = study_from_runs(runs, means=environment, **reading_options)
    seed = resolve_seed(rng)
    run_label = _select_label(study, strategy, label)
    steps = _select_steps(study, len(environment.labels))
    user_regret = study.regret_of(run_label)[np.searchsorted(study.steps, steps), :_MAX_USER_RUNS]
    run_count = validate_int("The number of runs to compare", user_regret.shape[1], at_least=_MIN_USER_RUNS)
    if study.config.is_realised and environment.binary:
        _validate_realised_regret(user_regret, steps, study.best_mean)
    reference_run_count = min(max(10 * run_count, 2_000), 10_000)
    if repetitions is not None:
        reference_run_count = validate_int("repetitions", repetitions, at_least=200, at_most=50_000)

    def compare_with_tie_rule(tie_rule: str) -> _RunComparison:
        reference = simulate(
            environment,
            {run_label: strategy},
            horizon=study.horizon,
            repetitions=reference_run_count,
            rng=seed,
            ties=tie_rule,
            checkpoints=steps,
            batch=batch,
            delay=delay,
        )
        reference_regret = _extract_reference_regret(reference, study, run_label, steps)
        cases = compare_regret_samples(user_regret, reference_regret, steps, np.random.default_rng(seed))
        cases["group"] = (
            f"Your {fmt.format_count(run_count, 'run')} against {reference_run_count:,} of {strategy.label},"
            f" with ties={tie_rule}"
        )
        return _RunComparison(cases=cases, reference_regret=reference_regret)

    comparison = compare_with_tie_rule(ties or "random")
    if ties is None and not comparison.cases.passed.all():  # R's which.max takes the first of tied arms
        comparisons = (comparison, compare_with_tie_rule("first"))
        comparison = min(comparisons, key=lambda candidate: candidate.max_relative_difference)
    cases = comparison.cases
    curve = RegretCurve(
        strategy=strategy.label,
        step=steps,
        python=comparison.reference_regret.mean(axis=1),
        r=user_regret.mean(axis=1),
        error=user_regret.std(axis=1, ddof=1) / math.sqrt(run_count),
    )
    detectable_difference = _compute_detectable_difference(comparison, run_count)
    notes = [
        _format_sensitivity(detectable_difference, mean_regret=curve.python[-1]),
        *study.config.notes,
    ]
    if ties is None and not cases.passed.all():
        notes.append("Neither tie rule fits. With the arms and rewards of a run, audit can name the cause.")
    cases.loc[len(cases) - 1, "detail"] = " ".join([cases.detail.iloc[-1], *notes]).strip()
    source_paths = list(study.origin.arguments) if study.origin else []
    settings = {
        "runs": source_paths or VariableName("runs"),
        "strategy": repr(strategy),
        "environment": repr(environment),
        "label": label,
        "ties": ties,
        "batch": batch,
        "delay": delay,
        "repetitions": repetitions,
        "rng": None if seed == DEFAULT_SEED else seed,
        **{name: study.settings[name] for name in reading_options},
    }
    parity = Parity(
        cases=cases, curves=pd.DataFrame(curve._asdict()), r_version=None, lacking=[], settings=settings
    )
    return parity.add_input_paths(study.get_input_paths())
