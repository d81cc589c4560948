"""SQL that replaces the values of a spare column with ranks, for a log that stays in its database.

The screen needs only the equality and the order of values, and which of them are blank, zero or integers.
The expressions contain window functions, so they are valid only in a select list.
"""

from banditstats.data import sql
from banditstats.data.relation import LogRelation
from banditstats.data.schema.cell_counts import ISO_DATE_PATTERN
from banditstats.data.screening.columns import SpareColumn
from banditstats.data.text.value_formats import BOOLEAN_WORDS, MISSING_VALUE_MARKERS

_UNMASKED_LABELS = (*MISSING_VALUE_MARKERS, *BOOLEAN_WORDS, "0", "0.0", "0.00", "0,0", "0,00")
# A masked label keeps the kind of its value: a number is a bare rank, and other kinds have a prefix.
_DATE_PREFIX = "1970-01-01 #"
_TEXT_PREFIX = "#"


def build_rank_label_sql(*sort_keys: str) -> str:
    """Return SQL for the dense rank of a row by `sort_keys`, as text."""
    return f"(dense_rank() OVER (ORDER BY {', '.join(sort_keys)}))::VARCHAR"


def build_masked_text_sql(log: LogRelation, column: SpareColumn) -> str:
    """Return `column.text_sql`, or in a database its dense rank, apart from blanks, zeros and booleans."""
    text = column.text_sql
    if log.backend.can_fetch_rows:
        return text
    label = build_rank_label_sql(column.number_sql, text)
    if column.field.kind == "label":
        prefix = (
            f"CASE WHEN regexp_matches({text}, '{ISO_DATE_PATTERN}') THEN '{_DATE_PREFIX}'"
            f" WHEN {column.parsed_text_sql} IS NULL THEN '{_TEXT_PREFIX}' ELSE '' END"
        )
        label = f"{prefix} || {label}"
    is_unmasked = f"lower({text}) IN ({sql.quote_literals(_UNMASKED_LABELS)})"
    return f"CASE WHEN {is_unmasked} THEN {text} WHEN {text} IS NOT NULL THEN {label} END"


def build_masked_number_sql(log: LogRelation, column: SpareColumn) -> str:
    """Return `column.number_sql`, or in a database its rank. Zero stays 0, and a fraction adds 0.5.

    Ranks are scaled to the log's row count, so that bin edges from a sample apply to all rows.
    """
    number = column.number_sql
    if log.backend.can_fetch_rows:
        return number
    rank = f"round(cume_dist() OVER (ORDER BY {number}) * {sql.format_double(log.estimated_row_count)})"
    fraction = f"CASE WHEN {number} = floor({number}) THEN 0 ELSE 0.5 END"
    return f"CASE WHEN {number} = 0 THEN 0 WHEN {number} IS NOT NULL THEN {rank} + {fraction} END"
