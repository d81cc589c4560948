"""One pandas table as each kind of source."""

import polars as pl
import pyarrow as pa
import pytest
lazy import ibis

from banditstats.data.loader import open_log
from banditstats.data.options import build_single_reward_options

IBIS = pytest.param("ibis", marks=pytest.mark.slow)


def convert_table(table, source_kind, directory):
    """Return `table` as another kind of table, or as the path of a file in `directory`."""
    path = directory / f"log.{source_kind}"
    match source_kind:
        case "pandas":
            return table
        case "polars":
            return pl.from_pandas(table)
        case "arrow":
            return pa.table(table)
        case "ibis":
            return ibis.duckdb.connect().create_table("log", pa.table(table))
        case "csv":
            table.to_csv(path, index=False)
        case "parquet":
            table.to_parquet(path)
        case "jsonl":
            table.to_json(path, orient="records", lines=True, double_precision=15)
    return path


def read_columns(source, **options):
    """Return the columns of `source` by role, without the time that an analysis takes."""
    with open_log(source, build_single_reward_options(options), lambda relation: None) as log:
        return log.relation.schema.columns_by_option
