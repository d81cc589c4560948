"""From a source to checked rows to sums. Only this package knows SQL or DuckDB."""
