"""The keywords of the calls that read one metric of one experiment, such as `evaluate` and `plan`."""

import dataclasses
from collections.abc import Collection, Mapping
from typing import Any, NamedTuple

from banditstats.analysis.request import build_request
from banditstats.data.options import EventSources, LogKeywords, LogOptions
from banditstats.errors import InputError, validate_choice
from banditstats.metrics.covariates import resolve_covariates
from banditstats.metrics.mean import is_plain_column
from banditstats.metrics.naming import LabeledMetric, MetricChoice
from banditstats.metrics.windows import WindowChoice


class EventKeywords(LogKeywords, total=False):
    """The column and file options, with those that join events to the log."""

    event: str | None
    events: EventSources | None
    window: WindowChoice | None


class MetricKeywords(EventKeywords, total=False):
    """`EventKeywords` with a reward."""

    reward: MetricChoice | None


class SingleMetricRequest(NamedTuple):
    """How to read one metric.

    Attributes:
        options: They leave out the units whose window is open.
        metric: None if the reward is to be inferred.
        covariates: Column names, and metrics that look back.
        settings: The given keywords, without any table of events, for the reproducing command.
    """

    options: LogOptions
    metric: LabeledMetric | None
    covariates: list[str | LabeledMetric]
    settings: dict[str, object]


def build_single_metric_request(
    keywords: Mapping[str, Any], option_names: Collection[str], **arguments: Any
) -> SingleMetricRequest:
    """Return the request for a caller's `keywords`, and for its other `arguments` that `analyze` has too.

    Raises:
        InputError: If a keyword is invalid or not among `option_names`, or there are several rewards.
    """
    for name in keywords:
        validate_choice("option", name, sorted(option_names))
    request = build_request({**keywords, **arguments})
    if len(request.rewards) > 1:
        raise InputError(
            f"Name one reward, which is one column or metric, got {list(map(str, request.rewards))!r}."
        )
    metric = next(iter(request.rewards), None)
    settings = dict(keywords)
    if "events" in request.given_options:
        settings["events"] = request.given_options["events"]
    if metric and not is_plain_column(metric.metric):
        settings["reward"] = [metric]
    return SingleMetricRequest(
        options=dataclasses.replace(request.options, matured_only=True),
        metric=metric,
        covariates=resolve_covariates(arguments.get("covariates")),
        settings=settings,
    )
