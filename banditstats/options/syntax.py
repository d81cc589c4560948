"""The syntax of option values: how each kind is parsed from a command line and formatted for one.

Values that contain arm labels have a short form, which separates items with `,` and `=`, and a JSON form for
labels that the short form cannot represent.
"""

from collections.abc import Callable, Iterable, Mapping
from typing import Any, NamedTuple
lazy import datetime
lazy import json

from banditstats.errors import InputError


class UnrepresentableError(Exception):
    """A value has no command-line form, as with an in-memory table or an instance of a custom class."""


def format_each(value: object) -> list[str]:
    """Return the text of each item of a list or a tuple, or of `value` itself."""
    return list(map(str, value)) if isinstance(value, list | tuple) else [str(value)]


class Syntax(NamedTuple):
    """The representations of one kind of value.

    Attributes:
        parse: Converts a command-line argument to a value. It raises `ValueError` for invalid text.
        format: Converts a value in a result's settings to one argument for each occurrence of the flag. It
            may raise `UnrepresentableError`.
        format_python: Converts such a value to Python source.
        toml_type: The type that the value must have in a study file.
    """

    parse: Callable[[str], object] = str
    format: Callable[[Any], list[str]] = format_each
    format_python: Callable[[Any], str] = repr
    toml_type: object = object


def _parse_number(text: str) -> int | float:
    """Parse a number, including the forms 1e6 and 50_000."""
    return int(text) if text.replace("_", "").isdecimal() else float(text)


def _parse_numbers(text: str) -> list[float]:
    return [float(item) for item in text.split(",")]


def _format_numbers(numbers: Iterable[float]) -> list[str]:
    return [",".join(map(str, numbers))]


def _parse_checkpoints(text: str) -> float | list[float]:
    return _parse_numbers(text) if "," in text else _parse_number(text)


def _format_checkpoints(checkpoints: int | list[int]) -> list[str]:
    return _format_numbers(checkpoints) if isinstance(checkpoints, list) else [str(checkpoints)]


def _format_duration(duration: object) -> list[str]:
    if isinstance(duration, datetime.timedelta):
        return [f"{duration.total_seconds():.0f}s"]
    return [str(duration)]


def _build_unique_dict[T](pairs: Iterable[tuple[str, T]]) -> dict[str, T]:
    mapping: dict[str, T] = {}
    for label, value in pairs:
        if label in mapping:
            raise InputError(f"the arm {label!r} is given more than once")
        mapping[label] = value
    return mapping


def _decode_json(text: str) -> object:
    """Return the JSON value of `text`, or None if it is not JSON."""
    try:
        return json.loads(text, object_pairs_hook=_build_unique_dict)
    except json.JSONDecodeError, RecursionError:
        return None


def _choose_form(value: object, short_form: str, parse: Callable[[str], object]) -> str:
    """Return `short_form` if it parses back to `value`, and otherwise JSON."""
    try:
        is_round_trip = parse(short_form) == value
    except ValueError:
        is_round_trip = False
    return short_form if is_round_trip else json.dumps(value, ensure_ascii=False)


def _parse_weights(text: str) -> dict[str, float] | str:
    """Parse 'A=0.9,B=0.1' or a JSON object as a dict. Other text, such as 'equal', is a name."""
    decoded = _decode_json(text)
    if isinstance(decoded, dict | str):
        return decoded
    items = [item.rpartition("=") for item in text.split(",")]
    if not all(label for label, _, _ in items):
        return text
    return _build_unique_dict((label.strip(), float(weight)) for label, _, weight in items)


def _format_weights(weights: Mapping[object, float] | str) -> list[str]:
    if isinstance(weights, str):
        return [_choose_form(weights, weights, _parse_weights)]
    if not hasattr(weights, "items"):  # a pandas Series has it too
        return format_each(weights)
    short_form = ",".join(f"{label}={weight}" for label, weight in weights.items())
    weights_by_label = {str(label): float(weight) for label, weight in weights.items()}
    return [_choose_form(weights_by_label, short_form, _parse_weights)]


def _parse_means(text: str) -> dict[str, float] | list[float] | str:
    has_labels = "=" in text or text.startswith("{")
    return _parse_weights(text) if has_labels else _parse_numbers(text)


def _format_means(means: Mapping[object, float] | list[float]) -> list[str]:
    return _format_weights(means) if isinstance(means, Mapping) else _format_numbers(means)


def _parse_bernoulli_environment(text: str) -> dict[str, object]:
    """Parse success rates as the table that describes their environment in a study file."""
    return {"type": "Bernoulli", "means": _parse_means(text)}


def _parse_renames(text: str) -> dict[str, str | None]:
    """Parse 'OLD=NEW' or a JSON object. An empty or null new label excludes the arm."""
    decoded = _decode_json(text)
    if isinstance(decoded, dict):
        return decoded
    old_label, separator, new_label = text.partition("=")
    if not separator:
        raise InputError(f"expected OLD=NEW or a JSON object, got {text!r}")
    return {old_label: new_label or None}


def _format_renames(renames: Mapping[object, object]) -> list[str]:
    arguments = []
    for old_label, new_label in renames.items():
        new_text = "" if new_label is None else str(new_label)
        rename = {str(old_label): new_text or None}
        arguments.append(_choose_form(rename, f"{old_label}={new_text}", _parse_renames))
    return arguments


def _parse_labels(text: str) -> list[str]:
    """Parse 'A,B' or a JSON array."""
    decoded = _decode_json(text)
    return list(map(str, decoded)) if isinstance(decoded, list) else text.split(",")


def _format_labels(labels: object) -> list[str]:
    texts = format_each(labels)
    return [_choose_form(texts, ",".join(texts), _parse_labels)]


TEXT = Syntax(toml_type=str)
INTEGER = Syntax(int, toml_type=int)
FLOAT = Syntax(float, toml_type=float)
NUMBER = Syntax(_parse_number, toml_type=float)
NUMBERS = Syntax(_parse_numbers, _format_numbers)
# In a study file, a table with start, stop and count stands for log-spaced values.
GRID = Syntax(_parse_numbers, _format_numbers, toml_type=list[float] | dict[str, float])
CHECKPOINTS = Syntax(_parse_checkpoints, _format_checkpoints, toml_type=float | list[float])
DURATION = Syntax(format=_format_duration)
WEIGHTS = Syntax(_parse_weights, _format_weights)
MEANS = Syntax(_parse_means, _format_means)
BERNOULLI_RATES = Syntax(_parse_bernoulli_environment)
RENAMES = Syntax(_parse_renames, _format_renames)
LABELS = Syntax(_parse_labels, _format_labels)
