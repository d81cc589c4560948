"""Build environments and strategies from their descriptions in a study file or on the command line.

A description is a call as text, such as "UCB1(c=1)", or a table with a `type` and the parameters.
"""

import functools
from collections.abc import Callable, Mapping
from pathlib import Path
from typing import Any

from banditstats.calls import call_constructor
from banditstats.errors import InputError
from banditstats.strategies.catalog import SCHEDULES, STRATEGIES, build_from_text, resolve_name
lazy from banditstats.environments.contextual import Contextual
lazy from banditstats.environments.synthetic import (
    Bernoulli,
    Gaussian,
    Piecewise,
    RandomBernoulli,
    RandomGaussian,
    Revenue,
)
lazy from banditstats.environments.table import RewardTable

type Constructors = Mapping[str, Callable[..., object]]


def _build_from_description(description: object, kind: str, constructors: Constructors) -> Any:
    """Return the described object. Any other value is returned as it is, for its consumer to validate."""
    if isinstance(description, str):
        return build_from_text(description, kind, constructors)
    if not isinstance(description, Mapping):
        return description
    parameters = dict(description)
    if "type" not in parameters:
        raise InputError(
            f"The {kind} table needs a type, such as type = {next(iter(constructors))!r}; it has"
            f" {', '.join(parameters)}."
        )
    name = resolve_name(kind, parameters.pop("type"), constructors)
    if "epsilon" in parameters:
        parameters["epsilon"] = _build_from_description(parameters["epsilon"], "schedule", SCHEDULES)
    return call_constructor(constructors[name], name, [], parameters)


def build_strategy(description: object) -> Any:
    """Return the strategy that `description` denotes."""
    return _build_from_description(description, "strategy", STRATEGIES)


def _build_piecewise(base_directory: Path, pieces: Any) -> Piecewise:
    if not isinstance(pieces, Mapping):
        return Piecewise(pieces)
    environments: dict[Any, Any] = {}
    for key, description in pieces.items():
        first_step = int(key) if str(key).isdecimal() else key  # TOML keys are strings
        environments[first_step] = build_environment(description, base_directory)
    return Piecewise(environments)


def _build_reward_table(
    base_directory: Path,
    table: str,
    decimal: str | None = None,
    encoding: str | None = None,
    sheet: str | None = None,
) -> RewardTable:
    return RewardTable(base_directory / str(table), decimal=decimal, encoding=encoding, sheet=sheet)


def _build_contextual(
    base_directory: Path, contexts: Any, means: Any = None, sd: Any = None, labels: Any = None
) -> Contextual:
    if (means is None) == (labels is None) or (labels is not None and sd is not None):
        raise InputError("Contextual needs either means, with sd for normal rewards, or labels.")
    if isinstance(contexts, str):
        contexts = base_directory / contexts
    if labels is not None:
        return Contextual.from_labels(contexts, labels)
    if isinstance(means, str):
        means = base_directory / means
    return Contextual(contexts, means, sd)


def _get_environment_constructors(base_directory: Path) -> Constructors:
    # Study files store these keys, so a key must not change when its class is renamed.
    return {
        "Bernoulli": Bernoulli,
        "Gaussian": Gaussian,
        "Revenue": Revenue,
        "RandomBernoulli": RandomBernoulli,
        "RandomGaussian": RandomGaussian,
        "Piecewise": functools.partial(_build_piecewise, base_directory),
        "RewardTable": functools.partial(_build_reward_table, base_directory),
        "Contextual": functools.partial(_build_contextual, base_directory),
    }


ENVIRONMENT_NAMES = frozenset(_get_environment_constructors(Path()))


def build_environment(description: object, base_directory: Path) -> Any:
    """Return the environment that `description` denotes. Its paths are relative to `base_directory`."""
    return _build_from_description(description, "environment", _get_environment_constructors(base_directory))
