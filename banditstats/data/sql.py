"""SQL fragments, and the quoting that keeps a user's text from being executed as SQL."""

from collections.abc import Iterable, Mapping, Sequence


def quote_literal(text: str) -> str:
    """Return `text` as an SQL string expression."""
    return "'" + text.replace("'", "''").replace("\0", "' || chr(0) || '") + "'"


def quote_literals(texts: Iterable[str]) -> str:
    """Return a comma-separated list of SQL strings."""
    return ", ".join(map(quote_literal, texts))


def quote_identifier(name: str) -> str:
    """Return `name` as a quoted SQL identifier."""
    return '"' + name.replace('"', '""') + '"'


def format_double(value: float) -> str:
    """Return `value` as an SQL DOUBLE. A bare literal would be a DECIMAL."""
    return f"'{float(value)!r}'::DOUBLE"


def join_balanced(operator: str, terms: Sequence[str]) -> str:
    """Return `terms` joined by `operator` as a balanced tree, since DuckDB limits an expression's depth."""
    middle = len(terms) // 2
    if not middle:
        return f"({terms[0]})"
    return f"({join_balanced(operator, terms[:middle])} {operator} {join_balanced(operator, terms[middle:])})"


def join_any(conditions: Sequence[str]) -> str:
    """Return SQL for whether any of `conditions` holds."""
    return join_balanced("OR", conditions or ["false"])


def map_arm_values(values: Mapping[str, float]) -> str:
    """Return SQL for the value of the row's arm, which is 0 for an arm that is not in `values`."""
    cases = (f"WHEN {quote_literal(arm)} THEN {format_double(value)}" for arm, value in values.items())
    return f"CASE arm {' '.join(cases)} ELSE 0 END"


def count_where(condition: str) -> str:
    """Return the aggregate that counts the rows in which `condition` holds."""
    return f"count(CASE WHEN {condition} THEN 1 END)"


def build_indicator(condition: str) -> str:
    """Return SQL that is 1 where `condition` holds, and 0 where it is false or NULL."""
    return f"CASE WHEN {condition} THEN 1 ELSE 0 END"


def list_aliased(expressions: Mapping[str, str]) -> str:
    """Return a select list of `expressions`, each with its key as the alias."""
    return ", ".join(
        alias if expression == alias else f"{expression} AS {alias}"
        for alias, expression in expressions.items()
    )


def replace_columns(query: str, columns: Iterable[str], replacements: Mapping[str, str]) -> str:
    """Return a query for the `columns` of `query`, with the SQL in `replacements` in place of some."""
    if not replacements:
        return query
    expressions = {column: replacements.get(column, column) for column in columns}
    return f"SELECT {list_aliased(expressions)} FROM ({query}) AS original"
