"""The built-in cases against live R. These tests fail, and never skip, if R is missing."""

import subprocess
import sys

import numpy as np
import pytest

import banditstats as bs
from banditstats.cli import main
from banditstats.parity.bridge import RSession, get_reference_directory
from banditstats.parity.case import evaluate_case
from banditstats.parity.cases.catalog import list_all_cases
from banditstats.parity.cases.strategies import EXAMPLE_STRATEGIES, list_strategy_cases
from banditstats.parity.r_source import R_FUNCTION_NAMES
from banditstats.strategies import catalog
from banditstats.strategies.contextual import RegressionStrategy

pytestmark = [pytest.mark.r, pytest.mark.slow]

# The models of contextual strategies are compared with solve and glm instead.
REFERENCE_TYPES = [
    definition_type
    for definition_type in (*catalog.STRATEGIES.values(), *catalog.SCHEDULES.values())
    if not issubclass(definition_type, RegressionStrategy)
]


@pytest.fixture(scope="module")
def session():
    return RSession.from_reference()


def build_case_parameter(case):
    """Each strategy compiles a further kernel for its case in distribution, which takes seconds."""
    is_exhaustive = case.group == "In distribution" and case.title not in ("UCB1", "Thompson")
    marks = [pytest.mark.exhaustive] if is_exhaustive else []
    return pytest.param(case, id=f"{case.group}: {case.title}", marks=marks)


@pytest.mark.parametrize("case", [build_case_parameter(case) for case in list_all_cases()])
def test_case_passes(session, case):
    result = evaluate_case(case, case.measure(session))
    assert result.passed, result


@pytest.mark.parametrize("definition_type", REFERENCE_TYPES)
def test_strategy_or_schedule_has_an_example(definition_type):
    parameter_values = [value for strategy in EXAMPLE_STRATEGIES for value in strategy.parameters.values()]
    assert definition_type in map(type, [*EXAMPLE_STRATEGIES, *parameter_values])


@pytest.mark.parametrize("definition_type", REFERENCE_TYPES)
def test_strategy_or_schedule_has_an_r_function(session, definition_type):
    assert R_FUNCTION_NAMES[definition_type] in session.evaluate_strings("ls(parent.env(environment()))")


@pytest.mark.parametrize("group", ["Step by step", "Generated states"])
def test_off_by_one_error_in_the_reference_fails(tmp_path, group):
    source = (get_reference_directory() / "strategies.R").read_text()
    mutated_path = tmp_path / "mutated.R"
    mutated_path.write_text(source.replace("c * sqrt(log(max(t, 1)) /", "c * sqrt(log(t + 1) /"))
    mutated_session = RSession(mutated_path, get_reference_directory() / "simulate.R")
    [case] = [case for case in list_strategy_cases(bs.UCB1()) if case.group == group]
    assert not evaluate_case(case, case.measure(mutated_session)).passed


def test_epsilon_greedy_matches_the_published_snippet(shared):
    expected = RSession(shared / "r_snippets" / "epsilon_greedy.R").evaluate_numeric("p")
    actual = bs.EpsilonGreedy(0.2).probabilities([0.1, 0.4, 0.3, 0], np.ones(4))
    np.testing.assert_allclose(actual, expected, rtol=1e-15)


def test_ucb1_matches_the_published_snippet(shared):
    snippet = RSession(shared / "r_snippets" / "ucb.R")
    actual = bs.UCB1().scores(snippet.evaluate_numeric("Q"), snippet.evaluate_numeric("N"))
    np.testing.assert_allclose(actual, snippet.evaluate_numeric("ucb"), rtol=1e-15)


def test_regret_matches_the_published_snippet(shared):
    snippet = RSession(shared / "r_snippets" / "regret.R")
    rates = snippet.evaluate_numeric("taux")
    epsilon, horizon = snippet.evaluate_numeric("c(eps, n)")
    strategy = bs.EpsilonGreedy(epsilon)
    study = bs.simulate(bs.Bernoulli(rates), strategy, horizon=horizon, repetitions=1, rng=1)
    oracle_reward = study.summary.reward[0] + study.summary.realised_regret[0]
    actual = [*strategy.probabilities(rates, np.ones(3)), study.growth.theory_slope[0], oracle_reward]
    expected = snippet.evaluate_numeric("c(p, regret_par_visiteur, omniscient)")
    np.testing.assert_allclose(actual, expected, rtol=1e-14)


def test_result_states_the_basis_of_each_case():
    result = bs.check_parity(strategy=bs.LinUCB())
    assert list(result.cases.basis) == ["transcribed", "independent"]
    assert "1 is independent" in result.headline
    assert "independent: glm" in " ".join(str(result).split())


@pytest.fixture(scope="module")
def report_html(tmp_path_factory):
    directory = tmp_path_factory.mktemp("reports")
    html_path = directory / "parity.html"
    exit_status = main(
        ["parity", "--strategy", "ucb1", "--out", str(html_path), "--out", str(directory / "parity.pdf")]
    )
    assert exit_status == 0
    return html_path.read_text()


@pytest.mark.parametrize(
    "text", ["Step by step", "Tolerance", "R 4.", "<figure>", "banditstats parity --strategy"]
)
def test_report_contains_expected_text(report_html, text):
    assert text in report_html


@pytest.mark.usefixtures("session")
def test_child_process_loads_its_libraries_after_r_has_started():
    assert subprocess.run([sys.executable, "-c", "import ssl"]).returncode == 0
