"""The common base of strategies, schedules and environments: parameters, and methods that get compiled."""

import dataclasses
import inspect
from collections.abc import Callable
from typing import Any, ClassVar, dataclass_transform

import numpy as np

# A label shows these parameters even at their default values, since they characterize the strategy.
_ALWAYS_SHOWN_PARAMETERS = ("epsilon", "gamma", "discount")

_HOOKS: set[Callable[..., object]] = set()

type Parameters = dict[str, Any]  # by name; the values are whatever a user's subclass declares


def hook[Method: Callable[..., object]](method: Method) -> Method:
    """Mark a base class's method as one that compiled code calls. Overrides need no mark."""
    _HOOKS.add(method)
    return method


def list_hook_names(cls: type) -> list[str]:
    """Return the names of the methods that `cls` or any of its bases marks with `hook`."""
    return [
        name
        for base in reversed(cls.__mro__)
        for name, member in vars(base).items()
        if inspect.isfunction(member) and member in _HOOKS
    ]


class Compilable:
    """An object whose hooks the engine compiles, with its parameters as run-time values."""

    __dataclass_fields__: ClassVar[dict[str, dataclasses.Field[Any]]]

    @property
    def parameters(self) -> Parameters:
        """The parameters by name, in the constructor's order."""
        fields = sorted(dataclasses.fields(self), key=lambda field: field.kw_only is True)
        return {field.name: getattr(self, field.name) for field in fields}

    def _get_compiled_values(self) -> Parameters:
        """Return the attributes that compiled methods can read from `self`, besides class constants."""
        return self.parameters

    def _format_call(self, float_format: str) -> str:
        """Return the constructor call, without the parameters that have their default values."""
        arguments = []
        for name, value in self.parameters.items():
            default = getattr(type(self), name, np.nan)
            if name in _ALWAYS_SHOWN_PARAMETERS or not np.array_equal(value, default):
                value_format = float_format if isinstance(value, float) else ""
                arguments.append(f"{name}={value:{value_format}}")
        return f"{type(self).__name__}({', '.join(arguments)})"

    def __repr__(self) -> str:
        return self._format_call("")


@dataclass_transform(frozen_default=True)
class Definition(Compilable):
    """A `Compilable` whose subclasses become frozen dataclasses, with their fields as parameters."""

    def __init_subclass__(cls) -> None:
        dataclasses.dataclass(frozen=True, repr=False)(cls)

    @property
    def label(self) -> str:
        """The name shown in tables and figures."""
        return self._format_call(".4g").removesuffix("()")
