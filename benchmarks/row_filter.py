"""How often the check on `where` fails, on simulated truth: python -m benchmarks.row_filter [EXPERIMENTS]."""

import sys

import numpy as np
import pandas as pd

import banditstats as bs


def measure_failures(
    trials: np.ndarray, kept_rates: np.ndarray, test_count: int, rng: np.random.Generator
) -> float:
    """Return the proportion of failed checks. The first two arguments broadcast to the shape (day, arm)."""
    kept = rng.binomial(trials, kept_rates, (test_count, *trials.shape))
    counts = np.stack([trials - kept, kept], axis=-1)
    test, day, arm, is_kept = np.indices(counts.shape).reshape(4, -1)
    log = pd.DataFrame({"test": test, "day": day, "arm": arm, "is_kept": is_kept, "n": counts.ravel()})
    log["reward"] = rng.binomial(log.n, 0.1)
    checks = bs.analyze(
        log, experiment="test", count="n", time="day", where="is_kept = 1", split="fixed"
    ).checks
    return float((checks.status[checks.check == "where"] == "fail").mean())


def main(test_count: int) -> None:
    """Print the failure rates of sound conditions, which should be near 0.1%, and of selections by arm."""
    rng = np.random.default_rng(0)
    ramp = np.linspace(0.1, 0.9, 5)[:, None]
    settings = {
        "Sound, 1,000 rows": ([[500, 500]], 0.3),
        "Sound, ten million rows in five arms": ([[2_000_000] * 5], 0.3),
        "Sound, five rows left out under 95/5": ([[9_500, 500]], 0.9995),
        "Sound, a ramp with a changing mix": (np.hstack([1 - ramp, ramp]) * 20_000, ramp),
        "Keeps 30% and 33% of 10,000": ([[10_000, 10_000]], [0.3, 0.33]),
        "Keeps 100% and 99.7% of 10,000": ([[10_000, 10_000]], [1, 0.997]),
    }
    for name, (trials, kept_rates) in settings.items():
        rate = measure_failures(np.array(trials, int), np.array(kept_rates), test_count, rng)
        print(f"{name:40} {rate:6.2%}")


if __name__ == "__main__":
    main(int(sys.argv[1]) if len(sys.argv) > 1 else 4_000)
