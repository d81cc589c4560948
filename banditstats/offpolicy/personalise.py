"""`personalise`: whether a policy that depends on context beats the best single arm."""

import dataclasses
import functools
from collections.abc import Iterable, Mapping
from concurrent.futures import Executor
from typing import Any, Literal, NamedTuple, Unpack

import numpy as np

from banditstats.analysis.checks.data_quality import check_missing_data
from banditstats.analysis.checks.findings import Check
from banditstats.analysis.event_checks import has_unequal_observation
from banditstats.analysis.screening.column_report import merge_checks
from banditstats.analysis.settings import Split
from banditstats.analysis.single_metric import MetricKeywords
from banditstats.analysis.specs import is_named_like_cost
from banditstats.analysis.summary import LogSummary
from banditstats.data.loader import open_log
from banditstats.data.options import to_column_names
from banditstats.data.relation import LogRelation
from banditstats.data.sources.data_source import DataSource
from banditstats.data.trials import Trials, read_trials, read_trials_with_early_rewards
from banditstats.errors import InputError, Seed, resolve_seed, validate_float
from banditstats.metrics.base import Metric
from banditstats.metrics.naming import LabeledMetric, MetricChoice
from banditstats.offpolicy.checks import list_missing_data_findings
from banditstats.offpolicy.column_screen import screen_log
from banditstats.offpolicy.logging_policy import (
    apply_strata,
    has_informative_propensities,
    summarize_without_covariates,
    validate_fixed_allocation,
)
from banditstats.offpolicy.personalisation.learning import LearningOptions, learn_personalisation
from banditstats.offpolicy.personalisation.result import Personalisation
from banditstats.offpolicy.request import ColumnNames, Contexts, build_off_policy_request

_MAX_CONTEXTS = 50


class _CompleteRows(NamedTuple):
    """The rows that have a reward, a time and any propensity that is needed, with the checks of the log."""

    trials: Trials
    reward_column: str
    findings: list[Check]
    summary: LogSummary | None  # None if the logged propensities are used


def _validate_contexts(context: Contexts) -> list[MetricChoice]:
    names = list(context) if isinstance(context, Iterable) and not isinstance(context, str) else [context]
    if not names or not all(isinstance(name, str | Metric | LabeledMetric) for name in names):
        raise InputError(f"context must name the columns that were known before assignment, got {context!r}.")
    if len(names) > _MAX_CONTEXTS:
        raise InputError(
            f"context names {len(names):,} columns, and the limit is {_MAX_CONTEXTS}. Use fewer."
        )
    return names


def _validate_costs(cost: Mapping[Any, float] | None) -> dict[str, float]:
    if cost is None:
        return {}
    if not isinstance(cost, Mapping):
        raise InputError(f"cost must be a dict of arm to its cost per trial, such as B=0.04, got {cost!r}.")
    return {str(arm): validate_float(f"The cost of {arm!r}", arm_cost) for arm, arm_cost in cost.items()}


def _read_complete_rows(log: LogRelation, split: Split) -> _CompleteRows:
    if log.schema.trials:
        raise InputError(f"The rows of {log.name} are totals. Pass a row for each trial, with its context.")
    summary = summarize_without_covariates(log, split) if log.schema.strata else None
    read_rows = read_trials_with_early_rewards if has_unequal_observation(log.join_report) else read_trials
    trials = read_rows(apply_strata(log))
    [reward_field] = log.schema.rewards.values()
    uses_propensities = has_informative_propensities(trials.arm, trials.propensity)
    has_reward = ~np.isnan(trials.reward)
    lacks_time = np.isnan(trials.time)
    lacks_propensity = np.isnan(trials.propensity) & uses_propensities
    findings = []
    if summary is None and not uses_propensities:
        summary = summarize_without_covariates(log, split)
    if summary is not None:
        findings.append(summary.allocation.check)
    missing_data_check = check_missing_data(
        trials.report,
        row_counts=np.bincount(trials.arm, minlength=len(trials.arms)),
        filled_counts={reward_field.column: np.bincount(trials.arm, has_reward, len(trials.arms))},
        is_missing_zero=False,
        rows_without_time=int(lacks_time.sum()),
        rows_without_propensity=int(lacks_propensity.sum()),
    )
    findings += list_missing_data_findings(missing_data_check)
    is_complete = has_reward & ~lacks_time & ~lacks_propensity
    if not is_complete.any():
        raise InputError(f"No row of {log.name} has all of a reward, a time and a propensity. Fill them in.")
    if not is_complete.all():
        trials = trials.select_rows(is_complete)
    return _CompleteRows(trials, reward_field.column, findings, summary)


def personalise(
    log: DataSource,
    context: Contexts,
    *,
    pre_treatment: str | Iterable[str] | None = None,
    cost: Mapping[Any, float] | None = None,
    minimize: bool | None = None,
    per: Literal["row", "unit"] | None = None,
    split: Split = None,
    strata: ColumnNames = None,
    ignore: ColumnNames = None,
    confidence_level: float = 0.95,
    rng: Seed = 0,
    executor: Executor | None = None,
    **columns: Unpack[MetricKeywords],
) -> Personalisation:
    """Learn a policy tree of depth two that assigns arms by context, and test it against the best single arm.

    Args:
        log: As for `analyze`, with a row for each trial.
        context: The columns that rules may use: numbers, categories or dates, known before assignment.
            A metric that looks back, such as `Count("purchase", window="-14d")`, is one too.
        pre_treatment: Contexts that you confirm were recorded before assignment. They are exempt from the
            `leakage` check, which fails a context that predicts the reward almost exactly.
        cost: A dict of arm to its cost per trial, in the reward's units. Other arms cost nothing.
        minimize: Whether lower is better, in which case the gain is the reduction. By default higher is
            better, but a reward that is named like a cost (churn, errors) needs True or False.
        per: For units that keep their arm, whether gain and costs are per "row" (the default) or "unit".
        split: The planned fixed allocation of a log without propensities.
        strata: Columns within whose values the allocation of a log without propensities was fixed.
        ignore: Columns that the arm itself changes, so that they are not screened as confounders.
        confidence_level: The coverage of the interval.
        rng: Shuffles rows that have the same time, or none. The default is fixed, so that repeating the call
            is not a second test.
        executor: Any `concurrent.futures` executor, on which the files are read.
        **columns: The column, file and event options of `analyze`. `reward` is one column, or a `Mean`
            without cap, a `Count`, a `Conversion` or a `Funnel`. Units whose window is open are left out.

    Returns:
        The rules and their held-out gain, or one arm for everyone.

    Raises:
        InputError: If the log or an argument is invalid, the rows are totals, or a context is an identifier.

    Examples:
        >>> import banditstats as bs
        >>> import numpy as np, pandas as pd
        >>> rng = np.random.default_rng(0)
        >>> log = pd.DataFrame({"arm": rng.choice(["A", "B"], 2000), "age": rng.choice([20, 40, 60], 2000)})
        >>> log["reward"] = rng.random(2000) < np.where((log.arm == "B") == (log.age < 40), 0.7, 0.3)
        >>> bs.personalise(log, "age").rules.round(2)
                rule arm  share
        0   age ≥ 40   A   0.66
        1  age is 20   B   0.34
    """
    contexts = _validate_contexts(context)
    options = LearningOptions(
        costs=_validate_costs(cost),
        minimize=minimize,
        per=per,
        confidence_level=confidence_level,
        seed=resolve_seed(rng),
        pre_treatment=to_column_names(pre_treatment),
    )
    log_options, log_settings = build_off_policy_request(
        columns, context=contexts, strata=strata, ignore=ignore
    )
    # The screen skips the contexts, since `check_balance` tests them on all rows, under the tree's weights.
    log_options = dataclasses.replace(log_options, ignore=(*log_options.ignore, *log_options.covariates))
    # A metric that looks back is known before assignment by construction.
    look_backs = [name for name in log_options.covariates if name in log_options.event_inputs]
    first_pass = functools.partial(_read_complete_rows, split=split)
    with open_log(log, log_options, first_pass, executor) as opened_log:
        is_per_unit = per == "unit" and opened_log.relation.schema.unit is not None
        summary = opened_log.first_pass_result.summary
        screened = screen_log(opened_log, first_pass, summary, split, is_per_unit=is_per_unit)
    rows = screened.opened.first_pass_result
    if log_options.strata and rows.summary is not None:
        validate_fixed_allocation(rows.summary, screened.checks)
    if screened.column_report.reading.cluster is not None:  # the rows are then already each unit's sum
        options = dataclasses.replace(options, per=None)
    if minimize is None and is_named_like_cost(rows.reward_column):
        raise InputError(
            f"The reward {rows.reward_column!r} is named like a cost. Pass minimize=True if less is better,"
            " or minimize=False if more is.",
            minimize=True,
        )
    findings = merge_checks([*rows.findings, *screened.event_checks], screened.checks)
    confirmed_options = dataclasses.replace(options, pre_treatment=(*options.pre_treatment, *look_backs))
    result = learn_personalisation(rows.trials, rows.reward_column, confirmed_options, findings)
    settings = {
        **log_settings,
        "cost": options.costs or None,
        "minimize": minimize,
        "per": per,
        "split": split,
        "confidence_level": confidence_level,
        "rng": options.seed,
        "pre_treatment": list(options.pre_treatment) or None,
    }
    return dataclasses.replace(result, settings=settings, column_report=screened.column_report)
