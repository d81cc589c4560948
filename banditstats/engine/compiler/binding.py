"""Compilation of a kernel for the types of its arguments. Kernels without user code are cached on disk."""

import contextlib
import functools
import hashlib
import re
from collections.abc import Callable, Hashable, Iterator, Sequence
from pathlib import Path
from types import FunctionType
from typing import NamedTuple, cast

import numba
import numpy as np
from llvmlite.binding import set_option

from banditstats.engine.compiler.lowering import copy_with_compiled_helpers, is_builtin, lower_definition
from banditstats.engine.compiler.record_types import RecordArrayType
from banditstats.engine.models import Models
from banditstats.engine.state import State
from banditstats.environments.samplers import CustomSampler
from banditstats.errors import InputError
from banditstats.jit import IS_JIT_DISABLED, compile_function
from banditstats.numba_internals import COMPILE_ERRORS, COMPILER_LOCK, CompiledFunction, get_entry_point
from banditstats.strategies import Strategy, inspection
from banditstats.strategies.definition import Compilable

PACKAGE_DIRECTORY = Path(__file__).parents[2]
_KERNEL_PACKAGES = ("engine", "environments", "strategies")
_KERNEL_MODULES = ("jit.py", "numba_internals.py", "errors.py")  # kernels contain MAX_ARMS and MAX_SWEEPS


class _LlvmOption(NamedTuple):
    name: str
    kernel_value: int
    default_value: int


_LLVM_OPTIONS = (
    # A score is a long dependency chain, whose latency LLVM's cost model underestimates.
    _LlvmOption("force-vector-interleave", kernel_value=4, default_value=0),
    # Loops over features are too short to benefit from unrolling.
    _LlvmOption("unroll-runtime", kernel_value=0, default_value=1),
    # A loop over lanes that has been fully unrolled is not vectorised.
    _LlvmOption("unroll-full-max-count", kernel_value=8, default_value=2**32 - 1),
    # Sinking turns a selection between two loaded values into one between addresses, which is not vectorised.
    _LlvmOption("instcombine-code-sinking", kernel_value=0, default_value=1),
)

# By kernel and `_compute_type_key` of its arguments.
_entry_points: dict[Hashable, Callable[..., object]] = {}


def list_kernel_source_paths() -> list[Path]:
    """Return every source file that can contribute code or constants to a kernel."""
    paths = [path for package in _KERNEL_PACKAGES for path in (PACKAGE_DIRECTORY / package).rglob("*.py")]
    return sorted(paths) + [PACKAGE_DIRECTORY / module for module in _KERNEL_MODULES]


@functools.cache
def _compute_source_hash() -> str:
    """Return a digest of all kernel source. numba itself checks only the file of the entry point."""
    return hashlib.sha256(b"".join(path.read_bytes() for path in list_kernel_source_paths())).hexdigest()


def is_cacheable(value: object) -> bool:
    """Return whether `value` contains no instance of a user's class, whose source is not hashed."""
    if isinstance(value, Compilable):
        return is_builtin(type(value)) and is_cacheable(tuple(value.parameters.values()))
    return not isinstance(value, tuple) or all(map(is_cacheable, value))


@contextlib.contextmanager
def _apply_llvm_options() -> Iterator[None]:
    """Set LLVM's process-wide options for the block. The caller must hold `COMPILER_LOCK`."""
    for option in _LLVM_OPTIONS:
        set_option("", f"--{option.name}={option.kernel_value}")
    try:
        yield
    finally:
        for option in _LLVM_OPTIONS:
            set_option("", f"--{option.name}={option.default_value}")


@functools.cache
def _compile_kernel(
    kernel: FunctionType, signature: tuple[numba.types.Type, ...], use_disk_cache: bool
) -> CompiledFunction:
    source_hash = _compute_source_hash() if use_disk_cache else None
    with _apply_llvm_options():
        return compile_function(
            copy_with_compiled_helpers(kernel), signature, source_hash, can_allocate=False
        )


def _infer_numba_type(value: object) -> numba.types.Type:
    if not isinstance(value, State | Models):
        return numba.typeof(value)
    member_types = [
        RecordArrayType(member.dtype) if isinstance(member, np.ndarray) else _infer_numba_type(member)
        for member in value
    ]
    return numba.types.BaseTuple.from_types(member_types, type(value))


def _compute_type_key(value: object) -> object:
    """Return a hashable key that determines the numba type of `value`, and is much faster to compute."""
    if isinstance(value, tuple):
        return type(value), *map(_compute_type_key, value)
    if isinstance(value, np.ndarray):
        return value.dtype, value.ndim, value.flags.num
    return type(value)


def _extract_cause(error: Exception) -> str:
    """Return the innermost cause in a numba error message, with the source line that it refers to."""
    message = re.sub(r"\x1b\[\d+m", "", str(error))  # terminal colour codes
    location = re.search(r'(?P<file>File ".*", line \d+):\n(?P<listing>(?:.+\n?)*)', message)
    preamble = message if location is None else message[: location.start()]
    innermost_lines = preamble.rpartition("Failed in ")[2].splitlines()[1:]
    cause = next((line.strip() for line in innermost_lines if line.strip()), message.splitlines()[0])
    if location is None:
        return cause
    marked_line = re.search(r"(.*)\n\s*\^", location["listing"])
    if marked_line is None:
        return f"{cause}\n  {location['file']}"
    return f"{cause}\n  {location['file']}: {marked_line[1].strip()}"


def _format_compile_error(error: Exception, arguments: Sequence[object]) -> str:
    strategies = [argument for argument in arguments if isinstance(argument, Strategy)]
    user_environments = [
        argument.environment for argument in arguments if isinstance(argument, CustomSampler)
    ]
    if user_environments:
        strategies = [strategy for strategy in strategies if not is_cacheable(strategy)]
    candidates = " or ".join(map(repr, [*strategies, *user_environments]))
    return (
        f"{candidates} cannot be compiled: {_extract_cause(error)}\n"
        "Its methods may use arithmetic, `math`, and functions that do the same. "
        "To debug it as plain Python, pass compiled=False."
    )


def lower_argument[Argument](argument: Argument, *, compiled: bool) -> Argument:
    """Return `argument` in the form that a bound kernel takes. It keeps its interface inside the kernel."""
    if compiled and not IS_JIT_DISABLED and isinstance(argument, Compilable):
        return cast(Argument, lower_definition(argument))
    return argument


def bind_kernel[*Arguments, Result](
    kernel: Callable[[*Arguments], Result], *example_arguments: *Arguments, compiled: bool
) -> Callable[[*Arguments], Result]:
    """Return `kernel` compiled for the types of `example_arguments`, or as plain Python unless `compiled`.

    The result does not check its arguments. They must have the types of the examples, and each `Compilable`
    must have passed through `lower_argument`.

    Raises:
        InputError: A strategy or an environment cannot be compiled, or a strategy uses a global generator.
    """
    for argument in example_arguments:
        if isinstance(argument, Strategy):
            inspection.validate_randomness(argument)
    if not compiled or IS_JIT_DISABLED:
        return np.errstate(all="ignore")(kernel)
    with COMPILER_LOCK:
        arguments = tuple(lower_argument(argument, compiled=True) for argument in example_arguments)
        key = (kernel, _compute_type_key(arguments))
        if key not in _entry_points:
            signature = tuple(map(_infer_numba_type, arguments))
            try:
                dispatcher = _compile_kernel(kernel, signature, is_cacheable(example_arguments))
            except COMPILE_ERRORS as error:
                raise InputError(_format_compile_error(error, example_arguments)) from error
            _entry_points[key] = get_entry_point(dispatcher, signature)
        return cast("Callable[[*Arguments], Result]", _entry_points[key])
