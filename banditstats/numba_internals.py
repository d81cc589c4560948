"""Every use of numba's private API. Review this module when the pinned numba version changes."""

# numba is not type-checked (see pyproject.toml), so its classes are Any.
# mypy: allow-subclassing-any

import contextlib
from collections.abc import Callable, Sequence
from types import FunctionType, SimpleNamespace

import numba
from llvmlite import ir
from llvmlite.binding import ModuleRef, get_host_cpu_name
from numba import types
from numba.core import cgutils
from numba.core.base import BaseContext
from numba.core.caching import FunctionCache
from numba.core.codegen import JITCodeLibrary, get_host_cpu_features
from numba.core.compiler import Compiler, CompileResult
from numba.core.compiler_lock import global_compiler_lock
from numba.core.compiler_machinery import PassManager
from numba.core.dispatcher import Dispatcher
from numba.core.errors import NumbaError, TypingError, UnsupportedBytecodeError
from numba.core.typing import templates

COMPILER_LOCK = global_compiler_lock
COMPILE_ERRORS = (NumbaError, UnsupportedBytecodeError)

# The compilation target, which NUMBA_CPU_NAME and NUMBA_CPU_FEATURES override.
CPU_NAME: str = get_host_cpu_name() if numba.config.CPU_NAME is None else numba.config.CPU_NAME
CPU_FEATURES: str = (
    get_host_cpu_features() if numba.config.CPU_FEATURES is None else numba.config.CPU_FEATURES
)
HAS_AVX512 = "+avx512f" in CPU_FEATURES

BYTE_POINTER = ir.IntType(8).as_pointer()

# What numba passes to the typing and the code generation functions of an extension.
type TypingContext = object
type TargetContext = BaseContext
type Signature = templates.Signature
type CodeGenerator = Callable[[TargetContext, ir.IRBuilder, Signature, Sequence[ir.Value]], ir.Value]
type Intrinsic = tuple[Signature, CodeGenerator]
type UnboxContext = numba.core.pythonapi._UnboxContext

type CompiledFunction = Dispatcher
type JitOptions = dict[str, object]


class _FaultTolerantCache(FunctionCache):
    """A disk cache in which a read error is a miss, and a write error is ignored."""

    def __init__(self, function: FunctionType, on_miss: Callable[[], None]) -> None:
        super().__init__(function)
        self._on_miss = on_miss

    def load_overload(self, signature: Signature, context: TargetContext) -> CompileResult | None:
        result = None
        try:
            result = super().load_overload(signature, context)
        except Exception:  # a corrupt pickle can raise any exception
            with contextlib.suppress(OSError):
                self.flush()
        if result is None:
            self._on_miss()
        return result

    def save_overload(self, signature: Signature, result: CompileResult) -> None:
        with contextlib.suppress(Exception):
            super().save_overload(signature, result)


class _LibraryWithoutFunctionPasses(JITCodeLibrary):
    """Skips the per-function optimisation passes, which the entry point's module passes repeat."""

    def _optimize_functions(self, module: ModuleRef) -> None:
        module.data_layout = self._codegen._data_layout


class _InlineLibrary(_LibraryWithoutFunctionPasses):
    """Code that is always inlined, and so is neither optimised nor emitted as machine code by itself."""

    def _optimize_final_module(self) -> None:
        pass

    def _finalize_final_module(self) -> None:
        self._finalize_dynamic_globals()
        self._finalized = True

    def get_pointer_to_function(self, name: str) -> int:
        return 1  # never dereferenced, because the function has no Python wrapper

    @property
    def codegen(self) -> SimpleNamespace:
        return SimpleNamespace(
            set_env=lambda name, environment: None
        )  # only Python objects need an environment


class _EntryLibrary(_LibraryWithoutFunctionPasses):
    """The code of an entry point, after all of its helpers have been linked in."""

    def add_ir_module(self, module: ir.Module) -> None:
        # On Intel processors LLVM defaults to 256-bit vectors. llvmlite's own `add` rejects this attribute.
        for function in module.functions:
            set.add(function.attributes, '"prefer-vector-width"="512"')
        super().add_ir_module(module)

    def _optimize_final_module(self) -> None:
        """Run the module passes once. numba's preliminary round only serves to prune reference counting."""
        pass_manager, pass_builder = self._codegen._module_pass_manager()
        pass_manager.run(self._final_module, pass_builder)


class _InlineCompiler(Compiler):
    def define_pipelines(self) -> list[PassManager]:
        self.state.library = _InlineLibrary(self.state.targetctx.codegen(), self.state.func_id.func_qualname)
        return list(super().define_pipelines())


class _EntryCompiler(Compiler):
    def define_pipelines(self) -> list[PassManager]:
        self.state.library = _EntryLibrary(self.state.targetctx.codegen(), self.state.func_id.func_qualname)
        self.state.library.enable_object_caching()
        return list(super().define_pipelines())


# For a function that is inlined into a kernel. Reference counting (`_nrt`) and the zero checks of Python's
# error model would prevent vectorisation.
INLINE_OPTIONS: JitOptions = {
    "error_model": "numpy",
    "_nrt": False,
    "forceinline": True,
    "no_cfunc_wrapper": True,
    "no_cpython_wrapper": True,
}
# These compile faster, but only code that touches no Python object. A user's code may call `print`.
FAST_INLINE_OPTIONS: JitOptions = INLINE_OPTIONS | {"no_rewrites": True, "pipeline_class": _InlineCompiler}


def create_entry_dispatcher(function: FunctionType, *, can_allocate: bool) -> CompiledFunction:
    """Return the dispatcher of a function that Python calls. It releases the GIL."""
    options: JitOptions = {} if can_allocate else {"_nrt": False}
    decorate = numba.njit(
        nogil=True, no_cfunc_wrapper=True, error_model="numpy", pipeline_class=_EntryCompiler, **options
    )
    return decorate(function)


def enable_disk_cache(dispatcher: CompiledFunction, on_miss: Callable[[], None]) -> None:
    """Cache the code of `dispatcher` if a directory is writable, and call `on_miss` before each compile."""
    with contextlib.suppress(RuntimeError):
        dispatcher._cache = _FaultTolerantCache(dispatcher.py_func, on_miss)


def get_entry_point(dispatcher: CompiledFunction, signature: tuple[types.Type, ...]) -> Callable[..., object]:
    """Return the compiled function for `signature`, which skips dispatch and does not check its arguments."""
    entry_point: Callable[..., object] = dispatcher.overloads[signature].entry_point
    return entry_point


def create_typing_error(message: str) -> Exception:
    """Return the exception with which an extension rejects its argument types."""
    error: Exception = TypingError(message)
    return error


def register_function_typer(
    function: Callable[..., object], infer_signature: Callable[..., Signature | None]
) -> None:
    """Type calls of `function` with `infer_signature`. Unlike `overload`, this compiles no wrapper."""

    class FunctionTemplate(templates.AbstractTemplate):
        key = function

        def generic(
            self, arguments: Sequence[types.Type], keywords: dict[str, types.Type]
        ) -> Signature | None:
            return infer_signature(*arguments)

    templates.infer_global(function)(FunctionTemplate)


def register_attribute_typer[Owner](
    owner_class: type[Owner], infer_type: Callable[[Owner, str], types.Type | None]
) -> None:
    """Type all attributes of values of the numba type `owner_class` with `infer_type`."""

    class AttributeTemplate(templates.AttributeTemplate):
        key = owner_class

        def generic_resolve(self, owner: Owner, name: str) -> types.Type | None:
            return infer_type(owner, name)

    templates.infer_getattr(AttributeTemplate)


def unbox_array(array_object: ir.Value, unboxer: UnboxContext) -> tuple[ir.Value, ir.Value, ir.Value]:
    """Emit code that reads an array of any dtype, and return its address, its length and an error flag."""
    builder = unboxer.builder
    array = unboxer.context.make_array(types.Array(types.uint8, 1, "C"))(unboxer.context, builder)
    status = unboxer.pyapi.numba_array_adaptor(
        array_object, builder.bitcast(array._getpointer(), BYTE_POINTER)
    )
    return array.data, array.nitems, cgutils.is_not_null(builder, status)


def copy_bytes(builder: ir.IRBuilder, *, target: ir.Value, source: ir.Value, byte_count: int) -> None:
    """Emit a `memcpy`."""
    cgutils.raw_memcpy(builder, target, source, cgutils.intp_t(byte_count), 1)


def declare_function(module: ir.Module, function_type: ir.FunctionType, name: str) -> ir.Function:
    """Return the function `name` of `module`, and declare it if it is absent."""
    return cgutils.get_or_insert_function(module, function_type, name)
