"""Every data row of every file is either analyzed or counted with its reason."""

import bz2
import csv
import dataclasses
import gzip
import io
import lzma
import tempfile
import zipfile
from pathlib import Path

import ibis
import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import banditstats as bs
from banditstats.analysis.checks.findings import MissingData
from banditstats.data.backends.duckdb_backend import DuckDBBackend
from tests.helpers import assert_same_analysis, get_check, simulate_ab_log

TITLES = ['"Big" banner', '"Big banner', "Test, January", '"Two\nlines"', "", "a;b\tc", '5" screens']
NOTES = ["", "plain", 'say "hi"', "two\nlines", "cr\r\nlf", "a,b;c\td", "arm", "é"]
LINE_ENDINGS = ["\n", "\r\n", "\r"]
COMPRESSORS = {".gz": gzip.compress, ".bz2": bz2.compress, ".xz": lzma.compress}


@dataclasses.dataclass
class DelimitedFile:
    """The content and the layout of one generated file. It also has a row with reward 0 for A and for B."""

    rows: list[tuple[str, str, str]]  # arm, reward and note
    title_lines: list[tuple[str, str]]  # text and line ending
    note_header: str
    column_order: list[int]
    separator: str
    line_ending: str
    quoting: int
    repeats_header: bool
    has_final_line_ending: bool
    encoding: str
    extra_suffix: str

    def format_row(self, row):
        buffer = io.StringIO()
        writer = csv.writer(buffer, delimiter=self.separator, quoting=self.quoting)
        writer.writerow(row[index] for index in self.column_order)
        return buffer.getvalue().removesuffix("\r\n")

    def write(self, directory, stem):
        header = ("arm", "reward", self.note_header)
        rows = [header, ("A", "0", ""), ("B", "0", "")]
        if self.repeats_header:
            rows.append(header)
        text = "".join(title + line_ending for title, line_ending in self.title_lines)
        text += self.line_ending.join(map(self.format_row, rows + self.rows))
        if self.has_final_line_ending:
            text += self.line_ending
        compress = COMPRESSORS.get(self.extra_suffix, bytes)
        Path(directory, f"{stem}.csv{self.extra_suffix}").write_bytes(compress(text.encode(self.encoding)))


ROW_STRATEGY = st.tuples(
    st.sampled_from(["A", "B", "A", "B", ""]), st.sampled_from(["0", "1", "2", ""]), st.sampled_from(NOTES)
)
FILE_STRATEGY = st.builds(
    DelimitedFile,
    rows=st.lists(ROW_STRATEGY, max_size=12),
    title_lines=st.lists(st.tuples(st.sampled_from(TITLES), st.sampled_from(LINE_ENDINGS)), max_size=2),
    note_header=st.sampled_from(["note", "a\nnote", "a\r\nnote", 'the "note"', ""]),
    column_order=st.permutations(range(3)),
    separator=st.sampled_from(",;\t|"),
    line_ending=st.sampled_from(LINE_ENDINGS),
    quoting=st.sampled_from([csv.QUOTE_MINIMAL, csv.QUOTE_ALL]),
    repeats_header=st.booleans(),
    has_final_line_ending=st.booleans(),
    encoding=st.sampled_from(["utf-8", "utf-8", "utf-8-sig", "utf-16"]),
    extra_suffix=st.sampled_from(["", "", ".gz", ".bz2", ".1"]),
)


def count_reported_missing_rows(result):
    [finding] = [finding for finding in result.experiment.checks if finding.check == "missing"]
    if not isinstance(finding, MissingData):
        return 0
    return finding.rows_without_arm + sum(missing.row_count for missing in finding.missing_rewards)


@pytest.mark.slow
@settings(max_examples=120)
@given(st.lists(FILE_STRATEGY, min_size=1, max_size=3))
def test_every_row_is_analyzed_or_reported_missing(files):
    with tempfile.TemporaryDirectory() as directory:
        for index, file in enumerate(files):
            file.write(directory, stem=index)
        result = bs.analyze(directory, split="fixed")
    rows = [row for file in files for row in file.rows]
    rewards_by_arm = [[int(reward) for label, reward, _ in rows if label == arm and reward] for arm in "AB"]
    assert list(result.arms.n) == [len(files) + len(rewards) for rewards in rewards_by_arm]
    assert list(result.arms.n * result.arms["mean"]) == pytest.approx(list(map(sum, rewards_by_arm)))
    assert count_reported_missing_rows(result) == sum(bool(arm) != bool(reward) for arm, reward, _ in rows)


@pytest.mark.slow
@pytest.mark.parametrize(
    "preamble", ['"Big" banner\narm,reward,x\n', 'arm,reward,"x\r\ny"\r\n', "Title\rarm,reward,x\n"]
)
def test_long_file_with_irregular_preamble_keeps_all_rows(analyse, preamble):
    line_ending = "\r\n" if preamble.endswith("\r\n") else "\n"
    rows = f'A,1,plain{line_ending}B,0,"quoted"{line_ending}' * 700_000
    assert list(analyse(preamble + rows).arms.n) == [700_000, 700_000]


class TestDirectories:
    @pytest.fixture
    def log(self, tmp_path):
        """Return a log whose first half is in the file a.csv."""
        log = simulate_ab_log((0.1, 0.2), 600)
        log[:300].to_csv(tmp_path / "a.csv", index=False)
        return log

    @pytest.mark.parametrize(
        "name", ["b.csv.bz2", "b.csv.xz", "b.zip", "b.csv.1", "b.txt", "b", "b.feather", "b.dta"]
    )
    def test_file_of_any_supported_format_is_read(self, tmp_path, log, name):
        path = tmp_path / name
        second_half = log[300:].reset_index(drop=True)
        if path.suffix == ".feather":
            second_half.to_feather(path)
        elif path.suffix == ".dta":
            second_half.to_stata(path)
        else:
            second_half.to_csv(path, index=False)
        assert_same_analysis(bs.analyze(tmp_path), bs.analyze(log))

    def test_files_without_data_rows_are_named_in_missing_check(self, tmp_path, log):
        (tmp_path / "README.txt").write_text("Logs of the banner test, January.")
        (tmp_path / "b.csv").write_text("time,arm,reward\n")
        detail = get_check(bs.analyze(tmp_path), "missing").detail
        assert "README.txt" in detail
        assert "b.csv" in detail

    def test_unsupported_format_is_rejected(self, tmp_path, log):
        (tmp_path / "b.csv.zst").write_bytes(b"\x28\xb5\x2f\xfd")
        with pytest.raises(bs.InputError, match=r"b\.csv\.zst is a \.zst file"):
            bs.analyze(tmp_path)

    @pytest.mark.parametrize(("column", "value"), [("user_id", 7), ("propensity", 0.5)])
    def test_role_column_missing_from_first_file_is_rejected(self, tmp_path, log, column, value):
        log[300:].assign(**{column: value}).to_csv(tmp_path / "b.csv", index=False)
        with pytest.raises(bs.InputError, match=f"a.csv has no column '{column}'"):
            bs.analyze(tmp_path)

    @pytest.mark.slow
    def test_many_small_files_are_read_in_one_scan(self, tmp_path, monkeypatch):
        log = simulate_ab_log(rows=2_000).assign(time=lambda log: log.time // 10)
        for day, rows in log.groupby("time"):
            (tmp_path / f"day={day}").mkdir()
            rows.drop(columns="time").to_csv(tmp_path / f"day={day}" / "log.csv", index=False)
        queries = []
        fetch_columns = DuckDBBackend.fetch_columns

        def record_query(backend, query):
            queries.append(query)
            return fetch_columns(backend, query)

        monkeypatch.setattr(DuckDBBackend, "fetch_columns", record_query)
        assert_same_analysis(bs.analyze(tmp_path), bs.analyze(log))
        assert sum(query.count("read_csv") for query in queries) == 1

    def test_ragged_row_error_does_not_depend_on_directory_name(self, tmp_path):
        directory = tmp_path / "unicode"  # a word of DuckDB's message for another error
        directory.mkdir()
        valid_text = "arm,reward\n" + "A,1\n" * 9_000
        (directory / "a.csv").write_text(valid_text + "B,0\n")
        (directory / "b.csv").write_text(valid_text + "B,0,7\n")
        with pytest.raises(bs.InputError, match=r"b\.csv, line 9,002.*more cells"):
            bs.analyze(tmp_path)


@pytest.mark.parametrize("name", ["log.csv.gz", "log.jsonl.gz", "log.csv.bz2", "log.csv.xz"])
@pytest.mark.slow
def test_compressed_file_with_flipped_bit_is_rejected(analyse, name):
    log = simulate_ab_log(rows=40_000)
    text = log.to_json(orient="records", lines=True) if "json" in name else log.to_csv(index=False)
    data = bytearray(COMPRESSORS[Path(name).suffix](text.encode()))
    data[len(data) * 9 // 10] ^= 4
    with pytest.raises(bs.InputError, match="cannot be read"):
        analyse(bytes(data), name)


def test_archive_members_are_read_without_extraction_to_their_paths(tmp_path):
    log = simulate_ab_log()
    with zipfile.ZipFile(tmp_path / "logs.zip", "w") as archive:
        for index in range(2):
            archive.writestr(f"../part {index}.csv", log[index::2].to_csv(index=False))
    assert_same_analysis(bs.analyze(tmp_path / "logs.zip"), bs.analyze(log))
    assert [path.name for path in tmp_path.iterdir()] == ["logs.zip"]


@pytest.mark.parametrize("separator", [" ", "\t"])
def test_r_write_table_output_with_row_names_is_read(analyse, separator):
    log = simulate_ab_log(rows=50)
    named_rows = log.set_axis(map(str, log.index + 1))
    text = named_rows.to_csv(sep=separator, index_label=False, quoting=csv.QUOTE_NONNUMERIC)
    assert_same_analysis(analyse(text, "log.txt"), bs.analyze(log))


def test_three_megabyte_line_is_read(analyse):
    assert list(analyse(f"arm,reward,note\nA,1,{'x' * 3_000_000}\nB,0,\n").arms.n) == [1, 1]


def test_aggregated_row_without_values_is_reported_missing(analyse):
    result = analyse("arm,reward,n\nA,5,50\nB,,\nB,7,50\n", count="n")
    assert list(result.arms.n) == [50, 50]
    assert "1 row with no reward" in get_check(result, "missing").detail


@pytest.mark.parametrize("is_json", [False, True], ids=["pandas", "json"])
def test_typed_numbers_beside_text_are_not_parsed_again(analyse, is_json):
    log = pd.DataFrame({"arm": list("AABB"), "reward": [1.234, 2.0, "2,5", 0]})
    result = analyse(log.to_json(orient="records", lines=True), "log.jsonl") if is_json else bs.analyze(log)
    np.testing.assert_allclose(result.arms["mean"], [1.617, 1.25])


@pytest.mark.parametrize(("missing_arm_count", "status"), [(0, "pass"), (3, "warn")])
def test_rows_excluded_by_labels_are_counted_without_warning(analyse, missing_arm_count, status):
    text = "arm,reward\n" + "A,1\nA,0\nB,1\nB,0\n X ,1\n" * 20 + ",1\n" * missing_arm_count
    missing_check = get_check(analyse(text, labels={"X": None}), "missing")
    assert missing_check.status == status
    assert "Left out 20 rows by labels" in missing_check.detail
    assert ("3 rows with no arm" in missing_check.detail) == bool(missing_arm_count)


@pytest.mark.slow
def test_rows_excluded_by_labels_are_counted_in_ibis_table():
    connection = ibis.duckdb.connect()
    connection.raw_sql(
        "CREATE TABLE log AS SELECT 'ABX'[i % 3 + 1] AS arm, i % 2 AS reward FROM range(60) t(i)"
    )
    missing_check = get_check(bs.analyze(connection.table("log"), labels={"X": None}), "missing")
    assert missing_check.status == "pass"
    assert "Left out 20 rows by labels" in missing_check.detail
