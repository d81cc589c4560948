"""The application of a policy tree to a table of new contexts."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
lazy import pandas as pd

from banditstats.data.names import normalize_name
from banditstats.data.tables.contexts import parse_binned_column
from banditstats.errors import InputError, format_suggestion
from banditstats.stats.binning import Binning
from banditstats.stats.policy_tree import PolicyTree, assign_arms, list_used_contexts


def _convert_to_frame(table: Any) -> pd.DataFrame:
    is_scalar_mapping = isinstance(table, Mapping) and all(np.ndim(value) == 0 for value in table.values())
    if isinstance(table, pd.Series) or is_scalar_mapping:
        table = [dict(table)]
    elif hasattr(table, "to_pydict"):  # Arrow
        table = table.to_pydict()
    elif hasattr(table, "to_pandas"):  # polars, whose own conversion needs pyarrow
        table = table.to_dict(as_series=False)
    try:
        return pd.DataFrame(table)
    except (ValueError, TypeError) as error:
        raise InputError(f"assign needs a table with the contexts as its columns: {error}.") from error


def _find_column(frame: pd.DataFrame, name: str) -> pd.Series:
    """Return the column with exactly this name, or else with the same normalized name."""
    column_names = [str(column_name) for column_name in frame.columns]
    indices = [index for index, column_name in enumerate(column_names) if column_name == name]
    if not indices:
        key = normalize_name(name)
        indices = [
            index for index, column_name in enumerate(column_names) if normalize_name(column_name) == key
        ]
    if len(indices) != 1:
        suggestion = format_suggestion(name, column_names) if column_names else ""
        raise InputError(f"The rules need one column named {name!r}.{suggestion}")
    return frame.iloc[:, indices[0]]


def apply_tree(
    table: Any,
    tree: PolicyTree,
    binnings: Sequence[Binning],
    arms: Sequence[str],
    settings: Mapping[str, object],
) -> pd.Series:
    """Return the label of each row's arm. Text is parsed with the file options in `settings`."""
    frame = _convert_to_frame(table)
    bins = {}
    for context_index in list_used_contexts(tree):
        binning = binnings[context_index]
        column = parse_binned_column(binning, _find_column(frame, binning.name), settings)
        bins[context_index] = binning.assign_bins(column)
    labels = np.array(arms, object)[assign_arms(tree, bins, len(frame))]
    return pd.Series(labels, index=frame.index, name="arm")
