"""The syntax of calls, which metrics, strategies and environments share."""

from pathlib import Path

import pytest

import banditstats as bs
from banditstats.metrics.naming import LabeledMetric, parse_metric
from banditstats.options.descriptions import build_environment
from banditstats.strategies.catalog import parse_strategy


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("Median(spend)", LabeledMetric(bs.Mean("Median(spend)"))),
        ("Mean(x=1)", LabeledMetric(bs.Mean("x=1"))),
        ("Ratio(user's spend, user's orders)", LabeledMetric(bs.Ratio("user's spend", "user's orders"))),
        ("Ratio('a, b', price (net))", LabeledMetric(bs.Ratio("a, b", "price (net)"))),
        ("Mean(a(b, cap=0.9)", LabeledMetric(bs.Mean("a(b", cap=0.9))),
        ("Mean(spend, cap=(0.01, 0.99)) as net", LabeledMetric(bs.Mean("spend", cap=(0.01, 0.99)), "net")),
        ("Mean(status, success=paid)", LabeledMetric(bs.Mean("status", success="paid"))),
        (" Quantile( latency , q = 0.9, ) ", LabeledMetric(bs.Quantile("latency", 0.9))),
    ],
)
def test_metric_is_parsed(text, expected):
    assert parse_metric(text) == expected


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("ucb1", bs.UCB1()),
        (" ucb-1 ( c = 0.5, ) ", bs.UCB1(0.5)),
        ("Thompson(prior=(2, 3),\n floor=0.1)", bs.Thompson(prior=(2, 3), floor=0.1)),
        ("epsilon_greedy(inverse_sqrt_decay(scale=2))", bs.EpsilonGreedy(bs.InverseSqrtDecay(2))),
    ],
)
def test_strategy_is_parsed(text, expected):
    assert parse_strategy(text) == expected


def test_environment_with_nested_calls_round_trips():
    environment = bs.Piecewise(
        {0: bs.Bernoulli({"it's (a), b": 0.1, "]": 0.2}), 9: bs.Bernoulli({"it's (a), b": 0.3, "]": 0})}
    )
    assert repr(build_environment(repr(environment), Path())) == repr(environment)


@pytest.mark.parametrize(
    "text", ["UCB1(", "UCB1(1)(2)", "UCB1(c=)", "UCB1(c=one)", "UCB1(1 + 1)", "UCB1(**{})", "UCB1() as a"]
)
def test_malformed_strategy_is_rejected(text):
    with pytest.raises(bs.InputError, match="Cannot read the strategy"):
        parse_strategy(text)


@pytest.mark.parametrize("text", ["Ratio(spend)", "Quantile(latency, high)", "Count(click, cap=0.9)"])
def test_malformed_metric_is_rejected(text):
    with pytest.raises(bs.InputError, match="Cannot read the metric"):
        parse_metric(text)
