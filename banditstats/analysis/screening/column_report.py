"""The account of every column of the input: its role, or the reason why it needs none."""

import dataclasses
from collections.abc import Mapping, Sequence

from banditstats.analysis.checks.findings import Check, UnexplainedSplit
from banditstats.analysis.screening.findings import PairingUsed, ReadingFinding
from banditstats.analysis.screening.suspects import ExperimentScreening
from banditstats.data.column_roles import InputColumn
from banditstats.data.reading import Reading


@dataclasses.dataclass(frozen=True, slots=True)
class ColumnReport:
    """The columns of one experiment.

    Attributes:
        columns: In the order of the input, with the roles that the caller's options give them.
        screening: The classification of those without a role.
        findings: The result of each further reading, in the order in which they were analysed.
        reading: The cluster or the pairing that was adopted, if any.
    """

    columns: Sequence[InputColumn] = ()
    screening: ExperimentScreening = dataclasses.field(default_factory=ExperimentScreening)
    findings: Sequence[ReadingFinding] = ()
    reading: Reading = dataclasses.field(default_factory=Reading)

    @property
    def checks(self) -> list[ReadingFinding]:
        """The findings that are also health checks: those that warn or fail, and an adopted pairing."""
        return [
            finding
            for finding in self.findings
            if finding.status != "pass" or isinstance(finding, PairingUsed)
        ]

    @property
    def findings_by_column(self) -> Mapping[str, ReadingFinding]:
        """The most severe finding on each column that was analysed under another reading."""
        by_severity = sorted(
            self.findings, key=lambda finding: ("pass", "warn", "fail").index(finding.status)
        )
        return {column: finding for finding in by_severity for column in finding.columns}


def merge_checks(checks: Sequence[Check], added: Sequence[Check]) -> list[Check]:
    """Return `checks` and `added`, with one finding for each check that `added` has.

    A failure stays, unless it is an unexplained split: declaring that split would settle nothing.
    """
    merged = list(checks)
    for finding in added:
        indices = [index for index, check in enumerate(merged) if check.check == finding.check]
        if not indices:
            merged.append(finding)
        elif merged[indices[0]].status != "fail" or isinstance(merged[indices[0]], UnexplainedSplit):
            merged[indices[0]] = finding
    return merged
