import pandas as pd
import pytest

import banditstats as bs
from tests.snapshots.logs import build_log, build_logged_propensities, build_returning_users

BANNERS = {"A": 0.02, "B": 0.05, "C": 0.08}
STRATEGIES = [bs.EpsilonGreedy(0.1), bs.UCB1(), bs.Thompson()]


def simulate_banners(**options):
    return bs.simulate(bs.Bernoulli(BANNERS), STRATEGIES, horizon=2_000, repetitions=40, rng=0, **options)


def simulate_ucb_log():
    log = bs.simulate_log(bs.Bernoulli(BANNERS), bs.UCB1(), horizon=2_000, rng=0)
    return log[["time", "arm", "reward"]]


def read_external_runs():
    regret = simulate_banners(checkpoints=2_000).regret_of("UCB1")
    return bs.study_from_runs(pd.DataFrame(regret).add_prefix("V"), means=BANNERS)


def audit_two_agents():
    log = simulate_ucb_log()
    reversed_log = log.assign(arm=log.arm.to_numpy()[::-1])
    return bs.audit(pd.concat([log.assign(agent="ucb"), reversed_log.assign(agent="other")]), bs.UCB1())


CASES = {
    "simulation/study": simulate_banners,
    "simulation/growth": lambda: bs.regret_growth(
        bs.Bernoulli([0.2, 0.5, 0.8]), STRATEGIES[:2], repetitions=40, max_horizon=32_000, rng=0
    ),
    "simulation/sweep": lambda: bs.sweep(
        bs.Bernoulli(BANNERS),
        bs.EpsilonGreedy(),
        parameter="epsilon",
        values=[0.01, 0.1],
        horizon=1_000,
        rng=0,
    ),
    "simulation/explanation": lambda: bs.explain(bs.UCB1(), [0.03, 0.06, 0.05], [100, 400, 50]),
    "simulation/external_runs": read_external_runs,
    "auditing/agrees": lambda: bs.audit(simulate_ucb_log(), bs.UCB1()),
    "auditing/differs": lambda: bs.audit(simulate_ucb_log(), bs.UCB1(1.0)),
    "auditing/agents": audit_two_agents,
    "offpolicy/evaluation": lambda: bs.evaluate(
        build_logged_propensities(allocation="context"), {"control": 0.2, "B": 0.8}, reward="reward"
    ),
    "offpolicy/evaluation_with_model": lambda: bs.evaluate(
        build_returning_users(), "B", context=["history", "device"], reward="revenue"
    ),
    "offpolicy/replay": lambda: bs.replay(build_log(), STRATEGIES[1], repetitions=32, rng=0),
    "offpolicy/personalisation": lambda: bs.personalise(
        build_log(), ["history", "device"], cost={"B": 0.025}
    ),
    "planning/rate": lambda: bs.plan(0.1, lift=0.3, repetitions=32, rng=0),
    "planning/log": lambda: bs.plan(
        log=build_log(), reward="revenue", covariates=["history"], lift=0.1, repetitions=0, rng=0
    ),
}


@pytest.mark.slow
@pytest.mark.parametrize("name", CASES)
def test_result_matches_snapshot(name, assert_matches_snapshot):
    assert_matches_snapshot(name, CASES[name]())


@pytest.mark.r
def test_parity_matches_snapshot(assert_matches_snapshot, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    source = "ucb1 <- function(means, pulls) ifelse(pulls == 0, Inf, means + sqrt(log(sum(pulls)) / pulls))"
    (tmp_path / "mine.R").write_text(source)
    assert_matches_snapshot("parity/mismatch", bs.check_parity(r_file="mine.R", strategy="ucb1"))
