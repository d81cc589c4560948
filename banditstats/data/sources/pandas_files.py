"""Feather and Stata files, which pandas reads."""

import collections
from pathlib import Path

lazy import pandas as pd


def read_feather(path: Path) -> pd.DataFrame:
    """Read a Feather file. With NumPy types, one null would turn a column of integer ids into floats."""
    return pd.read_feather(path, dtype_backend="pyarrow")


def read_stata(path: Path) -> pd.DataFrame:
    """Read a Stata file. Codes that share a value label, which pandas rejects, become "label (code)"."""
    with pd.read_stata(path, iterator=True) as reader:
        for labels in reader.value_labels().values():  # the reader's own dicts, which it applies in read
            label_counts = collections.Counter(labels.values())
            labels.update(
                {code: f"{label} ({code})" for code, label in labels.items() if label_counts[label] > 1}
            )
        return reader.read()
