"""Run R through rpy2. Values are passed as data, never as source text, and R errors become `InputError`."""

import functools
import importlib.util
import logging
import os
import re
import shutil
import signal
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import numpy as np

from banditstats.arrays import Array
from banditstats.errors import InputError

_INSTALLATION_ADVICE = (
    "Install R (on Debian or Ubuntu: apt-get install r-base-dev; elsewhere see r-project.org), "
    "then banditstats with its R extra: pip install '.[r]' in its source directory."
)
_LIBRARY_CONFLICT_PATTERN = re.compile(r"CXXABI_|GLIBC(XX)?_|GFORTRAN_|undefined symbol|Symbol not found")
_LIBRARY_CONFLICT_ADVICE = (
    "R is installed, but this Python has loaded other system libraries than the ones R was built with,"
    " as happens with conda's R under another Python. Take Python and R from the same environment, or"
    " start Python with LD_LIBRARY_PATH set to R's lib directory."
)
_STARTUP_ADVICE = "Check that R runs, and that R_HOME is unset or equals the output of `R RHOME`."

# Evaluates code silently from a fixed seed, restores the caller's random state, and returns errors as values.
_EVALUATOR_SOURCE = """
function(code, scope) {
  previous_seed <- get0(".Random.seed", globalenv())
  on.exit(if (is.null(previous_seed)) rm(".Random.seed", envir = globalenv())
          else assign(".Random.seed", previous_seed, globalenv()))
  set.seed(1)
  tryCatch({
    utils::capture.output(value <- suppressWarnings(suppressMessages(eval(parse(text = code), scope))))
    list(value = value)
  }, error = function(error) list(error = conditionMessage(error)))
}
"""


def get_reference_directory() -> Path:
    """Return the directory of the R reference, which is inside an installed package and beside a checkout."""
    installed_directory = Path(__file__).parent / "r_reference"
    return installed_directory if installed_directory.is_dir() else Path(__file__).parents[2] / "r_reference"


def format_startup_error(error: BaseException) -> str:
    """Return why R did not start, with advice.

    rpy2 falls back on a second way to load R, so the real reason may be earlier in the exception chain.
    """
    chain = [error]
    while (previous := chain[-1].__cause__ or chain[-1].__context__) and previous not in chain:
        chain.append(previous)
    messages = [" ".join(str(exception).split()) or repr(exception) for exception in reversed(chain)]
    reasons = "; ".join(dict.fromkeys(messages))
    advice = _LIBRARY_CONFLICT_ADVICE if _LIBRARY_CONFLICT_PATTERN.search(reasons) else _STARTUP_ADVICE
    return f"rpy2 cannot start R ({reasons}). {advice}"


@functools.cache
def _start_r() -> Any:
    """Start the embedded R once, and return the untyped module `rpy2.rinterface`."""
    has_r = shutil.which("R") or os.environ.get("R_HOME")
    if not has_r or not importlib.util.find_spec("rpy2"):
        raise InputError(f"parity needs R and rpy2. {_INSTALLATION_ADVICE}")
    logging.getLogger("rpy2").setLevel(logging.CRITICAL)
    library_path = os.environ.get("LD_LIBRARY_PATH")
    interrupt_handler = signal.getsignal(signal.SIGINT)
    try:
        from rpy2 import rinterface

        rinterface.initr()
    except Exception as error:  # rpy2 raises many types if R is missing or has another version
        raise InputError(format_startup_error(error)) from error
    finally:
        # rpy2 changes both. With R's library path, child processes may load the wrong Python library.
        if library_path is None:
            os.environ.pop("LD_LIBRARY_PATH", None)
        else:
            os.environ["LD_LIBRARY_PATH"] = library_path
        if signal.getsignal(signal.SIGINT) is not interrupt_handler:
            signal.signal(signal.SIGINT, interrupt_handler)
    return rinterface


class RSession:
    """A private R environment into which `source_paths` are sourced.

    Each evaluation starts from a fixed seed, and leaves R's global random state unchanged.
    """

    def __init__(self, *source_paths: Path) -> None:
        self._rinterface = _start_r()
        self._evaluator = self._rinterface.evalr(_EVALUATOR_SOURCE)
        self._environment = self._rinterface.evalr("new.env(parent = parent.env(globalenv()))")
        # After a library conflict R starts without stats, and later reports only missing functions.
        self.has_package("stats")
        for path in source_paths:
            self.evaluate(
                "source(path, local = parent.env(environment()), encoding = 'UTF-8')", path=str(path)
            )

    @classmethod
    def from_reference(cls) -> RSession:
        """Return a session with all files of the R reference."""
        return cls(*sorted(get_reference_directory().glob("*.R")))

    def _to_r_value(self, value: object) -> Any:
        """Return a mapping as a named list, and anything else as a character, logical or numeric vector."""
        rinterface = self._rinterface
        if isinstance(value, Mapping):
            return rinterface.baseenv["list"](
                **{name: self._to_r_value(item) for name, item in value.items()}
            )
        if isinstance(value, bool):
            return rinterface.BoolSexpVector([value])
        array = np.asarray(value)
        if array.dtype.kind == "U":
            return rinterface.StrSexpVector(array.ravel().tolist())
        vector = rinterface.FloatSexpVector(array.astype(float).ravel("F").tolist())
        if array.ndim > 1:
            vector.do_slot_assign("dim", rinterface.IntSexpVector(array.shape))
        return vector

    def evaluate(self, code: str, /, **variables: object) -> Any:
        """Return the rpy2 value of `code`. User input must go in `variables`, never in `code`.

        Raises:
            InputError: R signalled an error.
        """
        scope = self._rinterface.baseenv["new.env"](parent=self._environment)
        for name, value in variables.items():
            scope[name] = self._to_r_value(value)
        outcome = self._evaluator(code, scope)
        if outcome.names[0] != "error":
            return outcome[0]
        message = f"R stopped with an error: {outcome[0][0]}"
        if _LIBRARY_CONFLICT_PATTERN.search(message):
            message += f" {_LIBRARY_CONFLICT_ADVICE}"
        raise InputError(message)

    def evaluate_numeric(self, code: str, /, **variables: object) -> Array:
        """Return the value of `code` as a flat array. A matrix is flattened in column-major order."""
        vector = self.evaluate(f"as.numeric(unlist({{{code}}}))", **variables)
        return np.array(vector.memoryview() if len(vector) else [], float)

    def evaluate_strings(self, code: str, /, **variables: object) -> list[str]:
        """Return the value of `code` as strings. NULL gives an empty list."""
        return list(self.evaluate(f"as.character({{{code}}})", **variables))

    def has_package(self, name: str) -> bool:
        """Return whether an R package is installed. If it is but fails to load, R's error is raised."""
        code = "nzchar(system.file(package = name)) && is.environment(loadNamespace(name))"
        return bool(self.evaluate(code, name=name)[0])

    @property
    def version(self) -> str:
        """R's version, such as "R 4.2.2"."""
        return f"R {self.evaluate('format(getRversion())')[0]}"
