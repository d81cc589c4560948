"""Usage: python -m benchmarks.intervals [repetitions|commit|growth|evaluate|context|replay|truncated] ..."""

import sys

from benchmarks.intervals import context, off_policy, regret

BENCHMARKS = {
    "repetitions": regret.run_coverage_benchmark,
    "commit": regret.run_commit_benchmark,
    "growth": regret.run_growth_benchmark,
    "evaluate": off_policy.run_evaluation_benchmark,
    "context": context.run_context_benchmark,
    "replay": off_policy.run_replay_benchmark,
    "truncated": off_policy.run_truncation_benchmark,
}

if __name__ == "__main__":
    for name in sys.argv[1:] or BENCHMARKS:
        table = BENCHMARKS[name]()
        print(f"{name}\n{table.round(3).to_string()}\n", flush=True)
