import numpy as np
import pandas as pd
import pytest

import banditstats as bs
from tests.helpers import get_check


def build_log(**arms):
    """Return a log from each arm's counts of ones, zeros and empty cells."""
    frames = (
        pd.DataFrame({"arm": arm, "reward": np.repeat([1, 0, np.nan], counts)})
        for arm, counts in arms.items()
    )
    return pd.concat(frames, ignore_index=True)


@pytest.mark.parametrize(
    "arms",
    [
        {"A": (300, 700, 0), "B": (300, 400, 300)},
        {"A": (300, 400, 300), "B": (300, 700, 0)},
        {"A": (300, 700, 0), "B": (210, 490, 300)},
    ],
)
def test_unequal_missing_rates_that_could_change_the_decision_fail(arms):
    result = bs.analyze(build_log(**arms))
    assert result.recommendation.action == "fix"
    assert get_check(result, "missing").status == "fail"
    assert "30.0%" in get_check(result, "missing").detail


@pytest.mark.parametrize(
    "arms", [{"A": (300, 700, 0), "B": (600, 360, 40)}, {"A": (240, 560, 200), "B": (320, 480, 200)}]
)
def test_equal_or_harmless_missing_rates_only_warn(arms):
    result = bs.analyze(build_log(**arms))
    assert result.recommendation.action == "ship"
    assert get_check(result, "missing").status == "warn"


@pytest.mark.parametrize(("missing", "action"), [("zero", "continue"), ("drop", "ship")])
def test_missing_option_resolves_the_check(missing, action):
    result = bs.analyze(build_log(A=(300, 700, 0), B=(300, 400, 300)), missing=missing)
    assert result.recommendation.action == action


def test_unequal_missing_rates_in_a_guardrail_fail():
    log = build_log(A=(300, 700, 0), B=(210, 490, 300)).rename(columns={"reward": "retained"})
    log["reward"] = np.where(log.arm == "A", log.index % 10 == 0, log.index % 3 == 0)
    assert get_check(bs.analyze(log, guardrails=["retained"]), "missing").status == "fail"


def build_sparse_revenue():
    rng = np.random.default_rng(0)
    revenue = np.where(rng.random(4_000) < 0.05, rng.lognormal(3, 1, 4_000), np.nan)
    revenue[:3] = 0
    return pd.DataFrame({"arm": ["A", "B"] * 2_000, "reward": revenue, "propensity": 0.5})


def build_blank_totals(clicks):
    return pd.DataFrame({"day": np.arange(20) // 2, "arm": ["A", "B"] * 10, "clicks": clicks, "n": 100})


@pytest.mark.parametrize(
    ("log", "options"),
    [
        (build_sparse_revenue(), {}),
        (build_blank_totals([3, np.nan, 5, np.nan, 0] * 4), {"count": "n"}),
        (build_blank_totals([1, 2, 4, np.nan, 3, 2, 1, 5, 2, 3] * 2), {"count": "n"}),
    ],
    ids=["revenue", "totals", "pivot table"],
)
@pytest.mark.parametrize(
    "call", [bs.analyze, lambda log, **options: bs.Agent.from_log(bs.UCB1(), log, **options)]
)
def test_empty_cells_that_may_be_zeros_are_refused(call, log, options):
    with pytest.raises(bs.InputError, match='missing="zero"'):
        call(log, **options)


def test_totals_without_trials_may_be_empty():
    log = build_blank_totals([np.nan] * 8 + [30, 40] * 6)
    log.loc[:7, "n"] = 0
    assert list(bs.analyze(log, count="n").arms["mean"]) == pytest.approx([0.3, 0.4])
