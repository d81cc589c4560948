"""The R programs in implementations/: the strategy of each, its bug if it has one, and how to check it."""

import subprocess
from collections.abc import Mapping
from pathlib import Path
from typing import NamedTuple

import banditstats as bs

CORPUS_DIRECTORY = Path(__file__).parent / "implementations"

EPSILON_GREEDY = bs.EpsilonGreedy(0.1)
UCB1 = bs.UCB1()
THOMPSON = bs.Thompson()
SOFTMAX = bs.Softmax(0.1)
EXP3 = bs.Exp3(0.1)

THREE_ARMS = {"arms": [1, 2, 3]}
FOUR_ARMS = {"arms": [1, 2, 3, 4]}
LETTER_ARMS = {"arms": ["A", "B", "C"]}


class Program(NamedTuple):
    name: str
    strategy: bs.Strategy
    bug: str | None = None
    cause: str | None = None  # the expected `Audit.cause`, if the bug is a common one
    audit_options: Mapping[str, object] = THREE_ARMS

    @property
    def is_correct(self):
        return self.bug is None

    @property
    def expected_status(self):
        return "agrees" if self.is_correct else "differs"


FUNCTIONS = [
    Program("parts_epsilon", EPSILON_GREEDY),
    Program("affiches_ucb", UCB1),
    Program("visiteur_epsilon", EPSILON_GREEDY),
    Program("softmax_sampler", SOFTMAX),
    Program("thompson_rbeta", THOMPSON),
    Program("klucb_uniroot", bs.KLUCB()),
    Program("exp3_closure", EXP3),
    Program("ucb_etat", UCB1),
    Program("epsilon_globals", EPSILON_GREEDY),
    Program("thompson_step", THOMPSON),
    Program("softmax_vectors", SOFTMAX),
    Program(
        "never_explores", EPSILON_GREEDY, bug="a normal draw instead of a uniform one, so no exploration"
    ),
    Program("default_of_two", UCB1, bug="c = 2"),
    Program("sample_of_one", EPSILON_GREEDY, bug="sample(x) on one number draws from 1:x"),
    Program("failures_not_subtracted", THOMPSON, bug="trials instead of failures"),
    Program("times_temperature", SOFTMAX, bug="multiplies by the temperature"),
    Program("nan_skipped", UCB1, bug="which.max skips an unplayed arm's NaN"),
    Program("tuned_without_cap", bs.UCB1Tuned(), bug="pmax instead of pmin"),
    Program("moss_without_arms", bs.MOSS(), bug="the horizon is not divided by the number of arms"),
    Program("last_arm_left_out", EPSILON_GREEDY, bug="exploration omits the last arm"),
    Program("environment_log10", UCB1, bug="log10"),
    Program("s3_mean_lags", EPSILON_GREEDY, bug="the mean's increment is divided by the total plays"),
]
SCRIPTS = [
    Program("epsilon_loop", EPSILON_GREEDY),
    Program("ucb_encarts", UCB1, audit_options=LETTER_ARMS | {"arm": "bras", "reward": "clic"}),
    Program("ucb_repetitions", UCB1, audit_options=FOUR_ARMS),
    Program("thompson_matrix", THOMPSON),
    Program("softmax_reduce", SOFTMAX),
    Program("exp3_log_weights", EXP3),
    Program("epsilon_gaussian", EPSILON_GREEDY, audit_options=FOUR_ARMS),
    Program("thompson_batches", THOMPSON, audit_options=THREE_ARMS | {"batch": 100}),
    Program("ucb_while", UCB1),
    Program("integer_epsilon", EPSILON_GREEDY, bug="integer division makes epsilon 0", cause="constant"),
    Program(
        "exploration_stops_short",
        EPSILON_GREEDY,
        bug="exploration omits the last arm",
        cause="exploration",
        audit_options=FOUR_ARMS,
    ),
    Program("binary_logarithm", UCB1, bug="log2", cause="logarithm"),
    Program("clock_runs_ahead", UCB1, bug="t counts the current step", cause="clock", audit_options={}),
    Program("two_outside_the_root", UCB1, bug="c = 2", cause="constant"),
    Program("which_min", EPSILON_GREEDY, bug="which.min", cause="minimizes", audit_options=LETTER_ARMS),
    Program("stale_scores", UCB1, bug="scores are refreshed every ten steps", cause="batch"),
    Program("softmax_scaled_up", SOFTMAX, bug="multiplies by the temperature", cause="constant"),
    Program("exp3_unweighted", EXP3, bug="the reward is not divided by its probability", cause="weights"),
    Program("thompson_counts_every_trial", THOMPSON, bug="a success counts as a failure too"),
    Program("mean_of_the_last_two", EPSILON_GREEDY, bug="the mean is averaged with the last reward"),
]
_RUNNER_SOURCE = """
arguments <- commandArgs(trailingOnly = TRUE)
seed <- as.integer(arguments[1])
for (script in arguments[-1]) {
  set.seed(seed)
  suppressWarnings(source(script, local = new.env(), encoding = "UTF-8"))
  stopifnot(file.rename("log.csv", sub("R$", "csv", basename(script))))
}
"""


def check_function(program, seed):
    path = CORPUS_DIRECTORY / "functions" / f"{program.name}.R"
    return bs.check_parity(r_file=path, strategy=program.strategy, rng=seed)


def write_logs(directory, seed):
    """Run every script in one R process, and leave NAME.csv for each in `directory`."""
    (directory / "run.R").write_text(_RUNNER_SOURCE)
    script_paths = [CORPUS_DIRECTORY / "scripts" / f"{program.name}.R" for program in SCRIPTS]
    subprocess.run(["Rscript", "run.R", str(seed), *script_paths], cwd=directory, check=True)


def audit_log(program, directory):
    return bs.audit(directory / f"{program.name}.csv", program.strategy, **program.audit_options)
