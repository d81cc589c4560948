"""The table `.column_checks`, and its summaries for the terminal and for reports."""

from collections import defaultdict
from typing import NamedTuple

from banditstats import formatting as fmt
from banditstats.analysis.screening import findings
from banditstats.analysis.screening.column_report import ColumnReport
from banditstats.analysis.screening.messages import format_finding
from banditstats.analysis.screening.suspects import ClearanceReason, Cleared
from banditstats.data.column_roles import InputColumn
from banditstats.results import Columns, TextTable

_UNUSED = "unused"
_MAX_NAMES_PER_ROW = 12
_CLEARANCE_TEXTS: dict[ClearanceReason, str] = {
    "ignored": "Not screened, as ignore asks.",
    "unreadable": "Not screened: nested, ambiguously named or not decodable.",
    "constant": "Has one value, or none.",
    "unique_id": "No value occurs in several trials.",
    "arm_label": "Has one value for each arm.",
    "nested_in_arm": "Each value lies in one arm, and their rewards differ only by chance.",
    "arm_specific": "Empty or zero throughout the control.",
    "arm_state": "A running count or estimate of each arm.",
    "logged_propensity": "The probability of the row's arm given another column, which was tested.",
    "independent": "Not associated with the arm.",
    "follows_reward": "Associated with the arm only through the reward.",
    "reward_precondition": "An earlier step of the funnel: the reward is 0 wherever it is.",
    "unrelated_to_reward": "Associated with the arm, but not with the reward.",
    "weak_association": "Too weakly associated with the arm to be a confounder.",
    "further_total": "A further total of each row.",
    "propensity_weighted": "The propensities account for it.",
}


class ColumnRow(NamedTuple):
    """A row of `.column_checks`."""

    column: str
    role: str
    finding: str


def _get_role(column: InputColumn, cleared: Cleared | None, finding: findings.ReadingFinding | None) -> str:
    if column.role is not None:
        return column.role
    if isinstance(finding, findings.ClusteringUsed):
        return "cluster"
    if isinstance(finding, findings.PairingUsed):
        return "strata"
    return "ignored" if cleared == Cleared("ignored") else _UNUSED


def _describe_column(
    column: InputColumn, cleared: Cleared | None, finding: findings.ReadingFinding | None
) -> str:
    if finding is not None:
        return format_finding(finding)
    if column.role is not None:
        return "In use."
    if cleared is not None:
        return _CLEARANCE_TEXTS[cleared.reason]
    return "Not screened: it describes the events." if column.is_of_events else "Not screened."


def list_column_rows(report: ColumnReport) -> list[ColumnRow]:
    """Return a row for each column of the input."""
    findings_by_column = report.findings_by_column
    rows = []
    for column in report.columns:
        classification = report.screening.findings.get(column.name)
        cleared = classification if isinstance(classification, Cleared) else None
        finding = findings_by_column.get(column.name)
        role = _get_role(column, cleared, finding)
        rows.append(ColumnRow(column.name, role, _describe_column(column, cleared, finding)))
    return rows


def build_column_checks(report: ColumnReport) -> Columns:
    """Return the columns column, role and finding, with a row for each column of the input."""
    rows = list_column_rows(report)
    return {name: [getattr(row, name) for row in rows] for name in ColumnRow._fields}


def format_column_table(report: ColumnReport) -> TextTable | None:
    """Return a row for each distinct finding on columns without a role, or None if all have one."""
    names_by_finding = defaultdict(list)
    findings_by_column = report.findings_by_column
    for column, row in zip(report.columns, list_column_rows(report), strict=True):
        finding = findings_by_column.get(column.name)
        if finding is not None and finding.status != "pass":
            names_by_finding[f"See the check on {finding.check}."].append(column.name)
        elif column.role is None:
            names_by_finding[row.finding].append(column.name or "(no name)")
    rows = [[fmt.format_list(names, _MAX_NAMES_PER_ROW), text] for text, names in names_by_finding.items()]
    return TextTable("Other columns", ["Columns", "Finding"], rows, text_columns=(0, 1)) if rows else None


def format_column_summary(report: ColumnReport) -> str:
    """Return one line on the columns without a role, which is empty if all have one."""
    rows = list_column_rows(report)
    other_count = sum(column.role is None for column in report.columns)
    if not other_count:
        return ""
    notable = {column for column, finding in report.findings_by_column.items() if finding.status != "pass"}
    notes = [f"{row.column} is read as the cluster" for row in rows if row.role == "cluster"]
    for finding in report.findings:
        if isinstance(finding, findings.PairingUsed):
            notes.append(f"arms are paired by {fmt.format_list(finding.reading.columns)}")
    if open_columns := [row.column for row in rows if row.column in notable and row.role != "cluster"]:
        notes.append(f"the result may depend on {fmt.format_list(open_columns)}")
    outcome = "; ".join(notes) or "no finding"
    return f"Screen of {fmt.format_count(other_count, 'other column')}: {outcome} (see column_checks)."
