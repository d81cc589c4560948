"""Error rates of `personalise` on simulated logs: python -m benchmarks.personalising [--logs N]."""

import argparse
from collections.abc import Callable
from typing import Literal, NamedTuple

import numpy as np
import pandas as pd
from scipy import special

from banditstats.data.provenance import Provenance
from banditstats.data.relation import IngestReport
from banditstats.data.trials import Trials
from banditstats.offpolicy.personalisation.learning import LearningOptions, learn_personalisation

ARMS = np.array(["A", "B", "C"])
CONTEXT_NAMES = ["age", "income", "country", "member"]

_POPULATION_SIZE = 50_000
_THOMPSON_BATCH_COUNT = 100
_THOMPSON_FLOOR = 0.1
_REVENUE_SIGMA = 1.5
_COVERAGE_TOLERANCE = 1e-12
# A design's values in this text seed its logs, so changing it changes the figures in docs/personalising.md.
_SEED_TEMPLATE = (
    "Design(allocation={!r}, logged={}, drift={}, rate={}, effect={}, revenue={}, visits={}, sticky={},"
    " cost={}, arms={}, rows={})"
)


class Design(NamedTuple):
    """A way to generate logs.

    Attributes:
        allocation: The logging policy.
        has_propensities: Whether the log records them.
        has_drift: Whether the rates and the distribution of ages change over time.
        base_rate: Of a non-member under arm A.
        effect_size: The absolute difference between the rates of A and B, where they differ.
        has_revenue: Whether a conversion is worth a lognormal amount with mean 1.
        rows_per_unit: On average.
        is_sticky: Whether a unit keeps its arm.
        cost: Of B, whose rate is higher by as much.
        arm_count: 2 or 3. C equals A.
        row_count: Of one log.
    """

    allocation: Literal["even", "ramp", "thompson", "context"] = "even"
    has_propensities: bool = False
    has_drift: bool = False
    base_rate: float = 0.1
    effect_size: float = 0.04
    has_revenue: bool = False
    rows_per_unit: int = 1
    is_sticky: bool = False
    cost: float = 0.0
    arm_count: int = 2
    row_count: int = 10_000


class ErrorRates(NamedTuple):
    """Proportions of the simulated logs. `coverage` is among those that passed their checks."""

    gain_rate: float
    coverage: float
    check_failure_rate: float


DESIGNS = {
    "even split": Design(),
    "1,000 rows": Design(row_count=1_000, base_rate=0.3, effect_size=0.2),
    "three arms": Design(arm_count=3, effect_size=0.05),
    "ramp and drift, times only": Design("ramp", has_drift=True, effect_size=0.06),
    "floored Thompson and drift": Design("thompson", has_propensities=True, has_drift=True, effect_size=0.07),
    "the same, times only": Design("thompson", has_drift=True, effect_size=0.07),
    "propensities by context": Design("context", has_propensities=True, effect_size=0.06),
    "rare clicks": Design(base_rate=0.005, effect_size=0.005, row_count=30_000),
    "skewed revenue": Design(has_revenue=True, effect_size=0.08),
    "units keep their arm": Design(rows_per_unit=5, is_sticky=True, effect_size=0.06),
    "units change arms": Design(rows_per_unit=5),
    "costs": Design(cost=0.05),
    "costs on rare, skewed revenue": Design(
        base_rate=0.01, effect_size=0.02, has_revenue=True, cost=0.02, row_count=30_000
    ),
}

# The effect of B by age, in multiples of `effect_size`. In "tie", B is better for some and equal for the
# rest, which is the least favorable null hypothesis.
EFFECT_PATTERNS: dict[str, Callable[[np.ndarray], np.ndarray]] = {
    "equal": lambda ages: np.zeros(len(ages)),
    "tie": lambda ages: np.where(ages < 40, 1.0, 0.0),
    "weak": lambda ages: np.where(ages < 40, 0.4, -0.4),
    "real": lambda ages: np.where(ages < 40, 1.0, -1.0),
}


def _sample_contexts(size: int, rng: np.random.Generator, has_drift: bool) -> pd.DataFrame:
    incomes = np.where(rng.random(size) < 0.1, np.nan, rng.lognormal(10, 1, size))
    ages = rng.integers(18, 62, size).astype(float)
    if has_drift:
        ages += np.linspace(-8, 8, size).round()
    countries = rng.choice(np.array(["FR", "DE", "IT", "ES", "PL", "SE"], object), size)
    return pd.DataFrame(
        {"age": ages, "income": incomes, "country": countries, "member": rng.integers(2, size=size)}
    )


def _compute_rates(design: Design, effect_pattern: str, contexts: pd.DataFrame) -> np.ndarray:
    """Return the true conversion rates, with shape (row, arm)."""
    multipliers = 1 + contexts.member.to_numpy() / 2
    if design.has_drift:
        multipliers += np.linspace(0, 1.5, len(contexts))
    rates = np.tile(design.base_rate * multipliers[:, None], design.arm_count)
    rates[:, 1] += design.effect_size * EFFECT_PATTERNS[effect_pattern](contexts.age.to_numpy()) + design.cost
    return rates


def _run_batched_thompson(conversions: np.ndarray, uniform_draws: np.ndarray) -> np.ndarray:
    """Return B's propensity in each row. `conversions` has the potential outcomes, with shape (row, arm)."""
    propensities = np.zeros(len(uniform_draws))
    success_counts = np.ones(2)
    trial_counts = np.full(2, 2.0)
    for rows in np.array_split(np.arange(len(uniform_draws)), _THOMPSON_BATCH_COUNT):
        means = success_counts / trial_counts
        z_score = (means[1] - means[0]) / np.sqrt((means * (1 - means) / trial_counts).sum())
        propensities[rows] = np.clip(special.ndtr(z_score), _THOMPSON_FLOOR, 1 - _THOMPSON_FLOOR)
        arm_index = (uniform_draws[rows] < propensities[rows]).astype(int)
        success_counts += np.bincount(arm_index, conversions[rows, arm_index], 2)
        trial_counts += np.bincount(arm_index, minlength=2)
    return propensities


def _assign_arms(
    design: Design, contexts: pd.DataFrame, conversions: np.ndarray, uniform_draws: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """Return each row's arm index and its propensity."""
    match design.allocation:
        case "even":
            return (uniform_draws * design.arm_count).astype(int), np.full(
                design.row_count, 1 / design.arm_count
            )
        case "ramp":
            variant_propensities = np.linspace(0.05, 0.9, design.row_count)
        case "thompson":
            variant_propensities = _run_batched_thompson(conversions, uniform_draws)
        case "context":
            variant_propensities = (
                0.1 + 0.5 * contexts.member.to_numpy() + 0.3 * (contexts.age.to_numpy() > 45)
            )
    is_variant = uniform_draws < variant_propensities
    return is_variant.astype(int), np.where(is_variant, variant_propensities, 1 - variant_propensities)


def simulate_log(design: Design, effect_pattern: str, rng: np.random.Generator) -> pd.DataFrame:
    """Return a log with a time, an arm, a reward and the contexts."""
    row_count = design.row_count
    unit_count = row_count // design.rows_per_unit
    has_units = design.rows_per_unit > 1
    unit_index = rng.integers(unit_count, size=row_count) if has_units else np.arange(row_count)
    log = _sample_contexts(unit_count, rng, design.has_drift).iloc[unit_index].reset_index(drop=True)
    rates = _compute_rates(design, effect_pattern, log)
    if has_units:  # a random effect of the unit, which correlates its rows
        rates *= rng.choice([0.2, 1.8], unit_count)[unit_index, None]
    conversions = rng.random((row_count, 1)) < rates
    uniform_draws = rng.random(unit_count)[unit_index] if design.is_sticky else rng.random(row_count)
    arm_index, propensities = _assign_arms(design, log, conversions, uniform_draws)
    amounts = rng.lognormal(-(_REVENUE_SIGMA**2) / 2, _REVENUE_SIGMA, row_count) if design.has_revenue else 1
    log["time"] = np.arange(row_count)
    log["arm"] = ARMS[arm_index]
    log["reward"] = conversions[np.arange(row_count), arm_index] * amounts
    if design.has_propensities:
        log["propensity"] = propensities
    if has_units:
        log["unit"] = unit_index
    return log


def convert_to_trials(log: pd.DataFrame) -> Trials:
    """Return the log as the reader would, which takes several times as long as the statistics."""
    arm_index, arms = pd.factorize(log.arm, sort=True)
    return Trials(
        IngestReport(Provenance.from_source(log, []), 0, 0),
        list(arms),
        row_index=np.arange(len(log)),
        time=log.time.to_numpy(float),
        arm=arm_index,
        reward=log.reward.to_numpy(float),
        propensity=log.propensity.to_numpy() if "propensity" in log else np.full(len(log), np.nan),
        trial_counts=None,
        unit=log.unit.to_numpy() if "unit" in log else None,
        context={name: log[name].to_numpy() for name in CONTEXT_NAMES},
    )


def measure_error_rates(design: Design, effect_pattern: str, log_count: int, seed: int = 0) -> ErrorRates:
    """Return the rates over simulated logs. Coverage is of the true gain of the returned rules, or of 0."""
    pattern_index = list(EFFECT_PATTERNS).index(effect_pattern)
    rng = np.random.default_rng([seed, pattern_index, *_SEED_TEMPLATE.format(*design).encode()])
    population = _sample_contexts(_POPULATION_SIZE, rng, design.has_drift)
    net_rates = _compute_rates(design, effect_pattern, population)
    net_rates[:, 1] -= design.cost
    best_single_arm_value = net_rates.mean(axis=0).max()
    gain_count = 0
    is_covered = []
    for _ in range(log_count):
        options = LearningOptions(costs={"B": design.cost}, seed=int(rng.integers(2**32)))
        trials = convert_to_trials(simulate_log(design, effect_pattern, rng))
        result = learn_personalisation(trials, "reward", options)
        if not result.trusted:
            continue
        true_gain = 0.0
        if result.status == "gain":
            gain_count += 1
            chosen_arms = pd.Index(ARMS).get_indexer(pd.Index(result.assign(population)))
            true_gain = net_rates[np.arange(_POPULATION_SIZE), chosen_arms].mean() - best_single_arm_value
        is_covered.append(
            result.gain_low - _COVERAGE_TOLERANCE <= true_gain <= result.gain_high + _COVERAGE_TOLERANCE
        )
    return ErrorRates(
        gain_rate=gain_count / log_count,
        coverage=float(np.mean(is_covered)),
        check_failure_rate=1 - len(is_covered) / log_count,
    )


def main() -> None:
    """Print a line for each design and effect pattern."""
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--logs", type=int, default=200, help="for each design and effect pattern")
    parser.add_argument("--design", action="append", choices=DESIGNS)
    arguments = parser.parse_args()
    for design_name in arguments.design or DESIGNS:
        for effect_pattern in EFFECT_PATTERNS:
            rates = measure_error_rates(DESIGNS[design_name], effect_pattern, arguments.logs)
            fields = (f"{name} {rate:6.1%} " for name, rate in rates._asdict().items())
            print(f"{design_name:32}{effect_pattern:7}", *fields, flush=True)


if __name__ == "__main__":
    main()
