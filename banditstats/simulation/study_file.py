"""Studies that are specified in TOML, or by the same keys on the command line."""

import inspect
import os
import tomllib
from collections.abc import Callable, Mapping
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
lazy import msgspec

from banditstats.calls import call_constructor
from banditstats.errors import InputError, validate_choice, validate_float, validate_int
from banditstats.options.commands import COMMANDS
from banditstats.options.descriptions import build_environment, build_strategy
from banditstats.results import Result
from banditstats.simulation.explain import explain
from banditstats.simulation.growth import regret_growth
from banditstats.simulation.options import label_strategies
from banditstats.simulation.study import simulate
from banditstats.simulation.sweep import sweep
from banditstats.strategies import Strategy

MAX_NESTING_DEPTH = 32
_MAX_GRID_SIZE = 200
_REPORT_KEYS = ("kind", "title", "notes")
# One command line may run studies of several kinds, so a kind without these parameters ignores them.
_EXECUTION_KEYS = ("workers", "executor")


class _StudyKind(NamedTuple):
    """A value of the key `kind`.

    Attributes:
        run: The function whose parameters are the study's keys.
        fixed_parameters: If `run` forwards further keywords to `simulate`, those that it sets itself.
    """

    run: Callable[..., Result]
    fixed_parameters: tuple[str, ...] | None = None

    def get_parameters(self) -> dict[str, inspect.Parameter]:
        """Return the parameters that a study of this kind may set, by name."""
        parameters = {}
        if self.fixed_parameters is not None:
            parameters = dict(inspect.signature(simulate).parameters)
            for name in self.fixed_parameters:
                del parameters[name]
        for name, parameter in inspect.signature(self.run).parameters.items():
            if parameter.kind is not parameter.VAR_KEYWORD:
                parameters[name] = parameter
        return parameters


_STUDY_KINDS = {
    "simulate": _StudyKind(simulate),
    "growth": _StudyKind(regret_growth, fixed_parameters=("strategies", "horizon", "checkpoints")),
    "sweep": _StudyKind(sweep, fixed_parameters=("strategies",)),
    "explain": _StudyKind(explain),
}


class StudyRun(NamedTuple):
    """A study's result, with the title and the notes for its report."""

    result: Result
    title: str | None
    notes: list[str]


def build_strategies(descriptions: object) -> dict[str, Strategy]:
    """Return strategies by label, from a table of label to description or from a list of descriptions.

    In a list, "UCB1(c=1) as cautious" sets the label.
    """
    if isinstance(descriptions, Mapping):
        return {label: build_strategy(description) for label, description in descriptions.items()}
    strategies = []
    explicit_labels = []
    for description in descriptions if isinstance(descriptions, list) else [descriptions]:
        label = ""
        if isinstance(description, str):
            description, _, label = description.partition(" as ")
        strategies.append(build_strategy(description))
        explicit_labels.append(label)
    strategies_by_label = {}
    default_labels = label_strategies(strategies)
    for explicit_label, default_label, strategy in zip(
        explicit_labels, default_labels, strategies, strict=True
    ):
        label = explicit_label or default_label
        if label in strategies_by_label:
            raise InputError(f"Two strategies have the same label, {label!r}. Labels must be unique.")
        strategies_by_label[label] = strategy
    return strategies_by_label


def _build_log_grid(start: float, stop: float, count: int) -> list[float]:
    """Return `count` log-spaced values from `start` to `stop`, rounded to three significant digits."""
    values = np.geomspace(
        validate_float("start", start, above=0),
        validate_float("stop", stop, above=0),
        validate_int("count", count, at_least=2, at_most=_MAX_GRID_SIZE),
    )
    return [float(f"{value:.3g}") for value in values]


def _build_argument(key: str, value: object, base_directory: Path) -> object:
    """Return the Python argument that the `value` of a study's `key` describes."""
    match key:
        case "environment":
            return build_environment(value, base_directory)
        case "strategies":
            return build_strategies(value)
        case "strategy":
            return build_strategy(value)
        case "values" if isinstance(value, Mapping):
            return call_constructor(_build_log_grid, "values", [], value)
        case _:
            return value


def run_study(spec: Mapping[str, Any], base_directory: Path = Path()) -> StudyRun:
    """Run the study that has the keys and values of `spec`. Its paths are relative to `base_directory`."""
    kind = validate_choice("kind", spec.get("kind", "simulate"), _STUDY_KINDS)
    parameters = _STUDY_KINDS[kind].get_parameters()
    for key in spec:
        if key not in _EXECUTION_KEYS:
            validate_choice("key", key, [*parameters, *_REPORT_KEYS])
    for name, parameter in parameters.items():
        if parameter.default is parameter.empty and name not in spec:
            raise InputError(f"A study of the kind {kind!r} needs {name}.")
    arguments = {
        key: _build_argument(key, value, base_directory) for key, value in spec.items() if key in parameters
    }
    title = spec.get("title")
    notes = spec.get("notes", [])
    return StudyRun(
        result=_STUDY_KINDS[kind].run(**arguments),
        title=title and str(title),
        notes=list(map(str, notes)) if isinstance(notes, list) else [str(notes)],
    )


def _exceeds_depth(value: object, max_depth: int) -> bool:
    if not isinstance(value, dict | list):
        return False
    children = value.values() if isinstance(value, dict) else value
    return max_depth == 0 or any(_exceeds_depth(child, max_depth - 1) for child in children)


def _load_toml(path: Path) -> dict[str, Any]:
    depth_error = InputError(f"Tables and arrays are nested more than {MAX_NESTING_DEPTH} levels deep.")
    try:
        spec = tomllib.loads(path.read_text("utf-8-sig"))
    except RecursionError as error:
        raise depth_error from error
    if _exceeds_depth(spec, MAX_NESTING_DEPTH):
        raise depth_error
    return spec


def _validate_types(spec: Mapping[str, object]) -> None:
    """Raise `InputError` if a value lacks the type that its option declares. Ranges are checked later."""
    for key, value in spec.items():
        option = COMMANDS["simulate"].find_option(key) or COMMANDS["growth"].find_option(key)
        if option is None or key in _REPORT_KEYS:
            continue
        try:
            msgspec.convert(value, option.syntax.toml_type)
        except msgspec.ValidationError as error:
            raise InputError(f"The key {key!r} has the wrong type. {error}.") from error


def run_study_file(path: str | os.PathLike[str], **overrides: Any) -> StudyRun:
    """Run the study in a TOML file.

    Apart from `kind`, `title` and `notes`, the keys are the parameters of the function that `kind` selects.

    Args:
        path: The study file. Paths inside it are relative to its directory.
        **overrides: Values that replace those of the file's keys.

    Returns:
        A named tuple of the `result`, and the `title` and `notes` for its report.

    Raises:
        InputError: If the file cannot be read, or a key is unknown, missing or invalid.

    Examples:
        >>> import pathlib, tempfile
        >>> import banditstats as bs
        >>> text = '''
        ... title = "Two banners"
        ... environment = "Bernoulli([0.1, 0.3])"
        ... strategies = ["UCB1"]
        ... horizon = 10_000
        ... '''
        >>> with tempfile.TemporaryDirectory() as directory:
        ...     path = pathlib.Path(directory, "study.toml")
        ...     _ = path.write_text(text)
        ...     run = bs.run_study_file(path, horizon=100)
        >>> run.title, run.result.settings["horizon"]
        ('Two banners', 100)
    """
    try:
        spec = _load_toml(Path(path))
        _validate_types({key: value for key, value in spec.items() if key not in overrides})
        if overrides.get("kind") == "growth" and "horizon" in spec:
            spec["max_horizon"] = spec.pop("horizon")
            spec.pop("checkpoints", None)
        study_run = run_study(spec | overrides, Path(path).parent)
    except OSError as error:
        raise InputError(f"{path}: {error.strerror or error}") from error
    except (UnicodeError, tomllib.TOMLDecodeError, InputError) as error:
        raise InputError(f"{path}: {error}") from error
    study_run.result.add_input_paths(path)
    return study_run
