"""Identify the columns of external runs by their names, and read their values."""

import enum
import re
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
import pandas as pd

from banditstats.arrays import Array
from banditstats.data.names import normalize_name
from banditstats.data.options import FileOptions
from banditstats.data.tables.raw_tables import RawTable
from banditstats.data.tables.reader import parse_columns
from banditstats.errors import MAX_HORIZON, InputError, format_quoted_list

LONG_TABLE_HINT = "A long table needs the columns repetition, step, and regret or arm. Rename its columns."
_MAX_MAGNITUDE = 1e100  # keeps sums of squares finite


class Role(enum.StrEnum):
    """What a column of a long table holds."""

    STRATEGY = enum.auto()
    REPETITION = enum.auto()
    STEP = enum.auto()
    TOTAL_REGRET = enum.auto()
    REGRET = enum.auto()
    ARM = enum.auto()
    TOTAL_REWARD = enum.auto()
    REWARD = enum.auto()


OUTCOME_ROLES = frozenset({Role.TOTAL_REGRET, Role.REGRET, Role.ARM, Role.TOTAL_REWARD, Role.REWARD})
LABEL_ROLES = frozenset({Role.STRATEGY, Role.REPETITION, Role.ARM})


def _list_cumulative_aliases(noun: str) -> tuple[str, ...]:
    affixes = ("cum", "cumul", "cumule", "cumulative", "cumulated", "total")
    return (*(affix + noun for affix in affixes), *(noun + affix for affix in affixes))


_ROLE_ALIASES = {  # normalized names, in order of preference
    Role.STRATEGY: ("strategy", "policy", "algorithm", "algo", "agent", "method", "strategie"),
    Role.REPETITION: (
        *("repetition", "rep", "run", "sim", "simulation", "replicate", "replication", "seed"),
        *("runid", "simid", "repid", "simnum"),
    ),
    Role.STEP: ("step", "t", "time", "round", "timestep", "tour", "trial", "iteration", "iter"),
    Role.TOTAL_REGRET: _list_cumulative_aliases("regret"),
    Role.REGRET: ("regret", "pseudoregret"),
    Role.ARM: ("arm", "action", "choice", "chosenarm", "bras"),
    Role.TOTAL_REWARD: _list_cumulative_aliases("reward"),
    Role.REWARD: ("reward", "click", "payoff", "recompense"),
}
# Names that identify a file's header row.
HEADER_NAMES = frozenset({"v1", "v2", "x1", "x2"}.union(*_ROLE_ALIASES.values()))


class RawRuns(NamedTuple):
    """One strategy's runs, not yet interpreted.

    Attributes:
        label: The strategy's.
        source_name: The table, as error messages name it.
        steps: In increasing order.
        outcomes: The values of the `OUTCOME_ROLES` that are present, each with the shape (step, repetition).
    """

    label: str
    source_name: str
    steps: Array
    outcomes: dict[Role, Array]


def find_role_columns(frame: pd.DataFrame) -> dict[Role, pd.Series]:
    """Return the column of each role that one of the names in `frame` is an alias of."""
    names = [normalize_name(name) for name in frame.columns]
    columns = {}
    for role, aliases in _ROLE_ALIASES.items():
        alias = next((alias for alias in aliases if alias in names), None)
        if alias is not None:
            columns[role] = frame.iloc[:, names.index(alias)]
    return columns


def is_matrix(table: RawTable) -> bool:
    """Return whether `table` has a column for each repetition, rather than columns named by their role."""
    return OUTCOME_ROLES.isdisjoint(find_role_columns(table.frame))


def _validate_matrix_header(source_name: str, names: Sequence[str]) -> None:
    """Require numbered repetitions, such as V1 and V2. Other names may be the mean curves of strategies."""
    try:
        numbers = np.array(names, float)
    except ValueError:
        prefixes = {re.sub(r"[\W\d_]+$", "", name) for name in names}
        if len(prefixes) > 1:
            raise InputError(
                f"{source_name} has the columns {format_quoted_list(names)}, which are not numbered"
                f" repetitions. {LONG_TABLE_HINT} For a matrix, keep one strategy's runs, named V1, V2, ..."
            ) from None
    else:
        if (numbers % 1).any() or (np.diff(numbers) <= 0).any():
            raise InputError(f"{source_name} seems to have no header row. Add one, as R's write.csv does.")


def parse_text_columns(table: RawTable, options: FileOptions) -> RawTable:
    """Return `table` with the text of its numeric columns parsed. Labels and unused columns are skipped."""
    frame = table.frame
    role_columns = find_role_columns(frame)
    step_names = [role_columns[Role.STEP].name] if Role.STEP in role_columns else []
    has_matrix_layout = is_matrix(table)
    if has_matrix_layout:
        _validate_matrix_header(table.name, [name for name in frame.columns if name not in step_names])
        numeric_columns = [column for _, column in frame.items()]
    else:
        numeric_columns = [column for role, column in role_columns.items() if role not in LABEL_ROLES]
    texts = {
        str(column.name): column.to_numpy(object)
        for column in numeric_columns
        if column.dtype.kind not in "biuf"
    }
    if not texts:
        return table
    parsed = parse_columns(
        texts,
        options,
        table_name=table.name,
        as_numbers=True,
        is_matrix=has_matrix_layout,
        integer_columns=[str(name) for name in step_names],
    )
    # Keyed by index, since names may repeat.
    columns = {
        index: parsed.get(str(name), column.array) for index, (name, column) in enumerate(frame.items())
    }
    return table._replace(frame=pd.DataFrame(columns, index=frame.index).set_axis(frame.columns, axis=1))


def _validate_rows(source_name: str, column: pd.Series, is_invalid: Array) -> None:
    if not is_invalid.any():
        return
    row_index = int(is_invalid.argmax())
    value = column.iloc[row_index]
    description = "a missing value" if pd.isna(value) else f"{str(value)!r}, which is not a finite number,"
    raise InputError(
        f"{source_name} has {description} in column {column.name!r}, row {row_index + 1:,}. Correct it, or"
        " remove that repetition."
    )


def read_numbers(source_name: str, column: pd.Series) -> Array:
    """Return `column` as floats, all of which must be finite."""
    values = column.to_numpy(float, na_value=np.nan)
    _validate_rows(source_name, column, ~(np.abs(values) <= _MAX_MAGNITUDE))
    return np.asarray(values)


def read_labels(source_name: str, column: pd.Series) -> Array:
    """Return the values of `column`, none of which may be missing."""
    _validate_rows(source_name, column, column.isna().to_numpy())
    return np.asarray(column)


def validate_steps(source_name: str, values: Array) -> Array:
    """Return `values` as integer steps."""
    is_invalid = (values % 1 != 0) | (values < 0) | (values > MAX_HORIZON)
    if is_invalid.any():
        raise InputError(
            f"{source_name} has the step {values[is_invalid][0]:g}. Steps must be integers from 0 to"
            f" {MAX_HORIZON:,}."
        )
    return values.astype(np.int64)


def format_label(value: object) -> str:
    """Return a label as text, so that the float 1.0 gives "1"."""
    return f"{value:.15g}" if isinstance(value, float) else str(value)
