"""A GROUP BY query whose keys and aggregates have names."""

from collections.abc import Mapping, Sequence

from banditstats.data import sql


class GroupedQuery:
    """Aggregates by keys, each given as a mapping of name to SQL. Equal SQL is computed once.

    Without keys there is no GROUP BY clause. The names are not written into the SQL, so any is valid.
    """

    def __init__(self, keys: Mapping[str, str], aggregates: Mapping[str, str], where: str = "true") -> None:
        if shared_names := keys.keys() & aggregates.keys():
            raise ValueError(f"keys and aggregates share the names {sorted(shared_names)}.")
        self._expressions = {**keys, **aggregates}
        self._distinct_expressions = list(dict.fromkeys(self._expressions.values()))
        self._key_count = len(set(keys.values()))
        self._where = where

    @property
    def column_names(self) -> dict[str, str]:
        """The column of the query's result that holds each key and aggregate."""
        return self.name_columns([f"column_{index}" for index in range(len(self._distinct_expressions))])

    def build_sql(self, relation: str) -> str:
        """Return the query on `relation`, which is a table name or a query in parentheses."""
        columns = {column: self._expressions[name] for name, column in self.column_names.items()}
        query = f"SELECT {sql.list_aliased(columns)} FROM {relation} AS log WHERE {self._where}"
        if not self._key_count:
            return query
        key_numbers = ", ".join(str(index + 1) for index in range(self._key_count))
        return f"{query} GROUP BY {key_numbers}"

    def name_columns[T](self, columns: Sequence[T]) -> dict[str, T]:
        """Return the query's result `columns` by name. Names with equal SQL share one object."""
        by_expression = dict(zip(self._distinct_expressions, columns, strict=True))
        return {name: by_expression[expression] for name, expression in self._expressions.items()}
