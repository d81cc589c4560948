"""Every number about one experiment, as a plain record for messages and reports to read."""

import dataclasses
from collections.abc import Sequence

import numpy as np

from banditstats.analysis.batch import BatchAnalysis
from banditstats.analysis.checks.allocation import Method
from banditstats.analysis.checks.findings import Check
from banditstats.analysis.checks.time_findings import SwitchbackBlocks
from banditstats.analysis.dilution import DilutedEffect
from banditstats.analysis.effects import MetricEffects, select_experiment
from banditstats.analysis.exposure.curves import ExposureCurve
from banditstats.analysis.pooling import PoolingBias, find_pooling_bias
from banditstats.analysis.recommendation import Advice, PowerProjection, project_power
from banditstats.analysis.screening.column_report import ColumnReport
from banditstats.analysis.settings import Settings
from banditstats.analysis.verdicts import Conclusion, Deferred
from banditstats.arrays import Array
from banditstats.stats.empirical_bayes import LiftPrior, shrink_lifts
from banditstats.stats.intervals import Interval, compute_critical_value


@dataclasses.dataclass(frozen=True)
class ExperimentResult:
    """One experiment. Arrays are by arm.

    Attributes:
        name: Empty for a log of one experiment.
        arms: The labels.
        settings: The options of the analysis.
        columns: The log's columns in use, by role.
        metrics: The first decides.
        guardrail_states: By the name of the guardrail.
        method: The kind of allocation.
        checks: The findings of the health checks.
        conclusion: On the first metric.
        advice: What to do.
        assigned_counts: The randomized trials.
        has_time: Whether there are several time strata.
        has_propensity: Whether the log has propensities.
        is_weighted: Whether trials are weighted by inverse propensity.
        is_by_unit: Whether units with several rows are the trials.
        has_clusters: Whether standard errors come from a jackknife over clusters.
        has_unit_effects: Whether units are compared with themselves.
        counts_units: Whether each trial is a distinct unit.
        date_range: The first and the last time, if they are dates.
        daily_trials: The trials per day, if times are dates.
        impact: The focus arm's difference from the control, summed over all trials, if it is additive
            and no finding defers the decision.
        power: What an undecided experiment could detect.
        shrunk_lift: Of the focus arm, under `lift_prior`.
        pooling_bias: How pooled means would mislead.
        column_report: The role of each column of the input, or the finding on it.
        exposure_curves: The effects by time since assignment, of the metrics that have them.
        diluted_effects: With a trigger, the effects on all assigned units.
    """

    name: str
    arms: tuple[str, ...]
    settings: Settings
    columns: dict[str, list[str]]
    metrics: list[MetricEffects]
    guardrail_states: dict[str, Array]
    method: Method
    checks: list[Check]
    conclusion: Conclusion
    advice: Advice
    assigned_counts: Array
    has_time: bool
    has_propensity: bool
    is_weighted: bool
    is_by_unit: bool
    has_clusters: bool
    has_unit_effects: bool
    counts_units: bool
    date_range: Array | None
    daily_trials: float | None
    impact: Interval | None
    power: PowerProjection | None
    shrunk_lift: Interval | None
    pooling_bias: PoolingBias | None
    column_report: ColumnReport
    exposure_curves: Sequence[ExposureCurve]
    diluted_effects: Sequence[DilutedEffect]

    @property
    def is_deferred(self) -> bool:
        """Whether a finding defers the decision, so that the estimates may not be final."""
        return isinstance(self.conclusion, Deferred)

    @property
    def control(self) -> str:
        """The label of the control arm."""
        return self.advice.contrast.versus


def compute_shrunk_lifts(effects: MetricEffects, settings: Settings) -> Interval | None:
    """Return each arm's lift under `lift_prior`, or None without one."""
    if settings.lift_prior is None:
        return None
    return shrink_lifts(
        effects.log_lifts, LiftPrior(*settings.lift_prior), compute_critical_value(settings.alpha)
    )


def _find_date_range(batch: BatchAnalysis, experiment: int) -> Array | None:
    rows = batch.source.design.rows.select(np.array([experiment]))
    if np.isnan(rows.min_time).all():
        return None
    times = batch.context.time_encoding.to_display_values(
        np.array([np.nanmin(rows.min_time), np.nanmax(rows.max_time)])
    )
    return times if times.dtype.kind == "M" else None


def _compute_daily_trials(batch: BatchAnalysis, experiment: int, date_range: Array | None) -> float | None:
    statistics = batch.source.design.strata.statistics.select(np.array([experiment]))
    last_bin = batch.source.design.rows.select(np.array([experiment])).bin_index.max(initial=0)
    if date_range is None or last_bin < 1:
        return None
    # A time value stands for the interval up to the next one, as a date does.
    days = np.diff(date_range)[0] / np.timedelta64(1, "D") * (1 + 1 / last_bin)
    return float(statistics.trial_counts.sum() / days) if days > 0 else None


def extract_experiment(batch: BatchAnalysis, index: int) -> ExperimentResult:
    """Return the results of one experiment of a batch."""
    design = batch.source.design
    schema = batch.context.schema
    metrics = [select_experiment(effects, index) for effects in batch.metrics]
    first = metrics[0]
    advice = batch.advice[index]
    assigned_counts = design.assigned_counts[index]
    date_range = _find_date_range(batch, index)
    daily_trials = _compute_daily_trials(batch, index, date_range)
    difference = advice.contrast.difference
    is_final = not isinstance(batch.conclusions[index], Deferred)
    is_additive = is_final and first.spec.metric.is_mean and np.isfinite(difference).all()
    shrunk_lifts = compute_shrunk_lifts(first, batch.settings)
    has_distinct_units = schema.unit is not None and design.units is None
    has_unit_trials = design.is_by_unit or has_distinct_units or batch.context.report.join_report is not None
    is_switchback = any(isinstance(check, SwitchbackBlocks) for check in batch.checks[index])
    return ExperimentResult(
        name=design.rows.groups[index].experiment,
        arms=design.rows.arms[index],
        settings=batch.settings,
        columns=schema.columns_by_option,
        metrics=metrics,
        guardrail_states={name: guardrail.states[index] for name, guardrail in batch.guardrails.items()},
        method=batch.allocations[index].method,
        checks=batch.checks[index],
        conclusion=batch.conclusions[index],
        advice=advice,
        assigned_counts=assigned_counts,
        has_time=bool(design.strata.has_time[index]),
        has_propensity=schema.has_propensity,
        is_weighted=design.is_propensity_weighted,
        is_by_unit=design.is_by_unit,
        has_clusters=design.clusters is not None,
        has_unit_effects=design.has_unit_effects,
        counts_units=has_unit_trials and not is_switchback,
        date_range=date_range,
        daily_trials=daily_trials,
        impact=Interval(*(first.sample_sizes.sum() * limit for limit in difference)) if is_additive else None,
        power=project_power(
            first,
            advice,
            trial_count=assigned_counts.sum(),
            planned_size=batch.settings.planned_size,
            daily_trials=daily_trials,
        ),
        shrunk_lift=shrunk_lifts and shrunk_lifts.select(advice.focus_arm),
        pooling_bias=find_pooling_bias(batch, index, first),
        column_report=batch.column_reports[index] if batch.column_reports else ColumnReport(),
        exposure_curves=batch.exposure_curves[index] if batch.exposure_curves else (),
        diluted_effects=batch.diluted_effects[index] if batch.diluted_effects else (),
    )
