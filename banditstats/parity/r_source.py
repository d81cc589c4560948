"""The R names of strategies and schedules, and Python values as R source text."""

import re
from collections.abc import Iterable, Mapping

from banditstats import strategies
from banditstats.strategies.definition import Definition

# Users name their R functions after these, so they do not follow a change of a class name.
R_FUNCTION_NAMES: Mapping[type[Definition], str] = {
    # Rules in r_reference/simulate.R
    strategies.BayesUCB: "bayes_ucb",
    strategies.DiscountedThompson: "discounted_thompson",
    strategies.DiscountedUCB: "discounted_ucb",
    strategies.EpsilonGreedy: "epsilon_greedy",
    strategies.Exp3: "exp3",
    strategies.Exp3Mean: "exp3_mean",
    strategies.ExploreThenCommit: "explore_then_commit",
    strategies.GradientBandit: "gradient_bandit",
    strategies.Greedy: "greedy",
    strategies.IMED: "imed",
    strategies.KLUCB: "klucb",
    strategies.MOSS: "moss",
    strategies.Optimistic: "optimistic",
    strategies.SlidingWindowUCB: "sliding_window_ucb",
    strategies.Softmax: "softmax",
    strategies.SuccessiveHalving: "successive_halving",
    strategies.Thompson: "thompson",
    strategies.TopTwoThompson: "top_two_thompson",
    strategies.TsallisINF: "tsallis_inf",
    strategies.UCB1: "ucb1",
    strategies.UCB1Normal: "ucb1_normal",
    strategies.UCB1Tuned: "ucb1_tuned",
    strategies.UCB2: "ucb2",
    strategies.Uniform: "uniform",
    # Schedules in r_reference/strategies.R
    strategies.GeometricDecay: "geometric_decay",
    strategies.InverseSqrtDecay: "inverse_sqrt_decay",
    strategies.LinearDecay: "linear_decay",
    # Contextual strategies, which have no rule in the reference
    strategies.LinThompson: "lin_thompson",
    strategies.LinUCB: "lin_ucb",
    strategies.LogisticThompson: "logistic_thompson",
    strategies.LogisticUCB: "logistic_ucb",
}


def get_r_function_name(definition_type: type[Definition]) -> str:
    """Return the R function for a strategy or schedule. A user's own class gets its name in snake case."""
    if definition_type in R_FUNCTION_NAMES:
        return R_FUNCTION_NAMES[definition_type]
    return re.sub(r"(?<=[a-z0-9])(?=[A-Z])", "_", definition_type.__name__).lower()


def _format_r_argument(value: Definition | tuple[float, ...] | float) -> str:
    if isinstance(value, Definition):
        return format_r_call(value)
    if isinstance(value, tuple):
        return f"c({', '.join(map(_format_r_argument, value))})"
    return repr(float(value))


def format_r_call(definition: Definition) -> str:
    """Return the R call that constructs a built-in strategy or schedule, in full precision."""
    arguments = [
        f"{name} = {_format_r_argument(value)}"
        for name, value in definition.parameters.items()
        if value is not None
    ]
    return f"{get_r_function_name(type(definition))}({', '.join(arguments)})"


def format_r_vector(values: Iterable[float]) -> str:
    """Return `values` as an R vector for a message, with 10 significant digits."""
    elements = ", ".join(f"{value:.10g}" for value in values)
    return f"c({elements})".replace("inf", "Inf").replace("nan", "NaN")
