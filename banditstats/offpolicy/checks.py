"""Operations on the list of findings that every off-policy result has."""

from collections.abc import Iterable

from banditstats.analysis.checks.findings import Check, NoMissingData


def list_failures(findings: Iterable[Check]) -> list[Check]:
    """Return the findings whose status is "fail"."""
    return [finding for finding in findings if finding.status == "fail"]


def list_missing_data_findings(finding: Check) -> list[Check]:
    """Return the result of the `missing` check as a list, which is empty if every row was used as logged."""
    return [] if finding == NoMissingData(blank_rows=0) else [finding]
