"""Match the metrics of a request with the tables that it has: a log alone, or a log and events."""

import dataclasses
from collections.abc import Mapping, Sequence
from typing import Any

from banditstats.data.options import LogOptions
from banditstats.errors import InputError, format_suggestion
from banditstats.metrics.base import Metric
from banditstats.metrics.naming import LabeledMetric
from banditstats.metrics.quantile import Quantile


def is_unit_metric(metric: Metric) -> bool:
    """Return whether `metric` itself asks for the rows to be reduced by unit."""
    is_quantile_of_sums = isinstance(metric, Quantile) and metric.per == "unit"
    return is_quantile_of_sums or any(metric_input.event_input for metric_input in metric.inputs)


def _has_unit_table(keywords: Mapping[str, Any]) -> bool:
    """Return whether the options, whatever the metrics, ask for the rows to be reduced by unit."""
    has_events = keywords.get("events") is not None or keywords.get("event") is not None
    return has_events or keywords.get("per") == "unit"


def bind_quantiles(metrics: Sequence[LabeledMetric], keywords: Mapping[str, Any]) -> list[LabeledMetric]:
    """Return `metrics`, in which each quantile of events reads their values and not each unit's sum."""
    default_per = "unit" if keywords.get("per") == "unit" else "event"

    def bind_quantile(labeled: LabeledMetric) -> LabeledMetric:
        metric = labeled.metric
        if not isinstance(metric, Quantile) or (metric.per or default_per) == "unit":
            return labeled
        reads_events = _has_unit_table(keywords) or metric.has_selection
        return dataclasses.replace(labeled, metric=dataclasses.replace(metric, reads_events=reads_events))

    return list(map(bind_quantile, metrics))


def validate_event_sources(options: LogOptions) -> None:
    """Raise `InputError` if a metric names an event or a table that `options` give no way to find."""
    table_names = [name for name in options.event_tables if name]
    for name, event_input in options.event_inputs.items():
        if (event_input.event or event_input.steps) and not options.event:
            hint = " To read every row of one table, use table= instead." if table_names else ""
            raise InputError(
                f"{name} counts a value of the column of events. Name that column with event.{hint}"
            )
        if event_input.table is not None and event_input.table not in table_names:
            hint = format_suggestion(event_input.table, table_names) if table_names else ""
            raise InputError(
                f"{name} reads the table {event_input.table!r}, which is not a key of events."
                + (hint or " Pass events as a dict of name to table.")
            )


def validate_same_rows(
    metrics: Sequence[LabeledMetric], covariates: Sequence[LabeledMetric], keywords: Mapping[str, Any]
) -> None:
    """Raise `InputError` if one metric would silently turn another from a mean of rows into one of sums."""
    unit_metrics = [labeled for labeled in (*metrics, *covariates) if is_unit_metric(labeled.metric)]
    row_metrics = [labeled for labeled in metrics if not is_unit_metric(labeled.metric)]
    if unit_metrics and (row_metrics or not metrics) and not _has_unit_table(keywords):
        raise InputError(
            f"{unit_metrics[0]} reduces the rows of each unit, but {next(iter(row_metrics), 'the reward')}"
            ' reads single rows. Give events, or per="unit" to sum each unit\'s rows for every metric.',
            per="unit",
        )
