"""Merged cells, hidden sheets, and date, number and error cells."""

import datetime
import zipfile

import openpyxl
import pandas as pd
import pytest

import banditstats as bs
from tests.helpers import get_check

pytestmark = pytest.mark.filterwarnings("ignore:Hidden files")

HEADER = ["arm", "date", "visitors", "conversions"]
DATES = [datetime.date(2026, 3, day) for day in range(1, 11)]


def build_rows(arms="AB"):
    return [[arm, date, 100, 10 + date.day] for arm in arms for date in DATES]


@pytest.fixture
def write_workbook(tmp_path):
    def write(rows, merged_ranges=(), hidden_rows=()):
        workbook = openpyxl.Workbook()
        hidden_sheet = workbook.create_sheet("April")
        hidden_sheet.sheet_state = "hidden"
        for row in rows:
            workbook.active.append(row)
        for row in hidden_rows:
            hidden_sheet.append(row)
        for merged_range in merged_ranges:
            workbook.active.merge_cells(merged_range)
        workbook.save(tmp_path / "log.xlsx")
        return tmp_path / "log.xlsx"

    return write


def analyze_totals(path):
    return bs.analyze(path, count="visitors")


@pytest.mark.parametrize("arms", ["AB", (0, 1)])
def test_merged_arm_applies_to_every_row(write_workbook, arms):
    path = write_workbook([HEADER, *build_rows(arms)], ["A2:A11", "A12:A21"])
    assert list(analyze_totals(path).arms.n) == [1_000, 1_000]


def test_merged_date_applies_to_every_row(write_workbook):
    rows = sorted(build_rows(), key=lambda row: row[1])
    path = write_workbook([HEADER, *rows], [f"B{line}:B{line + 1}" for line in range(2, 22, 2)])
    expected = analyze_totals(pd.DataFrame(rows, columns=HEADER))
    pd.testing.assert_frame_equal(analyze_totals(path).traffic, expected.traffic)


def test_header_merged_over_two_rows_is_combined(write_workbook):
    header_rows = [["arm", "date", "Results"], [None, None, "visitors", "sales"]]
    path = write_workbook([["Title"], *header_rows, *build_rows()], ["A1:D1", "A2:A3", "B2:B3", "C2:D2"])
    assert list(analyze_totals(path).arms["mean"]) == pytest.approx([0.155, 0.155])


@pytest.mark.parametrize(("merged_range", "column"), [("C4:C6", "visitors"), ("D4:D6", "conversions")])
def test_merged_count_or_reward_is_rejected(write_workbook, merged_range, column):
    path = write_workbook([HEADER, *build_rows()], [merged_range])
    with pytest.raises(bs.InputError, match=f"line 4, column '{column}': the cell is merged"):
        analyze_totals(path)


def test_record_merged_over_two_rows_is_counted_once(write_workbook):
    rows = [HEADER, ["A", DATES[0], 100, 10], [], ["B", DATES[0], 100, 20]]
    path = write_workbook(rows, [f"{column}2:{column}3" for column in "ABCD"])
    assert list(analyze_totals(path).arms.n) == [100, 100]


def build_ods_cell(text, row_span=1):
    return (
        f'<table:table-cell table:number-rows-spanned="{row_span}" office:value-type="string">'
        f"<text:p>{text}</text:p></table:table-cell>"
    )


@pytest.mark.parametrize("name", ["log.ods", "log.ods.1"])
def test_merged_arm_in_ods_applies_to_every_row(tmp_path, name):
    rows = [build_ods_cell("reward") + build_ods_cell("arm")]
    for arm in "AB":
        rows.append(build_ods_cell(1) + build_ods_cell(arm, row_span=3))
        rows += [build_ods_cell(0) + "<table:covered-table-cell/>"] * 2
    table = "".join(f"<table:table-row>{row}</table:table-row>" for row in rows)
    namespaces = " ".join(
        f'xmlns:{prefix}="urn:oasis:names:tc:opendocument:xmlns:{prefix}:1.0"'
        for prefix in ("office", "table", "text")
    )
    with zipfile.ZipFile(tmp_path / name, "w") as archive:
        archive.writestr("mimetype", "application/vnd.oasis.opendocument.spreadsheet")
        archive.writestr("META-INF/manifest.xml", "<manifest/>")
        archive.writestr(
            "content.xml",
            f"<office:document-content {namespaces}><office:body><office:spreadsheet>"
            f'<table:table table:name="Log">{table}</table:table>'
            "</office:spreadsheet></office:body></office:document-content>",
        )
    assert list(bs.analyze(tmp_path / name).arms.n) == [3, 3]


@pytest.mark.parametrize("hidden_rows", [[HEADER, *build_rows()], build_rows()], ids=["header", "no header"])
def test_hidden_sheet_with_rows_is_named_in_missing_check(write_workbook, hidden_rows):
    path = write_workbook([HEADER, *build_rows()], hidden_rows=hidden_rows)
    assert "hidden sheet 'April'" in get_check(analyze_totals(path), "missing").detail


def test_hidden_sheet_of_notes_is_not_reported(write_workbook):
    path = write_workbook([HEADER, *build_rows()], hidden_rows=[["Exported on Monday"]])
    assert get_check(analyze_totals(path), "missing").status == "pass"


def test_workbook_with_only_hidden_data_names_the_sheet(write_workbook):
    with pytest.raises(bs.InputError, match="only on the hidden sheets 'April'"):
        analyze_totals(write_workbook([], hidden_rows=[HEADER, *build_rows()]))


def test_date_cells_are_read_as_dates(write_workbook):
    rows = build_rows()
    rows[3][1] = datetime.datetime(2026, 3, 4, 14, 30)
    times = analyze_totals(write_workbook([HEADER, *rows])).traffic.time
    assert times.min().date() == DATES[0]


def test_typed_numbers_are_not_parsed_again(write_workbook):
    rows = [["arm", "reward", "a\nnote"], ["A", 1.234, "a\r\nb"], ["A", 2.0], ["B", "2,5"], ["B", 0]]
    assert list(bs.analyze(write_workbook(rows)).arms["mean"]) == pytest.approx([1.617, 1.25])


@pytest.mark.parametrize(
    ("last_row", "message"), [(["B", "#DIV/0!"], "not a number"), (["#REF!", 1], "spreadsheet's error")]
)
def test_error_cell_is_rejected(write_workbook, last_row, message):
    path = write_workbook([["Title"], ["arm", "reward"], ["A", 1], ["B", 0], last_row])
    with pytest.raises(bs.InputError, match=rf"row 3 \(line 5\).*{message}"):
        bs.analyze(path, missing="zero")


def test_hidden_sheet_is_not_read(write_workbook):
    path = write_workbook([HEADER, *build_rows("AB")], hidden_rows=[HEADER, *build_rows("CDEF")])
    assert list(analyze_totals(path).arms.arm) == ["A", "B"]
