"""The classification of growth, crossings, and forecasts of what a longer study would show."""

import re

import numpy as np
import pandas as pd
import pytest
from matplotlib.figure import Figure

import banditstats as bs
from banditstats import plots
from banditstats.reporting.registry import build_layout
from banditstats.simulation import theory
from banditstats.simulation.crossings import find_crossings
from banditstats.simulation.outlook import estimate_requirement
from banditstats.stats.growth import classify_growth, compute_window_edges
from tests.helpers import CLICK_RATES

DISTANT_ARMS = bs.Bernoulli([0.1, 0.2, 0.3])
STRATEGIES = {"fixed": bs.EpsilonGreedy(0.1), "ucb": bs.UCB1()}
KNOWN_CURVES = [
    pytest.param(lambda steps: steps, "linear", 1, id="linear"),
    pytest.param(np.log, "logarithmic", 0, id="log"),
    pytest.param(np.sqrt, "power", 0.5, id="sqrt"),
    pytest.param(lambda steps: steps**0.88, "undetermined", 0.88, id="between classes"),
]


def classify_noisy_curve(curve, *, gap=0.5, repetition_count=400):
    horizon = 64_000
    mean_increments = np.diff(curve(compute_window_edges(horizon).astype(float)))
    increments = mean_increments[:, None] * np.random.default_rng(0).gamma(20, 1 / 20, (5, 400))
    regret = np.vstack([np.zeros(400), increments.cumsum(0)])[:, :repetition_count]
    return classify_growth(regret, horizon=horizon, gap=gap, stuck_proportion=0, alpha=0.05)


def simulate_rivals(horizon, **options):
    return bs.simulate(DISTANT_ARMS, STRATEGIES, horizon=horizon, rng=1, **options)


@pytest.fixture(scope="module")
def short_study():
    return simulate_rivals(2_000)


@pytest.mark.parametrize(("curve", "expected_verdict", "expected_exponent"), KNOWN_CURVES)
def test_known_curve_is_classified(curve, expected_verdict, expected_exponent):
    growth = classify_noisy_curve(curve)
    assert growth.verdict == expected_verdict
    assert growth.exponent.estimate == pytest.approx(expected_exponent, abs=0.04)


@pytest.mark.parametrize("curve", [pytest.param(case.values[0], id=case.id) for case in KNOWN_CURVES])
@pytest.mark.parametrize("options", [{"gap": 0.001}, {"repetition_count": 29}], ids=str)
def test_unresolved_gap_or_few_repetitions_give_no_verdict(curve, options):
    assert classify_noisy_curve(curve, **options).verdict == "undetermined"


@pytest.mark.slow
def test_deterministic_rewards_without_late_regret_are_bounded():
    study = bs.simulate(bs.Bernoulli([0, 1]), bs.Greedy(), horizon=2_000, rng=1)
    assert study.summary.growth[0] == "bounded"


@pytest.mark.parametrize(("margin", "expected"), [(1, [("constant", "linear", 25)]), (30, []), (np.nan, [])])
def test_crossing_requires_disjoint_bands_on_both_sides(margin, expected):
    steps = np.arange(10, 101, 10)
    linear = pd.DataFrame({"strategy": "linear", "step": steps, "regret": steps})
    curves = pd.concat([linear, linear.assign(strategy="constant", regret=25)])
    assert find_crossings(curves.assign(low=curves.regret - margin, high=curves.regret + margin)) == expected


@pytest.mark.slow
@pytest.mark.parametrize(
    ("horizon", "repetitions", "annotation_count", "legend_note"),
    [
        (40_000, 64, 1, "logarithmic regret"),
        (40_000, 1, 0, "logarithmic in theory"),
        (3_000, 64, 0, "logarithmic in theory"),
    ],
)
@pytest.mark.parametrize("log_time", [False, True])
def test_only_significant_crossing_is_annotated(
    horizon, repetitions, annotation_count, legend_note, log_time
):
    study = simulate_rivals(horizon, repetitions=repetitions)
    ax = plots.regret_curves(study, log_time=log_time, ax=Figure().add_subplot())
    assert len(ax.texts) == annotation_count
    assert ax.get_legend().get_texts()[1].get_text() == f"ucb\n{legend_note}"


@pytest.mark.slow
@pytest.mark.parametrize("environment", [DISTANT_ARMS, CLICK_RATES])
def test_ucb1_approximation_matches_simulated_regret(environment):
    curve = bs.simulate(environment, bs.UCB1(), horizon=50_000, rng=1).curves.query("step >= 1000")
    approximation = theory.approximate_regret(bs.UCB1(), environment, curve.step.to_numpy())
    np.testing.assert_allclose(approximation, curve.regret, rtol=0.1)


@pytest.mark.slow
def test_predicted_crossing_matches_longer_study(short_study):
    [crossing] = find_crossings(simulate_rivals(60_000).curves)
    assert short_study.predicted_crossing == ("ucb", "fixed", pytest.approx(crossing.step, rel=0.25))


@pytest.mark.slow
@pytest.mark.parametrize(("divisor", "expected_verdict"), [(4, "undetermined"), (1, "logarithmic")])
def test_forecast_horizon_gives_verdict(short_study, divisor, expected_verdict):
    horizon = round(estimate_requirement(short_study.estimators["ucb"]).steps) // divisor
    assert simulate_rivals(horizon).summary.growth[1] == expected_verdict


@pytest.mark.slow
@pytest.mark.parametrize(
    "render",
    [str, bs.Study._repr_html_, lambda study: str(build_layout(study).blocks)],
    ids=["terminal", "notebook", "report"],
)
def test_short_study_states_theory_and_remedy(short_study, render):
    text = " ".join(render(short_study).split())
    assert "linear for fixed, and logarithmic for ucb" in text
    assert "in theory overtakes it near step" in text
    assert "regret_growth" in text


@pytest.mark.slow
@pytest.mark.parametrize(("factor", "is_too_short"), [(0.99, True), (1.01, False)])
def test_minimum_horizon_matches_growth_rule(factor, is_too_short):
    min_horizon = estimate_requirement(simulate_rivals(1_000).estimators["fixed"]).steps
    reason = simulate_rivals(round(min_horizon * factor)).growth.reason[1]
    assert ("too few steps" in reason) == is_too_short


@pytest.mark.slow
class TestAdviceForExternalRuns:
    @pytest.fixture(scope="class")
    @classmethod
    def runs(cls):
        return {"mine": simulate_rivals(1_000, checkpoints=1_000, repetitions=40).regret_of("ucb")}

    def test_without_means_asks_for_them(self, runs):
        assert "means=" in str(bs.study_from_runs(runs))

    def test_with_means_states_required_steps(self, runs):
        assert "steps." in str(bs.study_from_runs(runs, means=DISTANT_ARMS.means))

    @pytest.mark.parametrize("phrase", ["means=", "regret_growth", "theory"])
    def test_with_means_omits_inapplicable_advice(self, runs, phrase):
        assert phrase not in str(bs.study_from_runs(runs, means=DISTANT_ARMS.means))


@pytest.mark.slow
@pytest.mark.parametrize(
    ("environment", "has_fixed_means"), [(bs.RandomBernoulli(3), False), (DISTANT_ARMS, True)]
)
def test_allocation_figure_and_growth_advice_require_fixed_means(environment, has_fixed_means):
    study = bs.simulate(environment, bs.UCB1(), horizon=1_000, rng=1)
    plot_functions = [getattr(block, "plot", None) for block in build_layout(study).blocks]
    assert (plots.allocation in plot_functions) == has_fixed_means
    assert ("regret_growth" in str(study)) == has_fixed_means


def test_wide_exponent_interval_is_reported_with_required_repetitions():
    steps = compute_window_edges(64_000)
    # Heavy-tailed increments, on a curve that is logarithmic in expectation.
    increments = np.random.default_rng(0).lognormal(sigma=2, size=(len(steps), 30)).clip(max=500)
    study = bs.study_from_runs(increments.cumsum(0), steps=steps, means=[0.2, 0.8], transpose=False)
    assert "too uncertain" in study.growth.reason[0]
    assert re.search(r"A verdict takes about [\d,]+ repetitions", " ".join(study.remarks()))
