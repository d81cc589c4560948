"""`write_report`: a result as an HTML, PDF or JSON file."""

import dataclasses
import json
import os
from collections.abc import Iterable
from pathlib import Path

from banditstats.errors import InputError
from banditstats.reporting.files import replace_file, validate_output_paths, validate_regular_file
from banditstats.results import Result
lazy from banditstats.reporting.blocks import Document, Paragraph
lazy from banditstats.reporting.registry import build_layout
lazy from banditstats.reporting.render import render_document

REPORT_SUFFIXES = (".html", ".pdf", ".json")


def validate_report_path(path: str | os.PathLike[str]) -> Path:
    """Return `path` with `~` expanded, or raise `InputError` if it cannot be the path of a report."""
    if Path(path).suffix.lower() not in REPORT_SUFFIXES or Path(path).is_dir():
        raise InputError(
            f"Cannot write a report to {str(path)!r}. Name a file that ends in {', '.join(REPORT_SUFFIXES)}."
        )
    return validate_regular_file(path)


def build_report_paths(directory: str | os.PathLike[str], stem: str) -> list[Path]:
    """Return the paths of the HTML and the PDF report named `stem` in `directory`."""
    return [validate_report_path(Path(directory, stem + suffix)) for suffix in (".html", ".pdf")]


def encode_json(result: Result) -> str:
    """Return `result.to_dict()` as strict JSON. A setting that has no JSON type is written as its repr."""
    text = json.dumps(
        result.to_dict(), indent=2, ensure_ascii=False, allow_nan=False, check_circular=False, default=repr
    )
    return text + "\n"


def build_document(result: Result, title: str | None = None, notes: Iterable[str] = ()) -> Document:
    """Return the content of the report on `result`, with `notes` after its finding."""
    layout = build_layout(result)
    finding, *details = layout.blocks
    paragraphs = map(Paragraph, [notes] if isinstance(notes, str) else notes)
    return dataclasses.replace(layout, title=title or layout.title, blocks=[finding, *paragraphs, *details])


def write_report(
    result: Result,
    path: str | os.PathLike[str],
    *more: str | os.PathLike[str],
    title: str | None = None,
    notes: Iterable[str] = (),
) -> Path:
    """Write a result's report. An existing file is replaced only once the new report is complete.

    Args:
        result: The return value of `analyze`, `simulate` or any other function of the package.
        path: The output file. Its suffix selects the format: .html, .pdf or .json.
        *more: Further paths, for the same report in other formats.
        title: Replaces the default title.
        notes: Paragraphs to insert after the finding.

    Returns:
        The first path.

    Raises:
        InputError: If a path has another suffix, cannot be written, or is one of the result's input files.

    Examples:
        >>> import pathlib, tempfile
        >>> import banditstats as bs
        >>> result = bs.analyze({"control": (90, 1_000), "new": (140, 1_000)})
        >>> with tempfile.TemporaryDirectory() as directory:
        ...     bs.write_report(result, pathlib.Path(directory, "report.json")).name
        'report.json'
    """
    if not isinstance(result, Result):
        raise InputError(f"write_report needs the result of a banditstats call, got {type(result).__name__}.")
    report_paths = list(map(validate_report_path, (path, *more)))
    validate_output_paths(report_paths, result.get_input_paths())
    suffixes = {report_path.suffix.lower() for report_path in report_paths}
    contents_by_suffix = {}
    if ".json" in suffixes:
        contents_by_suffix[".json"] = encode_json(result).encode()
    if suffixes != {".json"}:
        contents_by_suffix |= render_document(build_document(result, title, notes), suffixes)
    for report_path in report_paths:
        replace_file(report_path, contents_by_suffix[report_path.suffix.lower()])
    return report_paths[0]
