"""The built-in strategies by name, and their conversion from text and to and from JSON values."""

import inspect
import re
from collections.abc import Callable, Collection, Mapping
from typing import Any

from banditstats import strategies
from banditstats.calls import PARSE_ERRORS, call_constructor, parse_argument, parse_call
from banditstats.errors import InputError, validate_choice
from banditstats.strategies import Schedule, Strategy
from banditstats.strategies.definition import Definition

# Study files and saved agents store these keys, so a key must not change when its class is renamed.
STRATEGIES: dict[str, type[Strategy]] = {
    "BayesUCB": strategies.BayesUCB,
    "DiscountedThompson": strategies.DiscountedThompson,
    "Thompson": strategies.Thompson,
    "LinThompson": strategies.LinThompson,
    "LinUCB": strategies.LinUCB,
    "LogisticThompson": strategies.LogisticThompson,
    "LogisticUCB": strategies.LogisticUCB,
    "Exp3": strategies.Exp3,
    "Exp3Mean": strategies.Exp3Mean,
    "GradientBandit": strategies.GradientBandit,
    "Softmax": strategies.Softmax,
    "TsallisINF": strategies.TsallisINF,
    "EpsilonGreedy": strategies.EpsilonGreedy,
    "ExploreThenCommit": strategies.ExploreThenCommit,
    "Greedy": strategies.Greedy,
    "Optimistic": strategies.Optimistic,
    "Uniform": strategies.Uniform,
    "SuccessiveHalving": strategies.SuccessiveHalving,
    "TopTwoThompson": strategies.TopTwoThompson,
    "IMED": strategies.IMED,
    "KLUCB": strategies.KLUCB,
    "MOSS": strategies.MOSS,
    "UCB1": strategies.UCB1,
    "UCB2": strategies.UCB2,
    "DiscountedUCB": strategies.DiscountedUCB,
    "SlidingWindowUCB": strategies.SlidingWindowUCB,
    "UCB1Normal": strategies.UCB1Normal,
    "UCB1Tuned": strategies.UCB1Tuned,
}
SCHEDULES: dict[str, type[Schedule]] = {
    "GeometricDecay": strategies.GeometricDecay,
    "InverseSqrtDecay": strategies.InverseSqrtDecay,
    "LinearDecay": strategies.LinearDecay,
}
_DEFINITIONS: dict[str, type[Definition]] = {**STRATEGIES, **SCHEDULES}
_NAMES_BY_TYPE = {definition_type: name for name, definition_type in _DEFINITIONS.items()}
_MAX_QUOTED_LENGTH = 200  # of the text in an error message


def resolve_name(kind: str, name: object, known_names: Collection[str]) -> str:
    """Return the known name that equals `name` apart from case and punctuation, as in epsilon_greedy.

    Raises:
        InputError: If there is none. The message calls the name a `kind`.
    """
    key = re.sub(r"[\W_]", "", str(name)).casefold()
    for known_name in known_names:
        if known_name.casefold() == key:
            return known_name
    return validate_choice(kind, name, known_names)


def format_signature(name: str) -> str:
    """Return the parameters and defaults of the strategy `name`, such as 'Exp3(gamma=0.05)'."""
    parameters = [
        parameter.name
        if parameter.default is parameter.empty
        else f"{parameter.name}={parameter.default!r:.10}"
        for parameter in inspect.signature(STRATEGIES[name]).parameters.values()
    ]
    return f"{name}({', '.join(parameters)})"


def _build_call[T](text: str, kind: str, constructors: Mapping[str, Callable[..., T]]) -> T:
    name = resolve_name(kind, text.partition("(")[0], constructors)
    call = parse_call(text if "(" in text else f"{text}()")
    if call is None or call.label is not None:
        raise SyntaxError("expected Name(arguments)")

    def build_nested_call(nested_text: str) -> object:
        nested_constructors: dict[str, Callable[..., object]] = {**constructors, **SCHEDULES}
        return _build_call(nested_text, "name", nested_constructors)

    arguments = [parse_argument(argument, build_nested_call) for argument in call.arguments]
    keyword_arguments = {
        keyword: parse_argument(argument, build_nested_call)
        for keyword, argument in call.keyword_arguments.items()
    }
    return call_constructor(constructors[name], name, arguments, keyword_arguments)


def build_from_text[T](text: str, kind: str, constructors: Mapping[str, Callable[..., T]]) -> T:
    """Return the object that a name or a call denotes.

    Args:
        text: A key of `constructors`, or a call of one on literals, schedules and further such calls.
        kind: What error messages call the object, such as "strategy".
        constructors: The functions that `text` may call, by name.
    """
    try:
        return _build_call(text.strip(), kind, constructors)
    except InputError:
        raise
    except PARSE_ERRORS as error:
        raise InputError(
            f"Cannot read the {kind} {text[:_MAX_QUOTED_LENGTH]!r}. Write it as a call with literal"
            " arguments, such as 'UCB1(c=0.5)'."
        ) from error


def parse_strategy(text: str) -> Strategy:
    """Return the built-in strategy that a name or a call denotes.

    Examples:
        >>> parse_strategy("epsilon_greedy(0.2)")
        EpsilonGreedy(epsilon=0.2)
    """
    return build_from_text(str(text), "strategy", STRATEGIES)


def serialize_definition(definition: Definition) -> dict[str, Any]:
    """Return the name and the parameters of a strategy or a schedule as JSON values.

    Parameters at their default are included, so that a later change of a default cannot alter the strategy.
    """
    parameters = {
        name: serialize_definition(value) if isinstance(value, Definition) else value
        for name, value in definition.parameters.items()
        if value is not None
    }
    if type(definition) in _NAMES_BY_TYPE:
        return {"name": _NAMES_BY_TYPE[type(definition)], "parameters": parameters}
    return {"custom": type(definition).__name__, "parameters": parameters}


def deserialize_definition(data: Mapping[str, Any]) -> Any:
    """Return the built-in strategy or schedule that `to_data` serialized."""
    if "custom" in data:
        raise InputError(
            f"{data['custom']} is your own class, which a saved state cannot rebuild. Pass it with strategy=."
        )
    name = resolve_name("strategy", data["name"], _DEFINITIONS)
    parameters = {
        keyword: deserialize_definition(value) if isinstance(value, Mapping) else value
        for keyword, value in data["parameters"].items()
    }
    return call_constructor(_DEFINITIONS[name], name, [], parameters)
