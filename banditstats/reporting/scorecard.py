"""The scorecard: a row for each metric and arm against the control, grouped by the role of the metric."""

import dataclasses
from collections.abc import Sequence

import numpy as np

from banditstats import formatting as fmt
from banditstats.analysis.checks.maturity import MetricMaturity
from banditstats.analysis.effects import MetricEffects, rebase_means
from banditstats.analysis.experiment import ExperimentResult
from banditstats.analysis.guardrails import BROKEN, CLEARED, OPEN
from banditstats.analysis.messages.noninferiority import format_loss, format_margin
from banditstats.analysis.messages.tables import NOT_MATURED, find_pending_metrics
from banditstats.analysis.result import Analysis
from banditstats.reporting.blocks import Scorecard, ScorecardRow, ScorecardSection
from banditstats.reporting.registry import dispatch_scorecard
from banditstats.stats.intervals import Interval

_GUARDRAIL_MARKS = {CLEARED: ("cleared", "pass"), BROKEN: ("broken", "fail"), OPEN: ("not ruled out", "warn")}
_NONINFERIORITY_TONES = {CLEARED: "good", BROKEN: "bad", OPEN: "neutral"}
_MAX_BAR_LIFT = 2.0  # a lift beyond +200% runs off the bar
_BAR_PADDING = 1.08
_MAX_SHORT_NAME_LENGTH = 16  # the characters that fit the default column in bold


def _select_arms(experiment: ExperimentResult, max_count: int) -> list[int]:
    """Return the arm of the recommendation, and then the leading variants that have enough events."""
    first = experiment.metrics[0]
    is_shown = first.is_variant & first.versus_control.has_enough_events
    leaders = [arm for arm in first.ranking.display_order.tolist() if is_shown[arm]]
    return list(dict.fromkeys([experiment.advice.focus_arm, *leaders]))[:max_count]


def _choose_tone(experiment: ExperimentResult, effects: MetricEffects, arm: int) -> str:
    states = experiment.guardrail_states.get(effects.name)
    if states is not None and states[arm] == BROKEN:
        return "bad"
    losses = experiment.advice.losses
    if losses and effects is experiment.metrics[0] and experiment.advice.action != "fix":
        return _NONINFERIORITY_TONES[losses.states[arm]]
    if (
        experiment.advice.action == "fix"
        or effects.spec.is_direction_ambiguous
        or not effects.is_significant[arm]
    ):
        return "neutral"
    if effects.versus_control.is_better[arm]:
        return "good"
    return "bad" if effects.versus_control.is_worse[arm] else "neutral"


def _scale_bar(lift: Interval, bar_range: float) -> tuple[float, float, float]:
    low, estimate, high = 0.5 + np.clip(np.array([lift.low, lift.estimate, lift.high]) / bar_range, -1, 1) / 2
    return float(low), float(estimate), float(high)


def _format_effect(effects: MetricEffects, arm: int) -> tuple[str, str]:
    """Return the lift and its interval, or the difference where the lift is undefined."""
    differences = effects.versus_control
    if not differences.has_enough_events[arm]:
        return fmt.MISSING, "too few events"
    if np.isfinite(differences.lift.estimate[arm]):
        return fmt.format_lift(*differences.lift.select(arm))
    value, interval = fmt.format_estimate(
        *differences.difference.select(arm), is_rate=bool(effects.is_proportion), is_difference=True
    )
    return f"{value} pts" if effects.is_proportion and value != fmt.MISSING else value, interval


def _add_maturity(row: ScorecardRow, maturity: MetricMaturity) -> ScorecardRow:
    """Return `row` with the count of matured units, and without figures if an arm has too few."""
    if maturity.is_comparable:
        counts = f"{maturity.matured_count:,} of {maturity.unit_count:,} units"
        return dataclasses.replace(row, caption=f"{row.caption} · {counts}")
    return dataclasses.replace(
        row,
        control=fmt.MISSING,
        variant=fmt.MISSING,
        lift=NOT_MATURED,
        interval=f"all by {maturity.last_maturity}",
        tone="neutral",
        bar=None,
    )


def _build_rows(
    experiment: ExperimentResult, effects: MetricEffects, arms: Sequence[int], bar_range: float
) -> list[ScorecardRow]:
    states = experiment.guardrail_states.get(effects.name)
    if states is not None:  # a violation is shown whichever arm it is in
        arms = list(dict.fromkeys([*arms, *np.flatnonzero(states == BROKEN)[: len(arms) + 1].tolist()]))
    means = rebase_means(effects, experiment.advice.focus_arm).select([int(effects.control), *arms])
    control_mean, *variant_means = (
        mean for mean, _ in fmt.format_estimates(*means, is_rate=bool(effects.is_proportion))
    )
    maturity = find_pending_metrics(experiment).get(effects.name)
    rows = []
    for arm, variant_mean in zip(arms, variant_means, strict=True):
        lift = effects.versus_control.lift.select(arm)
        has_bar = effects.versus_control.has_enough_events[arm] and np.isfinite(lift.estimate)
        value, interval = _format_effect(effects, arm)
        guardrail, mark = ("", "") if states is None else _GUARDRAIL_MARKS[states[arm]]
        row = ScorecardRow(
            metric=f"{effects.name} ↓" if effects.spec.sign < 0 else effects.name,
            caption=experiment.arms[arm],
            control=control_mean,
            variant=variant_mean,
            lift=value,
            interval=interval,
            guardrail=guardrail,
            mark=mark,
            tone=_choose_tone(experiment, effects, arm),
            bar=_scale_bar(lift, bar_range) if has_bar else None,
        )
        rows.append(_add_maturity(row, maturity) if maturity else row)
    return rows


def _format_note(experiment: ExperimentResult, shown_count: int) -> str:
    variant_count = len(experiment.arms) - 1
    level = fmt.format_level(experiment.settings.confidence_level)
    sentences = []
    if shown_count < variant_count:
        sentences.append(f"{shown_count} of the {variant_count} variants; the tables below have the others.")
    sentences.append(f"Lift is the change relative to the control, and a bar is its {level} interval.")
    chance = f"chance among {variant_count} variants" if variant_count > 1 else "chance"
    colors = f"is clearly better and red clearly worse; grey could be {chance}."
    if bound := experiment.advice.loss_bound:
        sentences.append(
            f"Green rules out {format_loss(bound)}, red shows a larger one, and grey does neither."
        )
        if len(experiment.metrics) > 1:
            sentences.append(f"On other metrics, green {colors}")
    else:
        sentences.append(f"Green {colors}")
    if any(effects.spec.sign < 0 for effects in experiment.metrics):
        sentences.append("↓ marks a metric of which less is better.")
    if any(effects.depends_on_period for effects in experiment.metrics):
        contrast = experiment.advice.contrast
        sentences.append(
            f"Traffic moved, so means are given for the times when {fmt.format_arm(contrast.arm)} and"
            f" {fmt.format_arm(contrast.versus)} ran side by side."
        )
    return " ".join(sentences)


def build_scorecard(experiment: ExperimentResult, max_rows: int) -> Scorecard:
    """Return a scorecard of about `max_rows` rows. Every metric and every violated guardrail has one."""
    goal, *further = experiment.metrics
    arms = _select_arms(experiment, max(max_rows // len(experiment.metrics), 1))
    limits = np.abs([effects.versus_control.lift.select(arms) for effects in experiment.metrics]).ravel()
    bar_range = _BAR_PADDING * min(limits[np.isfinite(limits)].max(initial=0) or 1, _MAX_BAR_LIFT)
    goal_title = "Goal" if further else ""
    if margin := goal.spec.noninferiority:
        goal_title = f"Goal: rule out {format_margin(margin, lower_is_better=goal.spec.sign < 0)}"
    metrics_by_title = {
        goal_title: [goal],
        "Secondary metrics": [effects for effects in further if not effects.spec.is_guardrail],
        "Guardrails": [effects for effects in further if effects.spec.is_guardrail],
    }
    sections = [
        ScorecardSection(
            title, [row for effects in metrics for row in _build_rows(experiment, effects, arms, bar_range)]
        )
        for title, metrics in metrics_by_title.items()
        if metrics
    ]
    has_long_names = any(len(effects.name) > _MAX_SHORT_NAME_LENGTH for effects in experiment.metrics)
    return Scorecard(
        sections,
        has_guardrails=bool(experiment.guardrail_states),
        has_long_names=has_long_names or bool(find_pending_metrics(experiment)),  # for the counts of units
        note=_format_note(experiment, len(arms)),
    )


@dispatch_scorecard.register
def _build_analysis_scorecard(result: Analysis) -> Scorecard | None:
    experiment = result.experiment
    return build_scorecard(experiment, result.max_table_rows) if len(experiment.arms) > 1 else None
