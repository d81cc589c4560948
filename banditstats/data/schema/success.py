"""Rewards that are stored as labels, of which one counts as a success."""

from banditstats.data import sql
from banditstats.data.text import value_formats


def build_success_sql(label_sql: str, success: str) -> str:
    """Return SQL that is 1 where `label_sql` equals `success` in any case, NULL where blank, and else 0."""
    # pandas stores an integer column with missing values as floats, so 2 must also match 2.0.
    integer_form = success.removesuffix(".0")
    equivalent_labels = dict.fromkeys([success.lower(), f"{integer_form}.0", integer_form])
    is_success = f"lower({label_sql}) IN ({sql.quote_literals(equivalent_labels)})"
    return (
        f"CASE WHEN {is_success} THEN 1 WHEN NOT {value_formats.build_is_blank_sql(label_sql)} THEN 0"
        " END::DOUBLE"
    )
