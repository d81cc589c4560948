"""`Contextual`: an environment whose means depend on each step's context."""

import os
from collections.abc import Sequence
from typing import Self, TypeGuard, override

import numpy as np
from numpy.typing import ArrayLike

from banditstats.arrays import Array
from banditstats.data.names import get_natural_sort_key
from banditstats.environments.arm_values import broadcast_to_arms
from banditstats.environments.base import REAL_SUPPORT, UNIT_SUPPORT, Environment, Phase, generate_arm_labels
from banditstats.environments.samplers import (
    MAX_MAGNITUDE,
    ArmStates,
    BernoulliSampler,
    GaussianSampler,
    LaneState,
    RewardSampler,
)
from banditstats.environments.synthetic import PerArmValues
from banditstats.errors import InputError, validate_arm_labels, validate_choice
from banditstats.results import get_absolute_paths
from banditstats.stats.context_columns import format_category, normalize_columns
from banditstats.stats.features import FeatureEncoding
from banditstats.strategies import draws
lazy from banditstats.data.tables.contexts import read_contexts

type Table = object  # a path, a pandas or polars DataFrame, an array, a dict of columns or a list of rows

_MAX_MEAN_COLUMN = -2
_MIN_MEAN_COLUMN = -1


class _ContextualSampler(RewardSampler):
    """Draws a row uniformly at each step, and sets the arms' means from it."""

    means: Array  # shape (row, arm + 2): the arms' means, then their maximum and their minimum
    updates_means = True
    has_contexts = True

    @override
    def sample_row(self, seed: draws.Bits, lanes: LaneState, lane: int) -> int:
        return int(draws.draw_uniform(seed) * len(self.means))

    @override
    def update_means(self, arms: ArmStates, lanes: LaneState, step: int) -> None:
        arm_count = np.uint64(len(arms))  # unsigned indices need no check for negative values
        for lane in range(len(lanes.random_key)):
            row = np.uint64(lanes.row[lane])
            for arm in range(arm_count):
                arms[arm].true_mean[lane] = self.means[row, arm]
            max_mean = self.means[row, _MAX_MEAN_COLUMN]
            min_mean = self.means[row, _MIN_MEAN_COLUMN]
            lanes.max_true_mean[lane] = max_mean
            lanes.min_true_mean[lane] = min_mean


class ContextualBernoulliSampler(_ContextualSampler, BernoulliSampler):
    """0/1 rewards whose rates depend on the row."""


class ContextualGaussianSampler(_ContextualSampler, GaussianSampler):
    """Normal rewards whose means depend on the row."""


class Contextual(Environment):
    """A contextual bandit. Each step draws a row, with a context and each arm's mean in that context.

    Regret is measured against the best arm for each row.

    Args:
        contexts: A table or a file with a column for each feature: numbers on any scale, times or
            categories. Values may be missing.
        means: A table or a file with the same rows and a column for each arm, or a list of the columns of
            `contexts` that hold the means.
        sd: The standard deviation of normal rewards: one number, or one for each arm. By default rewards
            are 0 or 1.

    Raises:
        InputError: If the tables differ in length, a mean is missing or out of range, or there are too many
            features.

    Examples:
        >>> import banditstats as bs
        >>> environment = bs.Contextual({"device": ["phone", "desk"]}, {"A": [1, 0], "B": [0, 1]})
        >>> log = bs.simulate_log(environment, bs.Uniform(), horizon=100, rng=1, compiled=False)
        >>> log.query("arm == 'A'").groupby("device").reward.mean().to_dict()
        {'desk': 0.0, 'phone': 1.0}
    """

    def __init__(self, contexts: Table, means: Table, sd: float | PerArmValues | None = None) -> None:
        columns = read_contexts(contexts)
        arguments = [_format_table_argument(contexts, "contexts")]
        if _is_column_list(means):
            means_by_arm = {name: _pop_column(columns, name) for name in means}
            arguments.append(repr(list(means)))
        else:
            means_by_arm = _read_means(means)
            arguments.append(_format_table_argument(means, "means"))
        if sd is not None:
            arguments.append(f"sd={sd}")
        self._initialize(columns, means_by_arm, sd)
        self.input_paths = get_absolute_paths(*filter(_is_path, (contexts, means)))
        self._call_text = f"Contextual({', '.join(arguments)})"

    @classmethod
    def from_labels(cls, contexts: Table, labels: str | ArrayLike) -> Self:
        """Return a classification data set as a bandit: each class is an arm, and the correct one pays 1.

        Args:
            contexts: The features, as in the constructor.
            labels: Each row's class, or the name of the column of `contexts` that holds it.

        Raises:
            InputError: If a label is missing, or the labels do not match the rows.
        """
        columns = read_contexts(contexts)
        if isinstance(labels, str):
            label_values = _pop_column(columns, labels)
            labels_argument = repr(labels)
        else:
            label_values = normalize_columns({"labels": np.ravel(labels)})["labels"]
            labels_argument = "labels"
        row_labels = _format_labels(label_values)
        classes: list[str] = sorted(set(row_labels.tolist()), key=get_natural_sort_key)
        arms = validate_arm_labels(classes)
        means_by_arm = {arm: (row_labels == arm).astype(float) for arm in arms}
        environment = cls.__new__(cls)
        environment._initialize(columns, means_by_arm, sd=None)
        environment.input_paths = get_absolute_paths(*filter(_is_path, [contexts]))
        contexts_argument = _format_table_argument(contexts, "contexts")
        environment._call_text = f"Contextual.from_labels({contexts_argument}, {labels_argument})"
        return environment

    def _initialize(
        self, columns: dict[str, Array], means_by_arm: dict[str, Array], sd: float | PerArmValues | None
    ) -> None:
        labels = validate_arm_labels(means_by_arm)
        row_count = len(next(iter(columns.values()), ()))
        mean_row_count = len(means_by_arm[labels[0]])
        if row_count != mean_row_count or not row_count:
            raise InputError(
                f"There are {row_count:,} rows of contexts and {mean_row_count:,} of means or labels. The"
                " counts must be equal and positive."
            )
        self.arms = labels
        self.binary = sd is None
        self.support = UNIT_SUPPORT if self.binary else REAL_SUPPORT
        for label, arm_means in means_by_arm.items():
            _validate_means(label, arm_means, self.support)
        self.columns = columns
        self.means = np.column_stack(list(means_by_arm.values()))
        features = FeatureEncoding.from_columns(columns).encode(columns, row_count)
        self._context_features = features
        self._feature_count = features.shape[1]
        sampler_means = np.column_stack([self.means, self.means.max(axis=1), self.means.min(axis=1)])
        sampler: RewardSampler
        if sd is None:
            sampler = ContextualBernoulliSampler(means=sampler_means)
        else:
            arm_sds = broadcast_to_arms("sd", sd, labels, at_least=0, below=MAX_MAGNITUDE)
            sampler = ContextualGaussianSampler(means=sampler_means, sd=arm_sds)
            self.max_reward_sd = arm_sds.max()
        self._phase = Phase(first_step=0, sampler=sampler, means=self.means.mean(axis=0)[:, None])

    @override
    def build_phases(self, keys: draws.BitsArray, horizon: int) -> list[Phase]:
        return [self._phase]

    @override
    def compute_min_gap(self, keys: draws.BitsArray, horizon: int) -> float:
        """Return the median gap between a row's best two arms, divided by √(number of features).

        The divisor accounts for the standard error of a prediction, which grows with the features.
        """
        gaps = np.diff(np.sort(self.means, axis=1)[:, -2:])
        if not gaps.any():
            return np.inf
        return float(np.median(gaps[gaps > 0]) / np.sqrt(self._feature_count))

    @property
    def best_single_arm(self) -> tuple[str, float]:
        """The label of the best context-free arm, and its regret per step, which is the value of context."""
        regrets = (self.means.max(axis=1, keepdims=True) - self.means).mean(axis=0)
        return self.labels[regrets.argmin()], float(regrets.min())

    def __repr__(self) -> str:
        return self._call_text


def _is_path(value: object) -> TypeGuard[str | os.PathLike[str]]:
    return isinstance(value, str | os.PathLike)


def _is_column_list(value: object) -> TypeGuard[Sequence[str]]:
    return (
        isinstance(value, Sequence) and not _is_path(value) and all(isinstance(item, str) for item in value)
    )


def _format_table_argument(table: Table, placeholder: str) -> str:
    """Return a file's quoted path, or `placeholder` for an in-memory table."""
    return repr(os.fspath(table)) if _is_path(table) else placeholder


def _pop_column(columns: dict[str, Array], name: str) -> Array:
    return columns.pop(validate_choice("column", str(name), columns))


def _format_labels(values: Array) -> Array:
    """Return each row's class as a string."""
    labels = []
    for row, value in enumerate(values.tolist(), start=1):
        if value is None or value != value:
            raise InputError(f"labels is missing in row {row:,}. Add the label, or remove the row.")
        labels.append(format_category(value))
    return np.array(labels)


def _read_means(means: Table) -> dict[str, Array]:
    """Return each arm's column of means, by label. A matrix gets generated labels."""
    if isinstance(means, np.ndarray | list) and np.ndim(np.array(means, object)) == 2:
        columns = np.array(means, object if isinstance(means, list) else None).T
        means = dict(zip(generate_arm_labels(len(columns)), columns, strict=True))
    return read_contexts(means, limit_column_count=False)


def _validate_means(label: str, means: Array, support: tuple[float, float]) -> None:
    if means.dtype == object:
        raise InputError(f"The means of arm {label!r} contain text. Each row must have a number.")
    low, high = support
    invalid_rows = np.flatnonzero(~((low <= means) & (means <= high)))
    if not len(invalid_rows):
        return
    row = invalid_rows[0]
    subject = f"The mean of arm {label!r} in row {row + 1:,}"
    if np.isnan(means[row]):
        raise InputError(f"{subject} is missing. Each row must have a number.")
    raise InputError(f"{subject} is {means[row]:g}. Rates must be between 0 and 1; for other means, pass sd.")
