"""The column screen of `analyze`, for the calls that estimate a policy's value and take no action."""

from collections.abc import Callable
from typing import NamedTuple

from banditstats.analysis.checks.findings import Check
from banditstats.analysis.checks.row_filter import list_filter_findings
from banditstats.analysis.event_checks import check_events, has_unequal_observation
from banditstats.analysis.pipeline import ScannedLog, analyze_log, scan_log
from banditstats.analysis.screening.classification import screen_columns
from banditstats.analysis.screening.column_report import ColumnReport
from banditstats.analysis.screening.reanalysis import Reanalyzer
from banditstats.analysis.screening.resolution import ResolutionConfig, resolve_suspects
from banditstats.analysis.settings import Settings, Split
from banditstats.analysis.summary import LogSummary
from banditstats.data.loader import OpenLog
from banditstats.data.reading import Reading
from banditstats.data.relation import LogRelation
from banditstats.offpolicy.logging_policy import remove_covariates


class ScreenedLog[T](NamedTuple):
    """An open log under the reading that the screen adopted.

    Attributes:
        opened: The log.
        column_report: The account of its columns.
        checks: The findings on the option `where` and on the columns.
        event_checks: The findings on the event join, if there was one.
    """

    opened: OpenLog[T]
    column_report: ColumnReport
    checks: list[Check]
    event_checks: list[Check]


def screen_log[T](
    opened: OpenLog[T],
    first_pass: Callable[[LogRelation], T],
    summary: LogSummary | None,
    split: Split,
    *,
    is_per_unit: bool = False,
) -> ScreenedLog[T]:
    """Screen the columns of `opened`, and read it again if one of them is a cluster.

    Args:
        opened: The log.
        first_pass: The function that `opened` was opened with.
        summary: The log's analysis, if `first_pass` made one. Otherwise only a suspect causes one.
        split: The option of that name.
        is_per_unit: Whether the caller sums each unit's rows.
    """
    log = opened.relation
    settings = Settings(split=split, per="row")

    def scan(relation: LogRelation) -> ScannedLog:
        return scan_log(remove_covariates(relation), [], [], settings)

    batch = summary.batch if summary else None
    if batch is None and has_unequal_observation(log.join_report):
        [batch] = analyze_log(scan(log), settings)
    event_checks = check_events(log.join_report, batch.analysis.checks[0] if batch else ())
    screening = screen_columns(log, [summary.batch.analysis.source.design] if summary else [])[""]
    columns = [
        column._replace(role="context") if column.role == "covariates" else column
        for column in opened.reader.list_columns(log)
    ]
    filter_checks = list_filter_findings(log.filter_report, settings)
    if not screening.suspects:
        return ScreenedLog(opened, ColumnReport(columns, screening), filter_checks, event_checks)
    if summary is None:
        baseline = analyze_log(opened.reader.read(scan, Reading()).first_pass_result, settings)
    else:
        baseline = [summary.batch]
    reanalyzer = Reanalyzer(opened.reader, scan, settings, baseline)
    config = ResolutionConfig.from_log(log, reanalyzer, is_per_unit=is_per_unit, is_estimate_decisive=True)
    resolution = resolve_suspects(config, "", reanalyzer.baseline[""], screening.suspects)
    if resolution.reading != Reading():
        opened = opened.reader.read(first_pass, resolution.reading)
    report = ColumnReport(columns, screening, resolution.findings, resolution.reading)
    return ScreenedLog(opened, report, [*filter_checks, *report.checks], event_checks)
