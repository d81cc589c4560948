"""The syntax tree of a condition, and the functions and types that it may use."""

from typing import Literal, NamedTuple

type Kind = Literal["number", "time", "interval", "boolean", "text"]
type Expression = Column | Constant | Operation


class Column(NamedTuple):
    """A column, by the name that the user wrote."""

    name: str


class Constant(NamedTuple):
    """A literal. A string has no `kind`, since SQL reads it as the type of what it is compared with."""

    text: str | None  # None is NULL
    kind: Kind | None = None


class Operation(NamedTuple):
    """An operator or a function call.

    Attributes:
        template: Portable SQL with a `{}` for each operand.
        operands: The arguments.
        operand_kinds: The kind of each operand. Those with None share one kind, which is inferred.
        result_kind: None stands for that shared kind.
        role: What inference must know: whether operands are ordered, added, or tested for NULL.
    """

    template: str
    operands: tuple[Expression, ...]
    operand_kinds: tuple[Kind | None, ...]
    result_kind: Kind | None
    role: Literal["ordering", "sum", "is_null", "is_not_null"] | None = None


class Signature(NamedTuple):
    """The kinds of a function's result and parameters. The last parameter's kind repeats."""

    result_kind: Kind | None
    parameter_kinds: tuple[Kind | None, ...]


def _declare(names: str, result_kind: Kind | None, *parameter_kinds: Kind | None) -> dict[str, Signature]:
    return dict.fromkeys(names.split(), Signature(result_kind, parameter_kinds))


# An allowlist, since a condition may come from a shared file. Each depends on its arguments alone.
FUNCTIONS = {
    **_declare("abs ceil ceiling exp floor ln log10 pow power round sign sqrt trunc", "number", "number"),
    **_declare("greatest least nullif", None, None),
    **_declare("concat lcase lower ltrim replace rtrim trim ucase upper", "text", "text"),
    **_declare("left right substr substring", "text", "text", "number"),
    **_declare("regexp_extract split_part", "text", "text", "text", "number"),
    **_declare("instr len length position strpos", "number", "text"),
    **_declare("ends_with regexp_full_match regexp_matches starts_with", "boolean", "text"),
    **_declare("day dayofyear hour isodow minute month quarter week year", "number", "time"),
    **_declare("dayname monthname", "text", "time"),
    **_declare("date_diff date_part datediff", "number", "text", "time"),
    **_declare("date_trunc", "time", "text", "time"),
    **_declare("strftime", "text", "time", "text"),
}

_DECIMAL = "CAST({} AS DECIMAL(38, 9))"  # PostgreSQL has no remainder or rounding of a DOUBLE

# By DuckDB's name and the argument count: portable SQL, and the kinds of the operands and of the result.
OPERATORS: dict[tuple[str, int], tuple[str, Kind, Kind]] = {
    ("*", 2): ("{} * {}", "number", "number"),
    ("/", 2): ("{} / {}", "number", "number"),
    ("//", 2): ("trunc({} / {})", "number", "number"),
    ("%", 2): (f"{_DECIMAL} % {_DECIMAL}", "number", "number"),
    ("mod", 2): (f"{_DECIMAL} % {_DECIMAL}", "number", "number"),
    ("round", 2): (f"round({_DECIMAL}, {{}})", "number", "number"),
    ("||", 2): ("{} || {}", "text", "text"),
    ("~~", 2): ("{} LIKE {}", "text", "boolean"),
    ("!~~", 2): ("{} NOT LIKE {}", "text", "boolean"),
    ("~~*", 2): ("{} ILIKE {}", "text", "boolean"),
    ("!~~*", 2): ("{} NOT ILIKE {}", "text", "boolean"),
    ("contains", 2): ("strpos({}, {}) > 0", "text", "boolean"),
    ("dayofweek", 1): ("extract(dow FROM {})", "time", "number"),
}

# By the lowercase name of the target type: the SQL, and the kinds of the operand and of the result.
CASTS: dict[str, tuple[str, Kind, Kind]] = {
    **dict.fromkeys(("int", "integer", "bigint", "smallint"), ("CAST({} AS BIGINT)", "number", "number")),
    **dict.fromkeys(("double", "float", "real", "decimal", "numeric"), ("{}", "number", "number")),
    **dict.fromkeys(("varchar", "text", "string"), ("{}", "text", "text")),
    **dict.fromkeys(("boolean", "bool"), ("{}", "boolean", "boolean")),
    **dict.fromkeys(
        ("timestamp", "datetime", "timestamptz", "timestamp with time zone"), ("{}", "time", "time")
    ),
    "date": ("CAST({} AS DATE)", "time", "time"),
    "interval": ("CAST({} AS INTERVAL)", "text", "interval"),
}


def list_columns(expression: Expression, *, skip_null_tests: bool = False) -> list[str]:
    """Return the distinct names of the columns in `expression`, optionally apart from IS NOT NULL tests."""
    if isinstance(expression, Column):
        return [expression.name]
    if isinstance(expression, Constant):
        return []
    if skip_null_tests and expression.role == "is_not_null":
        return []
    return list(dict.fromkeys(name for operand in expression.operands for name in list_columns(operand)))
