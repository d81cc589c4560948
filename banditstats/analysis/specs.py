"""The metrics of an analysis, with their names, roles and directions."""

import dataclasses
import itertools
import re
from collections.abc import Mapping, Sequence
from typing import NamedTuple

from banditstats.analysis.settings import Settings
from banditstats.data.names import split_words
from banditstats.errors import validate_float
from banditstats.metrics.base import Metric
from banditstats.metrics.mean import Mean, is_plain_column
from banditstats.metrics.naming import (
    Guardrails,
    LabeledMetric,
    expand_funnels,
    find_named_metric,
    to_labeled_metrics,
)

_COST_WORD = re.compile(
    r"(err(or)?|exception|crash|fail(ure)?|timeout|defect|bug|incident|outage|downtime"
    r"|latenc(y|ie)|delay|lag|wait|loadtime|ttfb|lcp|ms|millisecond"
    r"|churn|attrition|bounce?|abandon(ment)?|dropout|dropoff|cancel(l|l?ation)?|unsub(scribe?)?|optout|uninstall"
    r"|refund|chargeback|complaint|spam|fraud|cost|cpa|cpc|cac|loss|regret|death|mortality|adverse|relapse?)"
    r"(s|es|d|ed|ing)?(rate|count)?"
)


class MetricSpec(NamedTuple):
    """A metric under its name.

    Attributes:
        name: As it appears in results.
        metric: What is measured.
        sign: −1 if less is better, and otherwise 1.
        is_guardrail: Whether a variant must not make it worse.
        tolerance: The relative loss on a guardrail that must be ruled out.
        is_direction_ambiguous: It is named like a cost, and is in neither `minimize` nor `maximize`.
        noninferiority: The relative loss on the first metric that must be ruled out for an arm to ship.
    """

    name: str
    metric: Metric
    sign: int = 1
    is_guardrail: bool = False
    tolerance: float | None = None
    is_direction_ambiguous: bool = False
    noninferiority: float | None = None


def is_named_like_cost(name: str) -> bool:
    """Return whether a word of `name`, or two adjacent words, usually denote something to minimize."""
    words = split_words(name)
    word_pairs = [first + second for first, second in itertools.pairwise(words)]
    return any(_COST_WORD.fullmatch(word) for word in (*words, *word_pairs))


def resolve_guardrails(
    guardrails: Guardrails | None, rewards: Sequence[LabeledMetric]
) -> list[LabeledMetric]:
    """Return the guardrails with their tolerances. One may name a reward by its label or its call."""
    requested = to_labeled_metrics(list(guardrails) if isinstance(guardrails, Mapping) else guardrails)
    tolerances = [guardrail.tolerance for guardrail in requested]
    if isinstance(guardrails, Mapping):
        tolerances = [
            validate_float(f"The loss tolerated on {name}", loss, at_least=0, below=1)
            for name, loss in guardrails.items()
        ]
    reward_metrics = expand_funnels(rewards)
    resolved = []
    for guardrail, tolerance in zip(requested, tolerances, strict=True):
        is_name = is_plain_column(guardrail.metric) and guardrail.label is None
        reward = find_named_metric(guardrail.metric.columns[0], reward_metrics) if is_name else None
        resolved.append(dataclasses.replace(reward or guardrail, tolerance=tolerance))
    return resolved


def _orient_spec(spec: MetricSpec, directions: Mapping[str, int]) -> MetricSpec:
    if spec.name in directions:
        return spec._replace(sign=directions[spec.name])
    # The denominator of a ratio does not set its direction: revenue per cost is not a cost.
    numerator = spec.metric.inputs[0]
    names = [numerator.column if numerator.event_input else spec.metric.columns[0]]
    if spec.name != str(spec.metric):
        names.append(spec.name)
    return spec._replace(is_direction_ambiguous=any(map(is_named_like_cost, names)))


def build_metric_specs(
    reward_columns: Mapping[str, str],
    rewards: Sequence[LabeledMetric],
    guardrails: Sequence[LabeledMetric],
    settings: Settings,
) -> list[MetricSpec]:
    """Return a spec for each distinct metric. The first one decides.

    Args:
        reward_columns: The log's own spelling of each requested column. Without `rewards`, the first is used.
        rewards: The metrics in `reward`.
        guardrails: From `resolve_guardrails`.
        settings: For `minimize`, `maximize` and `noninferiority`.
    """

    def create_spec(labeled: LabeledMetric) -> MetricSpec:
        metric = labeled.metric
        default_name = reward_columns[metric.columns[0]] if is_plain_column(metric) else str(metric)
        return MetricSpec(labeled.label or default_name, metric)

    requested = expand_funnels(rewards) or [LabeledMetric(Mean(next(iter(reward_columns))))]
    specs = {spec.name: spec for spec in map(create_spec, requested)}
    for guardrail in guardrails:
        new_spec = create_spec(guardrail)
        same_metric = [spec for spec in specs.values() if spec.metric == guardrail.metric]
        spec = specs.get(new_spec.name, same_metric[0] if same_metric else new_spec)
        specs[spec.name] = spec._replace(is_guardrail=True, tolerance=guardrail.tolerance)
    directions = settings.resolve_directions(list(specs))
    first, *further = (_orient_spec(spec, directions) for spec in specs.values())
    return [first._replace(noninferiority=settings.noninferiority), *further]
