"""Classification of SQL column types."""

FLOAT_TYPES = ("DOUBLE", "FLOAT")
FRACTIONAL_TYPES = (*FLOAT_TYPES, "DECIMAL")
# Any two of these have an exact common type. With the 128-bit types DuckDB may choose DOUBLE.
INTEGER_TYPES = ("TINYINT", "SMALLINT", "INTEGER", "BIGINT", "UTINYINT", "USMALLINT", "UINTEGER", "UBIGINT")


def is_numeric_type(column_type: str) -> bool:
    """Return whether a column of this SQL type can be cast to DOUBLE without parsing text."""
    if column_type.endswith("]"):  # a list
        return False
    return column_type.startswith(("BOOLEAN", *FRACTIONAL_TYPES)) or column_type.endswith(("INT", "INTEGER"))
