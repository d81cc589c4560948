"""Generate the SQL of a condition. A text column is read as the kind of value that it is compared with."""

import datetime
import re
from collections.abc import Sequence
from typing import NoReturn, Protocol

from banditstats.data.filtering.expressions import Column, Constant, Expression, Kind, Operation
from banditstats.data.sql import quote_literal
from banditstats.errors import InputError

_NUMBER = re.compile(r"[+-]?(\d+\.?\d*|\.\d+)(e[+-]?\d+)?", re.IGNORECASE | re.ASCII)
_ISO_DATE = re.compile(r"(\d{4})-(\d\d?)-(\d\d?)(.*)", re.ASCII)
_PERIOD = re.compile(r"\d{4}(-\d\d|-?W\d\d|-?Q\d)")  # such text sorts in time order
_BOOLEANS = ("true", "false")
_KIND_PRECEDENCE: tuple[Kind, ...] = ("time", "interval", "number", "boolean", "text")
_KIND_DESCRIPTIONS: dict[Kind, str] = {
    "number": "a number",
    "time": "a date such as '2026-03-01'",
    "interval": "an interval",
    "boolean": "true or false",
    "text": "text",
}


class ColumnReader(Protocol):
    """The columns of one table, by the names in the condition."""

    def get_stored_kind(self, name: str) -> Kind | None:
        """Return the kind of a typed column, or None for text."""
        ...

    def infer_content_kind(self, name: str) -> Kind | None:
        """Return the kind of the values in a text column, or None if they cannot be inspected."""
        ...

    def build_value_sql(self, name: str, kind: Kind) -> str:
        """Return SQL for a typed column as its stored kind, or for a text column parsed as `kind`."""
        ...

    def build_is_missing_sql(self, name: str) -> str:
        """Return SQL for whether a cell is NULL, empty or a missing-value marker."""
        ...


def _parse_timestamp(text: str) -> datetime.datetime | None:
    """Return the time in UTC of an ISO 8601 date or timestamp, or None for other text."""
    match = _ISO_DATE.fullmatch(text.strip())
    if match is None:
        return None
    year, month, day, time_of_day = match.groups()
    try:
        timestamp = datetime.datetime.fromisoformat(f"{year}-{month:0>2}-{day:0>2}{time_of_day}")
    except ValueError:
        return None
    return timestamp.astimezone(datetime.UTC).replace(tzinfo=None) if timestamp.tzinfo else timestamp


def _raise_mismatch(expression: Expression, kind: Kind) -> NoReturn:
    subject = "an expression of another type"
    if isinstance(expression, Column):
        subject = f"the column {expression.name!r}"
    elif isinstance(expression, Constant):
        subject = str(expression.text) if expression.kind else repr(expression.text)
    raise InputError(f"where has {subject} where it needs {_KIND_DESCRIPTIONS[kind]}.")


def _compile_string(constant: Constant, text: str, kind: Kind) -> str:
    if kind == "text":
        return quote_literal(text)
    if kind == "number" and _NUMBER.fullmatch(text):
        return f"({text})"
    if kind == "boolean" and text.lower() in _BOOLEANS:
        return text.lower()
    if kind == "time" and (timestamp := _parse_timestamp(text)):
        return f"CAST('{timestamp}' AS TIMESTAMP)"
    _raise_mismatch(constant, kind)


def _convert_sql(expression: Expression, value: str, source: Kind, target: Kind) -> str:
    """Return the SQL `value` of `expression`, converted from the kind `source` to `target`."""
    if source == target:
        return value
    if target == "text":
        return f"CAST({value} AS VARCHAR)"
    match source, target:
        case "number", "boolean":
            return f"({value} <> 0)"
        case "boolean", "number":
            return f"CAST({value} AS INTEGER)"
        case "number", "interval":
            return f"({value} * INTERVAL '1' DAY)"
        case "text", "number":
            return f"TRY_CAST({value} AS DOUBLE)"
        case "text", "time":
            return f"CAST({value} AS TIMESTAMP)"
    _raise_mismatch(expression, target)


class ConditionCompiler:
    """Generates SQL on the table of `reader`."""

    def __init__(self, reader: ColumnReader) -> None:
        self._reader = reader

    def _list_shared_operands(self, operation: Operation) -> list[Expression]:
        return [
            operand
            for operand, kind in zip(operation.operands, operation.operand_kinds, strict=True)
            if kind is None
        ]

    def _infer_kind(self, expression: Expression) -> Kind | None:
        """Return the kind of `expression`, or None if that depends on what it is compared with."""
        if isinstance(expression, Column):
            return self._reader.get_stored_kind(expression.name)
        if isinstance(expression, Constant):
            return expression.kind
        if expression.result_kind:
            return expression.result_kind
        if expression.role == "sum":
            return self._infer_sum_kinds(expression)[0]
        return self._find_declared_kind(self._list_shared_operands(expression))

    def _infer_sum_kinds(self, operation: Operation) -> tuple[Kind, list[Kind]]:
        """Return the kinds of a sum or a difference, and of its operands. Beside a time, a number is days."""
        kinds = [self._infer_kind(operand) for operand in operation.operands]
        is_time = [
            kind == "time" if kind else "interval" in kinds or self._holds_dates(operand)
            for operand, kind in zip(operation.operands, kinds, strict=True)
        ]
        if not any(is_time) and "interval" not in kinds:
            return "number", ["number"] * len(kinds)
        result_kind: Kind = "time" if sum(is_time) == 1 else "interval"
        return result_kind, ["time" if is_operand_time else "interval" for is_operand_time in is_time]

    def _holds_dates(self, operand: Expression) -> bool:
        if isinstance(operand, Column):
            return self._reader.infer_content_kind(operand.name) == "time"
        return isinstance(operand, Constant) and _parse_timestamp(operand.text or "") is not None

    def _find_declared_kind(self, operands: Sequence[Expression]) -> Kind | None:
        kinds = set(map(self._infer_kind, operands))
        return next((kind for kind in _KIND_PRECEDENCE if kind in kinds), None)

    def _list_leaves(self, operands: Sequence[Expression]) -> list[Column | Constant]:
        """Return the columns and constants that must share the kind of `operands`."""
        leaves = []
        for operand in operands:
            leaves += (
                self._list_leaves(self._list_shared_operands(operand))
                if isinstance(operand, Operation)
                else [operand]
            )
        return leaves

    def _infer_text_kind(self, operands: Sequence[Expression], *, is_ordering: bool) -> Kind:
        """Return the kind in which a typed copy of the table would compare these text columns and strings."""
        leaves = self._list_leaves(operands)
        strings = [leaf.text for leaf in leaves if isinstance(leaf, Constant) and leaf.text is not None]
        has_iso_dates = bool(strings) and all(map(_parse_timestamp, strings))
        has_booleans = bool(strings) and all(text.lower() in _BOOLEANS for text in strings)
        if strings and not (is_ordering or has_iso_dates or has_booleans):
            return "text"  # an id such as '007' must not equal '7'
        contents = {self._reader.infer_content_kind(leaf.name) for leaf in leaves if isinstance(leaf, Column)}
        if contents == {None} and is_ordering and strings:
            return "time" if has_iso_dates else "text"
        if contents == {"time"} and not has_booleans:
            return "text" if strings and all(map(_PERIOD.fullmatch, strings)) else "time"
        if contents == {"boolean"} and (has_booleans or not strings):
            return "boolean"
        return "number" if contents <= {"number", "boolean"} and contents and not has_booleans else "text"

    def _compile_operation(self, operation: Operation, kind: Kind) -> str:
        [first, *_] = operation.operands or [None]
        if operation.role in ("is_null", "is_not_null") and isinstance(first, Column):
            negation = "NOT " if operation.role == "is_not_null" else ""
            is_missing = f"({negation}{self._reader.build_is_missing_sql(first.name)})"
            return _convert_sql(operation, is_missing, "boolean", kind)
        shared_operands = self._list_shared_operands(operation)
        if operation.result_kind is None:
            shared_kind = self._infer_kind(operation) or kind
        else:
            shared_kind = self._find_declared_kind(shared_operands) or self._infer_text_kind(
                shared_operands, is_ordering=operation.role == "ordering"
            )
        kinds = [operand_kind or shared_kind for operand_kind in operation.operand_kinds]
        if operation.role == "sum":
            _, kinds = self._infer_sum_kinds(operation)
        operands = []
        for operand, operand_kind in zip(operation.operands, kinds, strict=True):
            value = self.compile_expression(operand, operand_kind)
            # A text file does not distinguish '' from NULL, so either equals ''.
            if operation.result_kind and isinstance(operand, Column) and Constant("") in shared_operands:
                value = f"coalesce({value}, '')"
            operands.append(value)
        value = f"({operation.template.format(*operands)})"
        return _convert_sql(operation, value, operation.result_kind or shared_kind, kind)

    def compile_expression(self, expression: Expression, kind: Kind) -> str:
        """Return SQL for `expression` as a value of `kind`. Raise `InputError` if it cannot be one."""
        if isinstance(expression, Operation):
            return self._compile_operation(expression, kind)
        if isinstance(expression, Column):
            stored_kind = self._reader.get_stored_kind(expression.name)
            source = stored_kind or ("number" if kind in ("boolean", "interval") else kind)
            return _convert_sql(
                expression, self._reader.build_value_sql(expression.name, source), source, kind
            )
        if expression.text is None:
            return "NULL"
        if expression.kind is None:
            return _compile_string(expression, expression.text, kind)
        value = _compile_string(expression, expression.text.replace("_", ""), expression.kind)
        return _convert_sql(expression, value, expression.kind, kind)
