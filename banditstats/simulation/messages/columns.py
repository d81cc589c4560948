"""Assemble a printable table from its columns."""

from collections.abc import Collection, Iterable, Mapping

from banditstats.results import TextTable


def build_text_table(
    title: str, columns: Mapping[str, Iterable[str]], *, note: str, text_headers: Collection[str]
) -> TextTable:
    """Return a table of `columns`, by header. Those in `text_headers` hold text, and the others numbers."""
    rows = [list(row) for row in zip(*columns.values(), strict=True)]
    text_columns = tuple(index for index, header in enumerate(columns) if header in text_headers)
    return TextTable(title, list(columns), rows, note=note, text_columns=text_columns)
