"""Conclusions you can trust from A/B and bandit experiments, and fast regret simulation.

The public names load on first use, so importing the package is quick.
"""

from banditstats.version import VERSION
lazy import banditstats.plots as plots
lazy from banditstats.agent.agent import Agent
lazy from banditstats.agent.decision import Decision
lazy from banditstats.analysis.analyze import analyze
lazy from banditstats.analysis.portfolio import Experiments, fit_prior
lazy from banditstats.analysis.result import Analysis
lazy from banditstats.auditing.audit import audit
lazy from banditstats.auditing.result import Audit, Audits
lazy from banditstats.calibration.aa_tests import simulate_aa_tests
lazy from banditstats.calibration.result import AATests
lazy from banditstats.environments.base import Environment
lazy from banditstats.environments.contextual import Contextual
lazy from banditstats.environments.synthetic import (
    Bernoulli,
    Gaussian,
    Piecewise,
    RandomBernoulli,
    RandomGaussian,
    Revenue,
)
lazy from banditstats.environments.table import RewardTable
lazy from banditstats.errors import InputError
lazy from banditstats.metrics.base import Metric
lazy from banditstats.metrics.count import Conversion, Count
lazy from banditstats.metrics.funnel import Funnel
lazy from banditstats.metrics.mean import Mean
lazy from banditstats.metrics.quantile import Quantile
lazy from banditstats.metrics.ratio import Ratio
lazy from banditstats.offpolicy.evaluate import evaluate
lazy from banditstats.offpolicy.evaluation.result import Evaluation
lazy from banditstats.offpolicy.personalisation.result import Personalisation
lazy from banditstats.offpolicy.personalise import personalise
lazy from banditstats.offpolicy.replay import replay
lazy from banditstats.offpolicy.replaying.result import Replay
lazy from banditstats.parity.check import check_parity
lazy from banditstats.parity.result import Parity
lazy from banditstats.planning.plan import plan
lazy from banditstats.planning.result import Plan
lazy from banditstats.reporting.write import write_report
lazy from banditstats.simulation.explain import Explanation, explain
lazy from banditstats.simulation.external_runs.study import study_from_runs
lazy from banditstats.simulation.growth import GrowthStudy, regret_growth
lazy from banditstats.simulation.log import simulate_log
lazy from banditstats.simulation.study import Study, simulate
lazy from banditstats.simulation.study_file import run_study_file
lazy from banditstats.simulation.sweep import Sweep, sweep
lazy from banditstats.stats.empirical_bayes import LiftPrior
lazy from banditstats.strategies import (
    IMED,
    KLUCB,
    MOSS,
    UCB1,
    UCB2,
    Arm,
    BayesUCB,
    DiscountedThompson,
    DiscountedUCB,
    EpsilonGreedy,
    Exp3,
    Exp3Mean,
    ExploreThenCommit,
    GeometricDecay,
    GradientBandit,
    Greedy,
    InverseSqrtDecay,
    LinearDecay,
    LinThompson,
    LinUCB,
    LogisticThompson,
    LogisticUCB,
    Luck,
    Optimistic,
    Outcome,
    Round,
    Schedule,
    SlidingWindowUCB,
    Softmax,
    Strategy,
    SuccessiveHalving,
    Thompson,
    TopTwoThompson,
    TsallisINF,
    UCB1Normal,
    UCB1Tuned,
    Uniform,
)
lazy from banditstats.strategies.contextual import LinearStrategy, LogisticStrategy

__version__ = VERSION
__all__ = [
    "IMED",
    "KLUCB",
    "MOSS",
    "UCB1",
    "UCB2",
    "AATests",
    "Agent",
    "Analysis",
    "Arm",
    "Audit",
    "Audits",
    "BayesUCB",
    "Bernoulli",
    "Contextual",
    "Conversion",
    "Count",
    "Decision",
    "DiscountedThompson",
    "DiscountedUCB",
    "Environment",
    "EpsilonGreedy",
    "Evaluation",
    "Exp3",
    "Exp3Mean",
    "Experiments",
    "Explanation",
    "ExploreThenCommit",
    "Funnel",
    "Gaussian",
    "GeometricDecay",
    "GradientBandit",
    "Greedy",
    "GrowthStudy",
    "InputError",
    "InverseSqrtDecay",
    "LiftPrior",
    "LinThompson",
    "LinUCB",
    "LinearDecay",
    "LinearStrategy",
    "LogisticStrategy",
    "LogisticThompson",
    "LogisticUCB",
    "Luck",
    "Mean",
    "Metric",
    "Optimistic",
    "Outcome",
    "Parity",
    "Personalisation",
    "Piecewise",
    "Plan",
    "Quantile",
    "RandomBernoulli",
    "RandomGaussian",
    "Ratio",
    "Replay",
    "Revenue",
    "RewardTable",
    "Round",
    "Schedule",
    "SlidingWindowUCB",
    "Softmax",
    "Strategy",
    "Study",
    "SuccessiveHalving",
    "Sweep",
    "Thompson",
    "TopTwoThompson",
    "TsallisINF",
    "UCB1Normal",
    "UCB1Tuned",
    "Uniform",
    "analyze",
    "audit",
    "check_parity",
    "evaluate",
    "explain",
    "fit_prior",
    "personalise",
    "plan",
    "plots",
    "regret_growth",
    "replay",
    "run_study_file",
    "simulate",
    "simulate_aa_tests",
    "simulate_log",
    "study_from_runs",
    "sweep",
    "write_report",
]
