"""The queries of role inference on PostgreSQL, whose dialect differs most from DuckDB's."""

import pytest

import banditstats as bs
from tests.data.source_kinds import read_columns
from tests.data.test_sources import run_postgres_server

pytestmark = [pytest.mark.slow, pytest.mark.database]

TABLE_QUERIES = {
    "totals": "SELECT i / 2 AS day, i % 2 AS arm, 100 * i AS traffic, 7 * i AS clicks",
    "stacked": "SELECT i % 2 AS arm, i % 3 AS reward, CASE WHEN i < 20 THEN 'a' ELSE 'b' END AS metric",
    "arrays": (
        "SELECT CASE WHEN i % 4 = 0 THEN 'A' ELSE 'B' END AS arm, i % 3 AS reward,"
        " ARRAY[0.75, 0.25]::float8[] AS variation_weights,"
        " CASE WHEN i % 3 = 0 THEN 'unknown' ELSE (DATE '2026-01-01' + i)::text END AS created_at"
    ),
}


def test_totals_stacked_tables_arrays_and_placeholders_are_recognized():
    with run_postgres_server() as connection:
        for name, query in TABLE_QUERIES.items():
            connection.raw_sql(f"CREATE TABLE {name} AS {query} FROM generate_series(2, 61) AS i")
        with pytest.raises(bs.InputError, match='count="traffic"'):
            read_columns(connection.table("totals"))
        with pytest.raises(bs.InputError, match="several metrics"):
            read_columns(connection.table("stacked"))
        result = bs.analyze(connection.table("arrays"))
    assert result.columns["propensity"] == ["variation_weights"]
    assert result.columns["time"] == ["created_at"]
