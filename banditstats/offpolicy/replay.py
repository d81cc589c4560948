"""`replay`: what learning strategies would have earned on a log."""

import functools
from concurrent.futures import Executor
from typing import NamedTuple, Unpack

import numpy as np

from banditstats.analysis.checks.findings import Check
from banditstats.analysis.screening.column_report import ColumnReport, merge_checks
from banditstats.analysis.settings import Split
from banditstats.analysis.single_metric import MetricKeywords
from banditstats.analysis.summary import LogSummary
from banditstats.data.loader import open_log
from banditstats.data.options import LogOptions
from banditstats.data.policy import raise_missing_propensity
from banditstats.data.relation import LogRelation
from banditstats.data.sources.data_source import DataSource
from banditstats.data.trials import Trials, read_trials
from banditstats.errors import InputError, Seed, compute_alpha, resolve_seed, validate_float, validate_int
from banditstats.offpolicy.checks import list_missing_data_findings
from banditstats.offpolicy.column_screen import screen_log
from banditstats.offpolicy.logging_policy import (
    apply_strata,
    infer_fixed_propensities,
    summarize_without_covariates,
    validate_fixed_allocation,
)
from banditstats.offpolicy.metric_format import MetricFormat
from banditstats.offpolicy.replaying import estimation, rejection
from banditstats.offpolicy.replaying.result import Replay
from banditstats.offpolicy.replaying.runs import ReplayConfig, run_strategies
from banditstats.offpolicy.request import ColumnNames, Contexts, build_off_policy_request
from banditstats.simulation.options import Strategies, label_strategies
from banditstats.stats.intervals import compute_critical_value

_MAX_TRIALS = 50_000_000


class _ReplayLog(NamedTuple):
    """A log's analysis, and a row with a propensity for each trial. Both have the same order of arms."""

    summary: LogSummary
    trials: Trials


class _ScreenedReplayLog(NamedTuple):
    """A `_ReplayLog` with the screen's results. It has no open log, which would keep a copy of the rows."""

    summary: LogSummary
    trials: Trials
    column_report: ColumnReport
    screen_checks: list[Check]


def _read_replay_log(log: LogRelation, split: Split) -> _ReplayLog:
    summary = summarize_without_covariates(log, split)
    sample_sizes = summary.sample_sizes
    if sample_sizes.sum() > _MAX_TRIALS:
        raise InputError(
            f"replay takes at most {_MAX_TRIALS:,} trials, and the log has {sample_sizes.sum():,.0f}. Replay"
            " a subset of it."
        )
    if summary.rows_without_propensity:
        raise_missing_propensity(log)
    fixed_propensities = infer_fixed_propensities(log, summary)
    if not sample_sizes.all():
        empty_arm = summary.arms[sample_sizes.argmin()]
        raise InputError(f"The arm {empty_arm!r} has no rewards, so it cannot be replayed.")
    trials = read_trials(apply_strata(log), sort_by_values=True).expand_to_single_trials()
    arm_index = np.array([summary.arms.index(arm) for arm in trials.arms])[trials.arm]
    propensities = trials.propensity
    if fixed_propensities is not None:
        propensities = np.array([fixed_propensities[arm] for arm in summary.arms])[arm_index]
    return _ReplayLog(
        summary, trials._replace(arms=list(summary.arms), arm=arm_index, propensity=propensities)
    )


def _read_screened_log(
    log: DataSource, options: LogOptions, split: Split, executor: Executor | None
) -> _ScreenedReplayLog:
    first_pass = functools.partial(_read_replay_log, split=split)
    with open_log(log, options, first_pass, executor) as opened_log:
        screened = screen_log(opened_log, first_pass, opened_log.first_pass_result.summary, split)
    summary, trials = screened.opened.first_pass_result
    if not opened_log.relation.schema.has_propensity:
        validate_fixed_allocation(summary, screened.checks)
    return _ScreenedReplayLog(
        summary, trials, screened.column_report, [*screened.event_checks, *screened.checks]
    )


def _shuffle_simultaneous_trials(trials: Trials, seed: int) -> Trials:
    """Return the trials in time order, and in random order within each time."""
    permutation = np.random.default_rng(seed).permutation(len(trials.arm))
    return trials.select_rows(permutation[np.argsort(trials.time[permutation], kind="stable")])


def replay(
    log: DataSource,
    strategies: Strategies,
    *,
    context: Contexts | None = None,
    repetitions: int = 64,
    rng: Seed = None,
    split: Split = None,
    strata: ColumnNames = None,
    ignore: ColumnNames = None,
    rejection_level: float | None = None,
    ties: str = "random",
    batch: int = 1,
    delay: int = 0,
    confidence_level: float = 0.95,
    workers: int | None = None,
    executor: Executor | None = None,
    compiled: bool = True,
    **columns: Unpack[MetricKeywords],
) -> Replay:
    """Run learning strategies on a log by rejection sampling. Each sees only the rows that match its choices.

    Args:
        log: As for `analyze`. It needs propensities, or else a fixed allocation.
        strategies: One strategy, a list, or a dict of label to strategy.
        context: The columns, or metrics that look back, that contextual strategies see.
        repetitions: The number of runs of each strategy over the log.
        rng: A seed or a NumPy generator.
        split: The planned fixed allocation of a log without propensities.
        strata: Columns within whose values the allocation of a log without propensities was fixed.
        ignore: Columns that the arm itself changes, so that they are not screened as confounders.
        rejection_level: A row with propensity e is accepted with probability `rejection_level`/e. Up to the
            smallest propensity that is unbiased. A higher level matches more rows, but underrepresents times
            and visitors whose propensity is below it. The default is the smallest propensity if that is 0.02
            or more, matches 100 rows or depends on the visitor, and otherwise the propensities' 5% quantile.
        ties: "random", or "first" for the first of the arms with the highest score.
        batch: The number of matched rows between updates of the strategy.
        delay: The number of matched rows by which each reward is delayed.
        confidence_level: The coverage of the intervals.
        workers: The number of threads; by default one per core.
        executor: Any `concurrent.futures` executor, in place of the threads.
        compiled: False runs plain Python, for a debugger.
        **columns: The column, file and event options of `analyze`. `reward` is one column, or a `Mean`
            without cap, a `Count`, a `Conversion` or a `Funnel`. Units whose window is open are left out.

    Returns:
        Each strategy's mean reward with its confidence interval, and its learning curve.

    Raises:
        InputError: If the log or an argument is invalid, the log has neither propensities nor a fixed
            allocation, or an arm's inverse propensity weights do not sum to the number of trials.

    Examples:
        >>> import banditstats as bs
        >>> import pandas as pd
        >>> log = pd.DataFrame({"arm": ["A", "B"], "reward": [200, 600], "n": [1000, 1000]})
        >>> bs.replay(log, bs.UCB1(), count="n", rng=0).summary.round(2)
          strategy  mean_reward   low  high  matched
        0     UCB1         0.58  0.54  0.62  1003.61
    """
    critical_value = compute_critical_value(compute_alpha(confidence_level))
    config = ReplayConfig(
        seed=resolve_seed(rng),
        strategies=label_strategies(strategies),
        repetitions=validate_int("repetitions", repetitions, at_least=2),
        ties=ties,
        batch=batch,
        delay=delay,
        compiled=compiled,
        workers=workers,
        executor=executor,
    )
    level = None
    if rejection_level is not None:
        level = validate_float("rejection_level", rejection_level, above=0, at_most=1)
    options, log_settings = build_off_policy_request(columns, context=context, strata=strata, ignore=ignore)
    for strategy in config.strategies.values():
        if strategy.traits.is_contextual and not options.covariates:
            raise InputError(f"{strategy!r} chooses by context. Name its columns with context.")

    summary, trials, column_report, screen_checks = _read_screened_log(log, options, split, executor)
    trials = _shuffle_simultaneous_trials(trials, config.seed)
    sampler = rejection.RejectionSampler(trials, level or rejection.choose_rejection_level(trials, summary))
    rejection.validate_weight_sums(sampler, summary.mean_cluster_size)
    runs = run_strategies(sampler, config)
    estimates = estimation.estimate_mean_rewards(runs, sampler, summary, critical_value)

    findings = [rejection.check_match_count(sampler, min(estimate.matched for estimate in estimates))]
    if truncation_bias := rejection.check_truncation(sampler):
        findings.append(truncation_bias)
    findings += list_missing_data_findings(summary.missing_check)
    return Replay(
        strategy_estimates=estimates,
        curves=estimation.build_learning_curves(runs),
        findings=merge_checks(findings, screen_checks),
        column_report=column_report,
        logged=float(trials.reward.mean()),
        logged_run=estimation.estimate_logging_policy_value(sampler, runs.length),
        length=runs.length,
        rejection_level=sampler.level,
        n=len(trials.arm),
        metric=MetricFormat(summary.metric, summary.is_binary, confidence_level),
        origin=summary.provenance,
        settings={
            "strategies": {label: repr(strategy) for label, strategy in config.strategies.items()},
            **log_settings,
            "repetitions": repetitions,
            "rng": config.seed,
            "ties": ties,
            "batch": batch,
            "delay": delay,
            "context": log_settings.get("context"),
            "split": split,
            "rejection_level": rejection_level,
            "confidence_level": confidence_level,
        },
    )
