"""Find the helper functions and constants that a hook references, which must be compiled with it."""

import functools
import inspect
from collections.abc import Iterable, Iterator
from types import CodeType, FunctionType, LazyImportType

import numpy as np

from banditstats.errors import InputError
from banditstats.strategies.definition import list_hook_names


def list_referenced_names(code: CodeType) -> list[str]:
    """Return the global and attribute names that `code` and its nested functions reference."""
    names = list(code.co_names)
    for constant in code.co_consts:
        if isinstance(constant, CodeType):
            names += list_referenced_names(constant)
    return names


def get_closure_values(function: FunctionType) -> dict[str, object]:
    """Return the globals and closure variables that `function` reads, with lazy imports resolved."""
    code = function.__code__
    global_values = {
        name: function.__globals__[name]
        for name in list_referenced_names(code)
        if name in function.__globals__
    }
    values = {
        name: value.resolve() if isinstance(value, LazyImportType) else value
        for name, value in global_values.items()
    }
    for name, cell in zip(code.co_freevars, function.__closure__ or (), strict=True):
        values[name] = cell.cell_contents
    return values


def find_reachable_functions(functions: Iterable[FunctionType]) -> Iterator[FunctionType]:
    """Yield `functions` and every Python or numba function that they reference transitively, once each."""
    pending = list(functions)
    visited = set()
    while pending:
        function = pending.pop()
        if function in visited:
            continue
        visited.add(function)
        yield function
        for value in get_closure_values(function).values():
            unwrapped = getattr(value, "py_func", value)  # the source of a numba dispatcher
            if inspect.isfunction(unwrapped):
                pending.append(unwrapped)


def list_methods(cls: type) -> dict[str, FunctionType]:
    """Return the hooks of `cls`, and the methods that they reference transitively, by name."""
    methods: dict[str, FunctionType] = {}
    pending_names = list_hook_names(cls)
    while pending_names:
        name = pending_names.pop()
        method = inspect.getattr_static(cls, name, None)
        if name in methods or not inspect.isfunction(method):
            continue
        methods[name] = method
        for function in find_reachable_functions([method]):
            pending_names += list_referenced_names(function.__code__)
    return methods


def _is_random_source(value: object, function: FunctionType) -> bool:
    """Return whether `value`, as `function` references it, belongs to `random` or `numpy.random`."""
    if value is np:
        return "random" in list_referenced_names(function.__code__)
    if inspect.ismodule(value):
        module_name = value.__name__
    else:
        module_name = type(getattr(value, "__self__", value)).__module__
    return module_name == "random" or module_name.startswith("numpy.random")


def validate_randomness(definition: object, record_name: str = "arm") -> None:
    """Reject hooks that use an external generator, whose draws are not reproducible and have no propensity.

    Args:
        definition: A strategy or an environment.
        record_name: The hook parameter that has the `draw_*` methods, for the error message.

    Raises:
        InputError: If a hook, or a function that it references, uses `random` or `numpy.random`.
    """
    cls: type = type(definition)
    _validate_class_randomness(cls, record_name)


@functools.lru_cache(maxsize=256)
def _validate_class_randomness(cls: type, record_name: str) -> None:
    for function in find_reachable_functions(list_methods(cls).values()):
        if any(_is_random_source(value, function) for value in get_closure_values(function).values()):
            raise InputError(
                f"{function.__qualname__} draws from `random` or `np.random`, which rng does not seed. Use"
                f" {record_name}.draw_uniform(), {record_name}.draw_normal() or"
                f" {record_name}.draw_beta(a, b)."
            )
