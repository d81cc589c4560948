"""An analysis's tables, formatted for printing."""

from collections.abc import Sequence

import numpy as np

from banditstats import formatting as fmt
from banditstats.analysis.checks.maturity import Maturity, MetricMaturity
from banditstats.analysis.effects import MetricEffects
from banditstats.analysis.experiment import ExperimentResult
from banditstats.analysis.messages.verdict import format_status
from banditstats.analysis.recommendation import ExperimentDecision
from banditstats.results import TextTable

NOT_MATURED = "not matured"
_NEGLIGIBLE_LOSS_RATIO = 1e-3  # of the median expected loss
_ACTION_ORDER = ("fix", "ship", "keep", "stop", "continue")


def find_pending_metrics(experiment: ExperimentResult) -> dict[str, MetricMaturity]:
    """Return, by name, the metrics on which some unit's window is still open."""
    return {
        name: maturity
        for check in experiment.checks
        if isinstance(check, Maturity)
        for name, maturity in check.metrics.items()
        if maturity.pending_count
    }


def _format_interval_header(effects: MetricEffects) -> str:
    return f"{fmt.format_level(effects.confidence_level)} interval"


def _format_losses(effects: MetricEffects) -> list[str]:
    losses = effects.ranking.expected_loss
    threshold = _NEGLIGIBLE_LOSS_RATIO * (np.median(losses[losses > 0]) if losses.any() else 1)
    scale = 100 if effects.is_proportion else 1
    return [
        "negligible" if loss < threshold else fmt.format_number(loss * scale, digits=2) for loss in losses
    ]


def format_arm_table(experiment: ExperimentResult, effects: MetricEffects) -> TextTable:
    """Return a row for each arm, from the leader down."""
    labels = list(experiment.arms)
    if "control" not in experiment.control.lower():
        labels[effects.control] += " (control)"
    means, intervals = zip(
        *fmt.format_estimates(*effects.means, is_rate=bool(effects.is_proportion)), strict=True
    )
    mean_name = "rate" if effects.is_proportion else "mean"
    columns: dict[str, Sequence[str]] = {
        "Arm": labels,
        "Units" if effects.is_per_unit else "Trials": [f"{size:,.0f}" for size in effects.sample_sizes],
        f"Corrected {mean_name}" if effects.is_drift_corrected else mean_name.capitalize(): means,
        _format_interval_header(effects): intervals,
    }
    loss_unit = "in points" if effects.is_proportion else "a trial"
    note = (
        f"Expected loss is what choosing the arm gives up on average, {loss_unit}."
        " It and the chance of being best are guides: only the intervals of the differences decide."
    )
    if effects.is_drift_corrected:
        columns["Pooled"] = [
            fmt.format_number(mean, percent=bool(effects.is_proportion)) for mean in effects.pooled_means
        ]
        note += " Corrected figures are for the whole log, without the drift that pooled ones mix in."
    columns["Chance best"] = [
        fmt.format_probability(probability) for probability in effects.ranking.prob_best
    ]
    columns["Expected loss"] = _format_losses(effects)
    rows = [[column[arm] for column in columns.values()] for arm in effects.ranking.display_order]
    return TextTable(f"Arms on {effects.name}", list(columns), rows, note)


def _format_comparison_rows(
    experiment: ExperimentResult, effects: MetricEffects, shows_pooled: bool
) -> list[list[str]]:
    variants = np.flatnonzero(effects.is_variant)
    difference = effects.versus_control.difference.select(variants)
    lift = effects.versus_control.lift.select(variants)
    differences = fmt.format_estimates(*difference, is_rate=bool(effects.is_proportion), is_difference=True)
    lifts = fmt.format_estimates(*lift, is_rate=True, is_difference=True, unit="%")
    pooled = effects.pooled_differences * (100 if effects.is_proportion else 1)
    states = experiment.guardrail_states.get(effects.name)
    maturity = find_pending_metrics(experiment).get(effects.name)
    rows = []
    for index in np.argsort(-effects.spec.sign * np.nan_to_num(difference.estimate), kind="stable"):
        arm = variants[index]
        value, interval = differences[index]
        if value == fmt.MISSING:
            value = "not comparable"
        elif effects.is_proportion:
            value += " pts"
        row = [experiment.arms[arm], value, interval]
        if shows_pooled:
            row.append(fmt.format_number(pooled[arm], digits=2, signed=True))
        row += ("undefined", fmt.MISSING) if np.isnan(lift.estimate[index]) else lifts[index]
        row += [
            fmt.format_pvalue(effects.adjusted_pvalues[arm]),
            fmt.format_probability(effects.prob_beat[arm]),
        ]
        if maturity and not maturity.is_comparable:
            row[1:] = [NOT_MATURED, *[fmt.MISSING] * (len(row) - 2)]
        if experiment.guardrail_states:
            row.append("" if states is None else str(states[arm]))
        rows.append(row)
    return rows


def format_comparison_table(experiment: ExperimentResult) -> TextTable:
    """Return a row for each metric and variant."""
    first, *further = experiment.metrics
    shows_pooled = not further and bool(first.is_drift_corrected)
    interval_header = _format_interval_header(first)
    header = ["Arm", "Difference", interval_header]
    if shows_pooled:
        header.append("Pooled")
    header += ["Lift", interval_header, "Adjusted p", "Chance to beat"]
    if experiment.guardrail_states:
        header.append("Guardrail")
    title = f"Against {fmt.format_arm(experiment.control)}"
    note = "P-values are adjusted for the number of arms (Holm); intervals are not."
    if not further:
        return TextTable(
            f"{title} on {first.name}", header, _format_comparison_rows(experiment, first, shows_pooled), note
        )
    rows = [
        [effects.name, *row]
        for effects in experiment.metrics
        for row in _format_comparison_rows(experiment, effects, shows_pooled)
    ]
    return TextTable(title, ["Metric", *header], rows, note, text_columns=(0, 1))


def format_portfolio_table(decisions: Sequence[ExperimentDecision]) -> TextTable:
    """Return a row for each experiment, with those that need attention first."""
    rows = []
    for name, conclusion, advice, sample_size in sorted(
        decisions, key=lambda decision: _ACTION_ORDER.index(decision.advice.action)
    ):
        contrast = advice.contrast
        status = format_status(conclusion, contrast.versus)
        rows.append(
            [
                name,
                advice.action,
                status,
                contrast.arm,
                contrast.versus,
                f"{sample_size:,.0f}",
                *fmt.format_lift(*contrast.lift),
            ]
        )
    header = ["Experiment", "Action", "Verdict", "Variant", "Control", "Trials", "Lift", "Interval"]
    return TextTable("Experiments", header, rows, text_columns=(0, 1, 2, 3, 4))
