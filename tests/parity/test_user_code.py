"""The results and messages for a user's R code. test_corpus.py has the verdicts on many coding styles."""

import pytest

import banditstats as bs
from banditstats.cli import main
from banditstats.parity.bridge import RSession, get_reference_directory
from tests.parity.corpus import CORPUS_DIRECTORY

pytestmark = [pytest.mark.r, pytest.mark.slow]

UCB1_SOURCE = """
ucb1 <- function(means, pulls, c = sqrt(2)) {
  ifelse(pulls == 0, Inf, means + c * sqrt(log(sum(pulls)) / pulls))
}
"""
GLOBAL_STATE_SOURCE = """
start <- function(k) { won <<- numeric(k); played <<- numeric(k) }
foo <- function() which.max(ifelse(played == 0, Inf, won / played + sqrt(2 * log(sum(played)) / played)))
bar <- function(arm, reward) { won[arm] <<- won[arm] + reward; played[arm] <<- played[arm] + 1 }
"""


@pytest.fixture
def write_r_file(tmp_path):
    def write_source(source):
        path = tmp_path / "my \"own\" 'code'.R"  # the quotes would break R code into which the path is pasted
        path.write_text(source)
        return str(path)

    return write_source


@pytest.fixture
def check_source(write_r_file):
    def run_check(source, strategy="ucb1", **options):
        return bs.check_parity(r_file=write_r_file(source), strategy=strategy, **options)

    return run_check


@pytest.mark.parametrize(
    ("source", "strategy"),
    [
        pytest.param(UCB1_SOURCE, "ucb1", id="scores"),
        pytest.param(UCB1_SOURCE.replace("c = sqrt(2)", "c"), "UCB1(c=0.3)", id="parameter_without_default"),
        pytest.param(
            "pick <- function(Q, N, t) which.max(ifelse(N == 0, Inf, Q + sqrt(2 * log(t) / N)))",
            "ucb1",
            id="arm",
        ),
        pytest.param(
            "f <- function(Q, eps) eps / length(Q) + (1 - eps) * (seq_along(Q) == which.max(Q))",
            "epsilon-greedy",
            id="probabilities",
        ),
    ],
)
def test_correct_function_passes(check_source, source, strategy):
    assert check_source(source, strategy).passed


@pytest.mark.parametrize(
    ("source", "exit_status", "message"),
    [
        (UCB1_SOURCE, 0, "agree"),
        (
            UCB1_SOURCE.replace("log(sum(pulls))", "log(sum(pulls) + 1)"),
            1,
            "The smallest is means = c(0, 0), pulls = c(0, 1)",
        ),
        ("ucb1 <- function(means, pulls) which.max(means) - 1", 1, "differ"),
        ("ucb1 <- function(means, pulls) stop('my mistake')", 2, "my mistake"),
        ("ucb1 <- function(means, pulls) {", 2, "unexpected end of input"),
        ("ucb1 <- function(means, puls) means", 2, "Did you mean 'pulls'"),
        ("ucb1 <- function(means) 'A'", 2, "must return numbers"),
        ("x <- 1", 2, "no function"),
    ],
)
def test_command_reports_outcome_in_exit_status_and_message(
    write_r_file, capsys, source, exit_status, message
):
    assert main(["parity", "--r-file", write_r_file(source), "--strategy", "ucb1"]) == exit_status
    captured = capsys.readouterr()
    assert message in " ".join(f"{captured.out} {captured.err}".split())


def test_r_default_overrides_the_strategy_parameter_and_is_reported(check_source):
    source = (CORPUS_DIRECTORY / "functions" / "default_of_two.R").read_text()
    assert "default c = 2 was used, where UCB1 has c = 1.41421" in check_source(source).headline
    assert check_source(source, "UCB1(c=2)").passed


def test_passing_random_function_reports_the_detectable_difference(check_source):
    source = "f <- function(Q, eps) if (runif(1) < eps) sample(length(Q), 1) else which.max(Q)"
    assert "points off overall" in " ".join(check_source(source, "epsilon-greedy").remarks())


def test_exploration_rate_that_is_20_percent_too_high_fails(check_source):
    source = "f <- function(Q) if (runif(1) < 0.12) sample(length(Q), 1) else which.max(Q)"
    assert not check_source(source, "epsilon-greedy").passed


def test_constant_arm_is_not_accepted_as_a_tie_rule_of_uniform(check_source):
    assert not check_source("f <- function(Q) 1", "uniform").passed


def test_named_pair_passes_and_its_global_variables_are_removed(check_source):
    assert check_source(GLOBAL_STATE_SOURCE, function="foo,bar").passed
    assert "won" not in RSession().evaluate_strings("ls(globalenv())")


@pytest.mark.parametrize(
    ("source", "message"),
    [
        ("select <- function(state) 1; update <- function(state, arm, reward) state", "Add a function init"),
        ("select <- function() 0; update <- function(arm, reward) NULL", "returned 0 at step 1"),
        ("select <- function(Q, N) 1; update <- function(Q, N, a, r) Q", "return them in a list"),
        (
            "init <- function(k) list(); select <- function(state) 1; update <- function(state, a, r) r",
            "must return the state",
        ),
        ("agent <- function(k) list(f = function() 1)", "Name two of them select and update"),
        ("f <- function(state) 1", "no function to update it"),
    ],
)
def test_unsupported_interface_is_rejected_with_its_reason(check_source, source, message):
    with pytest.raises(bs.InputError, match=message):
        check_source(source)


def test_reference_formula_passes_as_user_code():
    path = get_reference_directory() / "strategies.R"
    assert bs.check_parity(r_file=path, strategy="ucb1", function="ucb1_scores").passed


def test_published_snippet_passes_unchanged(shared):
    path = shared / "r_snippets" / "epsilon_greedy.R"
    assert bs.check_parity(r_file=path, strategy="epsilon-greedy").passed
