"""The result of `analyze` for many experiments, and the prior on lift that they give."""

import dataclasses
import functools
from collections.abc import Mapping, Sequence

import numpy as np
lazy import pandas as pd

from banditstats.analysis.checks.row_filter import format_filtered_rows
from banditstats.analysis.messages.overlaps import OverlapFinding, list_overlap_findings
from banditstats.analysis.messages.tables import format_portfolio_table
from banditstats.analysis.messages.verdict import format_tally
from banditstats.analysis.overlaps import Overlaps
from banditstats.analysis.recommendation import ExperimentDecision
from banditstats.analysis.result import Analysis
from banditstats.analysis.tables.column_checks import build_column_check_table
from banditstats.analysis.tables.effects import (
    build_arm_table,
    build_check_table,
    build_comparison_table,
    build_verdict_table,
)
from banditstats.analysis.tables.exposure import build_exposure_table
from banditstats.analysis.tables.grouped import BatchTables, GroupedColumns, TableBuilder, merge_columns
from banditstats.analysis.tables.next_allocation import build_allocation_table
from banditstats.analysis.tables.segments import build_segment_table
from banditstats.analysis.tables.timeline import build_timeline_table
from banditstats.data.provenance import Provenance
from banditstats.errors import InputError, validate_choice
from banditstats.results import Columns, Result, TextTable, build_dataframe, table_property
from banditstats.stats.empirical_bayes import LiftPrior, LogLifts, fit_lift_prior
from banditstats.stats.significance import adjust_benjamini_hochberg

MIN_PRIOR_EXPERIMENTS = 5


@dataclasses.dataclass(frozen=True, repr=False, eq=False)
class Experiments(Result):
    """Many experiments, each analysed alone.

    The tables are those of an `Analysis`, with the column `experiment` in front.

    Attributes:
        experiments: Each experiment's own `Analysis`, by name.
        settings: The options that were given.
    """

    experiments: dict[str, Analysis]
    settings: Mapping[str, object]
    _batches: Sequence[BatchTables]
    _overlaps: Overlaps = dataclasses.field(default_factory=Overlaps)

    exported_attributes = (
        "verdicts",
        "arms",
        "comparisons",
        "checks",
        "column_checks",
        "segments",
        "exposure_curve",
        "interactions",
        "next_allocation",
        "settings",
    )

    @property
    def origin(self) -> Provenance:
        """Where the log came from."""
        return self._batches[0].batch.analysis.context.report.provenance

    @property
    def metric_names(self) -> list[str]:
        """The names of the metrics. The first decides."""
        return [effects.name for effects in self._batches[0].batch.analysis.metrics]

    @property
    def alpha(self) -> float:
        """The error rate of each experiment."""
        return self._batches[0].batch.analysis.settings.alpha

    def list_decisions(self) -> list[ExperimentDecision]:
        """Return each experiment's outcome, in the order of `experiments`."""
        decisions = {}
        for tables in self._batches:
            analysis = tables.batch.analysis
            sizes = analysis.metrics[0].sample_sizes.sum(axis=1).tolist()
            for index, group in enumerate(analysis.source.design.rows.groups):
                name = group.experiment
                decisions[name] = ExperimentDecision(
                    name, analysis.conclusions[index], analysis.advice[index], sizes[index]
                )
        return [decisions[name] for name in self.experiments]

    def list_usable_lifts(self, metric_index: int = 0) -> list[LogLifts]:
        """Return the log lifts of the experiments that passed their checks, for arms with enough events."""
        lifts = []
        for tables in self._batches:
            analysis = tables.batch.analysis
            effects = analysis.metrics[metric_index]
            is_usable = np.isfinite(effects.log_lifts).all(axis=0) & (effects.log_lifts.arm_variance > 0)
            is_usable &= effects.versus_control.has_enough_events
            for index, advice in enumerate(analysis.advice):
                if advice.action != "fix" and is_usable[index].any():
                    lifts.append(LogLifts(*(values[index, is_usable[index]] for values in effects.log_lifts)))
        return lifts

    def _merge_tables(self, build_table: TableBuilder) -> dict[str, np.ndarray]:
        parts = []
        for tables in self._batches:
            local_index, columns = tables.get_table(build_table)
            parts.append(
                GroupedColumns(tables.batch.analysis.source.design.group_indices[local_index], columns)
            )
        experiment_index, columns = merge_columns(parts)
        return {"experiment": np.array(list(self.experiments), object)[experiment_index], **columns}

    @table_property
    def verdicts(self) -> Columns:
        """A row for each experiment. The difference is that of its leading arm from the runner-up.

        `qvalue` is the false discovery rate at which its most significant difference from the control holds.
        """
        columns = self._merge_tables(build_verdict_table)
        columns["qvalue"] = adjust_benjamini_hochberg(columns.pop("pvalue"))
        return columns

    @functools.cached_property
    def prior(self) -> LiftPrior | None:
        """As `fit_prior` gives it, if there are enough experiments."""
        lifts = self.list_usable_lifts()
        return fit_lift_prior(lifts) if len(lifts) >= MIN_PRIOR_EXPERIMENTS else None

    @table_property
    def timeline(self) -> Columns:
        """Each arm's difference from the control in each period, and up to its end."""
        return self._merge_tables(build_timeline_table)

    @table_property
    def exposure_curve(self) -> Columns:
        """Each arm's difference from the control by time since assignment."""
        return self._merge_tables(build_exposure_table)

    @table_property
    def arms(self) -> Columns:
        """A row for each metric and arm."""
        return self._merge_tables(build_arm_table)

    @table_property
    def comparisons(self) -> Columns:
        """Each arm minus the control, for each metric."""
        return self._merge_tables(build_comparison_table)

    @table_property
    def checks(self) -> Columns:
        """The health checks."""
        return self._merge_tables(build_check_table)

    @table_property
    def column_checks(self) -> Columns:
        """Every column of the input, used or not."""
        return self._merge_tables(build_column_check_table)

    @table_property
    def segments(self) -> Columns:
        """The comparisons within each segment."""
        return self._merge_tables(build_segment_table)

    @table_property
    def interactions(self) -> Columns:
        """For experiments that share units, each variant's effect within each arm of the `other` experiment.

        `interaction_pvalue` tests that it is the same in all of them, and `assignment_pvalue` that the two
        experiments assigned their arms independently. Both are adjusted for the number of pairs.
        """
        return self._overlaps.columns

    @table_property
    def next_allocation(self) -> Columns:
        """The next batch's traffic shares."""
        return self._merge_tables(build_allocation_table)

    def allocate(self, *, floor: float | None = None) -> pd.DataFrame:
        """Return `next_allocation` with another floor.

        Args:
            floor: The minimum share of an arm, at most one over the number of arms.

        Returns:
            The columns `experiment`, `arm` and `share`.

        Raises:
            InputError: If `floor` is out of range.
        """
        return build_dataframe(self._merge_tables(functools.partial(build_allocation_table, floor=floor)))

    @property
    def headline(self) -> str:
        """How many experiments got each verdict."""
        decisions = self.list_decisions()
        return format_tally(
            [(decision.conclusion, decision.advice.contrast.versus) for decision in decisions], self.alpha
        )

    def build_tables(self) -> list[TextTable]:
        """Return a row for each experiment, ready to print."""
        return [format_portfolio_table(self.list_decisions())]

    def list_overlap_findings(self) -> list[OverlapFinding]:
        """Return what the tests on experiments with shared units found, in the first metric."""
        return list_overlap_findings(self._overlaps, self.metric_names[0], self.alpha)

    def list_filter_remarks(self) -> list[str]:
        """Return the sentence on the rows that `where` left out, if it was given."""
        report = self._batches[0].batch.analysis.context.report.filter_report
        return [format_filtered_rows(report)] if report else []

    def remarks(self) -> list[str]:
        """Return the count of filtered rows, and the findings on experiments with shared units."""
        return [*self.list_filter_remarks(), *(finding.text for finding in self.list_overlap_findings())]


def fit_prior(result: Experiments, *, metric: str | None = None) -> LiftPrior:
    """Fit an empirical Bayes prior on lift to many experiments, for the `lift_prior` of `analyze`.

    Include the tests that lost or stayed undecided: a prior from winners alone has the winner's curse.

    Args:
        result: Of `analyze` with `experiment`.
        metric: The name of the metric. By default the first.

    Returns:
        The mean and the standard deviation of the true lifts.

    Raises:
        InputError: If `result` has fewer than five experiments that passed their checks and have a lift.

    Examples:
        >>> import pandas as pd
        >>> import banditstats as bs
        >>> past = pd.DataFrame({"test": sorted([*range(6)] * 2), "arm": ["control", "new"] * 6, "n": 50_000})
        >>> past["reward"] = [5000, 5400, 5000, 4800, 5000, 5100, 5000, 5600, 5000, 4700, 5000, 5050]
        >>> prior = bs.fit_prior(bs.analyze(past, count="n", experiment="test"))
        >>> print(f"{prior.mean:.1%}, {prior.sd:.1%}")
        2.0%, 11.3%
    """
    if not isinstance(result, Experiments):
        raise InputError("fit_prior needs a result with many experiments. Name their column with experiment.")
    names = result.metric_names
    lifts = result.list_usable_lifts(
        0 if metric is None else names.index(validate_choice("metric", metric, names))
    )
    if len(lifts) < MIN_PRIOR_EXPERIMENTS:
        raise InputError(
            f"A prior needs at least {MIN_PRIOR_EXPERIMENTS} trustworthy experiments with a lift, and there"
            f" are {len(lifts)}. Until then, pass your own estimate as lift_prior=(mean, sd)."
        )
    return fit_lift_prior(lifts)
