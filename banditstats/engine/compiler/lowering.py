"""Conversion of plain Python functions and parameter objects to forms that numba compiles.

A `Compilable` becomes a named tuple of its parameters, whose numba type exposes the class's methods and
constants. A function is copied with its helpers replaced by compiled ones, so the original is unchanged.
"""

# numba is not type-checked (see pyproject.toml), so its decorators are Any.
# mypy: allow-untyped-decorators

import collections
import functools
import inspect
import itertools
import math
import numbers
from collections.abc import Callable, Hashable
from types import BuiltinFunctionType, CellType, FunctionType, ModuleType

import numpy as np
from numba import njit, typeof, types
from numba.extending import models, overload, overload_attribute, overload_method, register_model, typeof_impl

from banditstats.engine.compiler import intrinsics, simd_intrinsics, vector_math
from banditstats.engine.kernels.stages import CONDITIONAL_STAGES, Stage
from banditstats.errors import InputError
from banditstats.numba_internals import FAST_INLINE_OPTIONS, INLINE_OPTIONS
from banditstats.strategies import Strategy, inspection, schedules
from banditstats.strategies.definition import Compilable
from banditstats.strategies.records import Arm

type LoweredDefinition = tuple[object, ...]

_COUNTERPARTS = vector_math.COUNTERPARTS | simd_intrinsics.COUNTERPARTS | intrinsics.COUNTERPARTS
_user_class_counter = itertools.count()


def is_builtin(class_or_function: type | FunctionType) -> bool:
    """Return whether this package defines the object, so that the kernels' source hash covers it."""
    return str(class_or_function.__module__).partition(".")[0] == "banditstats"


# Functions


def copy_with_compiled_helpers(function: FunctionType) -> FunctionType:
    """Return a copy of `function` in which global and closure variables refer to compiled helpers."""
    references = inspection.get_closure_values(function)
    lowered = {name: _lower_reference(value, function) for name, value in references.items()}
    closure = tuple(CellType(lowered[name]) for name in function.__code__.co_freevars)
    return FunctionType(
        function.__code__, function.__globals__ | lowered, argdefs=function.__defaults__, closure=closure
    )


def _lower_reference(value: object, caller: FunctionType) -> object:
    """Return what a compiled copy of `caller` uses in place of the global or closure variable `value`."""
    if isinstance(value, ModuleType):
        return _lower_module(value, caller)
    if isinstance(value, np.ufunc | BuiltinFunctionType | FunctionType):
        value = _COUNTERPARTS.get(value, value)
    if not isinstance(value, FunctionType):
        return value
    has_overload = value is schedules.evaluate_schedule or value.__module__.startswith("numpy")
    if has_overload:
        return value
    if is_builtin(value):
        return _lower_builtin_function(value)
    return njit(**INLINE_OPTIONS)(copy_with_compiled_helpers(value))


def _lower_module(module: ModuleType, caller: FunctionType) -> ModuleType:
    """Return a proxy of `module` with lowered versions of the attributes that `caller` uses."""
    if module not in (math, np) and module.__name__.startswith(("numpy", "numba")):
        return module
    proxy = ModuleType(module.__name__)
    for name in set(inspection.list_referenced_names(caller.__code__)) & vars(module).keys():
        value = getattr(module, name)
        setattr(proxy, name, value if inspect.ismodule(value) else _lower_reference(value, caller))
    return proxy


@functools.cache
def _lower_builtin_function(function: FunctionType) -> object:
    if function in CONDITIONAL_STAGES:
        _register_conditional_stage(function)
        return function
    return njit(**FAST_INLINE_OPTIONS)(copy_with_compiled_helpers(function))


def _register_conditional_stage(wrapper: Stage) -> None:
    """Overload the wrapper from `only_if`, so that its condition is evaluated on the argument types."""
    stage, is_required = CONDITIONAL_STAGES[wrapper]
    assert isinstance(stage, FunctionType)
    implementation = copy_with_compiled_helpers(stage)

    @functools.wraps(stage)  # numba reads the signature
    def select_implementation(strategy_type: types.Type, *argument_types: types.Type) -> Stage:
        strategy_class: type[Strategy] = strategy_type.instance_class.definition_class
        if is_required(strategy_class.traits) and argument_types[-1] != types.none:
            return implementation
        return lambda *arguments: None

    overload(wrapper, jit_options=FAST_INLINE_OPTIONS, strict=False)(select_implementation)


@overload(schedules.evaluate_schedule, jit_options=FAST_INLINE_OPTIONS, strict=False)
def _overload_evaluate_schedule(schedule: types.Type, step: types.Type) -> Callable[..., float]:
    def get_constant(schedule: float, step: float) -> float:
        return schedule

    def evaluate(schedule: schedules.Schedule, step: float) -> float:
        return schedule.at(step)

    return get_constant if isinstance(schedule, types.Number) else evaluate


# Classes


def _expose_member(numba_class: type, name: str, member: object) -> None:
    """Make a method or a constant available on values whose numba type is an instance of `numba_class`."""
    if not isinstance(member, FunctionType):
        overload_attribute(numba_class, name, jit_options=FAST_INLINE_OPTIONS)(
            lambda self: lambda self: member
        )
        return
    implementation = copy_with_compiled_helpers(member)

    @functools.wraps(member)  # numba reads the signature
    def get_implementation(*argument_types: types.Type, **keyword_types: types.Type) -> FunctionType:
        return implementation

    jit_options = FAST_INLINE_OPTIONS if is_builtin(member) else INLINE_OPTIONS
    overload_method(numba_class, name, jit_options=jit_options, strict=False)(get_implementation)


def _is_constant(value: object) -> bool:
    if isinstance(value, type):  # a NamedTuple that is declared inside the class
        return issubclass(value, tuple)
    if isinstance(value, tuple):
        return bool(value) and all(map(_is_constant, value))
    return isinstance(value, numbers.Real | np.ndarray)


def _list_constants(definition_class: type[Compilable]) -> dict[str, object]:
    names = [name for name in dir(definition_class) if not name.startswith("__")]
    members = {name: inspect.getattr_static(definition_class, name) for name in names}
    return {name: member for name, member in members.items() if _is_constant(member)}


def _compute_fingerprint(definition_class: type[Compilable]) -> Hashable:
    """Return a value that changes when a helper function or a constant of a user's class is redefined."""
    methods = inspection.list_methods(definition_class).values()
    functions = list(inspection.find_reachable_functions(methods))
    values = [value for function in functions for value in inspection.get_closure_values(function).values()]
    values += _list_constants(definition_class).values()
    constants = [value for value in values if not callable(value)]
    serialized = [value.tobytes() if isinstance(value, np.ndarray) else repr(value) for value in constants]
    return frozenset(functions), tuple(serialized)


@functools.cache
def _create_tuple_class(
    definition_class: type[Compilable], field_names: tuple[str, ...], fingerprint: Hashable
) -> Callable[..., LoweredDefinition]:
    """Return a named tuple class with its own numba type, so that members of two classes cannot collide.

    `fingerprint` is only part of the cache key.
    """
    if is_builtin(definition_class):
        name = f"{definition_class.__name__}{len(field_names)}"
    else:
        name = f"User{next(_user_class_counter)}"
    # mypy cannot analyse a named tuple whose fields are known only at run time.
    tuple_class = collections.namedtuple(f"{name}Tuple", field_names, module=__name__)  # type: ignore[misc]
    tuple_class.definition_class = definition_class  # type: ignore[attr-defined]
    numba_class = type(f"{name}Type", (types.NamedTuple,), {"__module__": __name__})
    # The disk cache unpickles both classes by their names in this module.
    globals().update({tuple_class.__name__: tuple_class, numba_class.__name__: numba_class})

    def infer_type(value: LoweredDefinition, typeof_context: object) -> types.Type:
        return numba_class([typeof(item) for item in value], tuple_class)

    register_model(numba_class)(models.TupleModel)
    typeof_impl.register(tuple_class)(infer_type)
    members = inspection.list_methods(definition_class) | _list_constants(definition_class)
    for member_name, member in members.items():
        if member_name not in field_names:
            _expose_member(numba_class, member_name, member)
    return tuple_class


def lower_definition(definition: Compilable) -> LoweredDefinition:
    """Return the parameters as a named tuple. All numbers become floats, so no value causes a new compile."""
    definition_class: type = type(definition)
    parameters = definition._get_compiled_values() or {
        "unused": 0
    }  # numba cannot call methods of an empty tuple
    fingerprint = None if is_builtin(definition_class) else _compute_fingerprint(definition_class)
    tuple_class = _create_tuple_class(definition_class, tuple(parameters), fingerprint)
    return tuple_class(*(_lower_parameter(definition, name, value) for name, value in parameters.items()))


def _lower_parameter(definition: Compilable, name: str, value: object) -> object:
    if isinstance(value, Compilable):
        return lower_definition(value)
    if isinstance(value, np.ndarray):
        return value
    if isinstance(value, tuple | list):
        create_tuple = getattr(value, "_make", tuple)  # a named tuple keeps its class
        return create_tuple(_lower_parameter(definition, name, item) for item in value)
    if isinstance(value, numbers.Real | np.bool_):
        return float(value)
    raise InputError(
        f"{type(definition).__name__} cannot be compiled: its parameter {name} is {value!r}. "
        "Parameters must be numbers, tuples of numbers, arrays or schedules."
    )


def _expose_arm_methods() -> None:
    """Expose the methods of `Arm`, and those that `Luck` shares with it, on numba's generic named tuples."""
    for name, member in vars(Arm).items():
        if isinstance(member, FunctionType) and is_builtin(member):
            _expose_member(types.BaseNamedTuple, name, member)


_expose_arm_methods()
