"""Parse the text of `where`. No part of that text reaches a query: the SQL is generated from the tree."""

import json
import re
from collections.abc import Mapping, Sequence
from typing import Any, NoReturn

from banditstats.data.backends.duckdb_backend import DuckDBBackend
from banditstats.data.filtering.expressions import (
    CASTS,
    FUNCTIONS,
    OPERATORS,
    Column,
    Constant,
    Expression,
    Kind,
    Operation,
)
from banditstats.data.sql import quote_literal
from banditstats.errors import InputError, format_suggestion

type _Node = Mapping[str, Any]  # of DuckDB's syntax tree

_EQUALITIES = {
    "COMPARE_EQUAL": "=",
    "COMPARE_NOTEQUAL": "<>",
    "COMPARE_DISTINCT_FROM": "IS DISTINCT FROM",
    "COMPARE_NOT_DISTINCT_FROM": "IS NOT DISTINCT FROM",
}
_ORDERINGS = {
    "COMPARE_LESSTHAN": "<",
    "COMPARE_LESSTHANOREQUALTO": "<=",
    "COMPARE_GREATERTHAN": ">",
    "COMPARE_GREATERTHANOREQUALTO": ">=",
}
_LITERAL_KINDS: dict[str, Kind | None] = {
    "INTEGER": "number",
    "NUMERIC": "number",
    "BOOLEAN": "boolean",
    "STRING": None,
    "NULL_LITERAL": None,
}
_INTERVAL_FUNCTION = re.compile(r"to_(second|minute|hour|day|week|month|year)s")  # DuckDB's INTERVAL 7 DAY
_QUERY_PREFIX = "SELECT 1 WHERE "
_MAX_CHARACTERS = 1_000_000
_EXAMPLE = "such as \"platform = 'ios' AND age >= 18\""


def _raise_unsupported(construct: str, hint: str = "") -> NoReturn:
    raise InputError(
        f"where must be one condition on the values of a row, {_EXAMPLE}, and cannot contain"
        f" {construct}.{hint}"
    )


def _list_placeholders(count: int, separator: str = ", ") -> str:
    return separator.join(["{}"] * count)


def _create_operation(
    template: str, nodes: Sequence[_Node], operand_kind: Kind | None, result_kind: Kind | None
) -> Operation:
    return Operation(template, tuple(map(_convert_node, nodes)), (operand_kind,) * len(nodes), result_kind)


def _convert_constant(node: _Node) -> Constant:
    literal = node["literal"]
    if literal["kind"] not in _LITERAL_KINDS:
        _raise_unsupported(f"a literal of the type {literal['kind']}")
    text = None if literal["kind"] == "NULL_LITERAL" else literal.get("text", "")
    return Constant(text, _LITERAL_KINDS[literal["kind"]])


def _list_arguments(node: _Node) -> list[_Node]:
    return [argument["expression"] for argument in node.get("arguments", ())]


def _convert_function(node: _Node) -> Operation:
    name = ".".join(node["qualified_name"]["path"]).lower().removeprefix("main.")
    arguments = _list_arguments(node)
    if name in ("+", "-"):
        template = f"{{}} {name} {{}}" if len(arguments) == 2 else f"{name} {{}}"
        return _create_operation(template, arguments, None, None)._replace(role="sum")
    if name == "contains" and len(arguments) == 2 and arguments[0].get("function_name") == "list_value":
        values = _list_arguments(arguments[0])  # DuckDB's form of x IN [a, b]
        return _convert_operator({"type": "COMPARE_IN", "children": [arguments[1], *values]})
    if (name, len(arguments)) in OPERATORS:
        template, operand_kind, result_kind = OPERATORS[name, len(arguments)]
        return _create_operation(template, arguments, operand_kind, result_kind)
    if (unit := _INTERVAL_FUNCTION.fullmatch(name)) and len(arguments) == 1:
        return _create_operation(f"{{}} * INTERVAL '1' {unit[1]}", arguments, "number", "interval")
    if name not in FUNCTIONS:
        _raise_unsupported(f"the function {name!r}", format_suggestion(name, sorted(FUNCTIONS)))
    if node.get("distinct") or node.get("filter"):
        _raise_unsupported("an aggregate")
    signature = FUNCTIONS[name]
    last_index = len(signature.parameter_kinds) - 1
    return Operation(
        template=f"{name}({_list_placeholders(len(arguments))})",
        operands=tuple(map(_convert_node, arguments)),
        operand_kinds=tuple(
            signature.parameter_kinds[min(index, last_index)] for index in range(len(arguments))
        ),
        result_kind=signature.result_kind,
    )


def _convert_cast(node: _Node) -> Operation:
    type_name = node["type_expr"].get("type_name", "").lower()
    if type_name not in CASTS:
        _raise_unsupported(f"a cast to {type_name!r}")
    template, operand_kind, result_kind = CASTS[type_name]
    return _create_operation(template, [node["child"]], operand_kind, result_kind)


def _convert_case(node: _Node) -> Operation:
    branches = node["case_checks"]
    nodes = [branch[key] for branch in branches for key in ("when_expr", "then_expr")]
    branch_kinds: tuple[Kind | None, ...] = ("boolean", None)
    return Operation(
        template=f"CASE {'WHEN {} THEN {} ' * len(branches)}ELSE {{}} END",
        operands=tuple(map(_convert_node, [*nodes, node["else_expr"]])),
        operand_kinds=(*branch_kinds * len(branches), None),
        result_kind=None,
    )


def _convert_operator(node: _Node) -> Operation:
    children = node.get("children", ())
    match node["type"]:
        case "CONJUNCTION_AND" | "CONJUNCTION_OR":
            keyword = node["type"].removeprefix("CONJUNCTION_")
            return _create_operation(
                _list_placeholders(len(children), f" {keyword} "), children, "boolean", "boolean"
            )
        case "OPERATOR_NOT":
            return _create_operation("NOT {}", children, "boolean", "boolean")
        case "OPERATOR_IS_NULL":
            return _create_operation("{} IS NULL", children, None, "boolean")._replace(role="is_null")
        case "OPERATOR_IS_NOT_NULL":
            return _create_operation("{} IS NOT NULL", children, None, "boolean")._replace(role="is_not_null")
        case "OPERATOR_COALESCE":
            return _create_operation(f"coalesce({_list_placeholders(len(children))})", children, None, None)
        case "COMPARE_IN" | "COMPARE_NOT_IN":
            keyword = node["type"].removeprefix("COMPARE_").replace("_", " ")
            template = f"{{}} {keyword} ({_list_placeholders(len(children) - 1)})"
            return _create_operation(template, children, None, "boolean")
        case "COMPARE_BETWEEN":
            operands = [node["input"], node["lower"], node["upper"]]
            return _create_operation("{} BETWEEN {} AND {}", operands, None, "boolean")._replace(
                role="ordering"
            )
        case comparison if comparison in _EQUALITIES | _ORDERINGS:
            operator = (_EQUALITIES | _ORDERINGS)[comparison]
            operation = _create_operation(
                f"{{}} {operator} {{}}", [node["left"], node["right"]], None, "boolean"
            )
            return operation._replace(role="ordering" if comparison in _ORDERINGS else None)
    _raise_unsupported(f"the construct {node['type']}")


def _convert_node(node: _Node) -> Expression:
    match node["class"]:
        case "COLUMN_REF":
            return Column(".".join(node["column_names"]))
        case "CONSTANT":
            return _convert_constant(node)
        case "FUNCTION":
            return _convert_function(node)
        case "CAST":
            return _convert_cast(node)
        case "CASE":
            return _convert_case(node)
        case "SUBQUERY":
            _raise_unsupported("a subquery")
        case "WINDOW":
            _raise_unsupported("a window function")
    return _convert_operator(node)


def _serialize_query(database: DuckDBBackend, condition: str) -> _Node:
    """Return DuckDB's syntax tree of a query with `condition`. The query is parsed, and never executed."""
    query = quote_literal(_QUERY_PREFIX + condition)
    [(serialized,)] = database.fetch_rows(
        f"SELECT json_serialize_sql({query}, skip_null := true, skip_empty := true)"
    )
    tree: _Node = json.loads(serialized)
    return tree


def _extract_condition(database: DuckDBBackend, condition: str) -> _Node:
    tree = _serialize_query(database, condition)
    if tree["error"] and tree["error_type"] == "parser":
        reason = tree["error_message"].splitlines()[0]
        raise InputError(
            f"where is not a valid SQL condition: {reason}, in {condition!r}. Put text in single quotes, and"
            " a column name that has a space or is an SQL keyword in double quotes."
        )
    if tree["error"] or len(tree["statements"]) != 1:
        _raise_unsupported("several statements")
    select = tree["statements"][0]["node"]
    bare_select = _serialize_query(database, "true")["statements"][0]["node"]
    if (
        select.keys() != bare_select.keys()
        or select["aggregate_handling"] != bare_select["aggregate_handling"]
    ):
        _raise_unsupported("a further clause, such as ORDER BY, LIMIT or UNION")
    where_clause: _Node = select["where_clause"]
    return where_clause


def _split_conjunction(node: _Node) -> list[_Node]:
    if node["type"] != "CONJUNCTION_AND":
        return [node]
    return [term for child in node["children"] for term in _split_conjunction(child)]


def parse_condition(database: DuckDBBackend, condition: object) -> list[Expression]:
    """Return the terms that AND joins. Raise `InputError` unless `condition` is one row-wise condition."""
    if not isinstance(condition, str) or not condition.strip() or len(condition) > _MAX_CHARACTERS:
        raise InputError(f"where must be an SQL condition as text, {_EXAMPLE}, got {condition!r:.80}.")
    try:
        return list(map(_convert_node, _split_conjunction(_extract_condition(database, condition))))
    except RecursionError:
        _raise_unsupported("so many levels of nesting")
