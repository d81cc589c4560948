"""`study_from_runs`: a `Study` of runs that another program simulated."""

from collections.abc import Iterable, Mapping
from typing import Any

import numpy as np

from banditstats import formatting as fmt
from banditstats.data.options import FileOptions
from banditstats.data.provenance import Provenance
from banditstats.data.tables.raw_tables import read_raw_tables
from banditstats.environments.base import Environment
from banditstats.environments.synthetic import Bernoulli, Gaussian, PerArmValues
from banditstats.errors import MAX_HORIZON, InputError, compute_alpha, validate_int
from banditstats.simulation.external_runs.arms import ArmMeans
from banditstats.simulation.external_runs.checkpoints import (
    CheckpointSelection,
    build_strategy_runs,
    select_checkpoints,
)
from banditstats.simulation.external_runs.columns import HEADER_NAMES, is_matrix
from banditstats.simulation.external_runs.interpretation import (
    CumulativeRuns,
    has_every_step,
    interpret_runs,
    may_be_rewards,
)
from banditstats.simulation.external_runs.reshaping import reshape_tables
from banditstats.simulation.records import ROUNDING_ALLOWANCE, StudyConfig, compute_scaled_gap
from banditstats.simulation.study import Study

type Means = PerArmValues | Environment | None


def _validate_flags(flags: Mapping[str, object]) -> None:
    for name, value in flags.items():
        if not isinstance(value, bool | None):
            raise InputError(f"{name} must be True or False, got {value!r}.")


def _validate_row_steps(steps: Iterable[int] | None) -> list[int] | None:
    if steps is None:
        return None
    if not isinstance(steps, Iterable):
        raise InputError(f"steps must list the step of each row, got {steps!r}.")
    return [validate_int("A step", step, at_least=0, at_most=MAX_HORIZON) for step in steps]


def _parse_means(means: Means) -> ArmMeans | None:
    if means is None:
        return None
    environment = means if isinstance(means, Environment) else Gaussian(means)
    fixed_means = environment.get_fixed_means()
    if fixed_means is None:
        raise InputError(f"means must be an environment with fixed means, got {means!r}. Omit means.")
    return ArmMeans(labels=environment.labels, means=fixed_means)


def _infer_environment(
    means: Means, arms: ArmMeans | None, strategies: Iterable[CumulativeRuns]
) -> Environment | None:
    """Return Bernoulli arms for plain means, unless those or the rewards contradict it."""
    if means is None or isinstance(means, Environment):
        return means
    are_counts = all(runs.rewards is None or not (runs.rewards % 1).any() for runs in strategies)
    are_probabilities = arms is not None and arms.means.min() >= 0 and arms.means.max() <= 1
    return Bernoulli(means) if are_counts and are_probabilities else None


def _validate_same_regret_definition(strategies: Mapping[str, CumulativeRuns]) -> None:
    label_by_is_realised = {runs.is_realised: label for label, runs in strategies.items()}
    if len(label_by_is_realised) > 1:
        raise InputError(
            f"{label_by_is_realised[True]!r} has realised regret, and {label_by_is_realised[False]!r} seems"
            " to have pseudo-regret. Use one definition for all strategies, or pass realised=True."
        )


def _format_notes(strategies: Mapping[str, CumulativeRuns], *, assumes_bernoulli: bool) -> tuple[str, ...]:
    first_runs = next(iter(strategies.values()))
    derivations = dict.fromkeys(runs.derivation for runs in strategies.values())
    note = f"Regret was {' or '.join(derivations)}"
    if not has_every_step(first_runs.steps):
        note += f", at {fmt.format_count(len(first_runs.steps), 'checkpoint')}"
    note += "."
    if first_runs.is_realised:
        note += " It is realised regret: it counts the rewards paid, luck included."
    if assumes_bernoulli:
        note += " Rewards are taken to be 0 or 1."

    duplicated_labels = [
        label
        for label, runs in strategies.items()
        if runs.regret.shape[1] > 1 and not np.ptp(runs.regret, axis=1).any()
    ]
    if not duplicated_labels:
        return (note,)
    warning = (
        f"All runs of {fmt.format_list(duplicated_labels)} are the same. If the seed was set inside the loop,"
        " they are one run and their interval means nothing."
    )
    return (note, warning)


def _format_no_verdict_reason(checkpoints: CheckpointSelection, *, is_realised: bool) -> str:
    if is_realised:
        return "the rule needs regret from the gaps between means, or the arms played"
    if len(checkpoints.missing_edges):
        edges = fmt.format_list((f"{step:,}" for step in checkpoints.missing_edges), 6)
        return f"the rule needs checkpoints near the steps {edges}"
    return ""


def _get_means_setting(means: Means, arms: ArmMeans | None) -> dict[str, Any]:
    if isinstance(means, Environment):
        return {"environment": repr(means)}
    if arms is None:
        return {"means": None}
    return {"means": dict(zip(arms.labels, arms.means.tolist(), strict=True))}


def _build_config(
    strategies: Mapping[str, CumulativeRuns],
    means: Means,
    arms: ArmMeans | None,
    settings: dict[str, Any],
    origin: Provenance,
) -> StudyConfig:
    checkpoints = select_checkpoints(strategies)
    steps = checkpoints.steps
    is_realised = next(iter(strategies.values())).is_realised
    max_regret = np.full(len(steps), np.inf)
    if arms is not None and not is_realised:
        max_regret = steps * arms.gaps.max() * ROUNDING_ALLOWANCE
    environment = _infer_environment(means, arms, strategies.values())
    scaled_gap = None
    if environment is not None:
        scaled_gap = compute_scaled_gap(environment, np.zeros(1, np.uint64), int(steps[-1]))
    assumes_bernoulli = environment is not None and not isinstance(means, Environment)
    return StudyConfig(
        settings=_get_means_setting(means, arms) | settings,
        steps=steps,
        requested_steps=checkpoints.reported_steps,
        min_regret=np.full(len(steps), -np.inf if is_realised else 0.0),
        max_regret=max_regret,
        environment=environment,
        arm_labels=arms.labels if arms else (),
        scaled_gap=scaled_gap,
        no_verdict_reason=_format_no_verdict_reason(checkpoints, is_realised=is_realised),
        is_paired=False,
        is_realised=is_realised,
        origin=origin,
        notes=_format_notes(strategies, assumes_bernoulli=assumes_bernoulli),
    )


def study_from_runs(
    runs: Any,
    *,
    means: PerArmValues | Environment | None = None,
    cumulative: bool | None = None,
    realised: bool | None = None,
    regret: bool | None = None,
    transpose: bool | None = None,
    steps: Iterable[int] | None = None,
    confidence_level: float = 0.95,
    table: str | None = None,
    sheet: str | None = None,
    decimal: str | None = None,
    encoding: str | None = None,
) -> Study:
    """Analyze runs that another program simulated, with confidence intervals, growth verdicts and reports.

    Args:
        runs: A long table (`strategy`, `repetition`, `step`, and `regret` or `arm`), a matrix of regret with
            one row per step and one column per repetition, a dict of label to either, or files of those.
        means: The arms' true means, or an environment such as `Gaussian([1, 2], sd=3)`.
        cumulative: Whether regret is cumulative, rather than per step. Required if it ever decreases.
        realised: Whether regret counts the rewards paid. Inferred if cumulative regret decreases.
        regret: Whether matrices hold regret. Required without `means` if they could be cumulative rewards.
        transpose: Whether a matrix has one row per repetition. Required if it appears to.
        steps: The steps of a matrix's rows, if they are checkpoints and the row names do not give them.
        confidence_level: Of all confidence intervals.
        table: The object in an .RData file, or the table in a database.
        sheet: The sheet in a workbook with several.
        decimal: The decimal separator, if it is ambiguous in the file.
        encoding: Of a delimited file that is not UTF-8.

    Returns:
        A study whose tables have the columns that the runs provide.

    Raises:
        InputError: The runs are incomplete, ambiguous, or inconsistent with `means`.

    Examples:
        >>> import pandas as pd
        >>> import banditstats as bs
        >>> runs = pd.DataFrame({"run": [1, 1, 2, 2], "step": [1, 2, 1, 2], "arm": ["A", "B", "A", "A"]})
        >>> bs.study_from_runs(runs, means={"A": 0.25, "B": 0.75}).runs
          strategy  repetition  regret  best_share
        0     Runs           0     0.5         0.5
        1     Runs           1     1.0         0.0
    """
    compute_alpha(confidence_level)
    flags = {"cumulative": cumulative, "realised": realised, "regret": regret, "transpose": transpose}
    _validate_flags(flags)
    row_steps = _validate_row_steps(steps)
    arms = _parse_means(means)
    file_settings: dict[str, Any] = {"table": table, "sheet": sheet, "decimal": decimal, "encoding": encoding}
    file_options = FileOptions(**file_settings)
    raw_tables, origin = read_raw_tables(runs, HEADER_NAMES, file_options)
    if regret is False:
        raise InputError("regret=False: rewards need a long table with a reward column, and means.")

    step_array = None if row_steps is None else np.array(row_steps)
    raw_strategies = reshape_tables(raw_tables, file_options, transpose=transpose, steps=step_array)
    strategies = {
        raw_runs.label: interpret_runs(raw_runs, arms, cumulative=cumulative, realised=realised)
        for raw_runs in raw_strategies
    }
    is_undeclared = arms is None and not (regret or realised) and all(map(is_matrix, raw_tables))
    if is_undeclared and may_be_rewards(strategies.values()):
        raise InputError(
            f"{raw_strategies[0].source_name} could hold cumulative rewards rather than regret: its values"
            " are integers or grow linearly. For rewards, pass a long table with a reward column, and means."
            " If it is regret, pass regret=True.",
            regret=True,
        )
    _validate_same_regret_definition(strategies)

    config = _build_config(strategies, means, arms, {**flags, "steps": row_steps, **file_settings}, origin)
    runs_by_label = {
        label: build_strategy_runs(strategies[label], config.steps, arms) for label in strategies
    }
    return Study(config, runs_by_label, confidence_level)
