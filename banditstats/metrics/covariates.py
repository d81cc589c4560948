"""The `covariates` option: column names, and metrics of the events before assignment."""

from collections.abc import Iterable, Sequence

from banditstats.errors import InputError
from banditstats.metrics.base import Metric
from banditstats.metrics.inputs import MetricInput
from banditstats.metrics.mean import is_plain_column
from banditstats.metrics.naming import LabeledMetric, MetricChoice, to_labeled_metrics

type Covariates = MetricChoice | Sequence[MetricChoice]


def _validate_covariate(metric: Metric) -> None:
    [metric_input, *_] = metric.inputs
    if not metric.is_mean or metric_input.cap:
        raise InputError(
            f"The covariate {metric} is not supported. Use a column, or a Mean without cap, a Count, a"
            " Conversion or a Funnel."
        )
    if metric_input.event_input is None or not metric_input.event_input.looks_back:
        raise InputError(
            f"The covariate {metric} does not look back, so the arm can affect it and bias the comparison."
            ' Give it a window that ends by the time of assignment, such as window="-14d".'
        )


def resolve_covariates(covariates: Covariates | None) -> list[str | LabeledMetric]:
    """Return each column as its name, and each other covariate as a metric.

    Raises:
        InputError: If a metric does not have one value for each unit that is known before assignment.
    """
    resolved: list[str | LabeledMetric] = []
    for labeled in to_labeled_metrics(covariates):
        if is_plain_column(labeled.metric):
            resolved.append(labeled.metric.columns[0])
        else:
            _validate_covariate(labeled.metric)
            resolved.append(LabeledMetric(labeled.metric))
    return resolved


def list_covariate_inputs(covariates: Iterable[str | LabeledMetric]) -> list[MetricInput]:
    """Return the input of each result of `resolve_covariates`."""
    return [MetricInput(item) if isinstance(item, str) else item.metric.inputs[0] for item in covariates]
