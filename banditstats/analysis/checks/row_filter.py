"""The check on the option `where`: what it left out, and whether that can bias the comparison."""

import dataclasses
from collections.abc import Sequence

import numpy as np

from banditstats import formatting as fmt
from banditstats.analysis.checks.findings import Check
from banditstats.analysis.checks.messages import format_check
from banditstats.analysis.settings import Settings
from banditstats.analysis.thresholds import CHECK_ALPHA
from banditstats.data.filtering.report import FilterReport
from banditstats.stats.selection import ArmSelection
from banditstats.stats.significance import compute_goodness_of_fit_pvalue


@dataclasses.dataclass(frozen=True)
class RowsFiltered(Check, check="where", status="pass"):
    """The condition shows no dependence on the outcome or the arm."""

    report: FilterReport


class SelectionOnReward(RowsFiltered, check="where", status="fail"):
    """The condition left out rows by the value of a reward."""


@dataclasses.dataclass(frozen=True)
class UnequalSelection(RowsFiltered, check="where", status="fail"):
    """The condition keeps different proportions of the arms, so the arm probably affects it."""

    kept_rates: dict[str, float]  # the lowest and the highest


def format_filtered_rows(report: FilterReport) -> str:
    """Return a sentence that counts the rows which the condition left out."""
    left_out = f"{report.row_count - report.kept_row_count:,} of {fmt.format_count(report.row_count, 'row')}"
    text = f"Left out {left_out}, to keep those where {report.condition}"
    if report.unknown_row_count:
        text += f" ({report.unknown_row_count:,} for an empty cell)"
    return f"{text}."


@format_check.register
def _format_rows_filtered(check: RowsFiltered) -> str:
    return format_filtered_rows(check.report)


@format_check.register
def _format_selection_on_reward(check: SelectionOnReward) -> str:
    return (
        f"{format_filtered_rows(check.report)} That selects rows by the outcome"
        f" {fmt.format_list(check.report.reward_columns)}, which the arm can change, so the arms are no"
        " longer comparable. Limit where to what was known before assignment. For outliers use Mean with cap,"
        " and for a value per order use Ratio."
    )


@format_check.register
def _format_unequal_selection(check: UnequalSelection) -> str:
    rates = fmt.format_list(
        f"{fmt.format_number(rate, digits=4, percent=True)} of {fmt.format_arm(arm)}"
        for arm, rate in check.kept_rates.items()
    )
    return (
        f"{format_filtered_rows(check.report)} That keeps {rates}, so the arm probably changes who is kept,"
        " and the arms are no longer comparable. Limit where to what was known before assignment. If these"
        " rows had a split of their own, give its shares with split."
    )


def _restores_planned_split(selection: ArmSelection, report: FilterReport, settings: Settings) -> bool:
    """Return whether the kept trials have the planned split and the whole has not, as in stacked tests."""
    planned_weights = {} if report.is_weighted else settings.planned_weights
    weights = np.array([planned_weights.get(arm, 1.0) for arm in selection.arms])
    kept_pvalue = compute_goodness_of_fit_pvalue(selection.kept_sizes, weights)
    return bool(compute_goodness_of_fit_pvalue(selection.total_sizes, weights) < CHECK_ALPHA <= kept_pvalue)


def _check_experiment(report: FilterReport, experiment: str, settings: Settings) -> Check:
    if report.reward_columns:
        return SelectionOnReward(report)
    selection = report.selections.get(experiment)
    if (
        selection is None
        or selection.pvalue >= CHECK_ALPHA
        or _restores_planned_split(selection, report, settings)
    ):
        return RowsFiltered(report)
    rates = selection.kept_rates
    return UnequalSelection(
        report, {selection.arms[arm]: float(rates[arm]) for arm in (rates.argmin(), rates.argmax())}
    )


def check_filter(
    report: FilterReport | None, experiments: Sequence[str], settings: Settings
) -> list[Check | None]:
    """Return the finding for each of the named `experiments`, or None for each if there is no condition."""
    return [report and _check_experiment(report, experiment, settings) for experiment in experiments]


def list_filter_findings(report: FilterReport | None, settings: Settings) -> list[Check]:
    """Return the finding for a log of one experiment as a list, which is empty if there is no condition."""
    return [_check_experiment(report, "", settings)] if report else []
