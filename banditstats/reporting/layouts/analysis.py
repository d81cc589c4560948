"""The report of an analysed log. Page 1 says what to do, and the rest shows why."""

import numpy as np

from banditstats import formatting as fmt
from banditstats.analysis.checks.messages import format_check, reports_exclusions
from banditstats.analysis.experiment import ExperimentResult
from banditstats.analysis.messages import design, recommendation, tables
from banditstats.analysis.messages.dilution import format_dilution_table
from banditstats.analysis.messages.pooling import build_pooling_table, format_pooling_bias
from banditstats.analysis.result import Analysis
from banditstats.analysis.screening.column_table import format_column_table
from banditstats.analysis.screening.findings import PairingUsed
from banditstats.reporting.blocks import (
    Block,
    Document,
    Facts,
    Figure,
    Finding,
    Heading,
    Paragraph,
    Tiles,
    build_check_list,
    truncate_table,
)
from banditstats.reporting.layouts.segments import build_segment_section
from banditstats.reporting.plots import analysis as analysis_plots
from banditstats.reporting.plots import decision as decision_plots
from banditstats.reporting.plots import exposure as exposure_plots
from banditstats.reporting.plots import style
from banditstats.reporting.registry import register_layout
from banditstats.reporting.reproduction import build_closing_blocks, build_reproduction_command
from banditstats.reporting.scorecard import build_scorecard
from banditstats.results import TextTable

MAX_TABLE_ROWS = 300
IN_JSON = "in the JSON output"
_SCORECARD_ROWS = 10
_MAX_ARMS_IN_TILE = 4
_TONES = {"ship": "good", "keep": "bad", "continue": "neutral", "stop": "neutral", "fix": "warn"}


def _build_scope_tiles(experiment: ExperimentResult) -> Tiles:
    tiles = []
    if experiment.date_range is not None:
        first_day, last_day = experiment.date_range.astype("datetime64[D]").tolist()
        days = dict.fromkeys(f"{day.day} {day:%b %Y}" for day in (first_day, last_day))
        tiles.append((" to ".join(days), fmt.format_count((last_day - first_day).days + 1, "day")))
    trial_count = experiment.assigned_counts.sum()
    has_time_blocks = experiment.is_by_unit and not experiment.counts_units  # as in a switchback
    shown_count = experiment.metrics[0].sample_sizes.sum() if has_time_blocks else trial_count
    tiles.append((f"{shown_count:,.0f}", "units" if experiment.counts_units else "trials"))
    control = (
        "with the control" if experiment.control.casefold() == "control" else f"control: {experiment.control}"
    )
    if design.is_control_inferred(experiment):
        control += " (a guess)"
    tiles.append((fmt.format_count(len(experiment.arms), "arm"), control))
    allocation = "fixed" if experiment.method == "fixed" else "adaptive"
    if len(experiment.arms) > _MAX_ARMS_IN_TILE:
        return Tiles([*tiles, (allocation.capitalize(), "split")])
    percentages = 100 * experiment.assigned_counts / max(trial_count, 1)
    return Tiles(
        [*tiles, (" / ".join(f"{percentage:.0f}" for percentage in percentages), f"{allocation} split")]
    )


def _list_check_rows(experiment: ExperimentResult, recommendation_text: str) -> list[tuple[str, str, str]]:
    """Return the rows of page 1 on health checks and on rows left out, unless the recommendation has them."""
    checks = experiment.checks
    rows: list[tuple[str, str, str]] = [
        (check.check.capitalize(), check.status, format_check(check))
        for check in checks
        if check.status == "warn" or reports_exclusions(check) or isinstance(check, PairingUsed)
    ]
    rows = [(name, status, text) for name, status, text in rows if text not in recommendation_text]
    if experiment.advice.action == "fix":
        return [
            ("Figures", "fail", "A health check failed. The figures are shown only to help resolve it."),
            *rows,
        ]
    if experiment.advice.has_violation or any(check.status == "warn" for check in checks):
        return rows
    skipped = [format_check(check) for check in checks if check.status == "skip"]
    passed_count = f"{len(checks) - len(skipped)}" if skipped else f"All {len(checks)}"
    return [*rows, ("Checks", "pass", " ".join([f"{passed_count} health checks passed.", *skipped]))]


def _build_decision_section(result: Analysis) -> list[Block]:
    experiment = result.experiment
    action = experiment.advice.action
    verdict_text = "" if experiment.is_deferred else result.verdict.text  # the recommendation has its reason
    facts = {
        "Finding" if experiment.settings.noninferiority else "Best arm": verdict_text,
        "If pooled": format_pooling_bias(experiment.pooling_bias),
        "Impact": "" if experiment.advice.is_focus_violating else recommendation.format_impact(experiment),
        "Outlook": recommendation.format_power(experiment),
        "Expect": recommendation.format_shrunk_lift(experiment),
    }
    rows = [(name, "", text) for name, text in facts.items() if text and action != "fix"]
    blocks: list[Block] = [
        Finding(recommendation.ACTION_LABELS[action], result.recommendation.text, _TONES[action])
    ]
    blocks.append(_build_scope_tiles(experiment))
    if len(experiment.arms) > 1:
        blocks.append(build_scorecard(experiment, _SCORECARD_ROWS))
    blocks.append(Facts(rows + _list_check_rows(experiment, result.recommendation.text)))
    # With more arms, the table could be of another pair than the scorecard, at another level.
    if len(experiment.arms) == 2 and (pooling_table := build_pooling_table(experiment.pooling_bias)):
        blocks.append(pooling_table)
    return blocks


def _build_exposure_section(result: Analysis) -> list[Block]:
    if not (result.exposure_curve.metric == result.experiment.metrics[0].name).any():
        return []
    caption = (
        "The difference in the events up to each age, among the units observed for that long. A curve that"
        " returns toward 0 is an arm that is only sooner. One that levels off has stopped gaining."
    )
    figure = Figure(exposure_plots.exposure_curve, result, caption)
    return [Heading("The effect by time since assignment"), figure]


def _build_effect_section(result: Analysis) -> list[Block]:
    advice = result.experiment.advice
    blocks = _build_exposure_section(result)
    timeline = result.timeline
    is_plotted = (timeline.metric == advice.contrast.metric) & (timeline.arm == advice.contrast.arm)
    if np.isfinite(timeline.running[is_plotted].astype(float)).any():
        caption = (
            f"{advice.contrast.arm} against {advice.contrast.versus}. Dots are single periods, and the line"
            " with its band is the estimate so far. Dots that move toward 0 are an effect that fades."
        )
        blocks += [Heading("The effect over time"), Figure(decision_plots.effect_over_time, result, caption)]
    if not result.experiment.metrics[0].sample_sizes.any():  # a posterior would be only the prior
        return blocks
    has_enough_events = result.experiment.metrics[0].versus_control.has_enough_events[advice.focus_arm]
    if has_enough_events and np.isfinite(advice.contrast.lift.high):
        caption = (
            "Where the true lift plausibly lies. The share of a curve on the better side of the dashed line"
            " is the chance to beat the control."
        )
        heading = Heading("How large is the lift?", new_page=True)
        return [*blocks, heading, Figure(decision_plots.lift_posteriors, result, caption)]
    caption = "Where each arm's true mean plausibly lies. The less two curves overlap, the surer their order."
    heading = Heading("How do the arms compare?", new_page=True)
    return [*blocks, heading, Figure(analysis_plots.posteriors, result, caption)]


def _build_regret_section(result: Analysis) -> list[Block]:
    regret = result.regret
    if np.isnan(regret.estimate):
        return []
    blocks: list[Block] = [Heading("Regret: what the test itself cost"), Paragraph(regret.text)]
    if regret.estimate and len(regret.curve) > 1:
        caption = (
            "Reward lost so far, with its interval. A line that flattens means that traffic has moved to the"
            " best arm; a straight one, that the cost goes on."
        )
        blocks.append(Figure(analysis_plots.regret_over_time, result, caption))
    if regret.estimate and len(regret.by_arm) > 2:
        caption = "The arms that cost most: an arm's traffic times its gap to the best arm."
        blocks.append(Figure(analysis_plots.regret_by_arm, result, caption))
    return blocks


def _build_traffic_section(result: Analysis) -> list[Block]:
    if result.traffic.time.nunique() < 2:
        return []
    caption = (
        "Each arm's share of the traffic. Level bands mean a fixed split; a widening band is an arm being"
        " favoured."
    )
    blocks: list[Block] = [Heading("Traffic"), Figure(analysis_plots.traffic, result, caption)]
    if result.experiment.metrics[0].has_drift and (result.trend.n >= analysis_plots.MIN_PLOTTED_TRIALS).any():
        caption = (
            f"Each arm's mean by period, where it had {analysis_plots.MIN_PLOTTED_TRIALS} trials or more."
            " Lines that rise or fall together are drift; single points are noisy."
        )
        blocks.append(Figure(analysis_plots.reward_over_time, result, caption))
    return blocks


def _build_allocation_table(result: Analysis) -> TextTable:
    allocation = result.next_allocation.sort_values("share", ascending=False, kind="stable")
    rows = [
        [arm, fmt.format_proportion(share)]
        for arm, share in zip(allocation.arm, allocation.share, strict=True)
    ]
    floor = fmt.format_proportion(allocation.share[allocation.share > 0].min())
    note = (
        "They follow each arm's chance of being best, and leave every arm that breaks no guardrail at least"
        f" {floor}."
    )
    return truncate_table(
        TextTable("Shares for the next batch", ["Arm", "Share"], rows, note), style.MAX_ROWS // 2, IN_JSON
    )


def _build_detail_section(result: Analysis) -> list[Block]:
    experiment = result.experiment
    blocks: list[Block] = [Heading("Details"), tables.format_arm_table(experiment, experiment.metrics[0])]
    if len(experiment.arms) > 1:
        blocks.append(truncate_table(tables.format_comparison_table(experiment), MAX_TABLE_ROWS, IN_JSON))
    if experiment.diluted_effects:
        blocks.append(
            truncate_table(format_dilution_table(experiment.diluted_effects), MAX_TABLE_ROWS, IN_JSON)
        )
    if caveats := recommendation.format_posterior_caveats(experiment):
        blocks.append(Paragraph(caveats))
    if experiment.advice.action == "continue" and experiment.method != "fixed":
        blocks.append(_build_allocation_table(result))
    blocks += [Heading("Health checks"), build_check_list(result.checks)]
    if column_table := format_column_table(experiment.column_report):
        blocks.append(column_table)
    return blocks


def _build_method_section(result: Analysis) -> list[Block]:
    experiment = result.experiment
    first = experiment.metrics[0]
    sentences = [result.design.text]
    if experiment.has_clusters:
        sentences.append("Differences have t intervals, on the cluster-robust standard error.")
    elif first.is_binary:
        sentences.append(
            "Rates have Wilson intervals and their differences Newcombe's, on effective sample sizes."
            " With few events under an uneven split, the test is the conditional mid-p."
        )
    else:
        sentences.append(
            "Differences have t intervals, with the larger of Welch's and the pooled standard error."
        )
    if first.is_binary:
        successes, failures = (fmt.format_number(float(shape)) for shape in first.ranking.prior)
        sentences.append(f"Posteriors use a Beta({successes}, {failures}) prior.")
    else:
        sentences.append("Posteriors are normal, with a flat prior.")
    if planned_size := experiment.settings.planned_size:
        sentences.append(
            f"Intervals hold however often you look, on a boundary planned for {planned_size:,} trials."
        )
    elif experiment.settings.monitoring:
        sentences.append("Intervals are always valid: they hold however often you look.")
    else:
        sentences.append(
            "The result assumes one look at the end; if you check as the experiment runs, use monitoring."
        )
    if loss := experiment.settings.noninferiority:
        sentences.append(
            f"An arm ships if it is non-inferior (a relative loss of {fmt.format_number(loss, percent=True)}"
            " is outside its interval, by Holm's method) and clears every guardrail."
        )
    else:
        sentences.append("An arm ships if it beats the control by Holm's method and clears every guardrail.")
    sentences += ["A winner differs from every other arm.", result.design.advice]
    return [
        Heading("Method"),
        Paragraph(" ".join(sentences).strip()),
        Paragraph(design.format_columns(experiment)),
    ]


@register_layout(Analysis, main_plot=analysis_plots.differences)
def build_analysis_document(result: Analysis) -> Document:
    """Return the report of one experiment."""
    blocks = [
        *_build_decision_section(result),
        *_build_effect_section(result),
        *_build_regret_section(result),
        *_build_traffic_section(result),
        *_build_detail_section(result),
        *build_segment_section(result, MAX_TABLE_ROWS, IN_JSON),
        *_build_method_section(result),
        *build_closing_blocks(
            build_reproduction_command("analyze", result.settings, result.origin), result.origin
        ),
    ]
    subtitle = " · ".join(filter(None, [result.experiment.name, result.origin.name]))
    return Document(f"Experiment report: {result.experiment.metrics[0].name}", subtitle, blocks)
