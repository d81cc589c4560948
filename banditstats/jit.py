"""Compilation with numba that is cached on disk, and that tolerates a corrupt cache and an interrupt."""

import contextlib
import contextvars
import functools
import gc
import hashlib
import inspect
import re
import signal
import threading
from collections.abc import Callable, Iterator
from pathlib import Path
from types import FrameType, FunctionType

import numba

from banditstats.numba_internals import (
    CPU_FEATURES,
    CPU_NAME,
    CompiledFunction,
    create_entry_dispatcher,
    enable_disk_cache,
)

IS_JIT_DISABLED = bool(numba.config.DISABLE_JIT)

_cache_miss_callback = contextvars.ContextVar[Callable[[], None]]("cache_miss_callback", default=lambda: None)


@contextlib.contextmanager
def notify_on_cache_miss(callback: Callable[[], None]) -> Iterator[None]:
    """Within the block, call `callback` before each compile whose result will be cached."""
    with _cache_miss_callback.set(callback):
        yield


@contextlib.contextmanager
def _defer_interrupt() -> Iterator[None]:
    """Handle SIGINT after the block. In a callback from LLVM, KeyboardInterrupt is lost or corrupts state."""
    handler = signal.getsignal(signal.SIGINT)
    if threading.current_thread() is not threading.main_thread() or not callable(handler):
        yield
        return
    interrupted_frames: list[FrameType | None] = []
    signal.signal(signal.SIGINT, lambda signal_number, frame: interrupted_frames.append(frame))
    try:
        yield
    finally:
        signal.signal(signal.SIGINT, handler)
        if interrupted_frames:
            handler(signal.SIGINT, interrupted_frames[0])


@contextlib.contextmanager
def _pause_garbage_collection() -> Iterator[None]:
    """Disable the collector, which would repeatedly traverse numba's millions of live objects."""
    was_enabled = gc.isenabled()
    gc.disable()
    try:
        yield
    finally:
        if was_enabled:
            gc.enable()


def compile_function(
    function: FunctionType,
    signature: tuple[numba.types.Type, ...],
    source_hash: str | None,
    *,
    can_allocate: bool = True,
) -> CompiledFunction:
    """Return `function` compiled for exactly the argument types in `signature`.

    Args:
        function: A copy of the function, because its `__qualname__` is changed.
        signature: The numba types of the arguments.
        source_hash: A digest of all source that the function can contain, or None to disable the disk cache.
        can_allocate: False compiles without reference counting.
    """
    # numba names cache files by `__qualname__`. Each signature and CPU gets its own index file, because two
    # processes that append to the same index can mismatch its entries.
    digest = hashlib.sha256(f"{source_hash}{signature}{CPU_NAME}{CPU_FEATURES}".encode()).hexdigest()[:20]
    cpu_identifier = re.sub(r"\W", "_", CPU_NAME)
    function.__qualname__ = f"{function.__name__}_{cpu_identifier}_{digest}"
    dispatcher = create_entry_dispatcher(function, can_allocate=can_allocate)
    if source_hash is not None:
        enable_disk_cache(dispatcher, on_miss=_cache_miss_callback.get())
    with _defer_interrupt(), _pause_garbage_collection():
        dispatcher.compile(signature)
    return dispatcher


def compile_on_first_call[*Arguments, Result](
    function: Callable[[*Arguments], Result],
) -> Callable[[*Arguments], Result]:
    """Return a wrapper that compiles `function` on its first call. Later calls must have the same types.

    The cache is keyed by the file that defines `function`, so it must not call helpers in other files.
    """
    if IS_JIT_DISABLED:
        return function
    compiled: Callable[[*Arguments], Result] | None = None

    @functools.wraps(function)
    def call_compiled(*arguments: *Arguments) -> Result:
        nonlocal compiled
        if compiled is None:
            copy = FunctionType(function.__code__, function.__globals__)
            source_hash = hashlib.sha256(Path(inspect.getfile(function)).read_bytes()).hexdigest()
            dispatcher = compile_function(copy, tuple(map(numba.typeof, arguments)), source_hash)
            dispatcher.disable_compile()
            compiled = dispatcher
        return compiled(*arguments)

    return call_compiled
