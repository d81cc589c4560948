"""False winners, coverage and power of designs with few, unequal or crossing units.

Run `python -m benchmarks.clusters [logs] [design ...]`. The logs of a design are analysed as one portfolio,
as totals by unit and time where that is possible.
"""

import argparse
import functools
from collections.abc import Callable, Mapping
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

import banditstats as bs
from banditstats.arrays import Array

_ROW_SD = 20
_LEVEL = 100


class Layout(NamedTuple):
    """One log before its effect and its rows' noise, with a value for each unit, arm and time."""

    unit: Array
    is_treated: Array
    row_counts: Array
    means: Array
    extra_columns: Mapping[str, Array] = {}


def draw_stores(rng: np.random.Generator, count: int, size_sigma: float, treated_count: int = 0) -> Layout:
    """Return stores of lognormal sizes, each in one arm."""
    unit = np.arange(count)
    sizes = np.ceil(700 * rng.lognormal(0, size_sigma, count))
    return Layout(unit, unit < (treated_count or count // 2), sizes, rng.normal(0, 3, count))


def draw_dominant(rng: np.random.Generator, dominant_count: int) -> Layout:
    """Return 200 stores, of which `dominant_count` hold about half of one arm's rows."""
    layout = draw_stores(rng, 200, 0)
    sizes = np.where(layout.unit < dominant_count, 70_000 // dominant_count, layout.row_counts)
    return layout._replace(row_counts=sizes)


def draw_geo_test(rng: np.random.Generator) -> Layout:
    """Return twelve regions of one row each, whose earlier level predicts most of their variance."""
    unit = np.arange(12)
    earlier = rng.normal(0, 100, 12)
    return Layout(unit, unit < 6, np.ones(12), earlier, {"earlier": earlier})


def draw_panel(
    rng: np.random.Generator, count: int, week_count: int, assign: Callable[[Array, Array], Array]
) -> Layout:
    """Return unequal stores by week, with a trend, and with store effects that go with the store's number."""
    unit, week = np.divmod(np.arange(count * week_count), week_count)
    sizes = 1 + rng.poisson(100 * rng.lognormal(0, 0.7, count)[unit])
    shocks = rng.normal(0, 1, (count, week_count)).cumsum(axis=1).ravel()  # a random walk in each store
    means = (rng.normal(0, 10, count) + np.arange(count))[unit] + 3 * week + shocks
    return Layout(unit, assign(unit, week), sizes, means, {"week": week})


def draw_visitors(rng: np.random.Generator, count: int, unit_sd: float, is_paired: bool) -> Layout:
    """Return visitors who get each arm once, or an arm at random on each of about eight visits."""
    unit = np.arange(count).repeat(2 if is_paired else 1 + rng.poisson(7, count))
    is_treated = np.arange(len(unit)) % 2 == 1 if is_paired else rng.random(len(unit)) < 0.5
    return Layout(unit, is_treated, np.ones(len(unit)), rng.normal(0, unit_sd, count)[unit])


class Scenario(NamedTuple):
    """A design, the effect at which its power is measured, and the options that it needs."""

    draw: Callable[[np.random.Generator], Layout]
    effect: float
    options: Mapping[str, Any] = {}
    is_binary: bool = False


def _panel(count: int, week_count: int, assign: Callable[[Array, Array], Array], effect: float) -> Scenario:
    return Scenario(lambda rng: draw_panel(rng, count, week_count, assign), effect, {"time": "week"})


_UNEQUAL_STORES = functools.partial(draw_stores, count=12, size_sigma=1)
SCENARIOS = {
    "20 equal stores": Scenario(lambda rng: draw_stores(rng, 20, 0), 4),
    "12 unequal stores": Scenario(_UNEQUAL_STORES, 8),
    "12 unequal stores, a rate": Scenario(_UNEQUAL_STORES, 8, is_binary=True),
    "40 very unequal stores": Scenario(lambda rng: draw_stores(rng, 40, 1.5), 5),
    "3 stores against 30": Scenario(lambda rng: draw_stores(rng, 33, 0, 3), 8),
    "1 dominant store of 200": Scenario(lambda rng: draw_dominant(rng, 1), 5),
    "3 dominant stores of 200": Scenario(lambda rng: draw_dominant(rng, 3), 5),
    "geo test with a covariate": Scenario(draw_geo_test, 40, {"covariates": ["earlier"]}),
    "geo test with a pre-period": _panel(20, 8, lambda unit, week: (unit < 10) & (week >= 4), 4),
    "stepped wedge": _panel(12, 13, lambda unit, week: week > unit, 3),
    "stepped wedge, a rate": _panel(12, 13, lambda unit, week: week > unit, 4)._replace(is_binary=True),
    "crossover": _panel(12, 2, lambda unit, week: (unit + week) % 2 == 1, 3),
    "40 paired users": Scenario(lambda rng: draw_visitors(rng, 40, 40, True), 12),
    "per-row, users alike": Scenario(lambda rng: draw_visitors(rng, 60, 0, False), 5),
    "per-row, users differ": Scenario(lambda rng: draw_visitors(rng, 60, 20, False), 5),
}


def simulate_logs(
    scenario: Scenario, log_count: int, effect: float, rng: np.random.Generator
) -> pd.DataFrame:
    """Return `log_count` logs, told apart by the column `experiment`. A rate's effect is in 400ths."""
    layouts = [scenario.draw(rng) for _ in range(log_count)]
    columns = {
        name: np.concatenate([{**layout._asdict(), **layout.extra_columns}[name] for layout in layouts])
        for name in ("unit", "is_treated", "row_counts", "means", *layouts[0].extra_columns)
    }
    is_treated = columns.pop("is_treated")
    counts = columns.pop("row_counts").astype(int)
    means = _LEVEL + columns.pop("means") + effect * is_treated
    log = pd.DataFrame(columns).assign(
        experiment=np.arange(log_count).repeat([len(layout.unit) for layout in layouts]),
        arm=np.where(is_treated, "new", "control"),
    )
    if scenario.is_binary:
        return log.assign(n=counts, reward=rng.binomial(counts, means / 400))
    log["reward"] = means + rng.normal(0, _ROW_SD / np.sqrt(counts))
    return log.assign(n=counts, sd=_ROW_SD) if counts.max() > 1 else log


class Rates(NamedTuple):
    """Proportions of the logs."""

    winner: float
    covered: float
    failed_check: float


def measure_rates(scenario: Scenario, log_count: int, effect: float, seed: int = 0) -> Rates:
    """Return how often `analyze` names a winner, covers `effect`, and fails a check."""
    log = simulate_logs(scenario, log_count, effect, np.random.default_rng(seed))
    totals = {option: column for option, column in (("count", "n"), ("sd", "sd")) if column in log}
    options = {"split": None if "time" in scenario.options else "fixed", **totals, **scenario.options}
    portfolio = bs.analyze(log, experiment="experiment", unit="unit", reward="reward", **options)
    truth = effect / 400 if scenario.is_binary else effect
    comparisons = portfolio.comparisons
    statuses = portfolio.verdicts.status
    return Rates(
        winner=float((statuses == "winner").mean()),
        covered=float(((comparisons.low <= truth) & (truth <= comparisons.high)).mean()),
        failed_check=float((statuses == "untrustworthy").mean()),
    )


def main() -> None:
    """Print a Markdown table."""
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("logs", nargs="?", type=int, default=1_000)
    parser.add_argument("designs", nargs="*", choices=SCENARIOS)
    arguments = parser.parse_args()
    print("| Design | False winners | Failed checks | Coverage | Power |\n|---|--:|--:|--:|--:|")
    for name in arguments.designs or SCENARIOS:
        scenario = SCENARIOS[name]
        equal = measure_rates(scenario, arguments.logs, 0)
        unequal = measure_rates(scenario, arguments.logs, scenario.effect, seed=1)
        rates = (equal.winner, equal.failed_check, unequal.covered, unequal.winner)
        print(f"| {name} | {' | '.join(f'{rate:.1%}' for rate in rates)} |", flush=True)


if __name__ == "__main__":
    main()
