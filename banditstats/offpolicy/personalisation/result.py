"""The result of `personalise`."""

import dataclasses
import math
from collections.abc import Mapping, Sequence
from typing import Any, Literal

import numpy as np
lazy import pandas as pd

from banditstats.analysis.checks.findings import Check
from banditstats.analysis.checks.messages import build_check_columns
from banditstats.analysis.screening.column_report import ColumnReport
from banditstats.analysis.screening.column_table import build_column_checks, format_column_summary
from banditstats.data.provenance import Provenance
from banditstats.errors import InputError
from banditstats.offpolicy.checks import list_failures
from banditstats.offpolicy.personalisation import messages
from banditstats.offpolicy.personalisation.assignment import apply_tree
from banditstats.offpolicy.personalisation.recommendation import Recommendation
from banditstats.results import Columns, Result, TextTable, table_property
from banditstats.stats.binning import Binning


@dataclasses.dataclass(frozen=True, repr=False, eq=False)
class Personalisation(Result):
    """A policy tree, and its gain per trial over the best single arm. `personalise` returns it.

    If a check fails there are no rules, and the gain is NaN.

    Attributes:
        n: The number of trials, or of units under `per="unit"`.
        settings: The arguments of the call.

    Examples:
        >>> import banditstats as bs
        >>> import numpy as np, pandas as pd
        >>> rng = np.random.default_rng(0)
        >>> log = pd.DataFrame({"arm": rng.choice(["A", "B"], 2000), "age": rng.choice([20, 40, 60], 2000)})
        >>> log["reward"] = rng.random(2000) < np.where((log.arm == "B") == (log.age < 40), 0.7, 0.3)
        >>> result = bs.personalise(log, "age")
        >>> result.status, result.best_arm
        ('gain', 'A')
        >>> result.assign({"age": [25, 70]}).tolist()
        ['B', 'A']
    """

    recommendation: Recommendation | None  # None if a check failed
    arms: Sequence[str]
    binnings: Sequence[Binning]
    findings: list[Check]
    column_report: ColumnReport
    n: int
    objective: messages.Objective
    origin: Provenance
    settings: Mapping[str, object]

    exported_attributes = (
        "status",
        "gain",
        "gain_low",
        "gain_high",
        "best_arm",
        "trusted",
        "rules",
        "comparisons",
        "checks",
        "column_checks",
        "n",
        "text",
        "settings",
    )

    @property
    def status(self) -> Literal["gain", "no gain"]:
        """`gain` if the rules beat every single arm, and otherwise `no gain`."""
        return "gain" if self.recommendation and self.recommendation.is_personalised else "no gain"

    @property
    def trusted(self) -> bool:
        """Whether no check failed."""
        return self.recommendation is not None

    @property
    def best_arm(self) -> str | None:
        """The best single arm for everyone, or None if a check failed."""
        return self.recommendation.best_arm if self.recommendation else None

    @property
    def gain(self) -> float:
        """The held-out gain per trial over `best_arm`, net of costs."""
        return float(self.recommendation.gain.estimate) if self.recommendation else math.nan

    @property
    def gain_low(self) -> float:
        """The lower confidence limit of the gain."""
        return float(self.recommendation.gain.low) if self.recommendation else math.nan

    @property
    def gain_high(self) -> float:
        """The upper confidence limit of the gain. With `no gain`, it bounds what a simple rule could earn."""
        return float(self.recommendation.gain.high) if self.recommendation else math.nan

    @table_property
    def rules(self) -> Columns:
        """The columns rule, arm and share. Every context satisfies exactly one rule."""
        segments = self.recommendation.segments if self.recommendation else []
        return {
            "rule": [segment.rule for segment in segments],
            "arm": [segment.arm for segment in segments],
            "share": np.array([segment.proportion for segment in segments]),
        }

    @table_property
    def comparisons(self) -> Columns:
        """The gain over giving each arm to everyone, with the columns arm, gain, low and high."""
        gains_by_arm = self.recommendation.gains_by_arm if self.recommendation else {}
        gains, lows, highs = np.array(list(gains_by_arm.values()), float).reshape(-1, 3).T
        return {"arm": list(gains_by_arm), "gain": gains, "low": lows, "high": highs}

    @table_property
    def checks(self) -> Columns:
        """The columns check, status and detail."""
        return build_check_columns(self.findings, messages.format_finding)

    @table_property
    def column_checks(self) -> Columns:
        """Every column of the input, used or not, with the columns column, role and finding."""
        return build_column_checks(self.column_report)

    def assign(self, table: Any) -> pd.Series:
        """Return the arm that the rules give to each row.

        An unknown category matches none of the categories that a rule names. A missing value follows the
        rule that names empty values, or else the larger side of the split.

        Args:
            table: A DataFrame, a dict of columns, a list of rows, or one row as a dict. It needs only the
                columns that the rules name.

        Returns:
            The arms' labels, with the index of `table`.

        Raises:
            InputError: If a check failed, a column is absent, or a value has another type than in the log.
        """
        if self.recommendation is None:
            raise InputError(f"There are no rules to assign by. {self.headline}")
        return apply_tree(table, self.recommendation.tree, self.binnings, self.arms, self.settings)

    @property
    def headline(self) -> str:
        """Whether personalising pays, or the reason why the log cannot tell."""
        if self.recommendation is None:
            return messages.format_failure_headline(list_failures(self.findings))
        if self.recommendation.is_personalised:
            return messages.format_gain_headline(self.recommendation, self.objective)
        context_names = [binning.name for binning in self.binnings]
        return messages.format_single_arm_headline(self.recommendation, self.objective, context_names)

    @property
    def text(self) -> str:
        """The headline and the rules, in sentences."""
        sentences = [self.headline]
        if self.recommendation and self.recommendation.is_personalised:
            sentences += messages.list_rule_sentences(self.recommendation, self.objective)
        return " ".join(sentences)

    def build_tables(self) -> list[TextTable]:
        """Return the table of rules, if personalising pays."""
        if self.recommendation and self.recommendation.is_personalised:
            return [messages.build_rule_table(self.recommendation, self.objective)]
        return []

    def remarks(self) -> list[str]:
        """Return the costs and the warnings."""
        remarks = messages.list_remarks(self.findings, self.objective)
        return [*remarks, *filter(None, [format_column_summary(self.column_report)])]
