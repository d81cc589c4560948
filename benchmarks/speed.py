"""Time everything: python -m benchmarks.speed [SECTION ...]. Needs the `benchmark` extra, R and GNU time."""

import contextlib
import sys
import tempfile
from collections.abc import Callable

import pandas as pd

from benchmarks import analysis_speed, command_speed, context, engine_speed

# A section is a function named time_SECTION that returns a table.
SECTIONS: dict[str, Callable[[], pd.DataFrame]] = {
    name.removeprefix("time_"): function
    for module in (engine_speed, context, analysis_speed, command_speed)
    for name, function in vars(module).items()
    if name.startswith("time_") and function.__module__ == module.__name__
}


def main() -> None:
    """Print the requested sections, or all of them."""
    with tempfile.TemporaryDirectory() as directory, contextlib.chdir(directory):
        for name in sys.argv[1:] or SECTIONS:
            print(f"## {name}: {SECTIONS[name].__doc__}", flush=True)
            print(SECTIONS[name]().round(2).to_string(na_rep=""), end="\n\n", flush=True)


if __name__ == "__main__":
    main()
