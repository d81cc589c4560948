"""`InputError`, and the validation of arguments that all functions share."""

import difflib
import math
import numbers
from collections.abc import Iterable
from typing import Any

lazy import numpy as np

MAX_ARMS = 1_000
MAX_HORIZON = 10**10
MAX_REPETITIONS = 200_000
MAX_SWEEPS = 2 * MAX_ARMS  # passes of a strategy over the arms in one step

_MIN_BETA_PARAMETER = 0.01
_SEED_LIMIT = 2**53  # smaller integers survive a round trip through a JSON number
_RESERVED_COLUMNS = ("time", "arm", "reward", "propensity")

type Seed = int | np.random.Generator | np.random.SeedSequence | None


class InputError(ValueError):
    """Invalid input. The message names the value, its location and the correction.

    Args:
        message: The error message.
        **cure: Keyword arguments that would avoid the error.

    Attributes:
        cure: Those keyword arguments, with the most likely value where there are several candidates.

    Examples:
        >>> import banditstats as bs
        >>> try:
        ...     bs.EpsilonGreedy(2)
        ... except bs.InputError as error:
        ...     print(error)
        epsilon must be at least 0 and at most 1, got 2.
    """

    def __init__(self, message: str, **cure: object) -> None:
        super().__init__(message)
        self.cure = cure


class ArbitraryChoiceError(InputError):
    """Several candidates match equally poorly, so `cure` avoids the error but is not a recommendation."""


def validate_float(
    name: str,
    value: object,
    *,
    at_least: float = -math.inf,
    above: float = -math.inf,
    at_most: float = math.inf,
    below: float = math.inf,
) -> float:
    """Return the argument `name` as a finite float, or raise `InputError` if it is outside the bounds."""
    if isinstance(value, bool) or not isinstance(value, numbers.Real) or not math.isfinite(value):
        raise InputError(f"{name} must be a finite number, got {value!r}.")
    number = float(value)
    if at_least <= number <= at_most and above < number < below:
        return number
    bounds = {"at least": at_least, "above": above, "at most": at_most, "below": below}
    conditions = [f"{relation} {bound:,.12g}" for relation, bound in bounds.items() if math.isfinite(bound)]
    raise InputError(f"{name} must be {' and '.join(conditions)}, got {number:,.12g}.")


def validate_int(name: str, value: object, *, at_least: int, at_most: float = math.inf) -> int:
    """Return the argument `name` as an int within the bounds. An integral float such as 1e6 is accepted."""
    number = validate_float(name, value, at_least=at_least, at_most=at_most)
    if not number.is_integer():
        raise InputError(f"{name} must be an integer, got {value!r}.")
    return int(number)


def validate_choice(name: str, value: object, options: Iterable[str]) -> str:
    """Return `value` if it is in `options`, or raise an `InputError` that suggests the closest option."""
    options = list(options)
    if not isinstance(value, str) or value not in options:
        raise InputError(f"Unknown {name} {value!r}.{format_suggestion(str(value), options)}")
    return value


def compute_alpha(confidence_level: float) -> float:
    """Return the significance level, 1 − `confidence_level`, after validating the latter."""
    return 1 - validate_float("confidence_level", confidence_level, at_least=0.5, below=1)


def validate_beta_prior(prior: Any) -> tuple[float, float]:
    """Return the two shape parameters of a Beta prior."""
    if np.shape(prior) != (2,):
        raise InputError(f"prior must be two numbers, such as (1, 1), got {prior!r}.")
    alpha = validate_float("prior", prior[0], at_least=_MIN_BETA_PARAMETER)
    beta = validate_float("prior", prior[1], at_least=_MIN_BETA_PARAMETER)
    return alpha, beta


def validate_arm_labels(labels: Iterable[object], min_count: int = 2) -> tuple[str, ...]:
    """Return `labels` as strings, or raise `InputError` if they repeat or their count is out of range."""
    names = tuple(map(str, labels))
    if not min_count <= len(names) <= MAX_ARMS:
        raise InputError(f"An experiment needs {min_count} to {MAX_ARMS:,} arms, got {len(names):,}.")
    if len(set(names)) < len(names):
        duplicate = next(name for name in names if names.count(name) > 1)
        raise InputError(f"Two arms are named {duplicate!r}. Arm labels must be unique.")
    return names


def validate_context_names(names: Iterable[str]) -> None:
    """Raise `InputError` if a context has a name that is reserved for a column of the log."""
    for name in names:
        if name in _RESERVED_COLUMNS or name.startswith("propensity_"):
            raise InputError(f"The context name {name!r} is reserved for a column of the log. Rename it.")


def resolve_seed(rng: Seed) -> int:
    """Return an integer seed for `rng`. A generator is advanced, and None draws from system entropy."""
    if isinstance(rng, int | np.integer) and not isinstance(rng, bool) and rng >= 0:
        return int(rng)
    if rng is None or isinstance(rng, np.random.Generator | np.random.SeedSequence):
        return int(np.random.default_rng(rng).integers(_SEED_LIMIT))
    raise InputError(f"rng must be a non-negative integer or a NumPy generator, got {rng!r}.")


def format_quoted_list(names: Iterable[str], max_count: int = 12) -> str:
    """Return `names` quoted and separated by commas. A long list is truncated."""
    names = list(names)
    text = ", ".join(map(repr, names[:max_count]))
    if len(names) > max_count:
        text += f" and {len(names) - max_count:,} more"
    return text


def find_closest_matches(value: str, options: Iterable[str]) -> list[str]:
    """Return a list with the option that is most similar to `value`, or an empty list if none is similar."""
    options_by_key = {option.casefold(): option for option in options}
    closest_keys = difflib.get_close_matches(value.casefold(), options_by_key, n=1)
    return [options_by_key[key] for key in closest_keys]


def format_suggestion(value: str, options: Iterable[str]) -> str:
    """Return the end of a message about the unknown name `value`: the closest option, then all options."""
    options = list(options)
    choices = f" Choose from {format_quoted_list(options)}."
    if matches := find_closest_matches(value, options):
        return f" Did you mean {matches[0]!r}?{choices}"
    return choices
