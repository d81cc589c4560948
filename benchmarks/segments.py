"""Error rates of segments and of overlapping experiments: python -m benchmarks.segments [--logs N]."""

import argparse
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
import pandas as pd

import banditstats as bs
from banditstats.analysis.thresholds import CHECK_ALPHA

_ALPHA = 0.05
_LOGS_PER_OVERLAP_LOG = 5  # each of those is a call of its own


class SegmentScenario(NamedTuple):
    """Logs of totals by day, segment and arm.

    Attributes:
        base_rates: The control's rate in the first and in the last segment. It doubles over the days.
        variant_shares: The traffic of all variants together, by day.
        lifts: Of each variant, in the even and in the odd segments.
    """

    segment_count: int = 30
    trials_per_segment: int = 3_000
    base_rates: tuple[float, float] = (0.005, 0.005)
    variant_shares: Sequence[float] = (0.1,)
    arm_count: int = 2
    lifts: tuple[float, float] = (0, 0)


SCENARIOS = {
    "rare, 1,000 a segment": SegmentScenario(trials_per_segment=1_000),
    "rare, 3,000 a segment": SegmentScenario(),
    "rare, 10,000 a segment": SegmentScenario(trials_per_segment=10_000),
    "rare, 100,000 a segment": SegmentScenario(trials_per_segment=100_000),
    "rare, 330,000 a segment": SegmentScenario(trials_per_segment=330_000),
    "rare, four arms": SegmentScenario(variant_shares=(0.3,), arm_count=4),
    "rare, ramp from 10% to 90%": SegmentScenario(variant_shares=(0.1, 0.9)),
    "rare, ramp from 2% to 50%": SegmentScenario(variant_shares=(0.02, 0.02, 0.1, 0.5)),
    "common, even split": SegmentScenario(5, 4_000, (0.1, 0.1), (0.5,)),
    "one lift on base rates of 2% to 30%": SegmentScenario(5, 20_000, (0.02, 0.3), (0.5,), lifts=(0.3, 0.3)),
    "a lift of 30% in half the segments": SegmentScenario(4, 6_000, (0.1, 0.1), (0.5,), lifts=(0, 0.3)),
}


def simulate_segment_totals(
    scenario: SegmentScenario, log_count: int, rng: np.random.Generator
) -> pd.DataFrame:
    """Return `log_count` logs, told apart by the column `log`."""
    day_count = len(scenario.variant_shares)
    shares = np.array(scenario.variant_shares)[:, None]
    variant_count = scenario.arm_count - 1
    probabilities = np.hstack([1 - shares, np.repeat(shares / variant_count, variant_count, axis=1)])
    shape = (log_count, scenario.segment_count, day_count)
    trials = rng.multinomial(scenario.trials_per_segment // day_count, probabilities, shape)
    log, segment, day, arm = np.indices(trials.shape)
    base_rates = np.linspace(*scenario.base_rates, scenario.segment_count)[segment]
    rates = (
        base_rates
        * np.linspace(1, 2, day_count)[day]
        * (1 + (arm > 0) * np.array(scenario.lifts)[segment % 2])
    )
    columns = {
        "log": log,
        "segment": segment,
        "day": day,
        "arm": arm,
        "n": trials,
        "reward": rng.binomial(trials, rates),
    }
    return pd.DataFrame({name: values.ravel() for name, values in columns.items()})


def simulate_store_rows(log_count: int, rng: np.random.Generator, *, is_binary: bool) -> pd.DataFrame:
    """Return A/A logs of 24 randomized stores of unequal sizes, with six stores in each of four regions."""
    store = np.repeat(np.arange(24 * log_count), np.ceil(rng.lognormal(2.5, 0.7, 24 * log_count)).astype(int))
    values = rng.normal(size=24 * log_count)[store] + rng.normal(size=len(store))
    return pd.DataFrame(
        {
            "log": store // 24,
            "store": store,
            "arm": store % 2,
            "segment": store % 24 // 6,
            "reward": (values > 1).astype(int) if is_binary else 10 + values,
        }
    )


def summarize_findings(result: bs.Experiments) -> dict[str, float]:
    """Return the proportions of logs with a finding of each kind."""
    table = result.segments
    is_significant = table.pvalue_adjusted < _ALPHA
    excludes_zero = (table.low > 0) | (table.high < 0)
    findings = {
        "some segment": is_significant,
        "heterogeneity": table.heterogeneity_pvalue < _ALPHA,
        "interval contradicts p": is_significant != excludes_zero,
    }
    return {name: float(flags.groupby(table.experiment).any().mean()) for name, flags in findings.items()}


def measure_segment_rates(log_count: int, seed: int) -> pd.DataFrame:
    """Return a row for each scenario."""
    rng = np.random.default_rng(seed)
    rows = {}
    for name, scenario in SCENARIOS.items():
        log = simulate_segment_totals(scenario, log_count, rng)
        rows[name] = summarize_findings(bs.analyze(log, experiment="log", by="segment", count="n"))
    for name, is_binary in {"stores, means": False, "stores, rates": True}.items():
        log = simulate_store_rows(log_count, rng, is_binary=is_binary)
        rows[name] = summarize_findings(bs.analyze(log, experiment="log", by="segment", unit="store"))
    return pd.DataFrame(rows).T


def simulate_overlapping_experiments(
    rng: np.random.Generator, unit_count: int = 4_000, *, interaction: float = 0, is_ramped: bool = False
) -> pd.DataFrame:
    """Return three experiments on the same users, each with a lift of 20%.

    The first two have a further lift of `interaction` together. A ramp also doubles the base rate.
    """
    time = np.linspace(0, 1, unit_count)
    is_variant = rng.random((3, unit_count)) < (np.where(time < 0.37, 0.1, 0.6) if is_ramped else 0.5)
    rates = 0.1 * (1 + is_ramped * time) * 1.2 ** is_variant.sum(axis=0)
    reward = rng.random(unit_count) < rates * (1 + interaction * is_variant[:2].all(axis=0))
    users = pd.DataFrame(
        {"user_id": range(unit_count), "step": range(unit_count), "reward": reward.astype(int)}
    )
    return pd.concat(
        users.assign(test=name, arm=np.where(variants, "new", "control"))
        for name, variants in zip(("banner", "price", "search"), is_variant, strict=True)
    )


def measure_overlap_rates(log_count: int, seed: int) -> pd.DataFrame:
    """Return the proportions of logs in which some pair interacts, and has dependent assignment."""
    rng = np.random.default_rng(seed)
    rows = {}
    for interaction, is_ramped in [(0, False), (0, True), (1, False)]:
        findings = []
        for _ in range(log_count):
            log = simulate_overlapping_experiments(rng, interaction=interaction, is_ramped=is_ramped)
            table = bs.analyze(log, experiment="test", time="step").interactions
            findings.append(
                [table.interaction_pvalue.min() < _ALPHA, table.assignment_pvalue.min() < CHECK_ALPHA]
            )
        rows[f"interaction {interaction:.0%}, {'ramped' if is_ramped else 'steady'}"] = np.mean(
            findings, axis=0
        )
    return pd.DataFrame(rows, index=["interaction", "dependent assignment"]).T


def main() -> None:
    """Print the error rates."""
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--logs", type=int, default=1_000)
    parser.add_argument("--seed", type=int, default=0)
    parser.add_argument("--only", choices=["segments", "overlaps"])
    arguments = parser.parse_args()
    if arguments.only != "overlaps":
        print(measure_segment_rates(arguments.logs, arguments.seed).to_string(float_format="{:.1%}".format))
    if arguments.only != "segments":
        table = measure_overlap_rates(arguments.logs // _LOGS_PER_OVERLAP_LOG, arguments.seed)
        print(table.to_string(float_format="{:.1%}".format))


if __name__ == "__main__":
    main()
