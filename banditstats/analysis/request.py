"""The keywords of `analyze`, validated and sorted into how to read the log and how to analyse it."""

import dataclasses
import datetime
import os
from collections.abc import Mapping, Sequence
from concurrent.futures import Executor
from typing import Any, Literal, NamedTuple

from banditstats.analysis.metric_sources import (
    bind_quantiles,
    is_unit_metric,
    validate_event_sources,
    validate_same_rows,
)
from banditstats.analysis.pipeline import ScannedLog, scan_log
from banditstats.analysis.settings import Label, Settings, Split
from banditstats.analysis.specs import resolve_guardrails
from banditstats.data.options import EventSources, LogKeywords, LogOptions, to_column_names
from banditstats.data.relation import LogRelation
from banditstats.errors import InputError, validate_choice
from banditstats.metrics.base import Metric
from banditstats.metrics.covariates import Covariates, list_covariate_inputs, resolve_covariates
from banditstats.metrics.inputs import collect_event_inputs, collect_successes
from banditstats.metrics.mean import is_plain_column
from banditstats.metrics.naming import (
    Guardrails,
    LabeledMetric,
    MetricChoice,
    Rewards,
    expand_funnels,
    find_named_metric,
    to_labeled_metrics,
)
from banditstats.metrics.windows import WindowChoice
from banditstats.results import VariableName

MAX_METRICS = 50
_COLUMN_LIST_OPTIONS = ("ignore", "strata", "by")


class AnalysisKeywords(LogKeywords, total=False):
    """The options of `analyze`, apart from `experiment`."""

    reward: Rewards | None
    covariates: Covariates | None
    ignore: str | Sequence[str] | None
    mean: str | None
    sd: str | None
    variance: str | None
    event: str | None
    events: EventSources | None
    window: WindowChoice | None
    washout: str | float | datetime.timedelta | None
    strata: str | Sequence[str] | None
    weights: str | None
    by: str | Sequence[str] | None
    control: Label | None
    split: Split
    per: Literal["row", "unit"] | None
    margin: float | None
    noninferiority: float | None
    prior: tuple[float, float] | None
    guardrails: Guardrails | None
    lift_prior: tuple[float, float] | None
    monitoring: bool | int
    minimize: bool | MetricChoice | Sequence[MetricChoice]
    maximize: bool | MetricChoice | Sequence[MetricChoice]
    confidence_level: float
    executor: Executor | None


class AnalysisRequest(NamedTuple):
    """What one call of `analyze` asks for.

    Attributes:
        options: How to read the log.
        settings: How to estimate and decide.
        rewards: The metrics in `reward`. Empty if the reward is to be inferred. A funnel is one metric.
        guardrails: The metrics in `guardrails`.
        given_options: Those that differ from their defaults, for the reproducing command.
    """

    options: LogOptions
    settings: Settings
    rewards: Sequence[LabeledMetric]
    guardrails: Sequence[LabeledMetric]
    given_options: dict[str, object]

    def scan(self, log: LogRelation) -> ScannedLog:
        """Run the first pass over `log`."""
        return scan_log(log, self.rewards, self.guardrails, self.settings)


def _has_table_in_memory(events: object) -> bool:
    if isinstance(events, Mapping):
        return any(map(_has_table_in_memory, events.values()))
    return not isinstance(events, str | os.PathLike | list | tuple | None)


def _collect_given_options(*groups: LogOptions | Settings) -> dict[str, object]:
    """Return the non-default options. A table of events is only named, so that no row is kept."""
    keywords = {*AnalysisKeywords.__optional_keys__, "experiment"}
    options: dict[str, object] = {}
    for group in groups:
        for field in dataclasses.fields(group):
            value = getattr(group, field.name)
            if field.name == "events" and _has_table_in_memory(value):
                options[field.name] = VariableName("events")
            elif field.name in keywords and value != field.default:
                options[field.name] = value
    return options


def _select_keywords(keywords: Mapping[str, Any], record_type: type[LogOptions | Settings]) -> dict[str, Any]:
    return {
        field.name: keywords[field.name]
        for field in dataclasses.fields(record_type)
        if field.name in keywords
    }


def _build_log_options(
    keywords: Mapping[str, Any],
    metrics: Sequence[LabeledMetric],
    covariates: Sequence[str | LabeledMetric],
    *,
    find_reward: bool,
) -> LogOptions:
    inputs = [metric_input for labeled in metrics for metric_input in labeled.metric.inputs]
    covariate_inputs = list_covariate_inputs(covariates)
    covariate_metrics = [covariate for covariate in covariates if isinstance(covariate, LabeledMetric)]
    has_thresholds = any(metric_input.cap or metric_input.quantile for metric_input in inputs)
    has_events = keywords.get("events") is not None or keywords.get("event") is not None
    has_unit_metric = any(is_unit_metric(labeled.metric) for labeled in (*metrics, *covariate_metrics))
    selected = _select_keywords(keywords, LogOptions)
    selected.update({name: to_column_names(keywords.get(name)) for name in _COLUMN_LIST_OPTIONS})
    selected["covariates"] = tuple(metric_input.column for metric_input in covariate_inputs)
    options = LogOptions(
        rewards=tuple(dict.fromkeys(metric_input.column for metric_input in inputs)),
        find_reward=find_reward,
        successes=collect_successes([*inputs, *covariate_inputs]),
        event_inputs=collect_event_inputs([*inputs, *covariate_inputs]),
        sum_units=(keywords.get("per") == "unit" and has_thresholds) or (has_unit_metric and not has_events),
        **selected,
    )
    validate_event_sources(options)
    validate_same_rows(metrics, covariate_metrics, keywords)
    return options


def _convert_to_names(selection: object, metrics: Sequence[LabeledMetric]) -> object:
    """Return a value of `minimize` or `maximize`, with each metric or call replaced by its name."""
    if isinstance(selection, list | tuple):
        return [_convert_to_names(choice, metrics) for choice in selection]
    if not isinstance(selection, str | Metric):
        return selection
    labeled = find_named_metric(selection, metrics)
    if labeled is None:
        return str(selection)
    if labeled.label is None and is_plain_column(labeled.metric):
        return labeled.metric.columns[0]
    return labeled.label or str(labeled.metric)


def _build_settings(keywords: Mapping[str, Any], metrics: Sequence[LabeledMetric]) -> Settings:
    selected = _select_keywords(keywords, Settings)
    for direction in selected.keys() & {"minimize", "maximize"}:
        selected[direction] = _convert_to_names(selected[direction], metrics)
    return Settings(**selected)


def build_request(keywords: Mapping[str, Any]) -> AnalysisRequest:
    """Return the request for `AnalysisKeywords` and `experiment`. An absent option has its default.

    Raises:
        InputError: If an option is unknown or invalid.
    """
    for name in keywords:
        validate_choice("option", name, sorted({*AnalysisKeywords.__optional_keys__, "experiment"}))
    reward = keywords.get("reward")
    mean = keywords.get("mean")
    rewards = bind_quantiles(to_labeled_metrics(mean if reward is None else reward), keywords)
    guardrails = bind_quantiles(resolve_guardrails(keywords.get("guardrails"), rewards), keywords)
    covariates = resolve_covariates(keywords.get("covariates"))
    metrics = [*expand_funnels(rewards), *guardrails]
    if len(metrics) > MAX_METRICS or (mean is not None and reward is not None):
        raise InputError(
            f"Name at most {MAX_METRICS} rewards, and with mean no other reward; got {len(metrics)}."
        )
    options = _build_log_options(keywords, metrics, covariates, find_reward=not rewards)
    settings = _build_settings(keywords, metrics)
    given_options: dict[str, object] = {"reward": rewards} if reward is not None else {}
    given_options |= _collect_given_options(options, settings)
    if covariates:
        given_options["covariates"] = tuple(covariates)
    if guardrails:
        given_options["guardrails"] = guardrails
    return AnalysisRequest(options, settings, rewards, guardrails, given_options)
