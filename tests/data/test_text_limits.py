"""Stray quotes, overlong lines and the limits on JSON."""

import bz2
import csv
import functools
import gzip
import io
import json
import lzma
import tracemalloc
import zipfile

import pytest

import banditstats as bs

MEGABYTE = 1 << 20


def build_log(row_count, notes, note_index=2, separator=",", line_ending="\n"):
    """Return CSV text with `notes`, a dict of row number to cell, written without any escaping."""

    def build_line(cells, note):
        return separator.join([*cells[:note_index], note, *cells[note_index:]]) + line_ending

    rows = (
        build_line(["AB"[number % 2], str(number % 3)], notes.get(number, "radio"))
        for number in range(1, row_count + 1)
    )
    return build_line(["arm", "reward"], notes.get(0, "note")) + "".join(rows)


@pytest.mark.parametrize(
    "layout",
    [
        {},
        {"note_index": 0},
        {"note_index": 1},
        {"separator": "\t"},
        {"separator": ";", "line_ending": "\r\n"},
        {"line_ending": "\r"},
    ],
    ids=str,
)
def test_stray_quotes_around_rows_are_rejected(analyse, layout):
    text = build_log(1_000, {101: '"big screen', 701: 'tv 55"'}, **layout)
    with pytest.raises(bs.InputError, match=r"line 102: .*big screen.* line 702, so 601 lines"):
        analyse(text)


@pytest.mark.parametrize(("first_row", "last_row"), [(10, 11), (10, 12), (0, 30)])
def test_stray_quotes_around_few_rows_are_rejected(analyse, first_row, last_row):
    with pytest.raises(bs.InputError, match="shape of rows"):
        analyse(build_log(100, {first_row: '"big screen', last_row: 'tv 55"'}))


@pytest.mark.parametrize("note_index", [0, 2])
@pytest.mark.parametrize("notes", [{101: '"big, flat', 701: '55"'}, {101: '"big', 701: 'tv, 55"'}], ids=str)
def test_stray_quotes_next_to_separator_are_rejected(analyse, notes, note_index):
    with pytest.raises(bs.InputError, match="601 lines with the shape of rows"):
        analyse(build_log(1_000, notes, note_index))


@pytest.mark.parametrize(
    ("name", "encode"),
    [
        ("log.csv", str.encode),
        ("log.csv", lambda text: text.encode("utf-16")),
        ("log.csv.gz", lambda text: gzip.compress(text.encode(), 1)),
    ],
    ids=["utf-8", "utf-16", "gzip"],
)
def test_stray_quotes_across_blocks_of_large_file_are_rejected(analyse, name, encode):
    text = build_log(130_000, {60_000: '"big screen', 120_000: 'tv 55"'})
    with pytest.raises(bs.InputError, match=r"line 60,001: .* line 120,001"):
        analyse(encode(text), name)


@pytest.mark.parametrize(
    "note",
    [
        "1 Main St\nSpringfield, IL, 62701",
        "1 Main St\nSpringfield,IL,62701",
        "Dear team\n" + "well, 2, maybe\n" * 8 + "thanks, bye, Al",
        "item,count,color\n" + "tv,2,red\n" * 8 + "radio,5,blue",
        json.dumps({"items": list(range(9)), "name": "tv"}, indent=1),
        "\n" * 9,
    ],
    ids=["address", "unpadded address", "prose", "embedded table", "json", "blank lines"],
)
def test_multiline_cells_are_read(analyse, note):
    text = io.StringIO()
    csv.writer(text).writerows([("arm", "reward", "note"), *[("A", 1, note), ("B", 0, note)] * 20])
    assert list(analyse(text.getvalue()).arms.n) == [20, 20]


def test_multiline_title_is_read(analyse):
    title = '"' + "Banner test\n" * 8 + 'January"\n'
    assert analyse(title + build_log(100, {})).arms.n.sum() == 100


def test_inch_marks_are_read(analyse):
    assert analyse(build_log(100, {10: 'tv 40"', 70: 'tv 55"'})).arms.n.sum() == 100


def write_long_line(path, prefix, compress):
    """Write a 600 MB line as concatenated streams, which avoids compressing that much."""
    path.write_bytes(compress(prefix) + compress(b"x" * MEGABYTE) * 600)


@pytest.mark.parametrize(
    ("suffix", "compress"),
    [("gz", gzip.compress), ("bz2", bz2.compress), ("xz", functools.partial(lzma.compress, preset=0))],
    ids=["gz", "bz2", "xz"],
)
@pytest.mark.parametrize(
    ("name", "prefix"),
    [
        ("log.csv", b""),
        ("log.csv", build_log(20_000, {}).encode()),
        ("log.csv", b"Title\n" + build_log(20_000, {}).encode()),
        ("log.jsonl", b'{"arm": "A", "reward": 1}\n{"arm": "'),
    ],
    ids=["first line", "late line", "late line under title", "json"],
)
def test_long_line_is_rejected_with_bounded_memory(tmp_path, name, prefix, suffix, compress):
    path = tmp_path / f"{name}.{suffix}"
    write_long_line(path, prefix, compress)
    analyze = bs.analyze  # imports the package before tracing starts
    tracemalloc.start()
    try:
        with pytest.raises(bs.InputError, match=r"longer than the limit of \d+ MB"):
            analyze(path)
        _, peak_bytes = tracemalloc.get_traced_memory()
    finally:
        tracemalloc.stop()
    assert peak_bytes < 100 * MEGABYTE


def test_long_line_in_archive_is_rejected(tmp_path):
    with zipfile.ZipFile(tmp_path / "logs.zip", "w") as archive:
        archive.writestr("log.csv", b"x" * 10 * MEGABYTE)
    with pytest.raises(bs.InputError, match=r"logs.zip/log.csv has a line longer than the limit of 8 MB"):
        bs.analyze(tmp_path / "logs.zip")


@pytest.mark.slow
def test_long_uncompressed_json_record_is_rejected(analyse):
    with pytest.raises(bs.InputError, match="JSON record longer than the limit of 16 MB"):
        analyse(b'{"arm": "' + b"x" * 70 * MEGABYTE + b'"}', "log.jsonl")


@pytest.mark.slow
def test_compressed_json_array_on_one_long_line_is_read(analyse):
    records = [{"arm": arm, "reward": 1, "note": "x" * MEGABYTE} for arm in "AB" * 9]
    assert list(analyse(gzip.compress(json.dumps(records).encode(), 1), "log.json.gz").arms.n) == [9, 9]


def build_sparse_records(key_count):
    records = ({"arm": "AB"[index % 2], "reward": index % 3, f"key_{index}": 1} for index in range(key_count))
    return "\n".join(map(json.dumps, records))


def test_json_keys_past_limit_are_rejected(analyse):
    with pytest.raises(bs.InputError, match="JSON keys than the limit of 1,500"):
        analyse(build_sparse_records(2_000), "log.jsonl")


def test_sparse_json_keys_are_read(analyse):
    assert analyse(build_sparse_records(100), "log.jsonl").arms.n.sum() == 100


DEEP_VALUES = {"array": "[" * 100_000 + "]" * 100_000, "object": '{"a":' * 100_000 + "1" + "}" * 100_000}


@pytest.mark.parametrize("kind", DEEP_VALUES)
def test_deep_json_in_unused_key_is_ignored(analyse, kind):
    text = f'{{"arm": "A", "reward": 1, "extra": {DEEP_VALUES[kind]}}}\n{{"arm": "B", "reward": 0}}\n'
    assert list(analyse(text, "log.jsonl").arms.n) == [1, 1]


@pytest.mark.parametrize("kind", DEEP_VALUES)
def test_deep_json_document_is_rejected(analyse, kind):
    with pytest.raises(bs.InputError, match=r"must hold JSON records|is nested JSON"):
        analyse(DEEP_VALUES[kind], "log.json")
