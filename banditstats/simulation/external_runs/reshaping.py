"""Convert long tables and matrices of runs to arrays of the shape (step, repetition)."""

import re
from collections.abc import Iterator, Mapping, Sequence

import numpy as np
import pandas as pd

from banditstats.arrays import Array
from banditstats.data.options import FileOptions
from banditstats.data.schema.column_sample import is_number_text
from banditstats.data.tables.raw_tables import RawTable
from banditstats.data.tables.reader import parse_columns
from banditstats.errors import InputError, format_quoted_list
from banditstats.simulation.external_runs.columns import (
    LABEL_ROLES,
    LONG_TABLE_HINT,
    OUTCOME_ROLES,
    RawRuns,
    Role,
    find_role_columns,
    format_label,
    is_matrix,
    parse_text_columns,
    read_labels,
    read_numbers,
    validate_steps,
)
from banditstats.simulation.options import validate_strategy_count

_MIN_MONOTONE_COLUMNS = 6  # fewer columns may increase along every row by coincidence


def _pivot_strategy(label: str, source_name: str, columns: Mapping[Role, Array]) -> RawRuns:
    """Return one strategy's rows of a long table, which must have every step of every repetition once."""
    row_steps = columns[Role.STEP]
    row_count = len(row_steps)
    repetition_indexes, repetition_ids = pd.factorize(columns.get(Role.REPETITION, np.ones(row_count, int)))
    step_indexes, steps = pd.factorize(row_steps, sort=True)
    flat_indexes = step_indexes * len(repetition_ids) + repetition_indexes
    order = np.argsort(flat_indexes, kind="stable")

    duplicate_rows = order[1:][np.diff(flat_indexes[order]) == 0]
    if len(duplicate_rows):
        row_index = duplicate_rows[0]
        repetition = format_label(repetition_ids[repetition_indexes[row_index]])
        raise InputError(
            f"{source_name} has step {row_steps[row_index]:,} of repetition {repetition} twice. Remove the"
            " duplicates, or distinguish the runs with the columns strategy and repetition."
        )
    if row_count < len(steps) * len(repetition_ids):
        shortest_index = int(np.bincount(repetition_indexes).argmin())
        missing_steps = np.setdiff1d(steps, row_steps[repetition_indexes == shortest_index])
        repetition = format_label(repetition_ids[shortest_index])
        raise InputError(
            f"{source_name} lacks step {missing_steps[0]:,} of repetition {repetition}, which other"
            " repetitions have. Keep only the steps that all of them reached."
        )
    outcomes = {role: columns[role][order].reshape(len(steps), -1) for role in OUTCOME_ROLES & columns.keys()}
    return RawRuns(label=label, source_name=source_name, steps=steps, outcomes=outcomes)


def _reshape_long_table(table: RawTable, role_columns: Mapping[Role, pd.Series]) -> Iterator[RawRuns]:
    if Role.STEP not in role_columns:
        names = format_quoted_list(table.frame.columns)
        raise InputError(f"{table.name} has no step column among {names}. {LONG_TABLE_HINT}")
    columns = {}
    for role, column in role_columns.items():
        read_column = read_labels if role in LABEL_ROLES else read_numbers
        columns[role] = read_column(table.name, column)
    columns[Role.STEP] = validate_steps(table.name, columns[Role.STEP])
    if Role.STRATEGY not in columns:
        yield _pivot_strategy(table.label, table.name, columns)
        return
    strategy_indexes, strategies = pd.factorize(columns.pop(Role.STRATEGY))
    validate_strategy_count(len(strategies))
    for strategy_index, label in enumerate(map(format_label, strategies)):
        row_indexes = np.flatnonzero(strategy_indexes == strategy_index)
        strategy_columns = {role: values[row_indexes] for role, values in columns.items()}
        yield _pivot_strategy(label, f"{table.name} ({label})", strategy_columns)


def _parse_step_names(source_name: str, names: pd.Index, options: FileOptions) -> Array:
    """Return the steps in names such as 100, 1,000 or t100. Any other names give 1, 2, 3 and so on."""
    consecutive_steps = np.arange(1, len(names) + 1)
    texts = [re.sub(r"^\D+", "", format_label(name)) for name in names]
    if not all(map(is_number_text, texts)):
        return consecutive_steps
    if all(map(str.isdecimal, texts)):
        numbers = np.array(texts, float)
    else:
        columns = {"row names": np.array(texts, object)}
        parsed = parse_columns(
            columns, options, table_name=source_name, as_numbers=True, integer_columns=columns
        )
        numbers = parsed["row names"]
    is_row_index = np.array_equal(numbers, np.arange(len(names)) + min(numbers[0], 1))
    return consecutive_steps if is_row_index else validate_steps(source_name, numbers)


def _is_transposed(values: Array) -> bool | None:
    """Return whether each row is a repetition, or None if the values are ambiguous."""
    row_count, column_count = values.shape
    if min(row_count, column_count) == 1:
        return bool(column_count > 1)
    vertical_differences = np.diff(values, axis=0)
    horizontal_differences = np.diff(values, axis=1)
    if (vertical_differences >= 0).all():
        return False
    if column_count >= _MIN_MONOTONE_COLUMNS and (horizontal_differences >= 0).all():
        return True
    has_smoother_rows = 2 * np.abs(horizontal_differences).mean() < np.abs(vertical_differences).mean()
    return None if has_smoother_rows or column_count > row_count else False


def _validate_orientation(source_name: str, values: Array) -> None:
    is_transposed = _is_transposed(values)
    if is_transposed is False:
        return
    row_count, column_count = values.shape
    raise InputError(
        f"{source_name} has {row_count:,} rows and {column_count:,} columns, and"
        f" {'seems to' if is_transposed else 'may'} have a repetition in each row. If so, pass"
        " transpose=True; if each column is a repetition, transpose=False.",
        transpose=True,
    )


def _read_matrix(source_name: str, frame: pd.DataFrame) -> Array:
    if frame.empty:
        raise InputError(f"{source_name} has no regret values. {LONG_TABLE_HINT}")
    return np.column_stack([read_numbers(source_name, column) for _, column in frame.items()])


def _reshape_matrix_with_steps(table: RawTable, step_column: pd.Series) -> RawRuns:
    values = _read_matrix(table.name, table.frame.drop(columns=step_column.name))
    row_steps = validate_steps(table.name, read_numbers(table.name, step_column))
    order = np.argsort(row_steps)
    steps = row_steps[order]
    duplicate_steps = steps[1:][np.diff(steps) == 0]
    if len(duplicate_steps):
        raise InputError(
            f"{table.name} has step {duplicate_steps[0]:,} twice, and no regret or arm column among"
            f" {format_quoted_list(table.frame.columns)}. {LONG_TABLE_HINT}"
        )
    return RawRuns(table.label, table.name, steps=steps, outcomes={Role.REGRET: values[order]})


def _reshape_bare_matrix(
    table: RawTable, transpose: bool | None, steps: Array | None, options: FileOptions
) -> RawRuns:
    values = _read_matrix(table.name, table.frame)
    if transpose is None:
        _validate_orientation(table.name, values)
    step_names = table.frame.index
    if transpose:
        values = values.T
        step_names = table.frame.columns
    if steps is None:
        steps = _parse_step_names(table.name, step_names, options)
    if len(steps) != len(values) or (np.diff(steps) <= 0).any():
        raise InputError(
            f"{table.name} needs a step for each of its {len(values):,} rows, in increasing order, and has"
            f" {format_quoted_list(map(str, steps), 5)}. Pass them as steps."
        )
    return RawRuns(table.label, table.name, steps=steps, outcomes={Role.REGRET: values})


def _concatenate_long_tables(tables: Sequence[RawTable]) -> RawTable:
    frames = []
    for table in tables:
        role_columns = find_role_columns(table.frame)
        frames.append(pd.DataFrame({role.value: column.to_numpy() for role, column in role_columns.items()}))
    return RawTable(name="The runs", label="", frame=pd.concat(frames))


def reshape_tables(
    tables: Sequence[RawTable], options: FileOptions, *, transpose: bool | None, steps: Array | None
) -> list[RawRuns]:
    """Return each strategy's runs. Long tables that all have a strategy column are read as one."""
    tables = [parse_text_columns(table, options) for table in tables]
    if len(tables) > 1 and all(Role.STRATEGY in find_role_columns(table.frame) for table in tables):
        tables = [_concatenate_long_tables(tables)]

    strategies: list[RawRuns] = []
    for table in tables:
        role_columns = find_role_columns(table.frame)
        has_matrix_layout = is_matrix(table)
        if has_matrix_layout and Role.STEP not in role_columns:
            strategies.append(_reshape_bare_matrix(table, transpose, steps, options))
        elif transpose or steps is not None:
            raise InputError(
                f"transpose and steps apply only to a bare matrix, and {table.name} has named columns."
            )
        elif has_matrix_layout:
            strategies.append(_reshape_matrix_with_steps(table, role_columns[Role.STEP]))
        else:
            strategies.extend(_reshape_long_table(table, role_columns))

    labels = [runs.label for runs in strategies]
    validate_strategy_count(len(labels))
    if len(set(labels)) < len(labels):
        raise InputError(f"Two sets of runs are named {max(labels, key=labels.count)!r}. Rename one.")
    return strategies
