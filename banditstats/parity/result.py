"""The result of a parity check."""

import dataclasses
from collections.abc import Mapping

import pandas as pd

from banditstats.parity import messages
from banditstats.results import Result, TextTable


@dataclasses.dataclass(frozen=True, repr=False, eq=False)
class Parity(Result):
    """The outcome of `check_parity`, whose docstring has an example.

    Attributes:
        cases: A row for each case. `python` and `r` are the pair that differs most, out of `values` pairs.
        curves: The mean regret of both sides over time, for the strategies that both simulated.
        r_version: R's version, or None for runs that were simulated elsewhere.
        lacking: The R packages that are not installed, so that their cases did not run.
        settings: The options of the call to `check_parity`.
    """

    cases: pd.DataFrame
    curves: pd.DataFrame
    r_version: str | None
    lacking: list[str]
    settings: Mapping[str, object]

    exported_attributes = ("passed", "r_version", "lacking", "cases", "curves", "settings")
    max_table_rows = 500

    @property
    def passed(self) -> bool:
        """Whether no case failed."""
        return bool(self.cases.passed.all())

    @property
    def reference_name(self) -> str:
        """What Python was compared with, for use in a sentence."""
        return self.r_version or "your runs"

    @property
    def reference_label(self) -> str:
        """What Python was compared with, for a column header or a legend."""
        return "R" if self.r_version else "Yours"

    @property
    def _has_builtin_cases(self) -> bool:
        """Whether these are the built-in cases, and not a user's code or runs."""
        return self.r_version is not None and not self.settings.get("r_file")

    @property
    def headline(self) -> str:
        """Whether the two sides agree, with the first mismatch if they do not."""
        agreement = messages.format_agreement(self.cases, self.reference_name)
        if self._has_builtin_cases:
            return f"{agreement} {messages.format_basis_counts(self.cases)}"
        return agreement

    def build_tables(self) -> list[TextTable]:
        """Return a table for each group of cases."""
        return messages.build_tables(self.cases, self.reference_label, shows_basis=self._has_builtin_cases)

    def remarks(self) -> list[str]:
        """Return the notes on the built-in cases, or else the details that the headline omits."""
        if self._has_builtin_cases:
            return messages.format_builtin_remarks(self.lacking)
        return [detail for detail in dict.fromkeys(self.cases.detail) if detail not in self.headline]
