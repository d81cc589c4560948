"""Convert rows of running totals to the increments at each time."""

from collections.abc import Iterable, Mapping
from typing import NamedTuple

from banditstats.data import sql
from banditstats.data.schema.fields import Schema
from banditstats.errors import InputError

_ROUNDING_TOLERANCE = 1e-9  # relative, for a sum of squared deviations that should be 0


class _Differencing(NamedTuple):
    """SQL by column alias. The difference of consecutive totals is the column `new_<alias>`.

    Attributes:
        totals: The additive running total behind each column.
        increments: Each column's value for the new trials alone.
        is_consistent: Whether a row's differences can be the outcome of new trials.
    """

    totals: Mapping[str, str]
    increments: Mapping[str, str]
    is_consistent: str


def _build_count_differencing(schema: Schema) -> _Differencing:
    aliases = dict.fromkeys(["trials", *(field.alias for field in schema.rewards.values())])
    return _Differencing(
        totals={alias: alias for alias in aliases},
        increments={alias: f"new_{alias}" for alias in aliases},
        is_consistent=" AND ".join(f"new_{alias} BETWEEN 0 AND new_trials" for alias in aliases),
    )


def _build_mean_differencing(schema: Schema, dispersion: str) -> _Differencing:
    """Return the SQL for rows of means. `dispersion` is the alias sd or variance."""
    [mean] = {field.alias for field in schema.rewards.values()}
    squared_deviations = f"(new_{dispersion} - new_{mean} * new_{mean} / nullif(new_trials, 0))"
    variance = f"greatest({squared_deviations}, 0) / nullif(new_trials - 1, 0)"
    has_valid_trials = f"new_trials > 0 AND {squared_deviations} >= -{_ROUNDING_TOLERANCE} * new_{dispersion}"
    return _Differencing(
        totals={
            "trials": "trials",
            mean: f"trials * {mean}",
            dispersion: f"(trials - 1) * {schema.variance_sql} + trials * {mean} * {mean}",
        },
        increments={
            "trials": "new_trials",
            mean: f"new_{mean} / nullif(new_trials, 0)",
            dispersion: f"sqrt({variance})" if dispersion == "sd" else variance,
        },
        is_consistent=f"({has_valid_trials} OR new_trials = 0 AND new_{mean} = 0)",
    )


def build_increments_sql(relation: str, columns: Iterable[str], schema: Schema) -> str:
    """Return the relation with each row's totals replaced by the difference from the previous row's.

    If earlier units keep converting, a difference is not the outcome of new trials. In an experiment where
    some difference shows that, only the final totals count, all at the latest time.
    """
    if schema.trials is None or schema.timestamp is None:
        raise InputError(
            "cumulative needs the columns of the running totals' counts and times: count and time."
        )
    differencing = (
        _build_mean_differencing(schema, schema.dispersion.alias)
        if schema.dispersion
        else _build_count_differencing(schema)
    )
    series_fields = (schema.experiment, *schema.strata, *schema.segments, schema.arm)
    series_keys = ", ".join(field.alias for field in series_fields if field)
    differences = {
        f"new_{alias}": f"{total} - coalesce(lag({total}) OVER series, 0)"
        for alias, total in differencing.totals.items()
    }
    differenced = (
        f"SELECT *, {sql.list_aliased(differences)}, lead(1) OVER series IS NULL AS is_last"
        f" FROM {relation} AS totals"
        f" WINDOW series AS (PARTITION BY {series_keys}, trials IS NULL ORDER BY instant NULLS FIRST, trials)"
    )

    partition = "PARTITION BY experiment" if schema.experiment else ""
    is_usable = f"arm IS NULL OR trials IS NULL OR coalesce({differencing.is_consistent}, false)"
    checked = (
        f"SELECT *, bool_and({is_usable}) OVER ({partition}) AS is_additive,"
        f" max(instant) OVER ({partition}) AS latest_time FROM ({differenced}) AS differenced"
    )

    replacements = {
        alias: f"CASE WHEN is_additive THEN {increment} WHEN is_last THEN {alias} ELSE 0 END"
        for alias, increment in differencing.increments.items()
    }
    replacements["instant"] = (
        "CASE WHEN is_additive THEN instant WHEN instant IS NOT NULL THEN latest_time END"
    )
    return f"({sql.replace_columns(checked, columns, replacements)})"
