"""Time zones, periods and step numbers in the time column."""

import numpy as np
import pandas as pd
import pytest

import banditstats as bs
from banditstats.data.schema.sample import SAMPLE_ROWS


def get_first_time(times, column="time", **options):
    log = pd.DataFrame({column: np.repeat(times, 4)})
    log["arm"] = np.resize(["A", "B"], len(log))
    log["reward"] = np.resize([0, 0, 1, 1], len(log))
    return bs.analyze(log, time=column, **options).traffic.time.min()


@pytest.mark.parametrize(
    "time",
    [
        "2026-07-14 10:00:00 BST",
        "2026-07-14 10:00 cst",
        "2026-07-14T10:00:00.250 AST",
        "Jul 14, 2026 10:00 AM EST",
    ],
)
def test_time_zone_abbreviation_is_rejected(time):
    with pytest.raises(bs.InputError, match=r"row 1.*time zone.*offset"):
        get_first_time([time])


def test_time_zone_abbreviation_outside_sample_is_rejected(analyse):
    rows = "2026-07-14 10:00:00,A,0\n2026-07-14 10:00:00,B,1\n" * SAMPLE_ROWS
    with pytest.raises(bs.InputError, match=r"row 10,001.*time zone"):
        analyse(f"time,arm,reward\n{rows}2026-07-14 11:00:00 BST,A,1\n")


@pytest.mark.parametrize(
    "clock",
    [
        "09:00:00 UTC",
        "09:00:00 GMT",
        "09:00:00Z",
        "9:00 AM UTC",
        "10:00:00+01:00",
        "10:00:00 GMT+1",
        "10:00:00 +0100 BST",
        "10:00:00 Europe/London",
    ],
)
def test_unambiguous_time_zone_is_applied(clock):
    assert get_first_time([f"2026-07-14 {clock}", f"2026-07-15 {clock}"]) == pd.Timestamp("2026-07-14 09:00")


@pytest.mark.parametrize(
    ("times", "expected"),
    [
        (["2026Q1", "2025Q4"], "2025-10-01"),
        (["Q1 2026", "Q3 2025"], "2025-07-01"),
        (["2026-W02", "2026-W01"], "2025-12-29"),
        (["2026-W02-1", "2026-W01-4"], "2026-01-01"),
        (["2026-04", "2026-03"], "2026-03-01"),
        (["Apr 2026", "March 2026"], "2026-03-01"),
        (["01/2026", "12/2025"], "2025-12-01"),
    ],
)
def test_period_is_parsed_as_its_first_day(times, expected):
    assert get_first_time(times) == pd.Timestamp(expected)


@pytest.mark.parametrize("column", ["step", "date"])
def test_numbers_in_excel_date_range_are_steps(column):
    assert get_first_time([40_000, 43_999], column) == 40_000


def test_workbook_date_cells_are_dates(tmp_path):
    times = pd.to_datetime(["2026-01-05", "2026-01-06"]).repeat(2)
    log = pd.DataFrame({"date": times, "arm": ["A", "B"] * 2, "reward": [0, 1, 1, 0]})
    log.to_excel(tmp_path / "log.xlsx", index=False)
    assert bs.analyze(tmp_path / "log.xlsx").traffic.time.min() == times[0]
