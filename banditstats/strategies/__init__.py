"""The built-in strategies. Each is one plain Python class that the simulator, agent and audit share.

In the formulas, m is an arm's mean reward, n its number of pulls, t the number of plays so far, K the number
of arms and T the horizon. Hooks are compiled into loops that must vectorize: see "The engine" in
docs/architecture.md. They combine conditions with `&` and `|` because `and` and `or` would add branches.
"""

from banditstats.strategies.base import Strategy
from banditstats.strategies.bayesian import BayesUCB, DiscountedThompson, Thompson
from banditstats.strategies.contextual_policies import LinThompson, LinUCB, LogisticThompson, LogisticUCB
from banditstats.strategies.exponential import Exp3, Exp3Mean, GradientBandit, Softmax, TsallisINF
from banditstats.strategies.greedy import EpsilonGreedy, ExploreThenCommit, Greedy, Optimistic, Uniform
from banditstats.strategies.identification import SuccessiveHalving, TopTwoThompson
from banditstats.strategies.kl_divergence import IMED, KLUCB
from banditstats.strategies.records import Arm, Luck, Outcome, Round
from banditstats.strategies.schedules import GeometricDecay, InverseSqrtDecay, LinearDecay, Schedule
from banditstats.strategies.ucb import (
    MOSS,
    UCB1,
    UCB2,
    DiscountedUCB,
    SlidingWindowUCB,
    UCB1Normal,
    UCB1Tuned,
)

__all__ = [
    "IMED",
    "KLUCB",
    "MOSS",
    "UCB1",
    "UCB2",
    "Arm",
    "BayesUCB",
    "DiscountedThompson",
    "DiscountedUCB",
    "EpsilonGreedy",
    "Exp3",
    "Exp3Mean",
    "ExploreThenCommit",
    "GeometricDecay",
    "GradientBandit",
    "Greedy",
    "InverseSqrtDecay",
    "LinThompson",
    "LinUCB",
    "LinearDecay",
    "LogisticThompson",
    "LogisticUCB",
    "Luck",
    "Optimistic",
    "Outcome",
    "Round",
    "Schedule",
    "SlidingWindowUCB",
    "Softmax",
    "Strategy",
    "SuccessiveHalving",
    "Thompson",
    "TopTwoThompson",
    "TsallisINF",
    "UCB1Normal",
    "UCB1Tuned",
    "Uniform",
]
