"""The memory layout of the regression models of contextual strategies.

A model has coefficients θ and their symmetric covariance matrix P. Its features are divided into panels of
`VECTOR_SIZE`. A panel stores its part of θ, then its columns of P from the diagonal block downwards.
"""

import functools
from typing import NamedTuple, cast

import numpy as np

from banditstats.arrays import Array, allocate_aligned_zeros
from banditstats.engine.records import VECTOR_SIZE
from banditstats.strategies import Strategy
from banditstats.strategies.contextual import LinearStrategy

_COEFFICIENT_ROW = -1  # of the augmented matrix, which is P with θ appended


class ModelParameters(NamedTuple):
    """Regression models as ordinary arrays."""

    coefficients: Array  # (model, feature)
    covariances: Array  # (model, feature, feature)


class Models(NamedTuple):
    """Regression models and their work buffers as flat arrays, for the kernels.

    Attributes:
        parameters: The panels of one model for each lane and arm.
        contexts: Rows of features, each padded to whole panels.
        lookahead: For each lane, vectors over its upcoming contexts: one for each padded feature, then the
            predicted mean and variance of each arm.
        directions: For each lane, the direction u = Px of its update.
        scratch: One vector for each padded feature.
        feature_count: The number of features, including the intercept.
        model_size: The number of floats in one model.
    """

    parameters: Array
    contexts: Array
    lookahead: Array
    directions: Array
    scratch: Array
    feature_count: int
    model_size: int


def pad_feature_count(feature_count: int) -> int:
    """Return `feature_count` rounded up to whole panels."""
    return (feature_count + VECTOR_SIZE - 1) & -VECTOR_SIZE


def pack_contexts(matrix: Array) -> Array:
    """Return `matrix`, with shape (row, feature), in the layout of `Models.contexts`."""
    row_count, feature_count = matrix.shape
    packed: Array = allocate_aligned_zeros(row_count * pad_feature_count(feature_count))
    packed.reshape(row_count, -1)[:, :feature_count] = matrix
    return packed


@functools.lru_cache(maxsize=8)
def _compute_packed_indices(feature_count: int) -> tuple[Array, Array]:
    """Return the row and the column in the augmented matrix of each float of a packed model."""
    rows = []
    columns = []
    for panel_start in range(0, feature_count, VECTOR_SIZE):
        panel_rows = [_COEFFICIENT_ROW, *range(panel_start, feature_count)]
        rows.append(np.repeat(panel_rows, VECTOR_SIZE))
        columns.append(np.tile(panel_start + np.arange(VECTOR_SIZE), len(panel_rows)))
    return np.concatenate(rows), np.concatenate(columns)


def compute_model_size(feature_count: int) -> int:
    """Return the number of floats in one packed model."""
    rows, _ = _compute_packed_indices(feature_count)
    return len(rows)


def pack_models(parameters: ModelParameters, packed_contexts: Array, lane_count: int = 1) -> Models:
    """Return models in which every lane starts from `parameters`, which has one model for each arm."""
    arm_count, feature_count = parameters.coefficients.shape
    padded_count = pad_feature_count(feature_count)
    model_size = compute_model_size(feature_count)
    augmented = np.zeros((arm_count, feature_count + 1, padded_count))
    augmented[:, :feature_count, :feature_count] = parameters.covariances
    augmented[:, _COEFFICIENT_ROW, :feature_count] = parameters.coefficients
    packed = allocate_aligned_zeros(lane_count * arm_count * model_size)
    packed.reshape(lane_count, arm_count, -1)[:] = augmented[:, *_compute_packed_indices(feature_count)]
    return Models(
        parameters=packed,
        contexts=packed_contexts,
        lookahead=allocate_aligned_zeros(lane_count * (padded_count + 2 * arm_count) * VECTOR_SIZE),
        directions=allocate_aligned_zeros(lane_count * padded_count),
        scratch=allocate_aligned_zeros(VECTOR_SIZE * padded_count),
        feature_count=feature_count,
        model_size=model_size,
    )


def unpack_models(models: Models) -> ModelParameters:
    """Return the parameters of the model of each lane and arm."""
    feature_count = models.feature_count
    packed = models.parameters.reshape(-1, models.model_size)
    augmented = np.zeros((len(packed), feature_count + 1, pad_feature_count(feature_count)))
    augmented[:, *_compute_packed_indices(feature_count)] = packed
    lower_triangle = np.tril(augmented[:, :feature_count, :feature_count])
    return ModelParameters(
        coefficients=augmented[:, _COEFFICIENT_ROW, :feature_count],
        covariances=lower_triangle + np.tril(lower_triangle, -1).mT,
    )


def _get_penalties(strategy: Strategy, feature_count: int) -> Array:
    return cast(LinearStrategy, strategy).get_penalties(feature_count)


def create_prior(strategy: Strategy, arm_count: int, feature_count: int) -> ModelParameters:
    """Return the models of a contextual `strategy` before any reward."""
    covariance = np.diag(1 / _get_penalties(strategy, feature_count))
    return ModelParameters(
        coefficients=np.zeros((arm_count, feature_count)),
        covariances=np.broadcast_to(covariance, (arm_count, feature_count, feature_count)),
    )


def transform_models(strategy: Strategy, models: Models, transform: Array) -> ModelParameters:
    """Return the models that the same rewards would have produced if each context x were `transform @ x`.

    `transform` has shape (new feature, old feature).
    """
    new_count, old_count = transform.shape
    old = unpack_models(models)
    old_precision = np.linalg.inv(old.covariances)
    data_precision = old_precision - np.diag(_get_penalties(strategy, old_count))
    new_precision = transform @ data_precision @ transform.T + np.diag(_get_penalties(strategy, new_count))
    covariances = np.linalg.inv(new_precision)
    coefficients = covariances @ transform @ (old_precision @ old.coefficients[..., None])
    return ModelParameters(coefficients=coefficients[..., 0], covariances=(covariances + covariances.mT) / 2)
