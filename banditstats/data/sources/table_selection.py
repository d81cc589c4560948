"""The option `table`, for files that can hold several tables."""

from collections.abc import Sequence

from banditstats.errors import InputError, format_quoted_list, validate_choice


def select_table(file_name: str, table_names: Sequence[str], requested_table: str | None) -> str:
    """Return `requested_table` or else the only table, and raise `InputError` if there is no such table."""
    if requested_table is not None:
        return validate_choice("table", requested_table, table_names)
    if len(table_names) == 1:
        return table_names[0]
    cure = {"table": table_names[0]} if table_names else {}
    raise InputError(
        f"{file_name} has the tables {format_quoted_list(table_names) or 'none'}. Name the log's with table.",
        **cure,
    )
