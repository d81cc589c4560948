"""The result of `evaluate`."""

import dataclasses
from collections.abc import Mapping

import numpy as np

from banditstats.analysis.checks.findings import Check
from banditstats.analysis.checks.messages import build_check_columns
from banditstats.analysis.screening.column_report import ColumnReport
from banditstats.analysis.screening.column_table import build_column_checks, format_column_summary
from banditstats.data.provenance import Provenance
from banditstats.offpolicy.checks import list_failures
from banditstats.offpolicy.evaluation import messages
from banditstats.offpolicy.metric_format import MetricFormat
from banditstats.results import Columns, Result, TextTable, table_property
from banditstats.stats.intervals import Interval


@dataclasses.dataclass(frozen=True, repr=False, eq=False)
class Evaluation(Result):
    """A fixed policy's mean reward per trial, by three off-policy estimators. `evaluate` returns it.

    Attributes:
        effective_sample_size: (Σw)² / Σw² of the importance weights w.
        max_weight: The largest importance weight.
        logged: The mean reward of the log itself.
        n: The number of trials that have a reward.
        settings: The arguments of the call.

    Examples:
        >>> import banditstats as bs
        >>> import pandas as pd
        >>> log = pd.DataFrame({"arm": ["A", "B"], "reward": [100, 150], "n": [1000, 1000]})
        >>> result = bs.evaluate(log, "B", count="n")
        >>> result.effective_sample_size, result.max_weight, result.trusted
        (1000.0, 2.0, True)
    """

    intervals: Mapping[str, Interval]  # by estimator
    effective_sample_size: float
    max_weight: float
    findings: list[Check]
    column_report: ColumnReport
    logged: float
    n: int
    policy_description: str
    metric: MetricFormat
    origin: Provenance
    settings: Mapping[str, object]

    exported_attributes = (
        "estimates",
        "effective_sample_size",
        "max_weight",
        "checks",
        "column_checks",
        "logged",
        "n",
        "settings",
    )

    @table_property
    def estimates(self) -> Columns:
        """The columns estimator (ipw, snipw, dr), value, low and high."""
        values, lows, highs = np.array(list(self.intervals.values())).T
        return {"estimator": list(self.intervals), "value": values, "low": lows, "high": highs}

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
    def headline(self) -> str:
        """The doubly robust estimate, or the reason why there is none."""
        if failures := list_failures(self.findings):
            return messages.format_failure_headline(self.policy_description, failures)
        return messages.format_headline(
            self.policy_description, self.intervals["dr"], self.logged, self.metric
        )

    def build_tables(self) -> list[TextTable]:
        """Return the table of estimates."""
        return [messages.build_estimate_table(self.intervals, self.metric, is_trusted=self.trusted)]

    def remarks(self) -> list[str]:
        """Return the messages of the checks that did not fail. The headline has the others."""
        remarks = [messages.format_finding(finding) for finding in self.findings if finding.status != "fail"]
        return [*remarks, *filter(None, [format_column_summary(self.column_report)])]
