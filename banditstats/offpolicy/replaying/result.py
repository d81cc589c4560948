"""The result of `replay`."""

import dataclasses
from collections.abc import Mapping

import numpy as np
import pandas as pd

from banditstats.analysis.checks.findings import Check
from banditstats.analysis.checks.messages import build_check_columns
from banditstats.analysis.screening.column_report import ColumnReport
from banditstats.analysis.screening.column_table import build_column_checks, format_column_summary
from banditstats.data.provenance import Provenance
from banditstats.offpolicy.checks import list_failures
from banditstats.offpolicy.metric_format import MetricFormat
from banditstats.offpolicy.replaying import messages
from banditstats.offpolicy.replaying.estimation import StrategyEstimate
from banditstats.results import Columns, Result, TextTable, table_property


@dataclasses.dataclass(frozen=True, repr=False, eq=False)
class Replay(Result):
    """Each strategy's mean reward over the rows of a log that matched its choices. `replay` returns it.

    Attributes:
        curves: The learning curves, with the columns strategy, step and mean_reward.
        logged: The mean reward of the whole log.
        logged_run: The value of the log's first `length` choices. Compare strategies with this, since a
            learning strategy earns more per trial the longer it runs.
        length: The number of trials of the experiment that the replay represents.
        rejection_level: The level that was used.
        n: The number of trials in the log.
        settings: The arguments of the call.

    Examples:
        >>> import banditstats as bs
        >>> import pandas as pd
        >>> log = pd.DataFrame({"arm": ["A", "B"], "reward": [200, 600], "n": [1000, 1000]})
        >>> result = bs.replay(log, bs.UCB1(), count="n", rng=0)
        >>> result.length, result.rejection_level, result.logged
        (1000, 0.5, 0.4)
    """

    strategy_estimates: list[StrategyEstimate]
    curves: pd.DataFrame
    findings: list[Check]
    column_report: ColumnReport
    logged: float
    logged_run: float
    length: int
    rejection_level: float
    n: int
    metric: MetricFormat
    origin: Provenance
    settings: Mapping[str, object]

    exported_attributes = (
        "summary",
        "curves",
        "checks",
        "column_checks",
        "logged",
        "logged_run",
        "length",
        "rejection_level",
        "n",
        "settings",
    )

    @table_property
    def summary(self) -> Columns:
        """The columns strategy, mean_reward, low, high and matched (the mean rows used by a repetition)."""
        return {
            field: [getattr(estimate, field) for estimate in self.strategy_estimates]
            for field in StrategyEstimate._fields
        }

    @table_property
    def checks(self) -> Columns:
        """The columns check, status and detail."""
        return build_check_columns(self.findings, messages.format_finding)

    @table_property
    def column_checks(self) -> Columns:
        """Every column of the input, used or not, with the columns column, role and finding."""
        return build_column_checks(self.column_report)

    @property
    def trusted(self) -> bool:
        """Whether no check failed."""
        return not list_failures(self.findings)

    @property
    def ranked_estimates(self) -> list[StrategyEstimate]:
        """The rows of `summary` by decreasing mean reward, with undefined ones last."""
        mean_rewards = np.array([estimate.mean_reward for estimate in self.strategy_estimates])
        return [self.strategy_estimates[index] for index in np.argsort(-mean_rewards, kind="stable")]

    @property
    def overlapping_strategies(self) -> list[str]:
        """The strategies whose interval overlaps that of the best one."""
        best, *others = self.ranked_estimates
        return [estimate.strategy for estimate in others if estimate.high >= best.low]

    @property
    def headline(self) -> str:
        """The best strategy beside the log's own choices, or the reason why there is no estimate."""
        if failures := list_failures(self.findings):
            return messages.format_failure_headline(failures)
        best = messages.format_best_strategy(self.ranked_estimates, self.overlapping_strategies, self.metric)
        baseline = messages.format_log_baseline(
            length=self.length,
            early_mean=self.logged_run,
            trial_count=self.n,
            overall_mean=self.logged,
            metric=self.metric,
        )
        return f"{best} {baseline}"

    def build_tables(self) -> list[TextTable]:
        """Return the table of strategies."""
        return [messages.build_strategy_table(self.ranked_estimates, self.metric)]

    def remarks(self) -> list[str]:
        """Return the messages of the warnings."""
        remarks = [messages.format_finding(finding) for finding in self.findings if finding.status == "warn"]
        return [*remarks, *filter(None, [format_column_summary(self.column_report)])]
