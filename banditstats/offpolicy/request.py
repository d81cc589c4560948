"""The options for reading a log that `evaluate`, `replay` and `personalise` share."""

import dataclasses
from collections.abc import Iterable, Mapping, Sequence
from typing import Any, NamedTuple

from banditstats.analysis.single_metric import MetricKeywords, build_single_metric_request
from banditstats.data.options import LogOptions
from banditstats.errors import InputError
from banditstats.metrics.base import Metric
from banditstats.metrics.naming import MetricChoice

type ColumnNames = str | Sequence[str] | None
type Contexts = MetricChoice | Iterable[MetricChoice]

_ANALYSIS_ONLY_OPTIONS = {
    "weights": "their intervals do not allow for sampling weights",
    "trigger": "a policy chooses an arm before it is known whether the unit triggers",
}


class OffPolicyRequest(NamedTuple):
    """How to read the log, and the given options as they are kept in a result's settings."""

    options: LogOptions
    settings: dict[str, object]


def _validate_metric(metric: Metric) -> None:
    """Raise `InputError` unless `metric` averages one number of each trial, as inverse weighting needs."""
    if not metric.is_mean or metric.inputs[0].cap:
        raise InputError(
            f"The reward {metric} is not a plain mean over trials, which evaluate, replay and personalise"
            " need. Use a column, Mean without cap, Count, Conversion or Funnel."
        )


def _remove_earlier_steps(options: LogOptions) -> LogOptions:
    """Return `options` with only their first reward, which is the last step of a funnel."""
    rewards = options.rewards[:1]
    used_names = {*rewards, *options.covariates}
    event_inputs = {name: item for name, item in options.event_inputs.items() if name in used_names}
    return dataclasses.replace(options, rewards=rewards, event_inputs=event_inputs)


def build_off_policy_request(
    keywords: Mapping[str, Any],
    *,
    context: Contexts | None,
    strata: ColumnNames,
    ignore: ColumnNames,
    policy: str | None = None,
) -> OffPolicyRequest:
    """Return the request for a caller's `MetricKeywords` and its other arguments that name columns."""
    for name, reason in _ANALYSIS_ONLY_OPTIONS.items():
        if name in keywords:
            raise InputError(
                f"{name} applies only to analyze: evaluate, replay and personalise estimate a value on the"
                f" log's own traffic, and {reason}. Leave it out."
            )
    request = build_single_metric_request(
        keywords, MetricKeywords.__optional_keys__, covariates=context, strata=strata, ignore=ignore
    )
    if request.metric:
        _validate_metric(request.metric.metric)
    options = dataclasses.replace(_remove_earlier_steps(request.options), policy=policy)
    columns = {"strata": options.strata, "ignore": options.ignore}
    settings: dict[str, object] = {"context": request.covariates} if request.covariates else {}
    return OffPolicyRequest(
        options, settings | request.settings | {name: list(names) for name, names in columns.items() if names}
    )
