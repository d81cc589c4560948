"""The screen on logs that are longer than its sample, from each kind of source."""

import logging
from concurrent.futures import ThreadPoolExecutor

import ibis
import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

from tests.analysis.screening.screen_helpers import (
    ARMS,
    classify_columns,
    screen_experiments,
    screen_log,
    simulate_clustered_log,
    simulate_confounded_log,
    simulate_ramp_log,
    summarize_findings,
)

pytestmark = pytest.mark.slow


def simulate_long_log():
    """Return a log sorted by arm, with a confounder that explains 0.4% of the arm and two other columns."""
    log = simulate_confounded_log(60_000, allocation=0.53).sort_values("arm", kind="stable")
    rng = np.random.default_rng(1)
    return log.assign(noise=rng.normal(size=len(log)), request=rng.permutation(len(log)) + 10**18)


@pytest.mark.parametrize("source_type", ["frame", "csv", "parquet", "ibis", "executor"])
def test_weak_confounder_is_found_in_a_sorted_log(source_type, tmp_path):
    log = simulate_long_log()
    source = tmp_path / f"log.{source_type}"
    if source_type == "csv":
        log.to_csv(source, index=False)
    elif source_type == "parquet":
        log.to_parquet(source, index=False)
    elif source_type == "executor":
        source = [tmp_path / f"part_{index}.parquet" for index in range(2)]
        for index, path in enumerate(source):
            log[index::2].to_parquet(path, index=False)
    else:
        source = log if source_type == "frame" else ibis.duckdb.connect().create_table("log", log)
    with ThreadPoolExecutor(1) as executor:
        screening = screen_log(
            source, reward="reward", executor=executor if source_type == "executor" else None
        )
    expected = {"kind": "StratumSuspect", "noise": "independent", "request": "unique_id"}
    assert summarize_findings(screening) == expected
    correlation = (log.kind == "paid").corr(log.arm == "B")
    assert screening.suspects[0].explained_variance == pytest.approx(correlation**2, abs=1e-4)


def test_long_parquet_file_is_sampled_to_its_end(tmp_path):
    log = simulate_confounded_log(1_000_000, values=(0, 1))
    log.loc[:100_000, "kind"] = 0
    log.to_parquet(tmp_path / "log.parquet", index=False)
    assert classify_columns(tmp_path / "log.parquet", reward="reward") == {"kind": "StratumSuspect"}


def test_id_that_is_unique_in_the_sample_is_a_cluster():
    log = simulate_clustered_log(cluster_count=60_000, cluster_size=2, cluster_sd=10)
    [suspect] = screen_log(log, reward="reward").suspects
    assert suspect.value_count == pytest.approx(60_000, rel=0.02)


def test_cluster_above_units_is_found_on_all_rows():
    log = simulate_clustered_log(cluster_size=1_500, cluster_sd=1.5)
    log["user_id"] = np.arange(len(log)) // 3
    assert classify_columns(log, reward="reward") == {"shop": "ClusterSuspect"}


def test_mild_ramp_is_found_in_the_row_order():
    assert classify_columns(simulate_ramp_log(100_000, start=0.47)) == {"(order)": "RowOrderSuspect"}


def test_independent_column_costs_no_further_scan(caplog):
    log = simulate_confounded_log(30_000, allocation=0.5)
    with caplog.at_level(logging.INFO, "banditstats"):
        classify_columns(log.assign(kind=np.roll(log.kind, 1)))
        assert "spare columns" not in caplog.text
        classify_columns(log)  # it predicts the reward
        assert "spare columns ['kind']" in caplog.text


def test_each_experiment_of_a_portfolio_is_screened():
    allocations = {f"test {index}": 0.8 if index == 17 else 0.5 for index in range(60)}
    logs = [
        simulate_confounded_log(500, allocation, seed=seed).assign(test=name)
        for seed, (name, allocation) in enumerate(allocations.items())
    ]
    screenings = screen_experiments(pd.concat(logs), experiment="test")
    assert [name for name in allocations if screenings[name].suspects] == ["test 17"]


def test_long_table_of_totals_is_summed():
    rng = np.random.default_rng(0)
    day, kind, arm = np.indices((5_500, 2, 2)).reshape(3, -1)
    visitors = rng.poisson(np.where(kind == arm, 40, 10)) + 1
    conversions = rng.binomial(visitors, 0.1 + 0.15 * kind)
    totals = pd.DataFrame({"time": day, "arm": ARMS[arm], "kind": np.array(["p", "q"])[kind]})
    totals = totals.assign(visitors=visitors, conversions=conversions, cost=1.5 * visitors)
    findings = classify_columns(totals, reward="conversions", count="visitors")
    assert findings == {"kind": "StratumSuspect", "cost": "further_total"}


@pytest.mark.parametrize("is_remote", [False, True])
def test_columns_of_the_assignments_survive_the_event_join(is_remote):
    log = simulate_clustered_log().assign(user_id=range(4_000), shop=lambda log: log.shop + 10**18, note="x")
    assignments = log.drop(columns="reward")
    events = log[["user_id", "reward"]].assign(page="home")
    if is_remote:
        connection = ibis.duckdb.connect()
        assignments = connection.create_table("assignments", assignments)
        events = connection.create_table("events", events)
    findings = classify_columns(assignments, events=events, reward="reward", ignore="page")
    assert findings == {"shop": "ClusterSuspect", "note": "constant"}


def test_undecodable_column_is_isolated(tmp_path):
    log = simulate_confounded_log(30_000)
    texts = pa.array([b"ok"] * 29_000 + [b"\xff"] * 1_000).view(pa.string())
    pq.write_table(
        pa.table(log).append_column("note", texts), tmp_path / "log.parquet", row_group_size=10_000
    )
    assert classify_columns(tmp_path / "log.parquet") == {"kind": "StratumSuspect", "note": "unreadable"}


def test_row_order_survives_the_event_join():
    log = simulate_ramp_log(30_000).assign(user_id=np.random.default_rng(1).permutation(30_000))
    events = log.loc[log.reward == 1, ["user_id", "reward"]]
    findings = classify_columns(log.drop(columns="reward"), events=events, reward="reward")
    assert findings == {"(order)": "RowOrderSuspect"}


def test_some_of_many_blocks_are_summed():
    log = simulate_confounded_log(30_000).assign(site=[f"s{index // 10}" for index in range(30_000)])
    assert classify_columns(log, reward="reward", strata="site") == {"kind": "StratumSuspect"}
