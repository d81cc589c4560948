"""Act on one experiment's suspects: adopt clusters and pairs, and test each possible confounder."""

import dataclasses
import functools
from collections.abc import Sequence
from typing import NamedTuple

from banditstats.analysis.screening import findings, outcomes
from banditstats.analysis.screening.outcomes import Outcome
from banditstats.analysis.screening.pairing import should_adopt_pairing
from banditstats.analysis.screening.reanalysis import Reanalyzer
from banditstats.analysis.screening.suspects import (
    ClusterSuspect,
    PairSuspect,
    RowOrderSuspect,
    StratumSuspect,
    Suspect,
    TimeSuspect,
)
from banditstats.data.reading import Reading
from banditstats.data.relation import LogRelation
from banditstats.errors import InputError

_MAX_JOINT_READINGS = 4  # more columns would leave few strata with several arms
# A column that explains most of an effect may be a proxy, or have bins that are too wide to explain the rest.
_MIN_RETAINED_EFFECT = 0.5


class ResolutionConfig(NamedTuple):
    """What all the experiments of a log share.

    Attributes:
        reanalyzer: Analyses the log under a reading.
        time_column: The log's time column, if any.
        needs_unit_sums: Whether the metric is of each unit's sum, and the rows are not yet such sums.
        is_estimate_decisive: Whether the caller reports an estimate and no action, so that a shift fails.
    """

    reanalyzer: Reanalyzer
    time_column: str | None
    needs_unit_sums: bool
    is_estimate_decisive: bool

    @classmethod
    def from_log(
        cls,
        log: LogRelation,
        reanalyzer: Reanalyzer,
        *,
        is_per_unit: bool,
        is_estimate_decisive: bool = False,
    ) -> ResolutionConfig:
        """Return the configuration for `log`. `is_per_unit` is whether the caller passed per="unit"."""
        return cls(
            reanalyzer=reanalyzer,
            time_column=log.schema.timestamp.column if log.schema.timestamp else None,
            needs_unit_sums=is_per_unit and log.join_report is None,
            is_estimate_decisive=is_estimate_decisive,
        )


class Resolution(NamedTuple):
    """The outcome to report, the reading that gives it, and the finding on each other reading."""

    outcome: Outcome
    reading: Reading
    findings: list[findings.ReadingFinding]


def _to_reading(suspect: Suspect, *, needs_unit_sums: bool) -> Reading:
    match suspect:
        case ClusterSuspect():
            return Reading(cluster=suspect.column, sum_units=needs_unit_sums)
        case StratumSuspect() | PairSuspect():
            return Reading(strata=(suspect.column,))
        case TimeSuspect():
            return Reading(time=suspect.column)
        case RowOrderSuspect():
            return Reading(ordered=True)


class _Resolver:
    """The reading that one experiment has adopted so far, and its findings."""

    def __init__(self, config: ResolutionConfig, experiment: str, baseline: Outcome) -> None:
        self._config = config
        self._experiment = experiment
        self.outcome = baseline
        self.reading = Reading()
        self.findings: list[findings.ReadingFinding] = []

    def _analyze_with(self, reading: Reading) -> Outcome | InputError:
        return self._config.reanalyzer.get_outcome(reading.combine(self.reading), self._experiment)

    def _adopt(self, outcome: Outcome, finding: findings.ReadingFinding) -> None:
        self.outcome = outcome
        self.reading = finding.reading.combine(self.reading)
        self.findings.append(finding)

    def can_analyze(self, reading: Reading) -> bool:
        """Return whether adding `reading` is within the limit on passes."""
        return self._config.reanalyzer.can_analyze(reading.combine(self.reading))

    def _report_disagreement(
        self, reading: Reading, results: outcomes.Disagreement, *, is_failure: bool
    ) -> findings.ReadingsDisagree:
        baseline, alternative = results
        if self._config.is_estimate_decisive:
            baseline, alternative = (result._replace(action=None) for result in results)
            is_failure = True
        finding_type = findings.AmbiguousReading if is_failure else findings.ReadingsDisagree
        return finding_type(reading, baseline, alternative, self._config.time_column)

    def _report_unavailable(self, reading: Reading, error: str) -> findings.ReadingFinding:
        """Return the finding on a reading that has no result, and so cannot confirm a decision."""
        baseline = self.outcome.build_result(0, self.outcome.advice.focus_arm)
        finding = self._report_disagreement(
            reading, outcomes.Disagreement(baseline, baseline), is_failure=self.outcome.is_decided
        )
        return dataclasses.replace(finding, alternative=None, error=error)

    def resolve_cluster(self, reading: Reading) -> None:
        """Adopt the cluster-robust variance if it is the larger for any metric."""
        alternative = self._analyze_with(reading)
        if isinstance(alternative, InputError):
            self.findings.append(self._report_unavailable(reading, str(alternative)))
            return
        design = alternative.source.batch.analysis.source.design
        if design.units is not None and not design.is_by_unit:
            # All rows contradict the screen's sample: many values have several arms, so they are strata.
            self.resolve_confounder(Reading(strata=reading.columns))
            return
        width_ratios = outcomes.compute_width_ratios(self.outcome, alternative)
        if max(width_ratios) <= 1:
            self.findings.append(findings.ClusteringNotNeeded(reading))
            return
        width_ratio = width_ratios[0]
        for index, finding in enumerate(self.findings):
            if isinstance(finding, findings.ClusteringUsed):
                width_ratio *= finding.width_ratio
                self.findings[index] = findings.ClusteringNotNeeded(finding.reading)
        self._adopt(alternative, findings.ClusteringUsed(reading, width_ratio))

    def resolve_pairing(self, reading: Reading) -> None:
        """Adopt the first pairing that narrows the interval, if its blocks cannot be an effect of the arm."""
        if not (self.reading.columns or self._config.is_estimate_decisive):
            alternative = self._analyze_with(reading)
            if not isinstance(alternative, InputError) and should_adopt_pairing(self.outcome, alternative):
                self._adopt(alternative, findings.PairingUsed(reading))
                return
        if reading.strata != (self._config.time_column,):  # the time keeps its own role
            self.findings.append(findings.PairingNotUsed(reading))

    def _compare_with(self, reading: Reading) -> findings.ReadingFinding:
        alternative = self._analyze_with(reading)
        if isinstance(alternative, InputError):
            return self._report_unavailable(reading, str(alternative))
        if self.outcome.has_estimate and not alternative.has_estimate:
            return self._report_unavailable(reading, "")
        if change := outcomes.find_action_change(self.outcome, alternative):
            return self._report_disagreement(reading, change, is_failure=True)
        if shift := outcomes.find_estimate_shift(self.outcome, alternative):
            is_mostly_explained = self.outcome.is_decided and shift.retained_proportion < _MIN_RETAINED_EFFECT
            return self._report_disagreement(reading, shift, is_failure=is_mostly_explained)
        return findings.SameAction(reading)

    def resolve_confounder(self, reading: Reading) -> None:
        """Record whether the action is the same within the strata or the times of `reading`."""
        self.findings.append(self._compare_with(reading))

    def resolve_jointly(self) -> None:
        """Record a disagreement that arises only when the strongest confounders are combined."""
        readings = [
            finding.reading
            for finding in self.findings
            if isinstance(finding, findings.SameAction | findings.ReadingsDisagree)
            and not finding.reading.cluster
        ]
        if len(readings) < 2 or any(finding.status == "fail" for finding in self.findings):
            return
        joint_reading = functools.reduce(Reading.combine, readings[:_MAX_JOINT_READINGS])
        if not self.can_analyze(joint_reading):
            return
        finding = self._compare_with(joint_reading)
        # A joint reading without a result shows only that its strata are too small.
        if isinstance(finding, findings.ReadingsDisagree) and finding.alternative is not None:
            self.findings.append(finding)


def resolve_suspects(
    config: ResolutionConfig, experiment: str, baseline: Outcome, suspects: Sequence[Suspect]
) -> Resolution:
    """Return the outcome of `experiment` after the reading of each of `suspects` has been analysed."""
    if not suspects:
        return Resolution(baseline, Reading(), [])
    resolver = _Resolver(config, experiment, baseline)
    skipped = Reading()
    # Confounders come last, so that they are tested against the result that is reported.
    for suspect in sorted(
        suspects, key=lambda suspect: not isinstance(suspect, ClusterSuspect | PairSuspect)
    ):
        reading = _to_reading(suspect, needs_unit_sums=config.needs_unit_sums)
        if not resolver.can_analyze(reading):
            skipped = skipped.combine(Reading(strata=reading.columns, ordered=reading.ordered))
        elif isinstance(suspect, ClusterSuspect):
            resolver.resolve_cluster(reading)
        elif isinstance(suspect, PairSuspect):
            resolver.resolve_pairing(reading)
        else:
            resolver.resolve_confounder(reading)
    resolver.resolve_jointly()
    if skipped != Reading():
        resolver.findings.append(findings.ReadingsSkipped(skipped))
    return Resolution(resolver.outcome, resolver.reading, resolver.findings)
