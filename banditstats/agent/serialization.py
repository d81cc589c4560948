"""Conversion between an agent's state and the current version of its JSON document.

The keys are a stored format. They are spelled out here, and none is derived from a name in the code.
"""

from collections.abc import Callable, Mapping, Sequence

import numpy as np

from banditstats.agent.context import IncrementalEncoder
from banditstats.agent.learner import Learner
from banditstats.agent.pending import REMOVED_ARM, PendingEntry
from banditstats.agent.stored_format import FORMAT, VERSION, JsonObject
from banditstats.arrays import Array
from banditstats.engine.models import ModelParameters, Models, unpack_models
from banditstats.engine.records import ArmRecord, DecisionRecord, LaneRecord
from banditstats.engine.state import MAX_STEP
from banditstats.errors import InputError, validate_float, validate_int
from banditstats.results import to_json_value
from banditstats.stats.context_columns import normalize_value
from banditstats.stats.features import Feature, FeatureEncoding, Standardizer
from banditstats.strategies import Strategy, catalog

# The record field of each key under "by_arm", "overall" and "window". The weights of the latest decision are
# saved because a hook can read them as `Arm.chance`.
_ARM_FIELDS: dict[str, Callable[[ArmRecord], Array]] = {
    "plays": lambda arms: arms.plays,
    "pulls": lambda arms: arms.pulls,
    "total": lambda arms: arms.total,
    "squares": lambda arms: arms.squares,
    "estimate": lambda arms: arms.estimate,
    "memory": lambda arms: arms.memory,
    "off": lambda arms: arms.is_eliminated,
    "weight": lambda arms: arms.weight,
}
_LANE_FIELDS: dict[str, Callable[[LaneRecord], Array]] = {
    "pulls": lambda lane: lane.pulls,
    "total": lambda lane: lane.total,
    "squares": lambda lane: lane.squares,
    "memory": lambda lane: lane.memory,
    "mass": lambda lane: lane.total_weight,
    "explore": lambda lane: lane.explore_probability,
    "lessons": lambda lane: lane.window_update_count,
    "residual": lambda lane: lane.residual_squares,
}
_WINDOW_FIELDS: dict[str, Callable[[DecisionRecord], Array]] = {
    "arm": lambda window: window.arm,
    "reward": lambda window: window.reward,
}


def _view_filled_window(learner: Learner) -> DecisionRecord:
    return DecisionRecord(learner.state.window[: learner.lane.window_update_count.item()])


# Writing


def _serialize_strategy(strategy: Strategy) -> JsonObject:
    definition: JsonObject = to_json_value(catalog.serialize_definition(strategy))
    return definition


def _serialize_arm_value(value: object, label: str) -> object:
    if isinstance(value, np.generic):
        value = value.item()
    return value if type(value) in (int, float, bool) else label


def _serialize_scale(scale: Standardizer) -> JsonObject:
    return {
        "count": scale.count,
        "mean": scale.mean,
        "scatter": scale.squared_deviations,
        "centre": scale.offset,
        "spread": scale.divisor,
    }


def _serialize_models(features: FeatureEncoding, models: Models) -> JsonObject:
    parameters = unpack_models(models)
    return {
        "features": [
            [feature.column, feature.category] for feature in features.indices
        ],  # without the intercept
        "scales": {column: _serialize_scale(scale) for column, scale in features.standardizers.items()},
        "coefficients": parameters.coefficients.tolist(),
        "covariances": parameters.covariances.tolist(),
    }


def serialize_agent(
    learner: Learner,
    arm_labels: Sequence[str],
    arm_values: Sequence[object],
    pending: Mapping[int, PendingEntry],
) -> JsonObject:
    """Return the JSON document of an agent."""
    config = learner.config
    window = _view_filled_window(learner)
    return {
        "format": FORMAT,
        "version": VERSION,
        "strategy": _serialize_strategy(learner.strategy),
        "arms": arm_labels,
        "values": list(map(_serialize_arm_value, arm_values, arm_labels, strict=True)),
        "rewards": learner.reward_type,
        "ties": "random" if config.random_ties else "first",
        "horizon": int(config.horizon),
        "key": f"{learner.random_key.item():016x}",
        "step": learner.step,
        "binary": config.binary,
        "centre": config.centre,
        "by_arm": {key: get_field(learner.arms)[..., 0].tolist() for key, get_field in _ARM_FIELDS.items()},
        "overall": {
            key: get_field(learner.lane)[0, ..., 0].tolist() for key, get_field in _LANE_FIELDS.items()
        },
        "window": {key: get_field(window)[:, 0].tolist() for key, get_field in _WINDOW_FIELDS.items()},
        "models": _serialize_models(learner.encoder.features, learner.models) if learner.encoder else None,
        "waiting": [
            [decision_id, entry.arm_index, entry.propensity, entry.context, entry.step]
            for decision_id, entry in pending.items()
        ],
    }


# Reading. A malformed document raises a built-in exception, which `Agent.from_json` converts.


def _drop_null_parameters(definition: JsonObject) -> JsonObject:
    parameters = {name: value for name, value in definition["parameters"].items() if value is not None}
    return definition | {"parameters": parameters}


def restore_strategy(document: JsonObject, strategy: Strategy | None) -> Strategy:
    """Return the saved strategy, or `strategy` if it matches that. A null parameter equals an absent one."""
    definition = document["strategy"]
    if strategy is None:
        saved_strategy: Strategy = catalog.deserialize_definition(definition)
        return saved_strategy
    if _drop_null_parameters(definition) != _drop_null_parameters(_serialize_strategy(strategy)):
        raise InputError(f"The agent was saved with {definition}, not with {strategy!r}.")
    return strategy


def _read_array(section: JsonObject, key: str, expected_shape: tuple[int, ...]) -> Array:
    values = np.array(section[key], float)
    if values.shape != expected_shape:
        raise ValueError(f"{key} has shape {values.shape}, expected {expected_shape}")
    if key != "memory" and not np.isfinite(values).all():  # a strategy may store any float in its memory
        raise ValueError(f"{key} has a value that is not finite")
    return values


def _restore_field(target: Array, section: JsonObject, key: str) -> None:
    target[...] = _read_array(section, key, target.shape)


def _restore_scale(section: JsonObject) -> Standardizer:
    return Standardizer(
        count=validate_float("count", section["count"]),
        mean=validate_float("mean", section["mean"]),
        squared_deviations=validate_float("scatter", section["scatter"]),
        offset=validate_float("centre", section["centre"]),
        divisor=validate_float("spread", section["spread"]),
    )


def _restore_models(learner: Learner, section: JsonObject) -> None:
    features = FeatureEncoding()
    for column, category in section["features"]:
        features.add_feature(Feature(column, category))
        if category is None:
            features.standardizers[column] = _restore_scale(section["scales"][column])
    arm_count = len(learner.plays)
    parameters = ModelParameters(
        coefficients=_read_array(section, "coefficients", (arm_count, len(features))),
        covariances=_read_array(section, "covariances", (arm_count, len(features), len(features))),
    )
    learner.encoder = IncrementalEncoder(features)
    learner.set_models(parameters)


def _validate_indices(learner: Learner) -> None:
    """Validate the values from which the kernels compute indices without a bounds check."""
    arm_count = len(learner.plays)
    if learner.lane.window_update_count.item() < 0:
        raise ValueError("lessons is negative")
    if (DecisionRecord(learner.state.window).arm >= arm_count).any():
        raise ValueError(f"window has an arm index above {arm_count - 1}")
    if learner.arms.is_eliminated.all():
        raise ValueError("off is set for every arm")


def restore_learner(learner: Learner, document: JsonObject) -> None:
    """Load the saved state into a new `learner` that has the same strategy and number of arms."""
    centre = validate_float("centre", document["centre"])
    learner.config = learner.config._replace(binary=bool(document["binary"]), centre=centre)
    learner.step = validate_int("step", document["step"], at_least=0, at_most=MAX_STEP)
    learner.random_key[...] = int(document["key"], 16)
    arms = learner.arms
    for key, get_arm_field in _ARM_FIELDS.items():
        _restore_field(get_arm_field(arms)[..., 0], document["by_arm"], key)
    for key, get_lane_field in _LANE_FIELDS.items():
        _restore_field(get_lane_field(learner.lane)[0, ..., 0], document["overall"], key)
    window = _view_filled_window(learner)
    for key, get_window_field in _WINDOW_FIELDS.items():
        _restore_field(get_window_field(window)[:, 0], document["window"], key)
    _validate_indices(learner)
    arms.is_masked = arms.is_eliminated
    learner.lane.active_arm_count[:] = np.count_nonzero(arms.is_eliminated == 0)
    if learner.encoder:
        _restore_models(learner, document["models"])


def restore_pending(document: JsonObject) -> dict[int, PendingEntry]:
    """Return the pending decisions by id."""
    max_arm_index = len(document["arms"]) - 1
    max_step = document["step"] - 1
    pending = {}
    for decision_id, arm_index, propensity, context, step in document["waiting"]:
        if context is not None:
            context = {column: normalize_value(column, value) for column, value in context.items()}
        pending[int(decision_id)] = PendingEntry(
            arm_index=validate_int(
                "A pending decision's arm", arm_index, at_least=REMOVED_ARM, at_most=max_arm_index
            ),
            propensity=float(propensity),
            context=context,
            step=validate_int("A pending decision's step", step, at_least=0, at_most=max_step),
        )
    return pending
