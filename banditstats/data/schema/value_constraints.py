"""The constraints that every value must parse, each with its error message."""

from collections.abc import Mapping
from typing import NamedTuple

from banditstats.data import sql
from banditstats.data.schema.fields import Field
from banditstats.data.schema.portable_values import TIME_ZONE_PROBLEM
from banditstats.data.text import value_formats
from banditstats.data.text.date_formats import DateFormats, build_has_zone_abbreviation_sql
from banditstats.data.text.number_formats import NumberFormat

_MAX_MAGNITUDE = 1e100  # so that sums of cubes stay finite


class RowConstraint(NamedTuple):
    """A condition that no row may meet.

    Attributes:
        violation_sql: SQL for whether a row violates the constraint, on the fields' parsed and stored values.
        field: The field whose stored value the error message quotes.
        problem: The text that follows that value in the message.
        cure: The options that resolve the error.
    """

    violation_sql: str
    field: Field
    problem: str
    cure: Mapping[str, object] = {}


def _build_is_unparsed_sql(field: Field) -> str:
    # Inside CASE, the slow test for a blank runs only on the rows without a value.
    return (
        f"CASE WHEN {field.alias} IS NULL THEN NOT {value_formats.build_is_blank_sql(field.raw_text_sql)}"
        " ELSE false END"
    )


def build_magnitude_constraint(field: Field) -> RowConstraint:
    """Return the constraint that a number is finite and small enough to sum."""
    return RowConstraint(
        f"abs({field.alias}) > {sql.format_double(_MAX_MAGNITUDE)}",
        field,
        f"is infinite or far too large (the limit is {_MAX_MAGNITUDE:.0e}). Fix it, or leave the cell empty.",
    )


def _build_number_diagnoses(field: Field, number_format: NumberFormat) -> list[RowConstraint]:
    """Return constraints that give specific reasons why a text is not a number."""
    is_unparsed = _build_is_unparsed_sql(field)
    constraints = []
    if currency := number_format.currency:
        has_other_currency = (
            f"{value_formats.build_currency_sql(field.raw_text_sql)} NOT IN ('',"
            f" {sql.quote_literal(currency)})"
        )
        problem = f"is not in {currency}, as other values are. Convert them to one currency."
        constraints.append(RowConstraint(f"{is_unparsed} AND {has_other_currency}", field, problem))
    if not number_format.decimal:
        ambiguous_separator = RowConstraint(
            f"{is_unparsed} AND {value_formats.build_is_ambiguous_sql(field.raw_text_sql)}",
            field,
            "could have a decimal mark or a thousands mark. Name the decimal mark with decimal='.' or ','.",
            cure={"decimal": number_format.likely_decimal},
        )
        other_separator = RowConstraint(
            f"{is_unparsed} AND {value_formats.build_has_separator_sql(field.raw_text_sql)}",
            field,
            "has another decimal mark than other values. Use one throughout.",
        )
        constraints += [ambiguous_separator, other_separator]
    return constraints


def build_number_constraints(
    field: Field, number_format: NumberFormat, *, diagnose: bool
) -> list[RowConstraint]:
    """Return the constraints on a text column of numbers. `diagnose` adds slower, more specific ones."""
    unparsed = RowConstraint(
        _build_is_unparsed_sql(field),
        field,
        "is not a number. Fix it, leave the cell empty, or name another column.",
    )
    diagnoses = _build_number_diagnoses(field, number_format) if diagnose else []
    return [*diagnoses, unparsed, build_magnitude_constraint(field)]


def _build_invalid_date_constraint(field: Field, is_invalid: str) -> RowConstraint:
    problem = "is not a date like the others. Write it as 2026-01-31 14:30, or name another column."
    return RowConstraint(is_invalid, field, problem)


def build_timestamp_constraint(field: Field) -> RowConstraint:
    """Return the constraint that a typed timestamp is finite."""
    return _build_invalid_date_constraint(field, f"{field.alias} IS NULL AND {field.raw_alias} IS NOT NULL")


def build_date_constraints(field: Field, *, diagnose: bool) -> list[RowConstraint]:
    """Return the constraints on a text column of dates. `diagnose` adds a slower, more specific one."""
    is_unparsed = _build_is_unparsed_sql(field)
    unparsed = _build_invalid_date_constraint(field, is_unparsed)
    if not diagnose:
        return [unparsed]
    has_abbreviation = f"{is_unparsed} AND {build_has_zone_abbreviation_sql(field.raw_text_sql)}"
    return [RowConstraint(has_abbreviation, field, TIME_ZONE_PROBLEM), unparsed]


def build_day_order_constraint(
    field: Field, day_first: DateFormats, month_first: DateFormats
) -> RowConstraint:
    """Return the constraint that a date means the same under two formats that both fit the column."""
    return RowConstraint(
        f"{day_first.build_epoch_seconds_sql(field.raw_text_sql)} <>"
        f" {month_first.build_epoch_seconds_sql(field.raw_text_sql)}",
        field,
        "could have its day or its month first. Say which with dayfirst=True or False (--dayfirst,"
        " --monthfirst).",
        cure={"dayfirst": True},
    )
