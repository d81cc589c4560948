"""Which files and sheets make up a log: table formats, copies and hidden entries."""

import bz2
import gzip
import shutil

import pandas as pd
import pytest

import banditstats as bs
from tests.helpers import get_check, simulate_ab_log

pytestmark = pytest.mark.filterwarnings("ignore:Hidden files")

LOG = simulate_ab_log((0.1, 0.2), 200)
CSV = LOG.to_csv(index=False).encode()
OTHER_CSV = simulate_ab_log(rows=100, seed=1).to_csv(index=False).encode()
TOTALS = b"arm,reward,n\nA,10,100\nB,12,100\n"
TABLE_MARKERS = {
    "Delta Lake": "_delta_log/00000000000000000001.json",
    "Hudi": ".hoodie/hoodie.properties",
    "Iceberg": "metadata/00001-a.metadata.json",
}


def write_files(directory, contents):
    for name, content in contents.items():
        (directory / name).parent.mkdir(parents=True, exist_ok=True)
        (directory / name).write_bytes(content)


def create_archive(directory):
    return shutil.make_archive(directory / "logs", "zip", directory / "logs")


def count_rows(source, **options):
    return bs.analyze(source, **options).arms.n.sum()


def write_table(directory, format_name):
    contents = {
        TABLE_MARKERS[format_name]: b"{}",
        "data/region=eu/old.parquet": LOG[:100].to_parquet(),
        "data/region=eu/new.parquet": LOG[100:].to_parquet(),
    }
    write_files(directory / "logs" / "table", contents)


@pytest.mark.parametrize("format_name", TABLE_MARKERS)
@pytest.mark.parametrize("source", ["logs/table", "logs", "logs/table/data/region=eu", "logs/**/*.parquet"])
def test_table_format_is_rejected(tmp_path, format_name, source):
    write_table(tmp_path, format_name)
    with pytest.raises(bs.InputError, match=f"table is a table in the {format_name} format.*snapshot"):
        bs.analyze(tmp_path / source)


@pytest.mark.parametrize("format_name", TABLE_MARKERS)
def test_table_format_in_archive_is_rejected(tmp_path, format_name):
    write_table(tmp_path, format_name)
    with pytest.raises(bs.InputError, match=f"logs.zip/table is a table in the {format_name} format"):
        bs.analyze(create_archive(tmp_path))


def test_single_data_file_of_table_is_read(tmp_path):
    write_table(tmp_path, "Delta Lake")
    assert count_rows(tmp_path / "logs/table/data/region=eu/new.parquet") == 100


@pytest.mark.parametrize(
    ("name", "content"),
    [
        ("log (1).csv", CSV),
        ("export.csv", CSV),
        ("backup/log.csv", CSV),
        ("log.csv.bak", CSV),
        ("export.csv.gz", gzip.compress(CSV)),
        ("export.csv.bz2", bz2.compress(CSV)),
        ("log - Copy.csv", LOG.to_csv(sep=";", lineterminator="\r\n").encode()),
        ("log.parquet", LOG.astype({"reward": float}).to_parquet()),
        ("log.jsonl", LOG.to_json(orient="records", lines=True).encode()),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_copy_in_directory_is_rejected(tmp_path, name, content):
    write_files(tmp_path, {"log.csv": CSV, name: content})
    with pytest.raises(bs.InputError, match="identical copy"):
        bs.analyze(tmp_path)


@pytest.mark.parametrize(
    "build_source",
    [lambda root: root / "logs/*.csv", lambda root: list((root / "logs").iterdir()), create_archive],
    ids=["glob", "list", "zip"],
)
def test_copy_is_rejected_in_any_source(tmp_path, build_source):
    write_files(tmp_path / "logs", {"log.csv": CSV, "log (1).csv": CSV})
    with pytest.raises(bs.InputError, match=r"log \(1\).csv is an identical copy of .*log.csv"):
        bs.analyze(build_source(tmp_path))


def test_copy_of_totals_is_rejected(tmp_path):
    write_files(tmp_path, {"export.csv": TOTALS, "final.csv": TOTALS})
    with pytest.raises(bs.InputError, match="identical copy"):
        bs.analyze(tmp_path, count="n")


def test_copy_of_feather_file_is_rejected(tmp_path):
    LOG.to_feather(tmp_path / "january.feather")
    shutil.copy(tmp_path / "january.feather", tmp_path / "february.feather")
    with pytest.raises(bs.InputError, match="identical copy"):
        bs.analyze(tmp_path)


def test_copy_of_events_is_rejected(tmp_path):
    events = b"user_id,reward\n1,1\n2,1\n"
    write_files(tmp_path, {"events.csv": events, "events (1).csv": events})
    units = pd.DataFrame({"user_id": range(4), "arm": list("ABAB")})
    with pytest.raises(bs.InputError, match="identical copy"):
        bs.analyze(units, events=tmp_path)


def test_identical_sheets_are_rejected(tmp_path):
    with pd.ExcelWriter(tmp_path / "log.xlsx") as workbook:
        LOG.to_excel(workbook, sheet_name="March")
        LOG.to_excel(workbook, sheet_name="April")
    with pytest.raises(bs.InputError, match="identical copy"):
        bs.analyze(tmp_path / "log.xlsx", sheet=["March", "April"])


def test_large_copy_in_another_partition_is_rejected(tmp_path):
    content = simulate_ab_log(rows=2_000).to_csv(index=False).encode()
    write_files(tmp_path, {"export=1/log.csv": content, "export=2/log.csv": content})
    with pytest.raises(bs.InputError, match="identical copy"):
        bs.analyze(tmp_path)


@pytest.mark.parametrize(
    ("names", "content"),
    [
        (("day=1/log.csv", "day=2/log.csv"), TOTALS),
        (("2026-01-01/log.csv", "2026-01-02/log.csv"), TOTALS),
        (("arm=A/log.csv", "arm=B/log.csv"), b"reward,n\n10,200\n"),
        (("control.csv", "treatment.csv"), b"reward,n\n10,200\n"),
    ],
    ids=["partitions", "dated directories", "arm partitions", "arm files"],
)
@pytest.mark.parametrize("build_source", [lambda root: root / "logs", create_archive], ids=["path", "zip"])
def test_identical_partitions_and_arms_are_read(tmp_path, names, content, build_source):
    write_files(tmp_path / "logs", dict.fromkeys(names, content))
    assert count_rows(build_source(tmp_path), count="n") == 400


def test_files_that_differ_only_in_last_row_are_read(tmp_path):
    write_files(tmp_path, {"log.csv": CSV + b"200,A,0\n", "log (1).csv": CSV + b"200,A,1\n"})
    assert count_rows(tmp_path) == 402


@pytest.mark.parametrize("name", ["_april.csv", ".april.csv", "_old/april.csv"])
@pytest.mark.parametrize("build_source", [lambda root: root / "logs", create_archive], ids=["path", "zip"])
def test_hidden_file_is_named_in_missing_check(tmp_path, name, build_source):
    write_files(tmp_path / "logs", {"march.csv": CSV, name: OTHER_CSV})
    assert "april.csv" in get_check(bs.analyze(build_source(tmp_path)), "missing").detail


def test_hidden_file_is_read_when_listed(tmp_path):
    write_files(tmp_path, {"march.csv": CSV, "_april.csv": OTHER_CSV})
    assert count_rows([tmp_path / "_april.csv", tmp_path]) == 300


@pytest.mark.slow
def test_hidden_file_warns_in_call_without_checks(tmp_path):
    write_files(tmp_path, {"march.csv": CSV, "_april.csv": OTHER_CSV})
    with pytest.warns(UserWarning, match="_april.csv"):
        bs.Agent.from_log(bs.UCB1(), tmp_path)


def test_hidden_events_file_is_named_in_missing_check(tmp_path):
    write_files(
        tmp_path, {"march.csv": b"user_id,reward\n1,1\n2,1\n", "_april.csv": b"user_id,reward\n3,1\n"}
    )
    units = pd.DataFrame({"user_id": range(4), "arm": list("ABAB")})
    assert "_april.csv" in get_check(bs.analyze(units, events=tmp_path), "missing").detail


def test_linked_directory_is_named_in_missing_check(tmp_path):
    write_files(tmp_path, {"logs/march.csv": CSV, "archive/log.csv": OTHER_CSV})
    (tmp_path / "logs/april").symlink_to(tmp_path / "archive")
    assert "april" in get_check(bs.analyze(tmp_path / "logs"), "missing").detail


def test_directory_matched_by_glob_is_named_in_missing_check(tmp_path):
    write_files(tmp_path, {"march.csv": CSV, "april/log.csv": OTHER_CSV})
    assert "april" in get_check(bs.analyze(tmp_path / "*"), "missing").detail


@pytest.mark.parametrize("pattern", ["", "*"])
def test_metadata_files_are_not_reported(tmp_path, pattern):
    metadata_names = ["_SUCCESS", ".log.csv.crc", ".DS_Store", "~$log.xlsx", ".ipynb_checkpoints/log.csv"]
    write_files(tmp_path, {"log.csv": CSV} | dict.fromkeys(metadata_names, b"x"))
    assert get_check(bs.analyze(tmp_path / pattern), "missing").status == "pass"
