"""Summary statistics of a log's sample, from which the first pass is planned.

They only save time. The first pass verifies each assumption on all rows, and is repeated if one is wrong.
"""

import math
from collections.abc import Mapping
from typing import Any, NamedTuple

from banditstats.data import sql
from banditstats.data.schema.fields import Field, Schema

# Values whose median is this many times their range are centered, to avoid cancellation in sums of squares.
_CENTERING_RATIO = 100
_MAX_CENTER = 1e100
_QUANTILE_LEVELS = {"low": 0.01, "median": 0.5, "high": 0.99}


class ValueProfile(NamedTuple):
    """The assumptions about one reward or numeric covariate.

    Attributes:
        center: The constant that is subtracted from each value before it is summed.
        is_binary: Whether every value is 0 or 1, so that one sum determines all moments.
        is_nullable: Whether some values may be missing.
    """

    center: float
    is_binary: bool
    is_nullable: bool


class SampleProfile(NamedTuple):
    """The statistics of the sampled rows.

    Attributes:
        row_count: The number of sampled rows.
        distinct_counts: By alias, for the arm, segment, experiment, time, policy and stratum fields.
        min_time: The earliest `instant`. NaN if the log has no time column, or no sampled row has a time.
        max_time: The latest `instant`, likewise.
        values: The profile of each reward and numeric covariate.
    """

    row_count: int
    distinct_counts: Mapping[str, int]
    min_time: float
    max_time: float
    values: Mapping[Field, ValueProfile]


def _list_key_fields(schema: Schema) -> list[Field]:
    fields = (
        schema.arm,
        schema.experiment,
        schema.timestamp,
        schema.policy,
        *schema.strata,
        *schema.segments,
    )
    return [field for field in fields if field]


def _list_value_fields(schema: Schema) -> list[Field]:
    numeric_covariates = [field for field in schema.covariates if field.kind == "number"]
    return [*schema.rewards.values(), *numeric_covariates]


def build_profile_aggregates(schema: Schema) -> dict[str, str]:
    """Return the SQL aggregates that `build_sample_profile` needs, by name."""
    aggregates = {"row_count": "count(*)"}
    for field in _list_key_fields(schema):
        aggregates[f"distinct_{field.alias}"] = f"count(DISTINCT {field.alias})"
    if schema.timestamp:
        aggregates["min_time"] = "min(instant)"
        aggregates["max_time"] = "max(instant)"
    for field in _list_value_fields(schema):
        alias = field.alias
        for name, level in _QUANTILE_LEVELS.items():
            aggregates[f"{name}_{alias}"] = f"percentile_disc({level}) WITHIN GROUP (ORDER BY {alias})"
        aggregates[f"count_{alias}"] = f"count({alias})"
        aggregates[f"zeros_{alias}"] = sql.count_where(f"{alias} = 0")
        aggregates[f"ones_{alias}"] = sql.count_where(f"{alias} = 1")
    return aggregates


def _build_value_profile(
    schema: Schema, alias: str, results: Mapping[str, Any], *, may_assume: bool
) -> ValueProfile:
    value_count = results[f"count_{alias}"]
    zero_count = results[f"zeros_{alias}"]
    one_count = results[f"ones_{alias}"]
    if schema.trials:
        is_binary = not schema.dispersion
    else:
        is_binary = may_assume and zero_count > 0 and one_count > 0 and zero_count + one_count == value_count

    low, median, high = (results[f"{name}_{alias}"] or 0 for name in _QUANTILE_LEVELS)
    needs_centering = not is_binary and _CENTERING_RATIO * (high - low) < abs(median) < _MAX_CENTER

    # Columns without nulls share their counts. A single reward has nothing to share, so it risks no retry.
    has_shared_counts = bool(schema.covariates) or len(schema.rewards) > 1
    is_assumed_complete = may_assume and has_shared_counts and value_count == results["row_count"]
    return ValueProfile(
        center=median if needs_centering else 0.0, is_binary=is_binary, is_nullable=not is_assumed_complete
    )


def _get_time(results: Mapping[str, Any], name: str) -> float:
    time = results.get(name)
    return math.nan if time is None else float(time)


def build_sample_profile(schema: Schema, results: Mapping[str, Any], *, may_assume: bool) -> SampleProfile:
    """Return the profile for the `results` of `build_profile_aggregates`.

    Without `may_assume`, no column is taken to be binary or complete because its sample is.
    """
    return SampleProfile(
        row_count=results["row_count"],
        distinct_counts={
            field.alias: results[f"distinct_{field.alias}"] for field in _list_key_fields(schema)
        },
        min_time=_get_time(results, "min_time"),
        max_time=_get_time(results, "max_time"),
        values={
            field: _build_value_profile(schema, field.alias, results, may_assume=may_assume)
            for field in _list_value_fields(schema)
        },
    )
