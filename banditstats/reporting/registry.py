"""The report layout and the main plot of each result type.

A module of `banditstats.reporting.layouts` declares both with `register_layout`. It is imported on first use,
because it loads matplotlib and its own result types, some of which load numba.
"""

import functools
import importlib
import pkgutil
from collections.abc import Callable
from typing import Protocol

lazy from matplotlib.axes import Axes

from banditstats.reporting import layouts
from banditstats.reporting.blocks import Document, Scorecard
from banditstats.results import Result

# The layout modules to import, by the subpackage that defines the result. For a subclass that is defined
# elsewhere, all are imported.
_LAYOUT_MODULES = {
    "analysis": ("analysis", "portfolio"),
    "auditing": ("audit",),
    "calibration": ("aa_tests",),
    "offpolicy": ("evaluate", "personalise", "replay"),
    "parity": ("parity",),
    "planning": ("plan",),
    "simulation": ("explanation", "growth", "study"),
}

type Layout[R] = Callable[[R], Document]


class MainPlot[R](Protocol):
    """A function that draws a result on `ax`, or on a new figure, and returns the axes."""

    def __call__(self, result: R, /, *, ax: Axes | None = None) -> Axes: ...  # noqa: D102 (see the class)


@functools.singledispatch
def _dispatch_layout(result: Result) -> Document:
    raise NotImplementedError(f"No layout is registered for {type(result).__name__}.")


@functools.singledispatch
def _dispatch_main_plot(result: Result, *, ax: Axes | None) -> Axes:
    raise NotImplementedError(f"No main plot is registered for {type(result).__name__}.")


@functools.singledispatch
def dispatch_scorecard(result: Result) -> Scorecard | None:
    """Return the scorecard of `result`. A type has none unless it is registered here."""
    return None


def register_layout[R: Result](
    result_type: type[R], *, main_plot: MainPlot[R]
) -> Callable[[Layout[R]], Layout[R]]:
    """Return a decorator that registers a function as the layout of `result_type` and its subclasses.

    Args:
        result_type: The class of the result.
        main_plot: The function that the result's `plot` method calls.
    """

    def register(layout: Layout[R]) -> Layout[R]:
        _dispatch_layout.register(result_type, layout)
        _dispatch_main_plot.register(result_type, main_plot)
        return layout

    return register


def _import_layouts(result: Result) -> None:
    subpackage = type(result).__module__.removeprefix("banditstats.").partition(".")[0]
    all_modules = (module.name for module in pkgutil.iter_modules(layouts.__path__))
    for name in _LAYOUT_MODULES.get(subpackage, all_modules):
        importlib.import_module(f"{layouts.__name__}.{name}")


def build_layout(result: Result) -> Document:
    """Return the content of the report on `result`."""
    _import_layouts(result)
    return _dispatch_layout(result)


def build_notebook_scorecard(result: Result) -> Scorecard | None:
    """Return the scorecard that a notebook shows above the tables of `result`, if it has one."""
    _import_layouts(result)
    return dispatch_scorecard(result)


def draw_main_figure(result: Result, ax: Axes | None) -> Axes:
    """Draw the main plot of `result` on `ax`, or on a new figure, and return the axes."""
    _import_layouts(result)
    return _dispatch_main_plot(result, ax=ax)
