"""Simulations and analyses on a local Dask cluster."""

import os

import pandas as pd
import pytest
from distributed import Client, LocalCluster

import banditstats as bs
from banditstats.cli import main
from tests.helpers import CLICK_RATES, assert_same_analysis

pytestmark = pytest.mark.slow


@pytest.fixture(scope="module")
def client():
    with (
        LocalCluster(
            n_workers=1, threads_per_worker=1, host="127.0.0.1", dashboard_address="127.0.0.1:0"
        ) as cluster,
        Client(cluster) as client,
    ):
        yield client


@pytest.mark.exhaustive
def test_custom_strategy_gives_the_local_result_after_a_worker_crash(client, tmp_path):
    class PenalisedGreedy(bs.Strategy):
        penalty: float = 0.5

        def score(self, arm, round):
            return arm.mean - self.penalty / (1 + arm.pulls)

    crash_marker = tmp_path / "crashed"
    test_process_id = os.getpid()

    class CrashingBernoulli(bs.Bernoulli):
        def build_phases(self, keys, horizon):
            if os.getpid() != test_process_id and not crash_marker.exists():
                crash_marker.touch()
                os._exit(1)
            return bs.Bernoulli.build_phases(self, keys, horizon)

    options = {"strategies": [PenalisedGreedy(), bs.UCB1()], "horizon": 50_000, "rng": 1}
    remote = bs.simulate(CrashingBernoulli(CLICK_RATES.means), executor=client.get_executor(), **options)
    assert crash_marker.exists()
    pd.testing.assert_frame_equal(remote.runs, bs.simulate(CLICK_RATES, **options).runs, check_exact=True)


@pytest.mark.parametrize(
    ("run_study", "options"),
    [
        (bs.regret_growth, {"max_horizon": 8_000}),
        (bs.sweep, {"horizon": 500, "parameter": "c", "values": [0.1, 1]}),
    ],
    ids=["regret_growth", "sweep"],
)
def test_summary_equals_the_local_one(client, run_study, options):
    local = run_study(CLICK_RATES, bs.UCB1(), rng=1, **options)
    remote = run_study(CLICK_RATES, bs.UCB1(), rng=1, executor=client.get_executor(), **options)
    pd.testing.assert_frame_equal(remote.summary, local.summary)


def test_analysis_of_several_files_equals_the_local_one(client, tmp_path, capsys):
    log = bs.simulate_log(CLICK_RATES, bs.Thompson(0.1), horizon=6_000, rng=1)
    log["user_id"] = log.time % 2_500
    for part_index in range(3):
        log[part_index::3].to_csv(tmp_path / f"part-{part_index}.csv", index=False)
    remote = bs.analyze(tmp_path, executor=client.get_executor())
    assert_same_analysis(remote, bs.analyze(log))
    assert main(["analyze", str(tmp_path), "--scheduler", client.scheduler.address]) == 0
    assert capsys.readouterr().out.strip() == str(remote)


def test_corrected_file_is_read_again(client, tmp_path):
    path = tmp_path / "log.csv"
    valid_rows = "arm,reward\n" + "A,1\nB,0\n" * 9_000
    path.write_text(valid_rows + "B,0,0\n")
    with pytest.raises(bs.InputError, match=r"more (cells|fields)") as caught:
        bs.analyze(path, executor=client.get_executor())
    path.write_text(valid_rows + "B,0\n")
    assert bs.analyze(path, executor=client.get_executor()).arms.n[1] == 9_001
    del caught  # its traceback has kept the failed future alive, which Dask could otherwise have reused
