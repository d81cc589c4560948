"""The stages of a contextual strategy: each arm's prediction before a decision, and a rank-one update after.

The sequence of contexts does not depend on the decisions. So each model predicts for `VECTOR_SIZE` upcoming
contexts at once, which divides its memory traffic by that number, and an update corrects the stored
predictions of its arm. `engine.models` describes the layout, and the symbols θ, P, x and u.
"""

from numpy import sqrt, uint64

from banditstats.arrays import Array
from banditstats.engine.kernels.simd import (
    Vector,
    add,
    broadcast,
    load,
    load_broadcast,
    multiply,
    multiply_add,
    store,
    sum_elements,
    sum_rows,
)
from banditstats.engine.kernels.stages import only_if
from banditstats.engine.kernels.step_context import StepContext
from banditstats.engine.models import Models, pad_feature_count
from banditstats.engine.records import VECTOR_SIZE, DecisionRecord
from banditstats.strategies.contextual import LinearStrategy

_L1_CACHE_FLOATS = 2_500  # model parameters that stay in the L1 cache between the passes of an update
_PREDICTION_SIZE = 2 * VECTOR_SIZE  # a vector of means and a vector of variances


def _get_lookahead_offsets(models: Models, lane: int, arm_count: int) -> tuple[int, int]:
    """Return the offsets in `models.lookahead` of a lane's features and of its predictions."""
    features_size = pad_feature_count(models.feature_count) * VECTOR_SIZE
    features_offset = lane * (features_size + arm_count * _PREDICTION_SIZE)
    return features_offset, features_offset + features_size


def _combine_vectors(weights: Array, weights_offset: int, vectors: Array, vectors_offset: int) -> Vector:
    """Return the linear combination of `VECTOR_SIZE` consecutive vectors with consecutive weights."""
    result = multiply(load_broadcast(weights, weights_offset), load(vectors, vectors_offset))
    for index in range(1, VECTOR_SIZE):
        weight = load_broadcast(weights, weights_offset + index)
        result = multiply_add(weight, load(vectors, vectors_offset + VECTOR_SIZE * index), result)
    return result


def _predict_upcoming(models: Models, model_offset: int, features_offset: int) -> tuple[Vector, Vector]:
    """Return θ·x and x'Px of one model for each upcoming context."""
    parameters = models.parameters
    lookahead = models.lookahead
    feature_count = models.feature_count
    mean = broadcast(0.0)
    diagonal_sum = broadcast(0.0)
    off_diagonal_sum = broadcast(0.0)
    offset = model_offset
    for panel_start in range(0, feature_count, VECTOR_SIZE):
        panel_stop = min(panel_start + VECTOR_SIZE, feature_count)
        panel_offset = features_offset + VECTOR_SIZE * panel_start
        mean = add(mean, _combine_vectors(parameters, offset, lookahead, panel_offset))
        offset += VECTOR_SIZE * (1 - panel_start)  # row `row` of P is now at offset + VECTOR_SIZE * row
        for row in range(panel_start, panel_stop):
            product = _combine_vectors(parameters, offset + VECTOR_SIZE * row, lookahead, panel_offset)
            feature = load(lookahead, features_offset + VECTOR_SIZE * row)
            diagonal_sum = multiply_add(product, feature, diagonal_sum)
        for row in range(panel_stop, feature_count):
            product = _combine_vectors(parameters, offset + VECTOR_SIZE * row, lookahead, panel_offset)
            feature = load(lookahead, features_offset + VECTOR_SIZE * row)
            off_diagonal_sum = multiply_add(product, feature, off_diagonal_sum)
        offset += VECTOR_SIZE * feature_count
    # By symmetry, each element below the diagonal blocks counts twice.
    return mean, multiply_add(off_diagonal_sum, broadcast(2.0), diagonal_sum)


def _fill_lookahead(context: StepContext, models: Models) -> None:
    """Transpose each lane's upcoming contexts into `models.lookahead`, and predict every arm for them."""
    arm_count = len(context.arms)
    row_length = pad_feature_count(models.feature_count)
    for lane in range(context.lane_count):
        features_offset, _ = _get_lookahead_offsets(models, lane, arm_count)
        for upcoming_index in range(VECTOR_SIZE):
            row_offset = max(context.lanes.upcoming_rows[upcoming_index][lane], 0) * row_length
            for feature in range(models.feature_count):
                # Unsigned indices omit numba's check for negative ones.
                target = uint64(features_offset + VECTOR_SIZE * feature + upcoming_index)
                models.lookahead[target] = models.contexts[uint64(row_offset + feature)]
    for lane in range(context.lane_count):
        features_offset, predictions_offset = _get_lookahead_offsets(models, lane, arm_count)
        for arm_index in range(arm_count):
            model_offset = (lane * arm_count + arm_index) * models.model_size
            mean, variance = _predict_upcoming(models, model_offset, features_offset)
            offset = predictions_offset + _PREDICTION_SIZE * arm_index
            store(models.lookahead, offset, mean)
            store(models.lookahead, offset + VECTOR_SIZE, variance)


def _read_predictions(context: StepContext, models: Models, upcoming_index: int) -> None:
    arm_count = len(context.arms)
    for arm_index in range(arm_count):
        arm = context.arms[arm_index]
        for lane in range(context.lane_count):
            _, predictions_offset = _get_lookahead_offsets(models, lane, arm_count)
            offset = predictions_offset + _PREDICTION_SIZE * arm_index + upcoming_index
            mean = models.lookahead[offset]
            variance = models.lookahead[offset + VECTOR_SIZE]
            arm.estimate[lane] = mean
            arm.uncertainty[lane] = variance
        # The square roots have a separate loop, because the strided loads above are not vectorised.
        for lane in range(context.lane_count):
            arm.uncertainty[lane] = sqrt(max(arm.uncertainty[lane], 0.0) * context.lanes.noise_variance[lane])


@only_if(lambda traits: traits.is_contextual)
def predict_rewards(
    strategy: LinearStrategy, context: StepContext, upcoming_index: int, models: Models
) -> None:
    """Set each arm's `estimate` and `uncertainty` for the context at `upcoming_rows[upcoming_index]`."""
    lanes = context.lanes
    if upcoming_index == 0:
        _fill_lookahead(context, models)
    for lane in range(context.lane_count):
        lanes.noise_variance[lane] = strategy.estimate_noise_variance(
            lanes.residual_squares[lane], lanes.pulls[lane]
        )
    _read_predictions(context, models, upcoming_index)


def _compute_direction(
    models: Models, model_offset: int, row_offset: int, direction_offset: int
) -> tuple[float, float]:
    """Store u = Px in `models.directions`, and return θ·x and x'Px.

    The upper triangle of P is not stored. Its contributions to u are accumulated in `models.scratch`.
    """
    parameters = models.parameters
    contexts = models.contexts
    scratch = models.scratch
    feature_count = models.feature_count
    zero = broadcast(0.0)
    mean = zero
    variance = zero
    offset = model_offset
    for panel_start in range(0, feature_count, VECTOR_SIZE):
        panel_stop = min(panel_start + VECTOR_SIZE, feature_count)
        panel_features = load(contexts, row_offset + panel_start)
        direction = zero
        mean = multiply_add(load(parameters, offset), panel_features, mean)
        offset += VECTOR_SIZE * (1 - panel_start)
        for row in range(panel_start, panel_stop):
            covariances = load(parameters, offset + VECTOR_SIZE * row)
            direction = multiply_add(covariances, load_broadcast(contexts, row_offset + row), direction)
        for row in range(panel_stop, feature_count):
            covariances = load(parameters, offset + VECTOR_SIZE * row)
            direction = multiply_add(covariances, load_broadcast(contexts, row_offset + row), direction)
            partial_sums = load(scratch, VECTOR_SIZE * row) if panel_start else zero
            store(scratch, VECTOR_SIZE * row, multiply_add(covariances, panel_features, partial_sums))
        if panel_start:
            direction = add(direction, sum_rows(scratch, VECTOR_SIZE * panel_start))
        store(models.directions, direction_offset + panel_start, direction)
        variance = multiply_add(direction, panel_features, variance)
        offset += VECTOR_SIZE * feature_count
    return sum_elements(mean), sum_elements(variance)


def _compute_directions(
    context: StepContext, decision: DecisionRecord, models: Models, first_lane: int, stop_lane: int
) -> None:
    row_length = pad_feature_count(models.feature_count)
    for lane in range(first_lane, stop_lane):
        model_offset = (lane * len(context.arms) + decision.arm[lane]) * models.model_size
        row_offset = max(decision.row[lane], 0) * row_length
        mean, variance = _compute_direction(models, model_offset, row_offset, lane * row_length)
        context.lanes.predicted_mean[lane] = mean
        context.lanes.predicted_variance[lane] = variance


def _add_product(buffer: Array, offset: int, left: Vector, right: Vector) -> None:
    store(buffer, offset, multiply_add(left, right, load(buffer, offset)))


def _apply_rank_one_updates(
    context: StepContext, decision: DecisionRecord, models: Models, first_lane: int, stop_lane: int
) -> None:
    """Apply θ += coefficient_gain·u and P −= covariance_gain·uu', and correct the stored predictions."""
    parameters = models.parameters
    directions = models.directions
    lookahead = models.lookahead
    feature_count = models.feature_count
    for lane in range(first_lane, stop_lane):
        offset = (lane * len(context.arms) + decision.arm[lane]) * models.model_size
        direction_offset = lane * pad_feature_count(feature_count)
        features_offset, predictions_offset = _get_lookahead_offsets(models, lane, len(context.arms))
        coefficient_step = broadcast(context.lanes.coefficient_gain[lane])
        covariance_step = broadcast(-context.lanes.covariance_gain[lane])
        projection = broadcast(0.0)  # u·x for each upcoming context
        for panel_start in range(0, feature_count, VECTOR_SIZE):
            panel_stop = min(panel_start + VECTOR_SIZE, feature_count)
            panel_offset = features_offset + VECTOR_SIZE * panel_start
            direction = load(directions, direction_offset + panel_start)
            product = _combine_vectors(directions, direction_offset + panel_start, lookahead, panel_offset)
            projection = add(projection, product)
            _add_product(parameters, offset, direction, coefficient_step)
            offset += VECTOR_SIZE * (1 - panel_start)
            for row in range(panel_start, panel_stop):
                # Forming uu' before scaling keeps the diagonal blocks exactly symmetric.
                outer_product = multiply(direction, load_broadcast(directions, direction_offset + row))
                _add_product(parameters, offset + VECTOR_SIZE * row, outer_product, covariance_step)
            scaled_direction = multiply(direction, covariance_step)
            for row in range(panel_stop, feature_count):
                row_direction = load_broadcast(directions, direction_offset + row)
                _add_product(parameters, offset + VECTOR_SIZE * row, scaled_direction, row_direction)
            offset += VECTOR_SIZE * feature_count
        mean_offset = predictions_offset + _PREDICTION_SIZE * decision.arm[lane]
        _add_product(lookahead, mean_offset, projection, coefficient_step)
        _add_product(lookahead, mean_offset + VECTOR_SIZE, multiply(projection, projection), covariance_step)


@only_if(lambda traits: traits.is_contextual)
def update_models(
    strategy: LinearStrategy, context: StepContext, decision: DecisionRecord, models: Models
) -> None:
    """Update the model of the played arm in every lane.

    Three separate passes over a group of lanes let the processor overlap the lanes' dependency chains.
    """
    lanes = context.lanes
    group_size = max(_L1_CACHE_FLOATS // models.model_size, 1)
    for first_lane in range(0, context.lane_count, group_size):
        stop_lane = min(first_lane + group_size, context.lane_count)
        _compute_directions(context, decision, models, first_lane, stop_lane)
        for lane in range(uint64(first_lane), uint64(stop_lane)):
            mean = lanes.predicted_mean[lane]
            variance = max(lanes.predicted_variance[lane], 0.0)
            coefficient_gain, covariance_gain = strategy.compute_update_factors(
                mean, variance, decision.reward[lane]
            )
            lanes.coefficient_gain[lane] = coefficient_gain
            lanes.covariance_gain[lane] = covariance_gain
            lanes.residual_squares[lane] += coefficient_gain * (decision.reward[lane] - mean)
        _apply_rank_one_updates(context, decision, models, first_lane, stop_lane)
