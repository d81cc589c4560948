"""The parser of calls written as text, such as `UCB1(c=0.5)` or `Mean(spend, cap=0.99) as revenue`.

Arguments are parsed as literals. Nothing is evaluated as code.
"""

import ast
import inspect
import itertools
import re
from collections.abc import Callable, Container, Mapping, Sequence
from typing import NamedTuple

from banditstats.errors import InputError, validate_choice

# The exceptions that `ast` raises for malformed or too deeply nested text.
PARSE_ERRORS = (SyntaxError, ValueError, TypeError, RecursionError, MemoryError)

_CALL = re.compile(r"\s*(?P<name>[^(]*)\((?P<arguments>.*)\)(?: as (?P<label>[^\n]+))?\s*", re.DOTALL)
_KEYWORD_ARGUMENT = re.compile(r"(?P<keyword>\w+)\s*=\s*(?P<value>.*)", re.DOTALL)
# A quote inside a word, as in the column name user's, does not start a string literal.
_STRING_OR_PUNCTUATION = re.compile(r"""(?<!\w)r?(?:"(?:\\.|[^"\\])*"|'(?:\\.|[^'\\])*')|[][(){},]""")


class Call(NamedTuple):
    """A call whose arguments are still text. `label` is the text after " as "."""

    name: str
    arguments: list[str]
    keyword_arguments: dict[str, str]
    label: str | None


def split_arguments(text: str) -> list[str]:
    """Split `text` at the commas that are outside string literals and matched brackets."""
    comma_offsets: list[int] = []
    comma_counts_at_open: list[int] = []
    for token in _STRING_OR_PUNCTUATION.finditer(text):
        if token[0] == ",":
            comma_offsets.append(token.start())
        elif token[0] in "([{":
            comma_counts_at_open.append(len(comma_offsets))
        elif token[0] in ")]}" and comma_counts_at_open:
            del comma_offsets[comma_counts_at_open.pop() :]
    bounds = itertools.pairwise([-1, *comma_offsets, len(text)])
    arguments = (text[start + 1 : end].strip() for start, end in bounds)
    return [argument for argument in arguments if argument]


def parse_call(text: str, keywords: Container[str] | None = None) -> Call | None:
    """Return the parts of `text`, or None if it does not have the form `Name(arguments)`.

    Args:
        text: The call.
        keywords: If given, `name=value` with any other name is a positional argument.

    Examples:
        >>> parse_call("Mean(order value, cap=(0.01, 0.99)) as spend")
        Call(name='Mean', arguments=['order value'], keyword_arguments={'cap': '(0.01, 0.99)'}, label='spend')
    """
    call = _CALL.fullmatch(text)
    if call is None:
        return None
    arguments = []
    keyword_arguments = {}
    for argument in split_arguments(call["arguments"]):
        match = _KEYWORD_ARGUMENT.fullmatch(argument)
        if match and (keywords is None or match["keyword"] in keywords):
            keyword_arguments[match["keyword"]] = match["value"]
        else:
            arguments.append(argument)
    return Call(call["name"], arguments, keyword_arguments, call["label"])


def parse_argument(text: str, build_call: Callable[[str], object]) -> object:
    """Return the value of a literal. `build_call` builds an argument or a dict value that is a call."""

    def evaluate_node(node: ast.expr) -> object:
        if isinstance(node, ast.Call) and isinstance(node.func, ast.Name):
            return build_call(ast.unparse(node))
        if not isinstance(node, ast.Dict):
            return ast.literal_eval(node)
        items = {}
        for key, value in zip(node.keys, node.values, strict=True):
            if key is None:
                raise ValueError("dict unpacking is not a literal")
            items[ast.literal_eval(key)] = evaluate_node(value)
        return items

    return evaluate_node(ast.parse(text, mode="eval").body)


def call_constructor[T](
    constructor: Callable[..., T],
    name: str,
    arguments: Sequence[object],
    keyword_arguments: Mapping[str, object],
) -> T:
    """Call `constructor`. An unknown or missing parameter raises an `InputError` that refers to `name`."""
    signature = inspect.signature(constructor)
    if signature.parameters:
        for keyword in keyword_arguments:
            validate_choice(f"parameter of {name}", keyword, signature.parameters)
    try:
        signature.bind(*arguments, **keyword_arguments)
    except TypeError as error:
        raise InputError(f"{name}({', '.join(signature.parameters)}): {error}.") from error
    return constructor(*arguments, **keyword_arguments)
