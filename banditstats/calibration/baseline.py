"""The log that is copied: its rows, its own analysis, and the roles that the analysis of a copy may use."""

import dataclasses
import logging
from collections.abc import Sequence
from concurrent.futures import Executor
from typing import NamedTuple

from banditstats.analysis.batch import BatchAnalysis
from banditstats.analysis.checks.findings import Check
from banditstats.analysis.experiment import ExperimentResult, extract_experiment
from banditstats.analysis.pipeline import ScannedLog
from banditstats.analysis.request import AnalysisRequest
from banditstats.analysis.screening.findings import ReadingsDisagree
from banditstats.analysis.screening.log_screen import analyze_screened_log
from banditstats.data.aggregation.passes import LogProfile
from banditstats.data.aggregation.time_encoding import TimeEncoding
from banditstats.data.copies import LogRows, fetch_rows
from banditstats.data.loader import OpenLog, open_log
from banditstats.data.options import LogOptions
from banditstats.data.provenance import Provenance
from banditstats.data.relation import LogRelation
from banditstats.data.schema.fields import Field, Schema
from banditstats.data.sources.data_source import DataSource
from banditstats.data.trials import MAX_ROWS
from banditstats.errors import InputError

logger = logging.getLogger(__name__)

_HIDING_OPTIONS = ("time", "unit", "propensity", "ignore")


class LoggedData(NamedTuple):
    """A log in memory.

    Attributes:
        rows: With every column that describes the randomization.
        schema: Of `rows`.
        experiment: The analysis of the log with that schema.
        time_encoding: Of the column `instant`.
    """

    rows: LogRows
    schema: Schema
    experiment: ExperimentResult
    time_encoding: TimeEncoding


class Baseline(NamedTuple):
    """A log, and how `analyze` treats it under the caller's options.

    Attributes:
        data: What is copied.
        analyzed_log: Has the roles of the analysis, with any cluster or pairs that it found. It is closed.
        request: The metrics and the settings of that analysis.
        unresolved_checks: Those that it fails, and the columns on which its result depends.
        origin: Where the log came from.
        ignored_columns: Those that have a role in `data`, and none in the analysis.
    """

    data: LoggedData
    analyzed_log: LogRelation
    request: AnalysisRequest
    unresolved_checks: Sequence[Check]
    origin: Provenance
    ignored_columns: Sequence[str] = ()


def _analyze_open_log(
    opened: OpenLog[ScannedLog], request: AnalysisRequest
) -> tuple[BatchAnalysis, LogProfile]:
    """Return the analysis, and the first pass with the roles that the screen of the columns adopted."""
    profile = opened.first_pass_result.profile
    row_count = profile.experiments.row_counts.sum()
    if row_count > MAX_ROWS:
        raise InputError(
            f"{opened.relation.name} has {row_count:,} rows, and the limit of A/A tests is {MAX_ROWS:,}."
            " Select a part with where."
        )
    for column, matched in opened.relation.matched_events.items():
        if matched.reduction == "values":
            raise InputError(
                f"A/A tests copy one value for each unit, and {column} has one for each event. Use"
                ' Quantile(..., per="unit"), or a log that has the arm in the row of each event, with unit.'
            )
    [batch] = analyze_screened_log(opened, request.scan, request.settings)
    [report] = batch.analysis.column_reports
    # Other readings may have been analysed, and each replaces the table of a join.
    if report.findings or opened.relation.join_report:
        profile = opened.reader.read(request.scan, report.reading).first_pass_result.profile
    return batch.analysis, profile


def _load_data(
    analysis: BatchAnalysis, profile: LogProfile, analysis_unit: Field | None = None
) -> LoggedData:
    log = profile.log.source
    experiment = extract_experiment(analysis, 0)
    rows = fetch_rows(log, experiment.arms, analysis_unit)
    return LoggedData(rows, log.schema, experiment, profile.time_binning.encoding)


def _read_as_requested(source: DataSource, request: AnalysisRequest, executor: Executor | None) -> Baseline:
    with open_log(source, request.options, request.scan, executor) as opened:
        analysis, profile = _analyze_open_log(opened, request)
        data = _load_data(analysis, profile)
    log = profile.log.source
    if profile.experiments.has_unique_units and analysis.settings.per != "unit":
        # Without the unit the analysis is the same, and no copy has to prove that the ids are unique.
        log = dataclasses.replace(log, schema=dataclasses.replace(log.schema, unit=None))
    return Baseline(
        data=data,
        analyzed_log=log,
        request=request._replace(settings=analysis.settings),
        unresolved_checks=[
            check
            for check in analysis.checks[0]
            if check.status == "fail" or isinstance(check, ReadingsDisagree)
        ],
        origin=profile.report.provenance,
    )


def _restore_hidden_columns(options: LogOptions) -> LogOptions:
    """Return `options` without those that hide a column of the randomization."""
    return dataclasses.replace(
        options,
        time=options.time if options.ordered else options.time or None,
        unit=options.unit or None,
        propensity=options.propensity or None,
        ignore=(),
    )


def _add_hidden_columns(
    source: DataSource, request: AnalysisRequest, baseline: Baseline, executor: Executor | None
) -> Baseline:
    """Return `baseline` with the rows under `request`, if they have its columns and further ones."""
    analyzed_log = baseline.analyzed_log
    known_fields = baseline.data.schema.fields
    with open_log(source, request.options, request.scan, executor) as opened:
        analysis, profile = _analyze_open_log(opened, request)
        log = profile.log.source
        hidden_columns = [field.column for field in log.schema.fields if field not in known_fields]
        has_known_fields = all(field in log.schema.fields for field in known_fields if field.alias != "unit")
        if not (hidden_columns and has_known_fields and log.join_report == analyzed_log.join_report):
            return baseline
        analysis_unit = None if analyzed_log.schema.unit == log.schema.unit else analyzed_log.schema.unit
        data = _load_data(analysis, profile, analysis_unit)
    return baseline._replace(data=data, ignored_columns=hidden_columns)


def read_baseline(source: DataSource, request: AnalysisRequest, executor: Executor | None) -> Baseline:
    """Return the log's rows and analysis.

    `ignore`, `unit=False` and their like change the analysis, not how the log was randomized. So a log with
    such options is read a second time without them, unless that fails, as it does for a pipe.
    """
    if request.options.trigger is not None:  # only the units that are compared are copied
        request = request._replace(options=dataclasses.replace(request.options, matured_only=True))
    baseline = _read_as_requested(source, request, executor)
    full_options = _restore_hidden_columns(request.options)
    if all(getattr(full_options, name) == getattr(request.options, name) for name in _HIDING_OPTIONS):
        return baseline
    try:
        return _add_hidden_columns(source, request._replace(options=full_options), baseline, executor)
    except InputError as error:
        logger.info("The columns that the options hide cannot be read: %s", error)
        return baseline
