"""Checks on the rows themselves, and their text: duplicates, missing values, outliers and rare events."""

from collections.abc import Mapping, Sequence
from pathlib import PurePath

import numpy as np

from banditstats import formatting as fmt
from banditstats.analysis.checks import findings
from banditstats.analysis.checks.messages import format_check
from banditstats.analysis.estimation import MetricData, find_value_range, summarize_arms
from banditstats.analysis.thresholds import CHECK_ALPHA
from banditstats.arrays import Array, safe_divide
from banditstats.data.aggregation.statistics import NO_TIME, ExperimentProfile
from banditstats.data.relation import IngestReport
from banditstats.stats.significance import compute_goodness_of_fit_pvalue, compute_independence_pvalue

_OUTLIER_VARIANCE_PROPORTION = 0.2
_MAX_NAMED_ARMS = 3


@format_check.register
def _format_duplicates(check: findings.Duplicates) -> str:
    count = fmt.format_count(check.row_count, "row")
    subject = f"About {count}" if check.is_estimate else count
    verb = "repeats" if check.row_count == 1 else "repeat"
    location = f", mostly in {fmt.format_arm(check.arm)}" if check.arm else ""
    return (
        f"{subject} {verb} another{location}. They were kept: if they were logged twice, remove the copies"
        " and run again."
    )


def _list_skipped_rows(check: findings.NoMissingData | findings.MissingData) -> list[str]:
    sentences = []
    if check.blank_rows:
        sentences.append(f"Skipped {fmt.format_count(check.blank_rows, 'empty row')}.")
    if check.excluded_rows:
        sentences.append(f"Left out {fmt.format_count(check.excluded_rows, 'row')} by labels, as asked.")
    return sentences


@format_check.register
def _format_no_missing_data(check: findings.NoMissingData) -> str:
    opening = "No missing values."
    if check.imputed_zeros:
        opening = f"{fmt.format_count(check.imputed_zeros, 'empty reward')} read as 0, as asked."
    return " ".join([opening, *_list_skipped_rows(check)])


@format_check.register
def _format_missing_data(check: findings.MissingData) -> str:
    exclusions = [(check.rows_without_arm, "with no arm left out")]
    for column, row_count, differs_by_arm in check.missing_rewards:
        qualifier = ", more often in some arms" if differs_by_arm else ""
        exclusions.append((row_count, f"with no {column} left out{qualifier}"))
    exclusions.append((check.rows_without_time, "with no time left out of all that depends on time"))
    exclusions.append((check.rows_without_propensity, "with no propensity left out of the comparison"))
    phrases = [
        f"{fmt.format_count(row_count, 'row')} {reason}" for row_count, reason in exclusions if row_count
    ]
    sentences = []
    if phrases:
        sentences.append(
            f"{'; '.join(phrases)}. Find out why, since gaps that depend on the arm bias the result."
        )
    if check.unused_files:
        names = fmt.format_list(PurePath(name).name for name in check.unused_files)
        sentences.append(
            f"No rows came from {names}: empty, hidden, or not a table of this log. To read a hidden file,"
            " list it; for a hidden sheet, use sheet."
        )
    return " ".join([*sentences, *_list_skipped_rows(check)])


@format_check.register
def _format_outlier(check: findings.Outlier) -> str:
    return (
        f"One {check.metric} of {fmt.format_number(check.value)} makes"
        f" {fmt.format_proportion(check.variance_proportion)} of the variance of {fmt.format_arm(check.arm)},"
        f" and moves its mean from {fmt.format_number(check.mean_without)} to"
        f" {fmt.format_number(check.mean)}. Check that row, or cap the metric."
    )


@format_check.register
def _format_enough_events(check: findings.EnoughEvents) -> str:
    return f"Every arm has enough {'successes and failures' if check.is_binary else 'non-zero values'}."


@format_check.register
def _format_few_events(check: findings.FewEvents) -> str:
    if len(check.arms) == check.arm_count:
        subject = "Every arm has"
    elif len(check.arms) <= _MAX_NAMED_ARMS:
        subject = f"{fmt.format_list(check.arms)} {'has' if len(check.arms) == 1 else 'have'}"
    else:
        subject = f"{len(check.arms)} of {check.arm_count} arms have"
    events = "successes or failures" if check.is_binary else "non-zero values"
    return (
        f"{subject} fewer than ten {events} in {check.metric}, so estimates are rough. Collect more data, or"
        " test fewer arms."
    )


def check_duplicates(profile: ExperimentProfile) -> list[findings.Check | None]:
    """Return each experiment's finding on duplicate rows, or None where they were not searched for."""
    row_counts = profile.statistics.sum_by_arm(profile.row_counts)
    checks: list[findings.Check | None] = []
    for index, duplicates in enumerate(profile.duplicates):
        if duplicates is None or not duplicates.arm_counts.any():
            checks.append(duplicates and findings.NoDuplicates())
            continue
        arm = None
        if compute_goodness_of_fit_pvalue(duplicates.arm_counts, row_counts[index]) < CHECK_ALPHA:
            arm = profile.statistics.arms[index][
                safe_divide(duplicates.arm_counts, row_counts[index], 0).argmax()
            ]
        total = duplicates.arm_counts.sum() * duplicates.sampling_interval
        checks.append(findings.Duplicates(total, duplicates.sampling_interval > 1, arm))
    return checks


def check_missing_data(
    report: IngestReport,
    row_counts: Array,
    filled_counts: Mapping[str, Array],
    is_missing_zero: bool,
    rows_without_time: int = 0,
    rows_without_propensity: int = 0,
) -> findings.Check:
    """Return one experiment's finding on rows that were left out.

    Args:
        report: Of the whole log.
        row_counts: By arm.
        filled_counts: For each reward column, the rows that have a value, by arm.
        is_missing_zero: Whether empty rewards were read as 0.
        rows_without_time: In a log with a time column.
        rows_without_propensity: In a log that needs them.
    """
    missing_rewards = []
    for column, filled in filled_counts.items():
        missing = row_counts - filled
        if missing.any():
            differs_by_arm = bool(compute_independence_pvalue(np.array([missing, filled])) < CHECK_ALPHA)
            missing_rewards.append(findings.MissingRewards(column, int(missing.sum()), differs_by_arm))
    left_out = [] if is_missing_zero else missing_rewards
    if (
        left_out
        or report.missing_arm_row_count
        or rows_without_time
        or rows_without_propensity
        or report.unused_files
    ):
        return findings.MissingData(
            blank_rows=report.blank_row_count,
            rows_without_arm=report.missing_arm_row_count,
            missing_rewards=left_out,
            rows_without_time=rows_without_time,
            rows_without_propensity=rows_without_propensity,
            unused_files=report.unused_files,
            excluded_rows=report.excluded_row_count,
        )
    return findings.NoMissingData(
        report.blank_row_count,
        sum(rewards.row_count for rewards in missing_rewards),
        report.excluded_row_count,
    )


def check_missing_rows(
    profile: ExperimentProfile,
    report: IngestReport,
    *,
    is_missing_zero: bool,
    needs_time: bool,
    needs_propensity: bool,
) -> list[findings.Check | None]:
    """Return `check_missing_data` of each experiment."""
    statistics = profile.statistics
    row_counts = statistics.sum_by_arm(profile.row_counts)
    filled_counts = {
        column: statistics.sum_by_arm(counts) for column, counts in profile.filled_counts.items()
    }
    without_time = statistics.sum_by_group(
        profile.row_counts * (needs_time & (statistics.bin_index == NO_TIME))
    )
    without_propensity = statistics.sum_by_group(profile.missing_propensity_counts * needs_propensity)
    return [
        check_missing_data(
            report,
            row_counts[index],
            {column: counts[index] for column, counts in filled_counts.items()},
            is_missing_zero,
            int(without_time[index]),
            int(without_propensity[index]),
        )
        for index in range(len(row_counts))
    ]


def _find_outliers(data: MetricData) -> dict[int, findings.Outlier]:
    mean, sizes, sum_of_squares, _ = summarize_arms(data.counted, data.boundary)
    minimum, maximum = find_value_range(data.counted)
    extreme = np.where(maximum - mean >= mean - minimum, maximum, minimum)
    proportions = safe_divide((extreme - mean) ** 2, sum_of_squares, 0)
    # The largest value of a normal sample has a proportion of about 2·ln(n)/n.
    safe_sizes = np.maximum(sizes, 3)
    excess = proportions - np.maximum(_OUTLIER_VARIANCE_PROPORTION, 4 * np.log(safe_sizes) / safe_sizes)
    outliers = {}
    for index in np.flatnonzero(excess.max(axis=1) > 0).tolist():
        arm = excess[index].argmax()
        cell = (index, arm)
        outliers[index] = findings.Outlier(
            metric=data.spec.name,
            arm=data.design.rows.arms[index][arm],
            value=extreme[cell],
            variance_proportion=proportions[cell],
            mean=mean[cell],
            mean_without=(mean[cell] * sizes[cell] - extreme[cell]) / (sizes[cell] - 1),
        )
    return outliers


def check_outliers(metrics: Sequence[MetricData]) -> list[findings.Check | None]:
    """Return each experiment's first outlier in a mean of real values. None without such a metric."""
    real_means = [data for data in metrics if data.spec.metric.is_mean and not data.is_binary]
    default = findings.NoOutliers() if real_means else None
    outliers: dict[int, findings.Outlier] = {}
    for data in real_means:
        outliers = _find_outliers(data) | outliers
    return [outliers.get(index, default) for index in range(len(metrics[0].sample_sizes))]


def check_event_counts(data: MetricData) -> list[findings.Check | None]:
    """Return whether every arm has enough successes and failures, or non-zero values."""
    events = data.events
    rarer_counts = np.minimum(events.nonzero, events.failures) if data.is_binary else events.nonzero
    checks: list[findings.Check | None] = []
    for arms, counts in zip(data.design.rows.arms, rarer_counts.tolist(), strict=True):
        sparse_arms = [arm for arm, count in zip(arms, counts, strict=True) if count < data.min_events]
        if sparse_arms:
            checks.append(findings.FewEvents(data.spec.name, data.is_binary, sparse_arms, len(arms)))
        else:
            checks.append(findings.EnoughEvents(data.is_binary))
    return checks
