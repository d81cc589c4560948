"""The rows of a log with each unit's history of arms.

A *visit* is the rows of one unit at one time. With dates alone it may have several arms, in no known order.
"""

from collections.abc import Sequence

from banditstats.data import sql
from banditstats.data.aggregation.cells import CellTable, build_cell_table, build_series_keys, list_group_keys
from banditstats.data.aggregation.passes import LogProfile
from banditstats.data.aggregation.rewriting import (
    build_experiment_filter,
    list_columns,
    rewrite_rows,
    select_rows,
)
from banditstats.data.relation import LogRelation

# A visit's later rows have had more opportunities for reassignment, so its size is part of the stratum.
_MAX_VISIT_SIZE = 6
_HISTORY_STRATA = ("previous_min_arm", "previous_max_arm", f"least(visit_size, {_MAX_VISIT_SIZE})")
_HISTORY_COLUMNS = {
    "previous_min_arm": "lag(min_arm)",
    "previous_max_arm": "lag(max_arm)",
    "visit_number": "row_number()",
    "first_arm": "first_value(CASE WHEN min_arm = max_arm THEN min_arm END)",
}


def _join_history(log: LogRelation, relation: str, condition: str) -> str:
    """Return the rows that meet `condition`, with `visit_size` and the `_HISTORY_COLUMNS`."""
    rows = select_rows(relation, {column: column for column in list_columns(log)}, condition)
    unit_keys = ", ".join([*list_group_keys(log.schema), "unit"])
    keys = f"{unit_keys}, instant"
    visits = (
        f"SELECT {keys}, min(arm) AS min_arm, max(arm) AS max_arm, count(*) AS visit_size FROM {rows} AS log"
        f" WHERE arm IS NOT NULL AND trials > 0 AND unit IS NOT NULL AND instant IS NOT NULL GROUP BY {keys}"
    )
    window = f"OVER (PARTITION BY {unit_keys} ORDER BY instant)"
    columns = sql.list_aliased(
        {alias: f"{function} {window}" for alias, function in _HISTORY_COLUMNS.items()}
    )
    history = f"SELECT {keys}, visit_size, {columns} FROM ({visits}) AS visits"
    return f"(SELECT * FROM {rows} AS log LEFT JOIN ({history}) AS history USING ({keys}))"


def count_transitions(profile: LogProfile, experiments: Sequence[str], sampling_interval: int) -> CellTable:
    """Return the `trial_count` by experiment, arm, `time_bin`, `previous_arm` and `visit_number` up to 3.

    Where the backend can hash, one unit in `sampling_interval` is read.
    """
    log = profile.log.source
    condition = build_experiment_filter(log, experiments)
    if log.backend.can_fetch_rows and sampling_interval > 1:
        condition += f" AND hash({log.backend.build_id_text_sql('unit')}) % {sampling_interval} = 0"
    history = rewrite_rows(profile, before=lambda relation: _join_history(log, relation, condition))
    keys = build_series_keys(log.schema) | {
        "time_bin": profile.time_binning.build_key_sql(),
        "previous_arm": "CASE WHEN previous_min_arm = previous_max_arm THEN previous_min_arm ELSE '' END",
        "visit_number": "least(visit_number, 3)",
    }
    columns = history.log.source.aggregate(keys, {"trial_count": "sum(trials)"}, "visit_number IS NOT NULL")
    return build_cell_table(columns, log.schema)


def stratify_by_previous_arm(profile: LogProfile, experiments: Sequence[str]) -> LogProfile:
    """Return the rows of `experiments`, with the arms of the unit's previous visit as a further stratum."""
    log = profile.log.source
    condition = build_experiment_filter(log, experiments)
    return rewrite_rows(
        profile, before=lambda relation: _join_history(log, relation, condition), strata=_HISTORY_STRATA
    )


def assign_first_arm(profile: LogProfile, experiments: Sequence[str]) -> LogProfile:
    """Return the rows of `experiments` with their unit's first arm, or none if the first visit had two."""
    log = profile.log.source
    condition = build_experiment_filter(log, experiments)
    columns = {column: column for column in list_columns(log)}
    columns["arm"] = "CASE WHEN arm IS NULL OR visit_number IS NULL THEN arm ELSE first_arm END"
    return rewrite_rows(
        profile, before=lambda relation: select_rows(_join_history(log, relation, condition), columns)
    )
