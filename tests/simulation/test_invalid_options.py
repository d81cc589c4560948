"""Invalid environments and options raise an error that names them."""

import pandas as pd
import pytest

import banditstats as bs
from tests.helpers import CLICK_RATES


@pytest.mark.parametrize(
    ("create_environment", "message"),
    [
        (lambda: bs.Bernoulli([0.5]), "2 to 1,000 arms"),
        (lambda: bs.Bernoulli({"A": 0.5, "B": 5}), "rate of arm 'B'"),
        (lambda: bs.Bernoulli({1: 0.5, "1": 0.2}), "Two arms"),
        (lambda: bs.Gaussian([0, 1], sd=[1, 2, 3]), "sd"),
        (lambda: bs.Piecewise({5: CLICK_RATES}), "starts at 0"),
        (lambda: bs.Piecewise({0: CLICK_RATES, 5: bs.Bernoulli([0, 1])}), "same arms"),
        (lambda: bs.RewardTable(pd.DataFrame({"x": [1, 0], "y": [0, None]})), "row 2, column 'y'"),
    ],
)
def test_invalid_environment_is_rejected(create_environment, message):
    with pytest.raises(bs.InputError, match=message):
        create_environment()


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"environment": [0.1, 0.2]}, "not an environment"),
        ({"strategies": [bs.UCB1]}, "instance"),
        ({"horizon": 1e15}, "horizon"),
        ({"repetitions": 10**7}, "repetitions"),
        ({"strategies": [bs.UCB1()] * 200, "repetitions": 200_000}, "200 × 200,000 × .*limit is 200,000,000"),
        ({"checkpoints": 0}, "checkpoints"),
        ({"checkpoints": []}, "number of checkpoints"),
        ({"checkpoints": [5, 30_001]}, "A checkpoint"),
        ({"ties": "last"}, "ties"),
        ({"rng": -1}, "rng"),
    ],
)
def test_simulate_rejects_invalid_option(options, message):
    defaults = {"environment": CLICK_RATES, "strategies": bs.Thompson(), "horizon": 30_000}
    with pytest.raises(bs.InputError, match=message):
        bs.simulate(**defaults | options)


def test_regret_growth_rejects_random_means():
    with pytest.raises(bs.InputError, match="fixed means"):
        bs.regret_growth(bs.RandomBernoulli(2), bs.UCB1())
