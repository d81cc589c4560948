"""JSON Lines, and JSON arrays of records."""

import dataclasses
from collections.abc import Sequence
from pathlib import Path
from typing import NamedTuple

from banditstats.data.sources.delimited import is_gzip, open_binary
from banditstats.data.sources.source_table import (
    MIXED_TYPE,
    NUMBER_PREFIX,
    Scan,
    SourceContext,
    SourceTable,
    create_scanned_table,
)
from banditstats.data.sql import quote_identifier, quote_literal
from banditstats.data.text.lines import read_json_blocks
from banditstats.errors import InputError, format_quoted_list

MAX_JSON_KEYS = 1_500  # each becomes a column; this allows a propensity for each of 1,000 arms
_NESTING_SAMPLE_SIZE = 100  # records


class _RecordSummary(NamedTuple):
    keys: list[str]  # the top-level keys of all records, sorted
    record_count: int


def _build_text_sql(json_sql: str) -> str:
    """Return SQL for a JSON value as text. A number with a decimal point gets the prefix `TYPED`."""
    text = f"{json_sql}::VARCHAR"
    return (
        f"CASE WHEN starts_with({text}, '\"') THEN {json_sql} ->> '$'"
        f" WHEN contains({text}, '.') THEN {quote_literal(NUMBER_PREFIX)} || {text}"
        f" ELSE nullif({text}, 'null') END"
    )


def _build_pointer_sql(key: str) -> str:
    """Return the JSON Pointer of a top-level `key` as an SQL literal."""
    return quote_literal("/" + key.replace("~", "~0").replace("/", "~1"))


def _validate_gzip_file(name: str, path: Path) -> None:
    """Read the file to its end, which verifies its checksum and the size of its records."""
    with open_binary(path) as file:
        for _ in read_json_blocks(name, file):
            pass


def _summarize_records(context: SourceContext, name: str, relation: str) -> _RecordSummary:
    [(record_count, are_objects, keys)] = context.database.fetch_rows(
        "WITH key_sets AS MATERIALIZED (SELECT json_keys(c0) AS keys, count(*) AS record_count,"
        f" bool_and(coalesce(starts_with(c0, '{{'), false)) AS are_objects FROM {relation} GROUP BY 1),"
        f" distinct_keys AS (SELECT DISTINCT unnest(keys) AS key FROM key_sets LIMIT {MAX_JSON_KEYS + 1})"
        " SELECT sum(record_count), bool_and(are_objects), (SELECT list(key) FROM distinct_keys)"
        " FROM key_sets"
    )
    if not are_objects:
        raise InputError(
            f'{name} must hold JSON records, such as {{"arm": "A", "reward": 1}}, and nothing else.'
        )
    keys = sorted(keys or ())
    if len(keys) > MAX_JSON_KEYS:
        raise InputError(
            f"{name} has more distinct JSON keys than the limit of {MAX_JSON_KEYS:,}. Export only the keys"
            " in use, or move the others into a nested object."
        )
    return _RecordSummary(keys, record_count)


def _find_nested_keys(context: SourceContext, relation: str, keys: Sequence[str]) -> tuple[str, ...]:
    """Return the `keys` that hold an object or an array in one of the first records."""
    pointers = ", ".join(map(_build_pointer_sql, keys))
    # One call for all keys parses each record once.
    rows = context.database.fetch_rows(
        f"SELECT json_type(c0, [{pointers}]::VARCHAR[]) FROM (FROM {relation} LIMIT {_NESTING_SAMPLE_SIZE})"
    )
    return tuple(
        key
        for index, key in enumerate(keys)
        if any(value_types[index] in ("OBJECT", "ARRAY") for (value_types,) in rows)
    )


def _build_column_scan(object_scan: Scan, keys: Sequence[str]) -> Scan:
    """Return a scan with a text column for each key."""
    # DuckDB's column names ignore letter case, and must not shadow its virtual column file_index.
    valid_column_names = {key.casefold() for key in keys} - {"", "file_index"}
    if len(valid_column_names) == len(keys):
        column_types = ", ".join(f"{quote_literal(key)}: 'JSON'" for key in keys)
        scan = Scan("read_json", f"{object_scan.options}, records=true, columns={{{column_types}}}")
        values = [quote_identifier(key) for key in keys]
    else:
        scan = object_scan
        values = [f"json_extract(json, {_build_pointer_sql(key)})" for key in keys]
    return scan._replace(columns=", ".join(map(_build_text_sql, values)))


def open_records(context: SourceContext, name: str, path: Path) -> SourceTable:
    """Return the table in the JSON file `path`, which messages call `name`."""
    if is_gzip(path):
        _validate_gzip_file(name, path)
    compression = "gzip" if is_gzip(path) else "uncompressed"
    object_scan = Scan("read_json_objects", f", format='auto', compression='{compression}'", columns="json")
    object_relation = object_scan.build_relation([path], 1)
    keys, record_count = _summarize_records(context, name, object_relation)
    nested_keys = _find_nested_keys(context, object_relation, keys)
    if not keys or (record_count == 1 and nested_keys):
        raise InputError(
            f"{name} is nested JSON, with its data inside {format_quoted_list(nested_keys) or 'no key'}. Save"
            " it with one record per line, or pass the result of pandas.json_normalize."
        )
    scan = _build_column_scan(object_scan, keys)
    table = create_scanned_table(name, path, scan, keys, [MIXED_TYPE] * len(keys), record_count)
    return dataclasses.replace(table, nested_columns=nested_keys)
