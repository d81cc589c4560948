"""What must be known of the whole log before its sums can be taken: thresholds and covariate categories."""

import collections
import dataclasses
from collections.abc import Mapping, Sequence
from typing import NamedTuple

from banditstats.data.aggregation.cells import list_group_keys
from banditstats.data.aggregation.event_counts import add_unit_key
from banditstats.data.aggregation.thresholds import Thresholds, fit_thresholds
from banditstats.data.aggregation.unobserved import add_trigger_field
from banditstats.data.relation import LogRelation, Query
from banditstats.data.schema.fields import Field
from banditstats.data.sql import format_double, quote_literal
from banditstats.errors import InputError
from banditstats.metrics.inputs import MetricInput, MetricInputs

_MAX_CATEGORIES = 20  # of one covariate; the rarer ones form the reference category
_MAX_COVARIATE_TERMS = 60


class PreparedLog(NamedTuple):
    """A log with the fitted values that its metrics need.

    Attributes:
        source: The rows as the loader gave them.
        thresholds: Of each input that has a cap or a quantile.
        covariate_terms: The SQL of each numeric term of the covariates, and the column behind it.
        relation: The rows with the columns of `thresholds`.
        group_count: With segments, about how many there are in all experiments together.
    """

    source: LogRelation
    thresholds: Mapping[MetricInput, Thresholds]
    covariate_terms: Mapping[str, str]
    relation: LogRelation
    group_count: int = 1


def _build_indicator_sql(condition: str) -> str:
    return f"CASE WHEN {condition} THEN 1 ELSE 0 END"


def _build_numeric_terms(log: LogRelation, field: Field) -> list[str]:
    profile = log.sample_profile.values[field]
    centered = f"({field.alias} - {format_double(profile.center)})" if profile.center else field.alias
    if not profile.is_nullable:
        return [centered]
    # With an indicator of missing values, the imputed constant has no effect on the fit.
    return [f"coalesce({centered}, 0)", _build_indicator_sql(f"{field.alias} IS NULL")]


def _build_categorical_terms(log: LogRelation, field: Field) -> list[str]:
    label = f"coalesce({field.alias}, '')"
    table = log.aggregate({"label": label}, {"row_count": "count(*)"})
    counts = collections.Counter[str]()
    for category, row_count in zip(table["label"].tolist(), table["row_count"].tolist(), strict=True):
        counts[category] += row_count
    categories = sorted(counts, key=lambda category: (-counts[category], category))
    encoded = categories[1:] if len(categories) <= _MAX_CATEGORIES else categories[:_MAX_CATEGORIES]
    return [_build_indicator_sql(f"{label} = {quote_literal(category)}") for category in encoded]


def _build_covariate_terms(log: LogRelation) -> dict[str, str]:
    terms: dict[str, str] = {}
    for field in log.schema.covariates:
        build_terms = _build_numeric_terms if field.kind == "number" else _build_categorical_terms
        terms |= dict.fromkeys(build_terms(log, field), field.column)
    if len(terms) > _MAX_COVARIATE_TERMS:
        raise InputError(
            f"The covariates come to {len(terms)} numbers and categories, and the limit is"
            f" {_MAX_COVARIATE_TERMS}. Keep those that best predict the reward, such as its own value before"
            " the experiment."
        )
    return terms


def _extend_transform(log: LogRelation, transform: Query) -> LogRelation:
    return dataclasses.replace(log, transform=lambda relation: transform(log.transform(relation)))


def _join_thresholds(log: LogRelation, thresholds: Mapping[MetricInput, Thresholds]) -> LogRelation:
    for input_thresholds in thresholds.values():
        log = _extend_transform(log, input_thresholds.join)
    return log


def prepare_log(log: LogRelation, metrics: Sequence[MetricInputs]) -> PreparedLog:
    """Fit the covariates' terms, and each experiment's thresholds."""
    log = add_trigger_field(add_unit_key(log))
    all_inputs = dict.fromkeys(metric_input for inputs in metrics for metric_input in inputs)
    thresholded = [metric_input for metric_input in all_inputs if metric_input.cap or metric_input.quantile]
    has_ratio = any(len(inputs) > 1 for inputs in metrics)
    if log.schema.trials and (thresholded or has_ratio or log.schema.covariates):
        feature = "covariates" if log.schema.covariates else "a cap, a quantile or a ratio"
        raise InputError(
            f"Counts and means do not hold what {feature} need. Analyse the log with a row for each trial."
        )
    covariate_terms = _build_covariate_terms(log)
    thresholds = {
        metric_input: fit_thresholds(log, metric_input, list_group_keys(log.schema), f"threshold_{index}")
        for index, metric_input in enumerate(thresholded)
    }
    return PreparedLog(log, thresholds, covariate_terms, _join_thresholds(log, thresholds))


def prepare_segments(log: PreparedLog, add_segment: Query, group_count: int) -> PreparedLog:
    """Add the column `segment`, and fit each segment's own knots. `group_count` is as in `PreparedLog`.

    Segments keep the caps of their experiment, so their means add up.
    """
    segmented = _extend_transform(log.source, add_segment)
    group_keys = list_group_keys(log.source.schema, by_segment=True)
    thresholds = dict(log.thresholds)
    for index, metric_input in enumerate(log.thresholds):
        if metric_input.quantile:
            thresholds[metric_input] = fit_thresholds(
                segmented, metric_input, group_keys, f"threshold_{index}"
            )
    relation = _join_thresholds(segmented, thresholds)
    return log._replace(thresholds=thresholds, relation=relation, group_count=group_count)
