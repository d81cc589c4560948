"""Where a command writes its result: standard output, reports and a CSV file."""

import os
import re
import sys
from collections.abc import Iterable, Sequence
from pathlib import Path
from typing import Any

lazy import pandas as pd

from banditstats.cli.streams import write_stdout
from banditstats.options.declaration import Command
from banditstats.reporting.files import replace_file, validate_output_paths, validate_regular_file
from banditstats.reporting.write import encode_json, validate_report_path, write_report
from banditstats.results import Result, get_absolute_paths

_CSV_OPTIONS = ("allocation", "save_log")
_FORMULA_START = re.compile(r"[\t\r]|\s*(?:[=@]|[+-](?![\d.]+\Z))")


def escape_formula(value: Any) -> Any:
    """Prefix an apostrophe to text that a spreadsheet would evaluate as a formula."""
    return f"'{value}" if isinstance(value, str) and _FORMULA_START.match(value) else value


def _encode_csv(table: pd.DataFrame) -> bytes:
    text_columns = table.select_dtypes(exclude="number")
    escaped_columns = {str(name): column.map(escape_formula) for name, column in text_columns.items()}
    escaped_table = table.assign(**escaped_columns).rename(columns=escape_formula)
    return bytes(escaped_table.to_csv(index=False), "utf-8")


def _list_named_inputs(command: Command, options: dict[str, Any]) -> list[Path]:
    """Return the input files in `options`. Only the result knows which files of a directory were read."""
    locations = [options[name] for name in command.list_input_names() if name in options]
    if isinstance(options.get("events"), dict):
        locations += options["events"].values()
    paths = list(get_absolute_paths(*locations))
    if any("-" in (location if isinstance(location, list) else [location]) for location in locations):
        paths.append(Path("/dev/stdin"))  # the shell may have redirected it from a file
    return [path for path in paths if not os.path.isdir(path)]


class Output:
    """The destinations of a command's result. Paths are validated before any work, and before writing.

    The constructor removes the output options from `options`, which leaves the function's keyword arguments.
    """

    def __init__(self, command: Command, options: dict[str, Any]) -> None:
        self.report_paths = [validate_report_path(path) for path in options.pop("out", [])]
        csv_paths = [validate_regular_file(options.pop(name)) for name in _CSV_OPTIONS if name in options]
        self.csv_path = next(iter(csv_paths), None)  # no command has both options
        self.prints_json: bool = options.pop("json", False)
        self._title: str | None = options.pop("title", None)
        self._input_paths = _list_named_inputs(command, options)
        self.validate_paths()

    def validate_paths(self, report_paths: Iterable[Path] = (), input_paths: Iterable[Path] = ()) -> None:
        """Check the command's outputs and `report_paths` against its inputs and `input_paths`."""
        output_paths = [*self.report_paths, *report_paths]
        if self.csv_path:
            output_paths.append(self.csv_path)
        validate_output_paths(output_paths, [*self._input_paths, *input_paths])

    def write_result(
        self,
        result: Result,
        *,
        report_paths: Sequence[Path] = (),
        title: str | None = None,
        notes: Sequence[str] = (),
        csv_table: pd.DataFrame | None = None,
    ) -> None:
        """Write the files, and then print `result`.

        Args:
            result: The command's result.
            report_paths: Reports to write besides those of `--out`.
            title: The reports' title, unless `--title` is given.
            notes: Paragraphs for the reports.
            csv_table: The content of the CSV file.
        """
        self.validate_paths(report_paths, result.get_input_paths())
        if self.csv_path and csv_table is not None:
            replace_file(self.csv_path, _encode_csv(csv_table))
        all_report_paths = [*self.report_paths, *report_paths]
        if all_report_paths:
            write_report(result, *all_report_paths, title=self._title or title, notes=notes)
        write_stdout(encode_json(result) if self.prints_json else f"{result}\n\n")
        for path in all_report_paths:
            print(f"Wrote {path}", file=sys.stderr)
