"""Counts that are passed inline, such as {"A": (120, 1000), "B": (150, 1000)}."""

import re
from collections.abc import Mapping, Sequence

import numpy as np

from banditstats.data import sql
from banditstats.data.sources.source_table import SourceTable, alias_columns
from banditstats.errors import InputError, validate_arm_labels, validate_int

Counts = Mapping[str, tuple[int, int]]  # successes and trials, by arm

COUNTS_HEADER = ("arm", "conversion", "trials")
_COLUMN_TYPES = ("VARCHAR", "BIGINT", "BIGINT")
_MAX_TRIAL_COUNT = 1e15  # exact as a float
_ARGUMENT_PATTERN = re.compile(r"(?P<arm>.+)=(?P<successes>[\d,_]+)/(?P<trials>[\d,_]+)")


def _parse_grouped_integer(text: str) -> int:
    return int(re.sub(r"\D", "", text) or 0)


def parse_count_arguments(arguments: Sequence[str]) -> Counts | None:
    """Return the counts in two or more `arguments` such as A=120/1000, or None if any has another form."""
    matches = [match for argument in arguments if (match := _ARGUMENT_PATTERN.fullmatch(argument))]
    if len(matches) < max(len(arguments), 2):
        return None
    arms = validate_arm_labels(match["arm"] for match in matches)
    return {
        arm: (_parse_grouped_integer(match["successes"]), _parse_grouped_integer(match["trials"]))
        for arm, match in zip(arms, matches, strict=True)
    }


def _build_row_sql(arm: str, arm_counts: tuple[int, int]) -> str:
    if np.shape(arm_counts) != (2,):
        raise InputError(
            f"The arm {arm!r} needs its successes and its trials, such as (120, 1000). For a table, pass a"
            " DataFrame."
        )
    trials = validate_int(f"The trials of {arm!r}", arm_counts[1], at_least=0, at_most=_MAX_TRIAL_COUNT)
    successes = validate_int(f"The successes of {arm!r}", arm_counts[0], at_least=0, at_most=trials)
    return f"({sql.quote_literal(arm)}, {successes}::BIGINT, {trials}::BIGINT)"


def open_counts(counts: Counts) -> SourceTable:
    """Return a table with the columns `HEADER` and one row for each arm."""
    arms = validate_arm_labels(counts)
    rows = [_build_row_sql(arm, arm_counts) for arm, arm_counts in zip(arms, counts.values(), strict=True)]
    return SourceTable(
        name="The counts",
        relation=alias_columns(f"(VALUES {', '.join(rows)})", len(COUNTS_HEADER)),
        header=COUNTS_HEADER,
        types=_COLUMN_TYPES,
        estimated_row_count=len(rows),
    )
