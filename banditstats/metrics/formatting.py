"""Format a metric as a call. In command-line syntax, that is also its default name."""

import re
from collections.abc import Callable, Mapping, Sequence

_IDENTIFIER = re.compile(r"(?!None$)[^\W\d]\w*")


def format_argument(value: object) -> str:
    """Return `value` in command-line syntax, in which identifiers have no quotes."""
    if isinstance(value, str):
        return value if _IDENTIFIER.fullmatch(value) else repr(value)
    if isinstance(value, list):
        return f"[{', '.join(map(format_argument, value))}]"
    return str(value)


def format_call(
    name: str,
    arguments: Sequence[object],
    keywords: Mapping[str, object],
    format_value: Callable[[object], str] = format_argument,
) -> str:
    """Return the call, without the keywords that are None."""
    texts = list(map(format_value, arguments))
    texts += [f"{key}={format_value(value)}" for key, value in keywords.items() if value is not None]
    return f"{name}({', '.join(texts)})"
