"""An agent's contexts, which arrive one at a time, so that scales and categories are learnt incrementally."""

from collections.abc import Mapping, Sequence

import numpy as np

from banditstats.arrays import Array
from banditstats.errors import InputError, validate_context_names
from banditstats.stats.context_columns import (
    MAX_CATEGORIES,
    MAX_FEATURES,
    format_category,
    normalize_value,
    validate_feature_count,
)
from banditstats.stats.features import MISSING_CATEGORY, Feature, FeatureEncoding, Standardizer
lazy from banditstats.data.tables.contexts import parse_context_text

type RawContext = dict[str, object]  # the caller's values, by column name
type ContextValue = float | str | None  # a number, a category, or missing
type Context = dict[str, ContextValue]


def name_context_values(context: object) -> RawContext:
    """Return a mapping or a sequence of values by name. Positional values are named x1, x2 and so on."""
    if hasattr(context, "items"):  # a mapping or a pandas Series
        values = {str(name): value for name, value in context.items()}
        has_positional_names = list(values) == list(map(str, range(len(values))))
        if not has_positional_names:
            validate_context_names(values)
            return values
        context = list(values.values())
    if isinstance(context, str | bytes) or not isinstance(context, Sequence | np.ndarray):
        raise InputError(f"context must be a dict of name to value, or a list of values, got {context!r}.")
    return {f"x{number}": value for number, value in enumerate(context, start=1)}


def list_context_rows(context: object, decision_count: int) -> list[object]:
    """Return the rows of `context` if it is a table, and otherwise `decision_count` references to it."""
    if hasattr(context, "to_records") and hasattr(context, "to_dict"):  # a pandas DataFrame
        context = context.to_dict("records")
    if not isinstance(context, list | tuple | np.ndarray):
        return [context] * decision_count
    is_table = len(context) > 0 and isinstance(context[0], Mapping | list | tuple | np.ndarray)
    if not is_table:
        return [context] * decision_count
    if len(context) != decision_count:
        raise InputError(
            f"context has {len(context):,} rows for {decision_count:,} decisions. Pass one row per decision."
        )
    return list(context)


def _create_feature(column: str, value: ContextValue) -> Feature:
    if isinstance(value, float):
        return Feature(column)
    return Feature(column, value or MISSING_CATEGORY)


class IncrementalEncoder:
    """Extends and applies `Features` one row at a time."""

    def __init__(self, features: FeatureEncoding) -> None:
        self.features = features
        self._category_counts = {feature.column: 0 for feature in features.indices}  # of every known column
        for feature in features.indices:
            if feature.category:
                self._category_counts[feature.column] += 1

    def parse(self, raw_context: RawContext) -> Context:
        """Return the values in the types of their columns. A known column that is omitted is missing."""
        context: Context = dict.fromkeys(self._category_counts)
        for column, raw_value in raw_context.items():
            value = normalize_value(column, raw_value)
            is_categorical = self._category_counts.get(column) and column not in self.features.standardizers
            if value is not None and is_categorical:
                value = format_category(value)
            elif isinstance(value, str) and (parsed := parse_context_text(column, value)) is not None:
                value = parsed
            context[column] = value
        new_column_count = len(context) - len(self._category_counts)
        validate_feature_count(len(self.features) + new_column_count)
        return context

    def update(self, context: Context) -> Array | None:
        """Learn from `context`. If the encoding changes, return the matrix that maps old features to new."""
        features = self.features
        old_count = len(features)
        # New columns come first, because `parse` has checked that each has capacity for one feature.
        new_columns = [column for column in context if column not in self._category_counts]
        for column in new_columns:
            self._category_counts[column] = 0
            self._add_feature(column, context[column])
        needs_rescaling = False
        for column, value in context.items():
            self._add_feature(column, value)
            if isinstance(value, float) and column in features.standardizers:
                features.standardizers[column].merge_moments(1, value, 0.0)
                needs_rescaling |= features.standardizers[column].is_stale
        if needs_rescaling:
            return features.restandardize()[:, :old_count]
        return np.eye(len(features), old_count) if len(features) > old_count else None

    def _add_feature(self, column: str, value: ContextValue) -> None:
        """Add the feature of `value`, unless it exists or would exceed a limit."""
        features = self.features
        feature = _create_feature(column, value)
        if feature in features.indices or len(features) == MAX_FEATURES:
            return
        if feature.category:
            if self._category_counts[column] == MAX_CATEGORIES:
                return
            self._category_counts[column] += 1
        elif feature.category is None:
            features.standardizers[column] = Standardizer()
        features.add_feature(feature)

    def encode(self, context: Context) -> list[float]:
        """Return the row that `Features.encode` would, without the overhead of an array for each column."""
        features = self.features
        row = [0.0] * len(features)
        row[0] = 1.0  # the intercept
        for column, value in context.items():
            if index := features.indices.get(_create_feature(column, value)):
                row[index] = (
                    features.standardizers[column].standardize(value) if isinstance(value, float) else 1.0
                )
        return row
