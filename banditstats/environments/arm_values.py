"""Validate the parameters of an environment that have one value for each arm."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from banditstats.environments.base import generate_arm_labels
from banditstats.errors import InputError, validate_arm_labels, validate_float


class ArmValues(NamedTuple):
    """The arms' labels, and one number for each."""

    labels: tuple[str, ...]
    values: NDArray[np.float64]


def parse_arm_values(name: str, values: object, **bounds: float) -> ArmValues:
    """Return the labels and numbers in a dict, Series or sequence. A sequence gets generated labels.

    Args:
        name: What the numbers are, for error messages.
        values: The user's argument.
        **bounds: The limits on each number, as in `validate_float`.
    """
    if hasattr(values, "items"):
        items = list(values.items())
        labels = validate_arm_labels(label for label, _ in items)
        numbers = [number for _, number in items]
    elif isinstance(values, Sequence | np.ndarray) and not isinstance(values, str):
        labels = generate_arm_labels(len(values))
        numbers = list(values)
    else:
        raise InputError(f"Expected a list or a dict with the {name} of each arm, got {values!r}.")
    validated = [
        validate_float(f"The {name} of arm {label!r}", number, **bounds)
        for label, number in zip(labels, numbers, strict=True)
    ]
    return ArmValues(labels=labels, values=np.array(validated))


def broadcast_to_arms(
    name: str, values: object, labels: tuple[str, ...], **bounds: float
) -> NDArray[np.float64]:
    """Return one number for each of `labels`, from a scalar, a sequence, or a dict with those labels."""
    if np.isscalar(values):
        return np.full(len(labels), validate_float(name, values, **bounds))
    parsed = parse_arm_values(name, values, **bounds)
    is_labeled = hasattr(values, "items")
    if is_labeled and set(parsed.labels) == set(labels):
        return parsed.values[[parsed.labels.index(label) for label in labels]]
    if is_labeled or len(parsed.labels) != len(labels):
        raise InputError(f"{name} must be one number, or one for each of the arms {labels}, got {values!r}.")
    return parsed.values
