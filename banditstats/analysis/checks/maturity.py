"""The check on units whose window is still open, which each metric leaves out by itself."""

import dataclasses
from collections import defaultdict
from collections.abc import Mapping, Sequence
from typing import NamedTuple

import numpy as np

from banditstats import formatting as fmt
from banditstats.analysis.checks.findings import Check
from banditstats.analysis.checks.messages import format_check, summarize_check
from banditstats.analysis.messages.times import format_time
from banditstats.analysis.ranking import find_low_count_arms
from banditstats.analysis.specs import MetricSpec
from banditstats.data.aggregation.statistics import ExperimentProfile
from banditstats.data.events.report import JoinReport

# Leaving out a quarter of the units widens an interval by 15%.
_MAX_PENDING_PROPORTION = 0.25
# These checks are of the first metric's values, and would report their absence as a defect of the log.
_CHECKS_OF_VALUES = ("drift", "events")


class MetricMaturity(NamedTuple):
    """The units of one experiment, on one metric that has a window.

    Attributes:
        matured_count: Units whose window has closed.
        pending_count: Units whose window is open.
        is_comparable: False if some arm has too few matured units, and has pending ones.
        last_maturity: When the log's last window closes, as text. Empty without pending units.
        is_deciding: Whether it is the first metric or a guardrail.
    """

    matured_count: int
    pending_count: int
    is_comparable: bool
    last_maturity: str
    is_deciding: bool = True

    @property
    def unit_count(self) -> int:
        """The matured and the pending units."""
        return self.matured_count + self.pending_count


@dataclasses.dataclass(frozen=True)
class Maturity(Check, check="maturity", status="pass"):
    """Every window has closed. The subclasses are the findings with pending units.

    Attributes:
        metrics: By name, each metric that has a window.
        observation_end: As text.
        has_as_of: Whether `observation_end` is the option `as_of`, and not the time of the last event.
    """

    metrics: Mapping[str, MetricMaturity]
    observation_end: str
    has_as_of: bool

    @property
    def delays_decision(self) -> bool:
        """Whether the first metric or a guardrail has pending units."""
        return any(metric.is_deciding and metric.pending_count for metric in self.metrics.values())


class FewPendingUnits(Maturity, check="maturity", status="pass"):
    """Every metric has most of its units."""

    reports_exclusions = True


class ManyPendingUnits(Maturity, check="maturity", status="warn"):
    """Some metric leaves out a large proportion of its units."""


class FirstMetricPending(Maturity, check="maturity", status="warn"):
    """Some arm has too few matured units on the first metric."""

    blocks_decision = True


def _format_counts(names: list[str], maturity: MetricMaturity) -> str:
    units = fmt.format_count(maturity.unit_count, "unit")
    opening = f"On {fmt.format_list(names)}, {maturity.matured_count:,} of {units} have matured"
    if maturity.matured_count and not maturity.is_comparable:
        opening += ", too few in some arm"
    return f"{opening}; the rest will by {maturity.last_maturity}."


def _format_pending_metrics(metrics: Mapping[str, MetricMaturity]) -> str:
    """Return a sentence for each set of metrics that have the same pending units."""
    names_by_maturity = defaultdict(list)
    for name, maturity in metrics.items():
        if maturity.pending_count:
            names_by_maturity[maturity._replace(is_deciding=True)].append(name)
    return " ".join(_format_counts(names, maturity) for maturity, names in names_by_maturity.items())


@summarize_check.register
def _summarize_maturity(check: Maturity) -> str:
    """Return the counts of two deciding metrics at most: the first, and that with most pending units."""
    deciding = {name: maturity for name, maturity in check.metrics.items() if maturity.is_deciding}
    names = (next(iter(deciding)), max(deciding, key=lambda name: deciding[name].pending_count))
    return _format_pending_metrics({name: deciding[name] for name in names})


@format_check.register
def _format_maturity(check: Maturity) -> str:
    counts = _format_pending_metrics(check.metrics)
    if not counts:
        return f"Every unit's window had closed by {check.observation_end}."
    text = f"{counts} A metric leaves a unit out until its window has closed."
    if check.has_as_of or isinstance(check, FewPendingUnits):
        return text
    return (
        f"{text} The events end on {check.observation_end}: if they are complete up to a later time, as after"
        " a finished campaign, give that time with as_of."
    )


def _summarize_metric(
    spec: MetricSpec, profile: ExperimentProfile, report: JoinReport, *, is_deciding: bool
) -> list[MetricMaturity] | None:
    """Return each experiment's units on one metric, or None if it has no window after assignment."""
    inputs = {
        column: maturity
        for column in (metric_input.column for metric_input in spec.metric.inputs)
        if (maturity := report.inputs.get(column)) and maturity.window and maturity.window.end > 0
    }
    if not inputs:
        return None
    statistics = profile.statistics
    matured = statistics.sum_by_arm(statistics.metrics[spec.metric.inputs].moments.weight)
    pending = np.zeros_like(matured)
    for column in inputs.keys() & profile.pending_counts.keys():
        pending = np.maximum(pending, statistics.sum_by_arm(profile.pending_counts[column]))
    is_underrepresented = find_low_count_arms(matured) & ~find_low_count_arms(matured + pending)
    is_waiting = (pending > 0) & ((matured == 0) | is_underrepresented)
    closing_times = [
        maturity.last_maturity_time for maturity in inputs.values() if maturity.last_maturity_time is not None
    ]
    last_maturity = format_time(max(closing_times), is_dated=report.is_dated) if closing_times else ""
    return [
        MetricMaturity(
            int(matured_count), int(pending_count), not has_waiting_arm, last_maturity, is_deciding
        )
        for matured_count, pending_count, has_waiting_arm in zip(
            matured.sum(axis=1), pending.sum(axis=1), is_waiting.any(axis=1), strict=True
        )
    ]


def _choose_finding(metrics: Mapping[str, MetricMaturity], first_name: str) -> type[Maturity]:
    if first_name in metrics and not metrics[first_name].is_comparable:
        return FirstMetricPending
    if any(metric.pending_count > _MAX_PENDING_PROPORTION * metric.unit_count for metric in metrics.values()):
        return ManyPendingUnits
    return FewPendingUnits if any(metric.pending_count for metric in metrics.values()) else Maturity


def check_maturity(
    specs: Sequence[MetricSpec], profile: ExperimentProfile, report: JoinReport | None
) -> list[Maturity | None]:
    """Return each experiment's finding, or None for each if no metric has a window."""
    no_findings: list[Maturity | None] = [None] * len(profile.statistics.groups)
    if report is None or report.observation_end is None:
        return no_findings
    summaries = {}
    for spec in specs:
        is_deciding = spec is specs[0] or spec.is_guardrail
        if summary := _summarize_metric(spec, profile, report, is_deciding=is_deciding):
            summaries[spec.name] = summary
    observation_end = format_time(report.observation_end, is_dated=report.is_dated)
    checks: list[Maturity | None] = []
    for experiment_summaries in zip(*summaries.values(), strict=True):
        metrics = dict(zip(summaries, experiment_summaries, strict=True))
        checks.append(_choose_finding(metrics, specs[0].name)(metrics, observation_end, report.has_as_of))
    return checks or no_findings


def count_pending_units(checks: Sequence[Check], metric_name: str) -> int:
    """Return the units whose window on one metric is open, according to one experiment's `checks`."""
    return sum(
        check.metrics[metric_name].pending_count
        for check in checks
        if isinstance(check, Maturity) and metric_name in check.metrics
    )


def drop_premature_checks(checks: list[Check]) -> list[Check]:
    """Return one experiment's `checks`, without those that need a first metric that is still pending."""
    if not any(isinstance(check, FirstMetricPending) for check in checks):
        return checks
    return [check for check in checks if check.check not in _CHECKS_OF_VALUES]
