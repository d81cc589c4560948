"""`analyze`: validate the options, open the log, and analyse each experiment in it."""

import dataclasses
import datetime
from collections.abc import Mapping, Sequence
from concurrent.futures import Executor
from typing import Literal, Unpack, overload

from banditstats.analysis.overlaps import analyze_overlaps
from banditstats.analysis.pipeline import AnalyzedBatch
from banditstats.analysis.portfolio import Experiments
from banditstats.analysis.request import AnalysisKeywords, build_request
from banditstats.analysis.result import Analysis
from banditstats.analysis.screening.log_screen import analyze_screened_log
from banditstats.analysis.settings import Label, Split
from banditstats.analysis.tables.grouped import BatchTables
from banditstats.data.loader import open_log
from banditstats.data.options import ColumnChoice, EventSources, Timestamp
from banditstats.data.sources.data_source import DataSource
from banditstats.errors import InputError
from banditstats.metrics.covariates import Covariates
from banditstats.metrics.naming import Guardrails, MetricChoice, Rewards
from banditstats.metrics.windows import WindowChoice


def build_results(batches: Sequence[AnalyzedBatch], given_options: Mapping[str, object]) -> Experiments:
    """Return the result of every experiment in `batches`, in the order of the log's groups."""
    batch_tables = [BatchTables(batch) for batch in batches]
    analyses = {}
    for tables in batch_tables:
        design = tables.batch.analysis.source.design
        for index, (log_index, group) in enumerate(
            zip(design.group_indices.tolist(), design.rows.groups, strict=True)
        ):
            analyses[log_index] = (group.experiment, Analysis(tables, index, given_options))
    return Experiments(
        dict(analyses[log_index] for log_index in sorted(analyses)), given_options, batch_tables
    )


@overload
def analyze(log: DataSource, *, experiment: None = None, **options: Unpack[AnalysisKeywords]) -> Analysis: ...
@overload
def analyze(log: DataSource, *, experiment: str, **options: Unpack[AnalysisKeywords]) -> Experiments: ...
def analyze(
    log: DataSource,
    *,
    arm: str | None = None,
    reward: Rewards | None = None,
    covariates: Covariates | None = None,
    ignore: str | Sequence[str] | None = None,
    time: ColumnChoice = None,
    propensity: ColumnChoice = None,
    unit: ColumnChoice = None,
    count: ColumnChoice = None,
    cumulative: bool | None = None,
    mean: str | None = None,
    sd: str | None = None,
    variance: str | None = None,
    event: str | None = None,
    events: EventSources | None = None,
    window: WindowChoice | None = None,
    as_of: Timestamp | None = None,
    trigger: str | None = None,
    washout: str | float | datetime.timedelta | None = None,
    strata: str | Sequence[str] | None = None,
    weights: str | None = None,
    where: str | None = None,
    by: str | Sequence[str] | None = None,
    experiment: str | None = None,
    control: Label | None = None,
    split: Split = None,
    per: Literal["row", "unit"] | None = None,
    margin: float | None = None,
    noninferiority: float | None = None,
    prior: tuple[float, float] | None = None,
    guardrails: Guardrails | None = None,
    lift_prior: tuple[float, float] | None = None,
    monitoring: bool | int = False,
    ordered: bool = False,
    minimize: bool | MetricChoice | Sequence[MetricChoice] = False,
    maximize: bool | MetricChoice | Sequence[MetricChoice] = False,
    missing: str | None = None,
    labels: Mapping[str, str | None] | None = None,
    decimal: str | None = None,
    dayfirst: bool | None = None,
    encoding: str | None = None,
    sheet: str | Sequence[str] | None = None,
    table: str | None = None,
    confidence_level: float = 0.95,
    executor: Executor | None = None,
) -> Analysis | Experiments:
    """Find which arm of a logged experiment is best, however its traffic was allocated.

    Columns with usual names are found without being named; `False` ignores one.

    Args:
        log: A path, a glob, a folder, a list of those; a pandas, polars, Arrow, DuckDB or Ibis table; or a
            dict of arm to successes and trials.
        arm: The column of arm labels.
        reward: A column or a `Metric`, a list of those, or a dict of label to one. The first decides.
        covariates: Columns known before assignment, which narrow the intervals; or metrics of earlier
            events, such as `Mean("revenue", window="-14d")`.
        ignore: Columns that the arm itself changes, so that they are not screened as confounders.
        time: A column of dates or step numbers.
        propensity: The probability with which the row's arm was chosen, or an array of every arm's.
        unit: Whose rows belong together, such as a returning user or a store.
        count: Each row stands for this many trials, and `reward` holds their successes.
        cumulative: Those counts are running totals.
        mean: With `count`, the column of each row's mean reward, in place of `reward`.
        sd: The standard deviation within such a row.
        variance: The same as a variance.
        event: The column that says what happened. A reward may name one of its values.
        events: A second table, whose rows are summed for each unit of the log from its assignment on;
            or a dict of name to table, in which a metric selects one with `table`.
        window: How long after its assignment a unit's events count, such as "7d"; or a pair (start, end).
            It applies to each metric without a window of its own.
        as_of: When observation ended, as a date, a time or a step. Later rows are counted and left out.
        trigger: An event. Only the units that had it are analysed, each from that event on.
        washout: In a switchback, how long after each switch to leave out, such as "10m".
        strata: Columns within whose values the arms are compared: regions, blocks or pairs.
        weights: A column of sampling weights: how many trials of the population each trial stands for.
        where: An SQL condition on the columns, such as "platform = 'ios'". Other rows are only counted.
        by: Columns to compare arms within, each by itself. A number with many values is cut into five bins.
        experiment: A column that separates unrelated experiments.
        control: By default an arm with a name such as control or old, else the first in natural order.
        split: The planned fixed allocation: "equal", a dict of arm to weight, or "fixed" for shares that
            you do not state.
        per: With a unit that has several rows: "row" averages the rows, and "unit" sums each unit's first.
        margin: The largest difference that does not matter, in the reward's units.
        noninferiority: Ship if a relative loss of this size on the first metric is ruled out.
        prior: The two parameters of a Beta prior for 0/1 rewards.
        guardrails: Metrics that must not get clearly worse; or a dict of metric to the relative loss that is
            tolerated, and must be ruled out.
        lift_prior: From `fit_prior`, or a mean and an sd. It corrects the first metric's lift for luck.
        monitoring: Results are looked at while the experiment runs, so use intervals valid at every look.
            The planned number of trials in all keeps far more power than True, which has no planned end.
        ordered: The rows are in time order although no column says so.
        minimize: Less is better: True for every reward, or some of them, by name or as metrics.
        maximize: More is better, in the same form. It is the default, but a metric that is named like a
            cost (errors, latency, churn) decides nothing until one of the two names it.
        missing: "drop" leaves out rows with an empty reward; "zero" reads them as 0.
        labels: Arm labels to rename, or with None to leave out.
        decimal: The decimal mark, where the file does not settle it.
        dayfirst: Whether 01/02/2026 is the first of February, where the file does not settle it.
        encoding: Of a delimited file that is not UTF-8.
        sheet: Of a workbook with several; or a list, in which each may be an arm.
        table: Of a DuckDB or SQLite file, or the object of an R file.
        confidence_level: Of all intervals.
        executor: Any `concurrent.futures` executor, to read the files on.

    Returns:
        An `Analysis`, or with `experiment` an `Experiments`.

    Raises:
        InputError: If an option is invalid, or the log cannot be read or is ambiguous. The message names the
            file, row and column where there is one, and `cure` has options that get past it.

    Examples:
        >>> import banditstats as bs
        >>> result = bs.analyze({"control": (120, 1000), "new": (165, 1000)})
        >>> print(result.recommendation.text)
        Ship new. Against control it raises conversion by 38% (95% interval +11% to +71%).
    """
    keywords = dict(locals())  # the parameters, so that each option is listed only in the signature
    del keywords["log"]
    request = build_request(keywords)
    with open_log(log, request.options, request.scan, executor) as opened:
        batches = analyze_screened_log(opened, request.scan, request.settings)
        overlaps = analyze_overlaps(opened.first_pass_result, request.settings)
    results = build_results(batches, request.given_options)
    if experiment is not None:
        return dataclasses.replace(results, _overlaps=overlaps)
    metrics = batches[0].analysis.metrics
    if prior is not None and not any(effects.is_binary for effects in metrics):
        raise InputError(
            f"prior is a Beta prior for 0/1 rewards, but {metrics[0].name!r} has other values. Leave it out."
        )
    return results.experiments[""]
