"""Contextual strategies and the `Contextual` environment in simulations."""

import json

import numpy as np
import pandas as pd
import pytest

import banditstats as bs
from banditstats.cli import main
from tests.context.population import CONTEXTS, ENVIRONMENT, MEANS


@pytest.mark.slow
def test_contextual_strategies_beat_best_single_arm():
    horizon = 4_000
    strategies = [bs.LinUCB(), bs.LinThompson(), bs.LogisticUCB(), bs.LogisticThompson(), bs.Uniform()]
    study = bs.simulate(ENVIRONMENT, strategies, horizon=horizon, repetitions=64, rng=1)
    gaps = MEANS.max(axis=1).to_numpy()[:, None] - MEANS.to_numpy()
    best_single_arm_regret = horizon * gaps.mean(axis=0).min()
    contextual = study.summary.iloc[:-1]
    uniform = study.summary.iloc[-1]
    assert (contextual.regret_high < best_single_arm_regret / 3).all()
    assert abs(uniform.regret - horizon * gaps.mean()) < uniform.regret_high - uniform.regret_low
    assert study.bounds.regret.iloc[-1] == pytest.approx(best_single_arm_regret)
    assert "gains" in study.remarks()[0]
    assert study.summary.identified.isna().all()


@pytest.mark.slow
@pytest.mark.parametrize("compiled", [True, False])
def test_single_lane_run_matches_vectorized_run(compiled):
    options = {"horizon": 150, "rng": 3, "batch": 3, "delay": 5}
    vectorized = bs.simulate(ENVIRONMENT, bs.LinUCB(), repetitions=64, **options)
    single_lane = bs.simulate(ENVIRONMENT, bs.LinUCB(), repetitions=1, compiled=compiled, **options)
    assert single_lane.runs.regret[0] == pytest.approx(vectorized.runs.regret[0])


@pytest.mark.slow
def test_decisions_are_invariant_to_affine_transform_of_feature():
    transformed = bs.Contextual(CONTEXTS.assign(age=CONTEXTS.age * -1e-9 + 3e-7), MEANS)
    original_log = bs.simulate_log(ENVIRONMENT, bs.LinUCB(), horizon=500, rng=1)
    transformed_log = bs.simulate_log(transformed, bs.LinUCB(), horizon=500, rng=1)
    assert list(transformed_log.arm) == list(original_log.arm)


@pytest.mark.slow
def test_custom_linear_strategy_matches_lin_ucb():
    class CustomLinUCB(bs.LinearStrategy):
        def score(self, arm, round):
            if arm.uncertainty == 0 or arm.pulls == 0:
                return arm.untried()
            return arm.mean + 2 * arm.uncertainty

    custom_log = bs.simulate_log(ENVIRONMENT, CustomLinUCB(), horizon=300, rng=1)
    builtin_log = bs.simulate_log(ENVIRONMENT, bs.LinUCB(2), horizon=300, rng=1)
    pd.testing.assert_frame_equal(custom_log, builtin_log)


@pytest.mark.slow
def test_sweep_prefers_moderate_width():
    options = {"horizon": 1_000, "repetitions": 64, "rng": 1}
    assert bs.sweep(ENVIRONMENT, bs.LinUCB(), parameter="width", values=[1, 30], **options).best == 1


@pytest.mark.slow
def test_uniform_regret_growth_is_linear():
    summary = bs.regret_growth(ENVIRONMENT, bs.Uniform(), repetitions=64, rng=1).summary
    assert summary.growth[0] == "linear"
    assert summary.theory[0] == "linear"


@pytest.mark.slow
class TestLabeledFile:
    @pytest.fixture
    def path(self, tmp_path):
        path = tmp_path / "visitors.csv"
        CONTEXTS.assign(best=MEANS.idxmax(axis=1)).to_csv(path, sep=";", decimal=",", index=False)
        return path

    @pytest.fixture
    def expected_regret(self):
        environment = bs.Contextual.from_labels(CONTEXTS, MEANS.idxmax(axis=1))
        return bs.simulate(environment, bs.LinUCB(), horizon=300, repetitions=64, rng=1).summary.regret[0]

    def test_study_file_matches_python_call(self, path, expected_regret):
        study_path = path.with_name("study.toml")
        study_path.write_text(
            'horizon = 300\nrepetitions = 64\nrng = 1\nstrategies = ["LinUCB"]\n'
            'environment = { type = "Contextual", contexts = "visitors.csv", labels = "best" }'
        )
        assert bs.run_study_file(study_path).result.summary.regret[0] == expected_regret

    def test_command_matches_python_call(self, path, expected_regret, capsys):
        environment = f"Contextual({str(path)!r}, labels='best')"
        options = "--strategy linucb --horizon 300 --repetitions 64 --rng 1 --json"
        assert main(["simulate", "--environment", environment, *options.split()]) == 0
        assert json.loads(capsys.readouterr().out)["summary"][0]["regret"] == expected_regret


@pytest.mark.parametrize(
    ("contexts", "means", "message"),
    [
        (np.zeros((2, 100_000)), [[0, 1], [1, 0]], "limit is 256"),
        (
            pd.DataFrame({name: map(str, np.arange(70) * 1j) for name in "abcde"}),  # 70 categories each
            np.zeros((70, 2)),
            "limit is 256",
        ),
        ([[1], [2]], [[0.5, 0.5]], "2 rows of contexts and 1"),
        ([[1], [np.inf]], np.zeros((2, 2)), "finite"),
        ([[1], [2]], [[0, 1], [0, 5]], "'B' in row 2 is 5.*pass sd"),
        ([[1], [2]], [[0, 1], [None, 1]], "'A' in row 2 is missing"),
    ],
)
def test_invalid_tables_are_rejected(contexts, means, message):
    with pytest.raises(bs.InputError, match=message):
        bs.Contextual(contexts, means)


def write_labeled_file(directory, *extra_lines):
    """Return the path of a CSV file with 40 rows of numbers in exponent notation and yes/no labels."""
    lines = [f"{row}.5E-02,{'yes' if row % 2 else 'no'}" for row in range(40)]
    path = directory / "table.csv"
    path.write_text("\n".join(["size,label", *lines, *extra_lines]))
    return path


def test_file_keeps_yes_no_labels_and_parses_exponents(tmp_path):
    environment = bs.Contextual.from_labels(write_labeled_file(tmp_path), "label")
    assert environment.labels == ("no", "yes")
    assert environment.columns["size"][1] == 0.015


def test_unparsable_number_in_file_is_reported_with_its_location(tmp_path):
    with pytest.raises(bs.InputError, match=r"line 42\), column 'size'"):
        bs.Contextual.from_labels(write_labeled_file(tmp_path, "#DIV/0!,no"), "label")
