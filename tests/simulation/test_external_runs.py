"""Runs from another program: as a study, and compared with ours."""

import json
import shlex
import shutil
import subprocess

import numpy as np
import pandas as pd
import pytest
from scipy import stats

import banditstats as bs
from banditstats.cli import main
from banditstats.reporting.registry import build_layout
from tests.simulation.external_data import (
    ARMS,
    GAPS,
    HORIZON,
    RATES,
    REALISED_REGRET,
    REGRET,
    REWARDS,
    build_long_table,
    simulate_epsilon_greedy,
)


@pytest.mark.slow
class TestRoundTrip:
    @pytest.fixture(scope="class")
    @classmethod
    def original(cls):
        strategies = {"greedy": bs.Greedy(), "epsilon": bs.EpsilonGreedy(0.1), "ucb": bs.UCB1(c=0.7)}
        return bs.simulate(bs.Bernoulli(RATES), strategies, horizon=20_000, repetitions=300, rng=1)

    def reimport_runs(self, study, **options):
        runs = {label: study.regret_of(label) for label in study.summary.strategy}
        return bs.study_from_runs(runs, steps=study.steps, **options)

    def test_means_give_same_tables(self, original):
        imported = self.reimport_runs(original, means=RATES)
        pd.testing.assert_frame_equal(imported.summary, original.summary[imported.summary.columns])
        pd.testing.assert_frame_equal(imported.curves, original.curves)
        assert list(imported.growth.reason) == list(original.growth.reason)
        assert list(imported.summary.growth)[:2] == ["linear", "linear"]

    @pytest.mark.parametrize("label", ["greedy", "epsilon", "ucb"])
    def test_stuck_runs_are_recognized_from_regret(self, original: bs.Study, label):
        imported: bs.Study = self.reimport_runs(original, means=RATES)
        assert (
            imported.strategy_runs[label].stuck_proportion == original.strategy_runs[label].stuck_proportion
        )

    def test_without_means_only_stuck_strategy_gets_verdict(self, original):
        imported = self.reimport_runs(original)
        assert list(imported.summary.growth) == ["linear", "undetermined", "undetermined"]
        assert "means" in imported.growth.reason[1]

    def test_unknown_columns_are_omitted(self, original):
        imported = self.reimport_runs(original)
        assert "Reward" not in str(imported)
        assert "Locked" not in str(imported)
        assert "theory" not in imported.growth


def classify_logarithmic_runs(checkpoint_interval):
    steps = np.arange(checkpoint_interval, 10_001, checkpoint_interval)
    regret = np.log(steps)[:, None] * np.linspace(1, 1.1, 40)
    return bs.study_from_runs(regret, steps=steps, means=RATES).growth.iloc[0]


def test_dense_checkpoints_are_interpolated_to_window_edges():
    verdict = classify_logarithmic_runs(100)
    assert verdict.growth == "logarithmic"
    assert abs(verdict.exponent) < 0.01


def test_sparse_checkpoints_give_no_verdict():
    verdict = classify_logarithmic_runs(1_000)
    assert verdict.growth == "undetermined"
    assert "312" in verdict.reason


@pytest.mark.parametrize(
    ("runs", "options"),
    [
        (REGRET, {}),
        (REGRET.T, {"transpose": True}),
        (GAPS[ARMS], {"cumulative": False}),
        (pd.DataFrame(REGRET).add_prefix("run_").assign(step=range(1, 201)), {}),
        (pd.DataFrame(REGRET[9::10], index=range(10, 201, 10)), {}),
        (np.vstack([np.zeros_like(REGRET[0]), REGRET[9::10]]), {"steps": range(0, 201, 10)}),
        (build_long_table(regret=REGRET), {}),
        (build_long_table(first_step=0, cum_regret=REGRET, regret=GAPS[ARMS]), {}),
        (build_long_table(arm=ARMS + 1), {"means": RATES}),
        (
            build_long_table(first_step=0, action=ARMS, reward=REWARDS, regret=REALISED_REGRET),
            {"means": RATES},
        ),
        (build_long_table(arm=np.array(["x", "y", "z"])[ARMS]), {"means": {"z": 0.8, "x": 0.2, "y": 0.5}}),
    ],
)
def test_every_layout_gives_same_regret(runs, options):
    study = bs.study_from_runs(runs, **options)
    assert study.horizon == HORIZON
    np.testing.assert_allclose(np.sort(study.runs.regret), np.sort(REGRET[-1]))
    assert study.curves.set_index("step").regret[100] == pytest.approx(REGRET[99].mean())


@pytest.mark.parametrize(
    ("runs", "options", "message"),
    [
        (REGRET.T, {}, "transpose=True"),
        (REALISED_REGRET.T, {}, "transpose=True"),
        (GAPS[ARMS], {}, "cumulative=False"),
        (REALISED_REGRET, {}, "cumulative=True"),
        (REGRET[9::10], {"means": RATES}, "checkpoints"),
        (np.where(REGRET > 9, np.nan, REGRET), {}, "a missing value"),
        ([[1, 2], [3]], {}, "length"),
        (pd.DataFrame({"t": [1, 2], "ucb": [1, 2], "greedy": [2, 3]}), {}, "not numbered"),
        (build_long_table(regret=REGRET)[1:], {}, "lacks step"),
        (build_long_table(regret=REGRET).drop(columns="sim"), {}, "twice"),
        (build_long_table(arm=ARMS), {}, "means"),
        (build_long_table(arm=ARMS.clip(1)), {"means": RATES}, "from 0 or from 1"),
        (build_long_table(arm=ARMS, regret=REGRET), {"means": RATES[::-1]}, "their order"),
        ({"a": REGRET, "b": REGRET[:100]}, {}, "has step 200"),
    ],
)
def test_ambiguous_or_inconsistent_runs_are_rejected(runs, options, message):
    with pytest.raises(bs.InputError, match=message):
        bs.study_from_runs(runs, **options)


def test_arms_and_rewards_give_reward_and_allocation_columns():
    study = bs.study_from_runs(build_long_table(arm=ARMS, reward=REWARDS), means=RATES)
    summary = study.summary.iloc[0]
    np.testing.assert_allclose(summary.reward, REWARDS.sum(0).mean())
    np.testing.assert_allclose(summary.best_share, (ARMS == 2).mean())
    np.testing.assert_allclose(summary.realised_regret, REALISED_REGRET[-1].mean())
    np.testing.assert_allclose(study.allocation.share[-3:], np.bincount(ARMS.ravel()) / ARMS.size)


def test_comparison_matches_welch_interval():
    samples = np.random.default_rng(0).normal(50, 3, (2, 400))
    first = samples[0]
    second = samples[1, :150]
    study = bs.study_from_runs({"first": first[None], "second": second[None]}, transpose=False)
    comparison = study.comparisons.iloc[0]
    welch = stats.ttest_ind(first, second, equal_var=False).confidence_interval()
    assert comparison.high - comparison.low == pytest.approx(welch.high - welch.low, rel=0.1)
    assert comparison.lower_share == pytest.approx((first[:, None] < second).mean())


def test_repetitions_are_not_paired():
    comparison = bs.study_from_runs({"a": REGRET, "b": REGRET + 0.01}).comparisons.iloc[0]
    assert comparison.low < 0 < comparison.high


@pytest.mark.r
@pytest.mark.skipif(not shutil.which("Rscript"), reason="needs R")
class TestFilesFromR:
    SCRIPT = """
    regret <- outer(1:4, 1:3) / 2
    rownames(regret) <- c(10, 100, 1000, 1e5)
    write.csv(regret, "comma.csv")
    write.csv2(regret, "semicolon.csv")
    write.table(regret, "space.txt")
    saveRDS(regret, "matrix.rds")
    saveRDS(data.frame(regret, row.names = as.integer(rownames(regret))), "frame.rds")

    strategies <- list(ucb = regret, eps = 2 * regret)
    saveRDS(strategies, "list.rds")
    saveRDS(simplify2array(strategies), "array.rds")
    save(strategies, regret, file = "workspace.RData")
    """

    @pytest.fixture(scope="class")
    @classmethod
    def directory(cls, tmp_path_factory):
        directory = tmp_path_factory.mktemp("runs")
        subprocess.run(["Rscript", "-e", cls.SCRIPT], cwd=directory, check=True)
        return directory

    @pytest.mark.parametrize("name", ["comma.csv", "semicolon.csv", "space.txt", "matrix.rds", "frame.rds"])
    def test_row_names_are_steps(self, directory, name):
        curves = bs.study_from_runs(directory / name).curves
        assert list(curves.step) == [10, 100, 1000, 100_000]
        assert list(curves.regret) == [1, 2, 3, 4]

    @pytest.mark.parametrize(
        ("name", "table"), [("list.rds", None), ("array.rds", None), ("workspace.RData", "strategies")]
    )
    def test_named_matrices_are_strategies(self, directory, name, table):
        summary = bs.study_from_runs(directory / name, table=table).summary
        assert summary.set_index("strategy").regret.to_dict() == {"ucb": 4, "eps": 8}

    def test_workspace_with_several_objects_requires_table(self, directory, capsys):
        assert main(["runs", str(directory / "workspace.RData")]) == 2
        assert "--table strategies" in capsys.readouterr().err


@pytest.mark.slow
def test_report_command_reproduces_study(tmp_path, capsys):
    path = tmp_path / "runs.csv"
    build_long_table(arm=ARMS, reward=REWARDS).to_csv(path)
    study = bs.study_from_runs(path, means=RATES)
    _, *arguments = shlex.split(build_layout(study).blocks[-2].text)
    assert main([*arguments, "--json"]) == 0
    assert json.loads(capsys.readouterr().out)["summary"] == study.to_dict()["summary"]


@pytest.mark.slow
def test_bare_matrix_has_report(tmp_path):
    assert "Runs" in bs.write_report(bs.study_from_runs(REGRET), tmp_path / "bare.html").read_text()


@pytest.mark.slow
class TestParity:
    def check_runs(self, runs, **options):
        return bs.check_parity(runs=runs, strategy=bs.EpsilonGreedy(0.1), arms=RATES, **options)

    def simulate_regret(self, seed, **options):
        return GAPS[simulate_epsilon_greedy(seed, **options).arms].cumsum(0)

    def test_correct_runs_pass(self):
        result = self.check_runs(REGRET)
        assert result.passed
        assert "would be caught" in str(result)

    def test_correct_realised_regret_passes(self):
        assert self.check_runs(REALISED_REGRET, cumulative=True).passed

    def test_runs_without_exploration_fail(self):
        assert not self.check_runs(self.simulate_regret(1, epsilon=0), ties="random").passed

    def test_wrong_tie_rule_fails(self):
        assert not self.check_runs(self.simulate_regret(2, ties="first"), ties="random").passed

    def test_tie_rule_is_inferred(self):
        result = self.check_runs(self.simulate_regret(2, ties="first"))
        assert result.passed
        assert "ties=first" in str(result)
