"""The design matrix of a regression on context: standardized numbers and one-hot categories."""

import collections
import dataclasses
import math
from typing import NamedTuple, Self, overload

import numpy as np

from banditstats.arrays import Array, ArrayOrFloat
from banditstats.errors import InputError
from banditstats.stats.context_columns import (
    MAX_CATEGORIES,
    ContextColumns,
    validate_feature_count,
)

MISSING_CATEGORY = ""

_INTERCEPT_INDEX = 0
_MAX_MATRIX_VALUES = 250_000_000
_MAX_STANDARD_SCORE = 5.0  # numbers are winsorized here, so that one outlier cannot dominate a model
_MAX_STD_RATIO = 1.5  # between the current standard deviation and the one in use
_CONSTANT_RELATIVE_STD = 1e-13  # a smaller one is rounding error


@dataclasses.dataclass
class Standardizer:
    """The running moments of a numeric column, and the standardization that is in use.

    Attributes:
        count: The number of values so far.
        mean: Their mean.
        squared_deviations: Σ(x − mean)².
        offset: The mean at the last rescaling, which is subtracted from each value.
        divisor: The standard deviation at that time. While it is 0, so is the feature.
    """

    count: float = 0.0
    mean: float = 0.0
    squared_deviations: float = 0.0
    offset: float = 0.0
    divisor: float = 0.0

    def merge_moments(self, count: float, mean: float, scatter: float) -> None:
        """Merge the moments of `count` further values into the running moments."""
        mean_difference = mean - self.mean
        new_proportion = count / (self.count + count)
        self.squared_deviations += scatter + mean_difference * mean_difference * self.count * new_proportion
        self.count += count
        self.mean += mean_difference * new_proportion

    @property
    def std(self) -> float:
        """The standard deviation of the values so far, or 0 if they are constant."""
        std = math.sqrt(self.squared_deviations / self.count)
        return std if std > _CONSTANT_RELATIVE_STD * abs(self.mean) else 0.0

    @property
    def is_stale(self) -> bool:
        """Whether the running moments have moved too far from the standardization in use."""
        std = self.std
        has_similar_std = std / _MAX_STD_RATIO <= self.divisor <= std * _MAX_STD_RATIO
        return not (has_similar_std and abs(self.mean - self.offset) <= std / 2)

    @overload
    def standardize(self, values: float) -> float: ...
    @overload
    def standardize(self, values: Array) -> Array: ...
    def standardize(self, values: ArrayOrFloat) -> ArrayOrFloat:
        """Return winsorized standard scores. A missing value in an array gets 0."""
        scores = (values - self.offset) / (self.divisor or math.inf)
        if isinstance(scores, float):
            return min(max(scores, -_MAX_STANDARD_SCORE), _MAX_STANDARD_SCORE)
        return np.asarray(np.nan_to_num(scores.clip(-_MAX_STANDARD_SCORE, _MAX_STANDARD_SCORE)))


class Feature(NamedTuple):
    """One column of the design matrix.

    Attributes:
        column: The name of the context.
        category: The category that it indicates, `MISSING_CATEGORY`, or None for the context's numeric value.
    """

    column: str
    category: str | None = None


@dataclasses.dataclass
class FeatureEncoding:
    """The encoding of contexts: an intercept, standardized numbers, and category and missingness indicators.

    Attributes:
        indices: Each feature's column in the design matrix. It never changes, so a model can grow.
        standardizers: By name of a numeric context.
    """

    indices: dict[Feature, int] = dataclasses.field(default_factory=dict)
    standardizers: dict[str, Standardizer] = dataclasses.field(default_factory=dict)

    def __len__(self) -> int:
        return len(self.indices) + 1

    def add_feature(self, feature: Feature) -> None:
        """Append `feature`, unless it is already present."""
        self.indices.setdefault(feature, len(self))

    def _add_categorical_column(self, name: str, values: Array) -> None:
        counts = collections.Counter(values.tolist())
        missing_count = counts.pop(None, 0)
        by_frequency = sorted(counts, key=lambda category: (-counts[category], category))
        for category in by_frequency[:MAX_CATEGORIES]:
            self.add_feature(Feature(name, category))
        if missing_count:
            self.add_feature(Feature(name, MISSING_CATEGORY))

    def _add_numeric_column(self, name: str, values: Array) -> None:
        present = values[~np.isnan(values)]
        if len(present):
            self.standardizers[name] = Standardizer(
                count=len(present),
                mean=float(present.mean()),
                squared_deviations=float(present.var()) * len(present),
            )
            self.add_feature(Feature(name))
        if len(present) < len(values):
            self.add_feature(Feature(name, MISSING_CATEGORY))

    @classmethod
    def from_columns(cls, columns: ContextColumns) -> Self:
        """Return the encoding that is fitted to `columns`."""
        features = cls()
        for name, values in columns.items():
            if values.dtype == object:
                features._add_categorical_column(name, values)
            else:
                features._add_numeric_column(name, values)
        validate_feature_count(len(features))
        features.restandardize()
        return features

    def _get_indicator_index(self, name: str, category: str | None) -> int:
        """An unknown category maps to the intercept, which is 1 already."""
        return self.indices.get(Feature(name, category or MISSING_CATEGORY), _INTERCEPT_INDEX)

    def encode(self, columns: ContextColumns, row_count: int) -> Array:
        """Return the design matrix, with shape (row, feature). An unknown category sets no indicator."""
        if row_count * len(self) > _MAX_MATRIX_VALUES:
            raise InputError(
                f"{row_count:,} rows of {len(self)} features exceed the limit of {_MAX_MATRIX_VALUES:,}"
                " values. Use fewer rows or fewer contexts."
            )
        matrix = np.zeros((row_count, len(self)))
        matrix[:, _INTERCEPT_INDEX] = 1
        for name, values in columns.items():
            if values.dtype == object:
                categories = values.tolist()
                indices = {
                    category: self._get_indicator_index(name, category) for category in set(categories)
                }
                feature_index = np.fromiter(map(indices.__getitem__, categories), int, row_count)
                matrix[np.arange(row_count), feature_index] = 1
                continue
            matrix[np.isnan(values), self._get_indicator_index(name, None)] = 1
            if name in self.standardizers:
                matrix[:, self.indices[Feature(name)]] = self.standardizers[name].standardize(values)
        return matrix

    def restandardize(self) -> Array:
        """Standardize by the running moments, and return the matrix that maps old features to new ones."""
        transform = np.eye(len(self))
        for name, scale in self.standardizers.items():
            index = self.indices[Feature(name)]
            divisor = scale.std or math.inf
            shift = (scale.offset - scale.mean) / divisor
            transform[index, index] = scale.divisor / divisor
            transform[index, _INTERCEPT_INDEX] = shift
            if missing_index := self.indices.get(Feature(name, MISSING_CATEGORY)):
                transform[index, missing_index] = -shift  # a missing value stays 0
            scale.offset = scale.mean
            scale.divisor = scale.std
        return transform
