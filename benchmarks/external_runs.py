"""The false positive rate and the power of `parity --runs`."""

import numpy as np

import banditstats as bs
from banditstats.parity.runs import compare_regret_samples

ENVIRONMENT = bs.Bernoulli([0.02, 0.05, 0.08])
HORIZON = 5_000
STEPS = HORIZON * np.array([1, 2, 4, 8, 16, 32, 48, 64]) // 64
REFERENCE_SAMPLE_SIZE = 2_000  # runs in one comparison
REFERENCE_POOL_SIZE = 4 * REFERENCE_SAMPLE_SIZE

# The correct strategy and the faulty one, by fault.
DEFECTS = {
    "ε-greedy that never explores": (bs.EpsilonGreedy(0.1), bs.EpsilonGreedy(0.0)),
    "ε of 0.15 for 0.1": (bs.EpsilonGreedy(0.1), bs.EpsilonGreedy(0.15)),
    "UCB1 without the 2": (bs.UCB1(), bs.UCB1(c=1)),
    "UCB1 with log2": (bs.UCB1(), bs.UCB1(c=(2 / np.log(2)) ** 0.5)),
}


def simulate_regret(strategy: bs.Strategy, repetitions: int, seed: int) -> np.ndarray:
    """Return the regret at `STEPS`, with the shape (step, repetition)."""
    study = bs.simulate(
        ENVIRONMENT, strategy, horizon=HORIZON, repetitions=repetitions, rng=seed, checkpoints=STEPS
    )
    return study.regret_of(strategy.label)[np.searchsorted(study.steps, STEPS)]


def count_rejections(
    external: np.ndarray, reference: np.ndarray, *, run_count: int, trial_count: int, alpha: float
) -> int:
    """Return the number of failed checks. Each has new `external` runs, and a sample of the `reference`."""
    rng = np.random.default_rng(0)
    rejection_count = 0
    for trial_index in range(trial_count):
        external_sample = external[:, trial_index * run_count : (trial_index + 1) * run_count]
        reference_sample = reference[:, rng.choice(reference.shape[1], REFERENCE_SAMPLE_SIZE, replace=False)]
        if not compare_regret_samples(external_sample, reference_sample, STEPS, rng, alpha).passed.all():
            rejection_count += 1
    return rejection_count


def print_power() -> None:
    """Print how often each fault is detected."""
    for defect, (correct_strategy, faulty_strategy) in DEFECTS.items():
        reference = simulate_regret(correct_strategy, REFERENCE_POOL_SIZE, seed=1)
        external = simulate_regret(faulty_strategy, 2_000, seed=2)
        rejections = {
            run_count: count_rejections(external, reference, run_count=run_count, trial_count=10, alpha=0.001)
            for run_count in (30, 200)
        }
        print(f"{defect}: detected in 10 trials, by number of runs: {rejections}", flush=True)


def print_false_positives() -> None:
    """Print how often correct runs are rejected at alpha = 0.05. At 0.001 it would take 100,000 trials."""
    for strategy in (bs.Greedy(), bs.EpsilonGreedy(0.1)):
        reference = simulate_regret(strategy, REFERENCE_POOL_SIZE, seed=3)
        external = simulate_regret(strategy, 15_000, seed=4)
        rejections = {
            run_count: count_rejections(external, reference, run_count=run_count, trial_count=500, alpha=0.05)
            for run_count in (5, 30)
        }
        print(f"{strategy.label}: rejected in 500 trials, by number of runs: {rejections}", flush=True)


if __name__ == "__main__":
    print_power()
    print_false_positives()
