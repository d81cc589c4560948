"""A cross-fitted linear model of each arm's mean reward given the context.

All arms share one ridge regression, and a second one fits each arm's deviation from it. A rare arm therefore
borrows strength from the others, and uninformative features add almost no variance. Rows are encoded in
chunks and reduced to Gram matrices, so the design matrix is never held in memory.
"""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from banditstats.arrays import Array, safe_divide
from banditstats.errors import InputError
from banditstats.stats.context_columns import ContextColumns
from banditstats.stats.features import FeatureEncoding

MODEL_FOLD_COUNT = 5

_MAX_CHUNK_VALUES = 2**19
_MAX_GRAM_VALUES = 10_000_000  # arms × features²
_RIDGE_PENALTIES = np.geomspace(1, 1e10, 41)
_MIN_UNEXPLAINED_PROPORTION = 1e-12  # keeps the likelihood of a perfect fit finite


class PredictionChunk(NamedTuple):
    """The predicted rewards of the rows `row_indices`, with shape (row, arm)."""

    row_indices: Array
    predictions: Array


def assign_folds(row_count: int, unit_ids: Array | None = None) -> Array:
    """Return each row's fold, which is deterministic. The rows of one unit share a fold.

    Folds are shuffled, since round-robin assignment could put one arm in each fold if the log alternates.
    """
    unit_index = np.arange(row_count)
    if unit_ids is not None:
        # Number the units by first row, because the ids of rows without a unit differ between runs.
        _, first_rows, sorted_index = np.unique(unit_ids, return_index=True, return_inverse=True)
        unit_index = np.argsort(np.argsort(first_rows))[sorted_index]
    unit_folds = (np.arange(unit_index.max(initial=-1) + 1) % MODEL_FOLD_COUNT).astype(np.int16)
    return np.random.default_rng(0).permutation(unit_folds)[unit_index]


def _encode_in_chunks(
    features: FeatureEncoding, context: ContextColumns, row_indices: Array, values_per_row: int
) -> Iterator[tuple[Array, Array]]:
    """Yield consecutive chunks of `row_indices`, each with its design matrix."""
    chunk_size = max(_MAX_CHUNK_VALUES // values_per_row, 1)
    for start in range(0, len(row_indices), chunk_size):
        chunk_rows = row_indices[start : start + chunk_size]
        chunk_context = {name: values[chunk_rows] for name, values in context.items()}
        yield chunk_rows, features.encode(chunk_context, len(chunk_rows))


def _compute_gram_matrices(
    features: FeatureEncoding, context: ContextColumns, targets: Array, group_index: Array, group_count: int
) -> Array:
    """Return each group's Gram matrix of (features, target). Rows with a NaN target are left out."""
    width = len(features) + 1
    rows = np.flatnonzero(~np.isnan(targets))
    group_index = group_index.astype(np.min_scalar_type(group_count))  # NumPy radix-sorts small integers
    rows = rows[np.argsort(group_index[rows], kind="stable")]
    gram_matrices = np.zeros((group_count, width, width))
    for chunk_rows, design_matrix in _encode_in_chunks(features, context, rows, width):
        augmented = np.column_stack([design_matrix, targets[chunk_rows]])
        groups, starts = np.unique(group_index[chunk_rows], return_index=True)
        for group, block in zip(groups, np.split(augmented, starts[1:]), strict=True):
            gram_matrices[group] += block.T @ block
    return gram_matrices


def _fit_ridge(scatter_matrix: Array, degrees_of_freedom: float) -> Array:
    """Return the slopes at the penalty that maximizes the marginal likelihood.

    `scatter_matrix` has the centered cross products of (features, target), without the intercept.
    """
    total_squares = scatter_matrix[-1, -1]
    if degrees_of_freedom < 2 or not total_squares > 0:
        return np.zeros(len(scatter_matrix) - 1)
    eigenvalues, eigenvectors = np.linalg.eigh(scatter_matrix[:-1, :-1])
    projections = eigenvectors.T @ scatter_matrix[:-1, -1]
    penalized = np.maximum(eigenvalues, 0) + _RIDGE_PENALTIES[:, None]  # (penalty, eigenvalue)
    explained = (projections**2 / penalized).sum(axis=1) / total_squares
    unexplained = np.maximum(1 - explained, _MIN_UNEXPLAINED_PROPORTION)
    log_determinants = np.log(penalized / _RIDGE_PENALTIES[:, None]).sum(axis=1)
    deviances = degrees_of_freedom * np.log(unexplained) + log_determinants
    return np.asarray(eigenvectors @ (projections / penalized[deviances.argmin()]))


def _fit_coefficients(gram_matrices: Array, reward_offset: float) -> Array:
    """Return coefficients with shape (feature, arm) from each arm's Gram matrix.

    An arm without rows gets the shared slopes and the overall mean.
    """
    row_counts = gram_matrices[:, 0, 0]
    column_sums = gram_matrices[:, 0, 1:]
    means = safe_divide(column_sums, row_counts[:, None], 0)
    scatter_matrices = gram_matrices[:, 1:, 1:] - column_sums[:, :, None] * means[:, None]
    shared_slopes = _fit_ridge(scatter_matrices.sum(axis=0), row_counts.sum() - np.count_nonzero(row_counts))
    # This linear map replaces the reward by its residual from the shared regression.
    to_residual = np.eye(len(shared_slopes) + 1)
    to_residual[-1, :-1] = -shared_slopes
    deviations = [
        _fit_ridge(to_residual @ scatter_matrix @ to_residual.T, row_count - 1)
        for scatter_matrix, row_count in zip(scatter_matrices, row_counts, strict=True)
    ]
    slopes = shared_slopes + np.array(deviations)
    means[row_counts == 0] = safe_divide(column_sums.sum(axis=0), row_counts.sum(), 0)
    intercepts = reward_offset + means[:, -1] - (slopes * means[:, :-1]).sum(axis=1)
    return np.vstack([intercepts, slopes.T])


def predict_out_of_fold(
    context: ContextColumns, arm_index: Array, rewards: Array, fold_index: Array, arm_count: int
) -> Iterator[PredictionChunk]:
    """Yield every row's predictions from a model of the other folds, in chunks of bounded size.

    Args:
        context: The columns.
        arm_index: By row.
        rewards: By row. A row with NaN is predicted, but not fitted.
        fold_index: By row.
        arm_count: Including arms without rows.
    """
    features = FeatureEncoding.from_columns(context)
    if arm_count * len(features) ** 2 > _MAX_GRAM_VALUES:
        raise InputError(
            f"These contexts make {len(features):,} features, and with {arm_count:,} arms the limit is"
            f" {int((_MAX_GRAM_VALUES / arm_count) ** 0.5):,}. Use fewer columns."
        )
    fold_count = int(fold_index.max(initial=0)) + 1
    has_reward = ~np.isnan(rewards)
    reward_offset = float(rewards[has_reward].mean()) if has_reward.any() else 0.0
    gram_matrices = _compute_gram_matrices(
        features,
        context,
        targets=rewards - reward_offset,
        group_index=fold_index.astype(np.int64) * arm_count + arm_index,
        group_count=fold_count * arm_count,
    )
    gram_matrices = gram_matrices.reshape(fold_count, arm_count, *gram_matrices.shape[1:])
    for fold in range(fold_count):
        coefficients = _fit_coefficients(np.delete(gram_matrices, fold, axis=0).sum(axis=0), reward_offset)
        rows = np.flatnonzero(fold_index == fold)
        for chunk_rows, design_matrix in _encode_in_chunks(features, context, rows, max(coefficients.shape)):
            yield PredictionChunk(chunk_rows, design_matrix @ coefficients)


def cross_fit(
    context: ContextColumns, arm_index: Array, rewards: Array, fold_index: Array, arm_count: int
) -> Array:
    """Return all predictions of `predict_out_of_fold` as one array with shape (row, arm)."""
    predictions = np.empty((len(arm_index), arm_count))
    for chunk in predict_out_of_fold(context, arm_index, rewards, fold_index, arm_count):
        predictions[chunk.row_indices] = chunk.predictions
    return predictions
