"""The text and the tables of a parity check. `cases` is the table `Parity.cases` throughout."""

import math
from collections.abc import Sequence

import pandas as pd

from banditstats import formatting as fmt
from banditstats.results import TextTable

_TOLERANCE_NOTE = (
    "Each row shows the pair of values that differ most. Differences are relative for values above 1."
    " In distribution, the tolerance is four standard errors."
)
_BASIS_NOTE = (
    "An independent case takes R's side from functions that others wrote. A transcribed one has our"
    " own formula in both languages: it detects implementation errors, but not an incorrect formula."
)


def format_agreement(cases: pd.DataFrame, reference_name: str) -> str:
    """Return whether Python agrees with `reference_name`, with the detail of the first failed case."""
    case_count = fmt.format_count(len(cases), "case")
    failed_cases = cases[~cases.passed]
    if failed_cases.empty:
        scope = f"all {case_count}" if len(cases) > 1 else case_count
        value_count = fmt.format_count(cases["values"].sum(), "value")
        return f"Python and {reference_name} agree on {scope}, {value_count} in all."
    return (
        f"Python and {reference_name} differ on {len(failed_cases)} of {case_count}:"
        f" {fmt.format_list(failed_cases.case)}. {failed_cases.detail.iloc[0]}"
    ).strip()


def format_basis_counts(cases: pd.DataFrame) -> str:
    """Return how many cases are independent and how many transcribed."""
    independent_count = int((cases.basis == "independent").sum())
    verb = "is" if independent_count == 1 else "are"
    return (
        f"Of the cases, {independent_count} {verb} independent, against R's own functions, and"
        f" {len(cases) - independent_count} transcribed, against our formulas written in R."
    )


def _format_value(value: float) -> str:
    return "undefined" if math.isnan(value) else f"{value:.8g}"


def _build_table(title: str, cases: pd.DataFrame, reference_header: str, shows_basis: bool) -> TextTable:
    text_columns = {"Case": list(cases.case)}
    if shows_basis:
        text_columns["Basis"] = list(cases.basis + ": " + cases.call)
    text_columns["Result"] = ["ok" if passed else "DIFFERS" for passed in cases.passed]
    columns = text_columns | {
        "Python": [_format_value(value) for value in cases.python],
        reference_header: [_format_value(value) for value in cases.r],
        "Difference": [f"{difference:.2g}" for difference in cases.difference],
        "Tolerance": [f"{tolerance:.2g}" for tolerance in cases.tolerance],
    }
    return TextTable(
        title=title,
        header=list(columns),
        rows=[list(row) for row in zip(*columns.values(), strict=True)],
        text_columns=tuple(range(len(text_columns))),
    )


def build_tables(cases: pd.DataFrame, reference_header: str, shows_basis: bool) -> list[TextTable]:
    """Return a table for each group. `reference_header` heads the column of the reference's values."""
    return [
        _build_table(str(title), group_cases, reference_header, shows_basis)
        for title, group_cases in cases.groupby("group", sort=False)
    ]


def format_builtin_remarks(missing_packages: Sequence[str]) -> list[str]:
    """Return the notes on the built-in cases."""
    remarks = [_TOLERANCE_NOTE, _BASIS_NOTE]
    if missing_packages:
        package_list = fmt.format_list(missing_packages)
        remarks.insert(0, f"Some cases did not run. Install R's {package_list} to compare those too.")
    return remarks
