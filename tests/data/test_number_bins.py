"""Quantile bins of numeric label columns."""

from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
import pytest

from banditstats.data.loader import open_log
from banditstats.data.number_bins import fit_number_bins
from banditstats.data.options import LogOptions
from banditstats.data.schema.fields import Field

FIELD = Field("amount", alias="amount_label")


def build_frame(values: Any) -> pd.DataFrame:
    indices = np.arange(len(values))
    return pd.DataFrame({"arm": np.array(["A", "B"])[indices % 2], "reward": indices % 3, "amount": values})


def count_bins(source: Any, **options: Any) -> dict[str | None, float] | None:
    """Return the trials of each of four bins in order, and then those of any other labels."""
    log_options = LogOptions(arm="arm", rewards=("reward",), **{"count": False, **options})
    with open_log(source, log_options, lambda _: None) as opened:
        log = opened.relation.with_extra_fields([FIELD])
        bins = fit_number_bins(log, FIELD, bin_count=4, max_values=10)
        if bins is None:
            return None
        binned = log.with_transform(lambda relation: bins.add_column(relation, "bin"))
        columns = binned.aggregate({"bin": "bin"}, {"size": "sum(trials)"})
    return dict.fromkeys(bins.labels, 0.0) | dict(zip(columns["bin"], columns["size"], strict=True))


def test_integer_bins_are_labeled_with_inclusive_ranges() -> None:
    counts = count_bins(build_frame(np.tile(np.arange(-20, 60), 5)))
    assert counts is not None
    assert list(counts.items()) == [
        ("−20 to −1", 100),
        ("0 to 19", 100),
        ("20 to 39", 100),
        ("40 to 59", 100),
    ]


def test_fractional_bins_have_round_edges_and_match_pandas() -> None:
    values = np.random.default_rng(0).uniform(0, 40, 20_000)
    counts = count_bins(build_frame(values))
    assert counts is not None
    assert list(counts) == ["< 10", "10 to < 20", "20 to < 30", "≥ 30"]
    assert list(counts.values()) == pd.cut(values, [0, 10, 20, 30, 40], right=False).value_counts().tolist()


def test_tied_value_gets_one_bin_and_other_values_share_the_rest() -> None:
    counts = count_bins(build_frame(np.concatenate([np.zeros(700), np.arange(300) + 0.5])))
    assert counts is not None
    assert counts.pop("0") == 700
    assert list(counts.values()) == pytest.approx([100, 100, 100], abs=15)


@pytest.mark.parametrize("values", [np.arange(100) % 10, [f"store {index}" for index in range(100)]])
def test_few_numbers_and_text_are_not_binned(values: Any) -> None:
    assert count_bins(build_frame(values)) is None


def test_localized_text_is_binned_and_other_labels_are_kept(tmp_path: Path) -> None:
    values = [f"{index},25 €" for index in range(400)] + ["unknown", "inf", ""]
    build_frame(values).to_csv(tmp_path / "log.csv", sep=";", index=False)
    bins = dict.fromkeys(["< 100", "100 to < 200", "200 to < 300", "≥ 300"], 100)
    assert count_bins(tmp_path / "log.csv") == bins | {"unknown": 1, "inf": 1, None: 1}


def test_totals_are_binned_by_trials() -> None:
    frame = build_frame(np.arange(40)).assign(n=[300] * 10 + [100] * 30)
    assert count_bins(frame, count="n") == {
        "0 to 4": 1500,
        "5 to 9": 1500,
        "10 to 24": 1500,
        "25 to 39": 1500,
    }


@pytest.mark.slow
def test_ibis_table_gets_the_bins_of_its_frame() -> None:
    ibis = pytest.importorskip("ibis")
    frame = build_frame(np.random.default_rng(1).lognormal(size=500))
    assert count_bins(ibis.duckdb.connect().create_table("log", frame)) == count_bins(frame)
