"""Set BANDITSTATS_UPDATE_SNAPSHOTS to txt, json or all to rewrite those snapshots."""

import json
import math
import os
from pathlib import Path

import pytest

EXPECTED_DIRECTORY = Path(__file__).parent / "expected"
# Prose is in the text snapshot, so that a change of wording leaves the JSON snapshot alone.
PROSE_KEYS = {"headline", "text", "detail", "advice", "reason", "theory", "versions", "call", "description"}
MAX_LIST_LENGTH = 8
SIGNIFICANT_DIGITS = 8


def flatten_json(value, path=""):
    """Yield (path, scalar) pairs. A long list gives its length and evenly spaced items."""
    if isinstance(value, dict):
        for key, item in value.items():
            yield from flatten_json("<prose>" if key in PROSE_KEYS else item, f"{path}.{key}")
    elif isinstance(value, list):
        yield f"{path}.length", len(value)
        stride = max(1, -(-len(value) // MAX_LIST_LENGTH))
        for index in range(len(value) - 1, -1, -stride):
            yield from flatten_json(value[index], f"{path}[{index}]")
    elif isinstance(value, float):
        yield path, float(f"{value:.{SIGNIFICANT_DIGITS}g}")
    else:
        yield path, value


def format_records(values):
    """Return flattened values as JSON text with one line for each record."""
    records = {}
    for path, value in values.items():
        record, _, field = path.rpartition(".")
        records.setdefault(record, {})[field] = value
    lines = (
        f"{json.dumps(record)}: {json.dumps(fields, ensure_ascii=False)}"
        for record, fields in records.items()
    )
    return "{\n" + ",\n".join(lines) + "\n}\n"


def is_close(actual, expected):
    if not (isinstance(actual, float) and isinstance(expected, float)):
        return actual == expected
    # Quadrature is accurate to 1e-6, and sums differ in their last digits between processors.
    return math.isclose(actual, expected, rel_tol=1e-5, abs_tol=2e-6)


def read_snapshot(relative_path, actual_text):
    path = EXPECTED_DIRECTORY / relative_path
    if os.environ.get("BANDITSTATS_UPDATE_SNAPSHOTS") in ("all", path.suffix.removeprefix(".")):
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_text(actual_text, encoding="utf-8")
    return path.read_text(encoding="utf-8")


@pytest.fixture
def assert_matches_snapshot():
    """Compare a result's JSON and printed text with the files of `name`."""

    def compare_result(name, result):
        actual = dict(flatten_json(result.to_dict()))
        records = json.loads(read_snapshot(f"{name}.json", format_records(actual)))
        expected = {
            f"{record}.{key}": value for record, fields in records.items() for key, value in fields.items()
        }
        assert actual.keys() == expected.keys()
        changes = {
            path: (value, actual[path])
            for path, value in expected.items()
            if not is_close(actual[path], value)
        }
        assert changes == {}
        text = f"{result}\n"
        assert text == read_snapshot(f"{name}.txt", text)

    return compare_result
