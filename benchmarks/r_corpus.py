"""Check every R program in tests/parity/implementations over many seeds.

python -m benchmarks.r_corpus [SEED_COUNT]
"""

import sys
import tempfile
from collections import Counter
from pathlib import Path

from tests.parity import corpus

DEFAULT_SEED_COUNT = 20


def main(seed_count: int) -> int:
    """Print how often each program gets its expected verdict. Return 1 if any verdict was incorrect."""
    correct_verdicts = Counter[str]()
    correct_causes = Counter[str]()
    for seed in range(1, seed_count + 1):
        for program in corpus.FUNCTIONS:
            correct_verdicts[program.name] += (
                corpus.check_function(program, seed).passed == program.is_correct
            )
        with tempfile.TemporaryDirectory() as directory:
            corpus.write_logs(Path(directory), seed)
            for program in corpus.SCRIPTS:
                result = corpus.audit_log(program, Path(directory))
                correct_verdicts[program.name] += result.status == program.expected_status
                correct_causes[program.name] += result.cause == program.cause
        error_counts = {name: seed - count for name, count in correct_verdicts.items() if count < seed}
        print(f"Incorrect verdicts up to seed {seed}: {error_counts}", file=sys.stderr)
    for program in [*corpus.FUNCTIONS, *corpus.SCRIPTS]:
        expected_verdict = "passed" if program.is_correct else "failed"
        line = f"{program.name:28} {expected_verdict} {correct_verdicts[program.name]} of {seed_count}"
        if program.cause:
            line += f"; {program.cause} named in {correct_causes[program.name]}"
        print(line)
    return int(any(count < seed_count for count in correct_verdicts.values()))


if __name__ == "__main__":
    sys.exit(main(int(sys.argv[1]) if len(sys.argv) > 1 else DEFAULT_SEED_COUNT))
