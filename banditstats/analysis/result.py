"""The result of `analyze` for one experiment."""

import dataclasses
from collections.abc import Mapping
from functools import cached_property

lazy import pandas as pd

from banditstats.analysis.batch import BatchAnalysis
from banditstats.analysis.checks.allocation import Method
from banditstats.analysis.checks.messages import list_warnings
from banditstats.analysis.experiment import ExperimentResult, extract_experiment
from banditstats.analysis.messages import design as design_messages
from banditstats.analysis.messages import recommendation as recommendation_messages
from banditstats.analysis.messages.dilution import build_dilution_columns, format_dilution_table
from banditstats.analysis.messages.pooling import format_pooling_bias
from banditstats.analysis.messages.segments import format_heterogeneity, format_segment_table
from banditstats.analysis.messages.tables import (
    format_arm_table,
    format_comparison_table,
)
from banditstats.analysis.messages.verdict import format_verdict
from banditstats.analysis.recommendation import Action
from banditstats.analysis.regret import Regret, estimate_regret
from banditstats.analysis.screening.column_table import build_column_checks, format_column_summary
from banditstats.analysis.tables.effects import build_arm_table, build_check_table, build_comparison_table
from banditstats.analysis.tables.exposure import build_exposure_table
from banditstats.analysis.tables.grouped import BatchTables, TableBuilder
from banditstats.analysis.tables.next_allocation import build_allocation_table
from banditstats.analysis.tables.segments import build_segment_table
from banditstats.analysis.tables.timeline import build_timeline_table
from banditstats.analysis.time_windows import MAX_WINDOWS, build_traffic_columns, summarize_windows
from banditstats.analysis.verdicts import Winner, get_additional_trials
from banditstats.data.provenance import Provenance
from banditstats.results import Columns, Result, TextTable, build_dataframe, table_property

_TREND_WINDOWS = 10


@dataclasses.dataclass(frozen=True)
class Recommendation:
    """What to do. `arm` is the one to ship, or the control if that is to be kept."""

    action: Action
    arm: str | None
    text: str


@dataclasses.dataclass(frozen=True)
class Verdict:
    """`status` is winner, undecided, equivalent, noninferior or untrustworthy; `arm` is any winner.

    `more_trials` is roughly how many more an undecided experiment needs, if the observed difference is true.
    """

    status: str
    arm: str | None
    text: str
    more_trials: int | None = None


@dataclasses.dataclass(frozen=True)
class Design:
    """How traffic was allocated and arms were compared."""

    allocation: str  # fixed or adaptive
    method: Method
    text: str
    advice: str  # what to log next time


@dataclasses.dataclass(frozen=True, repr=False, eq=False)
class Analysis(Result):
    """What a log shows about its arms.

    Attributes:
        settings: The options that were given.
    """

    _tables: BatchTables
    _index: int  # of the experiment in its batch
    settings: Mapping[str, object]

    exported_attributes = (
        *("recommendation", "verdict", "timeline", "design", "arms", "comparisons", "checks", "regret"),
        *("segments", "next_allocation", "traffic", "columns", "column_checks", "settings"),
        *("exposure_curve", "all_traffic"),
    )

    @property
    def _batch(self) -> BatchAnalysis:
        return self._tables.batch.analysis

    def _select_rows(self, build_table: TableBuilder) -> Columns:
        return self._tables.get_table(build_table).select(self._index)

    def _build_traffic(self, max_windows: int) -> Columns:
        data = self._batch.comparers[0].data
        windows = summarize_windows(data, self._index, self._batch.context.time_encoding, max_windows)
        return build_traffic_columns(windows, data.design.rows.arms[self._index])

    @cached_property
    def experiment(self) -> ExperimentResult:
        """Every number behind the messages and the report."""
        return extract_experiment(self._batch, self._index)

    @property
    def origin(self) -> Provenance:
        """Where the log came from."""
        return self._batch.context.report.provenance

    @property
    def columns(self) -> dict[str, list[str]]:
        """The log's columns in use, by role."""
        return self._batch.context.schema.columns_by_option

    @property
    def verdict(self) -> Verdict:
        """`status`, `arm`, `text` and `more_trials`.

        The status is winner, equivalent, noninferior, undecided or untrustworthy.
        """
        conclusion = self._batch.conclusions[self._index]
        return Verdict(
            status=conclusion.status,
            arm=conclusion.arm if isinstance(conclusion, Winner) else None,
            text=format_verdict(conclusion),
            more_trials=get_additional_trials(conclusion),
        )

    @property
    def recommendation(self) -> Recommendation:
        """What to do: `action` (ship, keep, continue, stop or fix), `arm` and `text`."""
        advice = self._batch.advice[self._index]
        arm = {"ship": advice.contrast.arm, "keep": advice.contrast.versus}.get(advice.action)
        text = recommendation_messages.format_recommendation(advice, self._batch.conclusions[self._index])
        return Recommendation(advice.action, arm, text)

    @property
    def design(self) -> Design:
        """How traffic was allocated and arms were compared: `allocation`, `method`, `text` and `advice`."""
        experiment = self.experiment
        return Design(
            allocation="fixed" if experiment.method == "fixed" else "adaptive",
            method=experiment.method,
            text=design_messages.format_design(experiment),
            advice=design_messages.format_logging_advice(experiment),
        )

    @cached_property
    def regret(self) -> Regret:
        """The reward lost against always playing the best arm: `estimate`, `low`, `high` and `text`."""
        return estimate_regret(self._batch, self._index)

    @table_property
    def arms(self) -> Columns:
        """A row for each metric and arm."""
        return self._select_rows(build_arm_table)

    @table_property
    def comparisons(self) -> Columns:
        """Each arm minus the control, for each metric. `lift` is relative to the control."""
        return self._select_rows(build_comparison_table)

    @table_property
    def checks(self) -> Columns:
        """The health checks: `check`, `status` and `detail`."""
        return self._select_rows(build_check_table)

    @table_property
    def column_checks(self) -> Columns:
        """Every column of the input, used or not: `column`, `role` and `finding`."""
        return build_column_checks(self.experiment.column_report)

    @table_property
    def segments(self) -> Columns:
        """The comparisons within each segment. They are exploratory, and never change the verdict."""
        return self._select_rows(build_segment_table)

    @table_property
    def timeline(self) -> Columns:
        """Each arm's difference from the control in each period, and up to its end."""
        return self._select_rows(build_timeline_table)

    @table_property
    def exposure_curve(self) -> Columns:
        """Each arm's difference from the control by `age`: the days, or steps, since assignment.

        A row counts the events up to its age, of the units that have reached it. Empty without event times.
        """
        return self._select_rows(build_exposure_table)

    @table_property
    def all_traffic(self) -> Columns:
        """With `trigger`, each arm's difference and lift over all assigned units."""
        return build_dilution_columns(self.experiment.diluted_effects)

    @table_property
    def traffic(self) -> Columns:
        """Each arm's trials, share and mean over time."""
        return self._build_traffic(MAX_WINDOWS)

    @table_property
    def trend(self) -> Columns:
        """`traffic` in at most ten periods, whose means are precise enough to read."""
        return self._build_traffic(_TREND_WINDOWS)

    @table_property
    def next_allocation(self) -> Columns:
        """The next batch's traffic shares: Thompson sampling with a floor of 5%, or less with many arms.

        An arm that violates a guardrail gets 0. After a failed check, the other arms get equal shares.
        """
        return self._select_rows(build_allocation_table)

    def allocate(self, *, floor: float | None = None) -> pd.DataFrame:
        """Return `next_allocation` with another floor.

        Args:
            floor: The minimum share of an arm, at most one over the number of arms.

        Returns:
            The columns `arm` and `share`.

        Raises:
            InputError: If `floor` is out of range.
        """
        return build_dataframe(build_allocation_table(self._tables.batch, floor).select(self._index))

    @property
    def headline(self) -> str:
        """The text of the verdict."""
        return self.verdict.text

    @property
    def opening_paragraphs(self) -> list[str]:
        """The recommendation, and the verdict unless the recommendation contains it."""
        recommendation = self.recommendation
        if recommendation.action == "fix" or self.experiment.is_deferred:
            return [recommendation.text]
        return [recommendation.text, self.headline]

    def build_tables(self) -> list[TextTable]:
        """Return the arms, the comparisons and any segments, ready to print."""
        experiment = self.experiment
        first = experiment.metrics[0]
        tables = [format_arm_table(experiment, first), format_comparison_table(experiment)]
        if experiment.diluted_effects:
            tables.append(format_dilution_table(experiment.diluted_effects))
        if "by" in experiment.columns:
            tables.append(format_segment_table(self._select_rows(build_segment_table), first))
        return tables

    def remarks(self) -> list[str]:
        """Return what else a reader of the tables must know."""
        experiment = self.experiment
        design = self.design
        heterogeneity = format_heterogeneity(self._select_rows(build_segment_table), experiment.metrics[0])
        remarks = [
            " ".join(heterogeneity.values()),
            recommendation_messages.format_impact(experiment),
            format_pooling_bias(experiment.pooling_bias),
            recommendation_messages.format_power(experiment),
            recommendation_messages.format_posterior_caveats(experiment),
            recommendation_messages.format_shrunk_lift(experiment),
            self.regret.text,
            f"{design.text} {design.advice}".strip(),
            design_messages.format_columns(experiment),
            format_column_summary(experiment.column_report),
            *list_warnings(experiment.checks),
        ]
        return [remark for remark in remarks if remark]
