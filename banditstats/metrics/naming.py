"""The ways to specify metrics: column names, `Metric` objects, lists and dicts of those, and text."""

import ast
import dataclasses
import re
from collections.abc import Iterable, Mapping, Sequence

from banditstats.calls import PARSE_ERRORS, Call, call_constructor, parse_call, split_arguments
from banditstats.errors import InputError, validate_choice
from banditstats.metrics.base import Metric
from banditstats.metrics.count import Conversion, Count
from banditstats.metrics.funnel import Funnel
from banditstats.metrics.mean import Mean, is_plain_column
from banditstats.metrics.quantile import Quantile
from banditstats.metrics.ratio import Ratio
from banditstats.results import TextSerialized

MetricChoice = str | Metric
Rewards = MetricChoice | Sequence[MetricChoice] | Mapping[str, MetricChoice]
Guardrails = MetricChoice | Sequence[MetricChoice] | Mapping[str, float] | Mapping[Metric, float]

METRIC_TYPES: dict[str, type[Metric]] = {
    metric_type.__name__: metric_type for metric_type in (Mean, Ratio, Quantile, Count, Conversion, Funnel)
}
# The keywords whose values are names or labels, and so need no quotes.
_NAME_KEYWORDS = ("success", "event", "table", "per")
_KEYWORDS = ("cap", "q", "window", *_NAME_KEYWORDS)
_UNKNOWN_KEYWORD = re.compile(r"(?P<keyword>\w+)\s*=")
_GUARDRAIL = re.compile(r"(?P<metric>.+)=(?P<tolerance>0?\.\d+|0|[\d.]+e-\d+)")


def _parse_metric_call(text: str) -> Call | None:
    """Return the parts of `text` if it calls a built-in metric. Any other text is a column name."""
    call = parse_call(text, _KEYWORDS)
    return call if call and call.name in METRIC_TYPES else None


@dataclasses.dataclass(frozen=True)
class LabeledMetric(TextSerialized):
    """A metric with the options that the user attached to it.

    Attributes:
        metric: The metric.
        label: Its name in results. By default the column name for a plain mean, and otherwise the call.
        tolerance: The relative loss that a guardrail tolerates.
    """

    metric: Metric
    label: str | None = None
    tolerance: float | None = None

    def __str__(self) -> str:
        """Return the metric in command-line syntax."""
        if self.label is not None:
            text = f"{self.metric} as {self.label}"
        elif is_plain_column(self.metric) and not _parse_metric_call(self.metric.columns[0]):
            text = self.metric.columns[0]
        else:
            text = str(self.metric)
        return text if self.tolerance is None else f"{text}={self.tolerance}"


def _to_metric(choice: object) -> Metric:
    return choice if isinstance(choice, Metric) else Mean(str(choice))


def to_labeled_metrics(rewards: Rewards | None) -> list[LabeledMetric]:
    """Return any form of the `reward` argument as a list."""
    if rewards is None:
        return []
    if isinstance(rewards, Mapping):
        return [LabeledMetric(_to_metric(choice), str(label)) for label, choice in rewards.items()]
    choices = rewards if isinstance(rewards, Iterable) and not isinstance(rewards, str) else [rewards]
    return [
        choice if isinstance(choice, LabeledMetric) else LabeledMetric(_to_metric(choice))
        for choice in choices
    ]


def _expand_funnel(labeled: LabeledMetric, *, decides: bool) -> list[LabeledMetric]:
    if not isinstance(labeled.metric, Funnel):
        return [labeled]
    earlier_steps = [
        LabeledMetric(step, labeled.label and f"{labeled.label}: {' > '.join(step.steps)}")
        for step in labeled.metric.list_steps()[:-1]
    ]
    return [labeled, *earlier_steps] if decides else [*earlier_steps, labeled]


def expand_funnels(rewards: Sequence[LabeledMetric]) -> list[LabeledMetric]:
    """Return `rewards` with a metric for each step of a funnel. The first reward stays first."""
    return [
        step for index, reward in enumerate(rewards) for step in _expand_funnel(reward, decides=index == 0)
    ]


def _parse_name(text: str) -> object:
    """Return a column name or a label, whose quotes are optional."""
    return ast.literal_eval(text) if text.startswith(("'", '"')) else text


def _parse_names(text: str) -> object:
    """Return a name, or a list of the names between brackets."""
    if text.startswith(("[", "(")) and text.endswith(("]", ")")):
        return list(map(_parse_name, split_arguments(text[1:-1])))
    return _parse_name(text)


def parse_window(text: str) -> object:
    """Parse a length or a pair, whose quotes are optional: 7d, '-14d' or (7d, 8d)."""
    return None if text == "None" else _parse_names(text)


def _parse_operand(text: str) -> object:
    call = _parse_metric_call(text)
    return _build_metric(call) if call and call.label is None else _parse_name(text)


def _parse_keyword(keyword: str, text: str) -> object:
    if keyword == "window":
        return parse_window(text)
    return _parse_name(text) if keyword in _NAME_KEYWORDS else ast.literal_eval(text)


def _build_metric(call: Call) -> Metric:
    name_count = 2 if call.name == "Ratio" else 1
    for argument in call.arguments[name_count:]:
        if match := _UNKNOWN_KEYWORD.match(argument):
            validate_choice(f"parameter of {call.name}", match["keyword"], _KEYWORDS)
    parse_name = {"Ratio": _parse_operand, "Funnel": _parse_names}.get(call.name, _parse_name)
    names = map(parse_name, call.arguments[:name_count])
    arguments = map(ast.literal_eval, call.arguments[name_count:])
    keyword_arguments = {
        keyword: _parse_keyword(keyword, text) for keyword, text in call.keyword_arguments.items() if text
    }
    return call_constructor(METRIC_TYPES[call.name], call.name, [*names, *arguments], keyword_arguments)


def parse_metric(text: str) -> LabeledMetric:
    """Parse a column name, or a call such as 'Ratio(spend, orders)' or 'Mean(spend, cap=0.99) as revenue'."""
    call = _parse_metric_call(text)
    if call is None:
        return LabeledMetric(Mean(text))
    try:
        return LabeledMetric(_build_metric(call), call.label)
    except InputError as error:
        raise InputError(f"Cannot read the metric {text!r}. {error}") from error
    except PARSE_ERRORS as error:
        raise InputError(
            f"Cannot read the metric {text!r}. Write it as Mean(spend, cap=0.99), Ratio(spend, orders),"
            " Quantile(latency, 0.95), Count(click), Conversion(session, window=(7d, 8d)) or"
            " Funnel([view, cart, purchase])."
        ) from error


def find_named_metric(choice: MetricChoice, metrics: Sequence[LabeledMetric]) -> LabeledMetric | None:
    """Return the one of `metrics` that `choice` denotes: by its label, as an object, or as a call."""
    if isinstance(choice, str):
        if labeled := next((labeled for labeled in metrics if labeled.label == choice), None):
            return labeled
        try:
            choice = parse_metric(choice).metric
        except InputError:  # a column may have a name that resembles a call
            return None
    return next((labeled for labeled in metrics if labeled.metric == choice), None)


def parse_guardrail(text: str) -> LabeledMetric:
    """Parse a metric with an optional tolerance, such as 'revenue=0.02'."""
    match = _GUARDRAIL.fullmatch(text)
    if match is None:
        return parse_metric(text)
    return dataclasses.replace(parse_metric(match["metric"]), tolerance=float(match["tolerance"]))
