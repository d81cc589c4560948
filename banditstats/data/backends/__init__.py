"""Where queries run: a private DuckDB connection, or the user's database through Ibis."""
