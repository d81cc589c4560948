"""How often the column screen fails a check on a sound log, and how many winners it costs.

Run `python -m benchmarks.screening [LOG_COUNT] [ROW_COUNT ...]`. Each log has 20 spare columns: attributes,
ids, labels and outcomes. It is analysed with them and without them.
"""

import argparse
import collections
import itertools
from typing import NamedTuple

import numpy as np
import pandas as pd
from numpy.typing import NDArray

import banditstats as bs

_CONTROL_RATE = 0.1
_EFFECT_SIZES = (0, 2.8, 6)  # in standard errors: no effect, 80% power, and a clear winner
_LAYOUTS = ("timed", "untimed", "sorted by arm", "ramp")
_SECONDS = 14 * 86_400


class LogOutcome(NamedTuple):
    """The results of one log.

    Attributes:
        new_failures: The details of the checks that fail only with the spare columns.
        has_winner: With the spare columns.
        has_winner_without: Without them.
    """

    new_failures: list[str]
    has_winner: bool
    has_winner_without: bool


def _simulate_spare_columns(
    rng: np.random.Generator,
    variant: NDArray[np.int_],
    converted: NDArray[np.bool_],
    clicked: NDArray[np.bool_],
) -> dict[str, object]:
    row_count = len(variant)
    return {
        "country": rng.choice(list("abcdefghijkl"), row_count, p=np.arange(1, 13) / 78),
        "age": rng.integers(18, 80, row_count),
        "history": np.where(rng.random(row_count) < 0.2, np.nan, rng.lognormal(3, 1, row_count)),
        "app_version": "4.2.0",
        "row_index": np.arange(row_count),
        "request_key": np.char.mod("%x", rng.integers(2**62, size=row_count)),
        "shop_id": rng.integers(200, size=row_count),
        "order_key": np.where(converted, rng.integers(2**40, size=row_count), np.nan),
        "colour": np.array(["blue", "green"])[variant],
        "is_new_page": variant == 1,
        "creative": np.char.mod("c%d", 4 * variant + rng.integers(4, size=row_count)),
        "hash_bucket": 50 * variant + rng.integers(50, size=row_count),
        "clicked": clicked,
        "basket": converted * rng.lognormal(3 + 0.1 * variant, 0.7).round(2),
        "payment": np.where(converted, rng.choice(["card", "invoice"], row_count), ""),
        "pages": rng.poisson(2 + 2 * clicked + 3 * converted),
        "seconds_on_site": rng.lognormal(3 + 0.5 * converted + 0.1 * variant),
        "latency_ms": rng.normal(200 + 30 * variant, 20).round(),
        "used_widget": (variant == 1) & (rng.random(row_count) < 0.3 + 0.3 * converted),
        "exit_page": np.where(converted, "thanks", np.where(clicked, "cart", "home")),
    }


def simulate_sound_log(
    rng: np.random.Generator, row_count: int, effect_size: float, layout: str
) -> tuple[pd.DataFrame, list[str]]:
    """Return a randomized log whose whole effect passes through a click, and its essential columns."""
    progress = np.sort(rng.random(row_count))
    variant = 1 * (rng.random(row_count) < (0.2 + 0.6 * progress if layout == "ramp" else 0.5))
    if layout == "sorted by arm":
        variant = np.sort(variant)
    lift = effect_size * np.sqrt(4 * (1 - _CONTROL_RATE) / (_CONTROL_RATE * row_count))
    clicked = rng.random(row_count) < 0.3 * (1 + lift * variant)
    converted = clicked & (rng.random(row_count) < _CONTROL_RATE / 0.3)
    essential: dict[str, object] = {"arm": np.array(["A", "B"])[variant], "reward": 1 * converted}
    if layout in ("timed", "ramp"):
        essential["timestamp"] = pd.Timestamp("2026-01-05") + pd.to_timedelta(progress * _SECONDS, "s")
    return pd.DataFrame(essential | _simulate_spare_columns(rng, variant, converted, clicked)), list(
        essential
    )


def _list_failures(result: bs.Analysis) -> dict[str, str]:
    failed = result.checks[result.checks.status == "fail"]
    return dict(zip(failed.check, failed.detail, strict=True))


def analyze_sound_log(log: pd.DataFrame, essential_columns: list[str]) -> LogOutcome:
    """Return the results of `log` with and without its spare columns."""
    wide = bs.analyze(log, arm="arm", reward="reward")
    narrow = bs.analyze(log[essential_columns])
    assert isinstance(wide, bs.Analysis)
    assert isinstance(narrow, bs.Analysis)
    known_failures = _list_failures(narrow)
    return LogOutcome(
        new_failures=[
            detail for check, detail in _list_failures(wide).items() if check not in known_failures
        ],
        has_winner=wide.verdict.status == "winner",
        has_winner_without=narrow.verdict.status == "winner",
    )


def measure_needless_failures(row_count: int, log_count: int) -> None:
    """Print the rates over `log_count` logs, which take turns among the layouts and the effect sizes."""
    rng = np.random.default_rng(row_count)
    settings = itertools.islice(itertools.cycle(itertools.product(_LAYOUTS, _EFFECT_SIZES)), log_count)
    outcomes = collections.defaultdict(list)
    for layout, effect_size in settings:
        outcomes[effect_size].append(
            analyze_sound_log(*simulate_sound_log(rng, row_count, effect_size, layout))
        )
    for effect_size, results in outcomes.items():
        failures = [outcome.new_failures for outcome in results if outcome.new_failures]
        print(
            f"{row_count:,} rows, effect of {effect_size} standard errors, {len(results)} logs:"
            f" {len(failures)} needless failures, {sum(outcome.has_winner for outcome in results)} winners,"
            f" {sum(outcome.has_winner_without for outcome in results)} without the spare columns"
        )
        for details in failures:
            print(f"    {details[0][:100]}")


def main() -> None:
    """Measure each size on the command line."""
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("log_count", type=int, nargs="?", default=1_008)
    parser.add_argument("row_counts", type=int, nargs="*", default=[1_000, 10_000, 100_000])
    arguments = parser.parse_args()
    for row_count in arguments.row_counts:
        measure_needless_failures(row_count, arguments.log_count)


if __name__ == "__main__":
    main()
