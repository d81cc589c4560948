"""Behaviour that is observable only in a separate process: imports, signals and standard input."""

import os
import pty
import signal
import subprocess
import sys
import threading

import pytest

from tests.engine.helpers import run_python
from tests.helpers import simulate_ab_log

pytestmark = pytest.mark.slow

COMMAND = [sys.executable, "-m", "banditstats"]
TIMEOUT_SECONDS = 120
HEAVY_MODULES = {"numpy", "numba", "matplotlib", "statsmodels", "scipy.stats", "rpy2"}


@pytest.mark.parametrize(
    ("code", "expected"),
    [
        ("import banditstats.cli", []),
        (
            "import banditstats as bs, pandas as pd\nlog = pd.DataFrame({'arm': [1, 2], 'reward': 0})\n"
            "str(bs.analyze(log))",
            ["numpy"],
        ),
    ],
    ids=["cli", "analyze"],
)
def test_heavy_libraries_are_imported_only_when_needed(code, expected):
    output = run_python(f"{code}; import sys; print(sorted(set(sys.modules) & {HEAVY_MODULES}))")
    assert output == str(expected)


@pytest.mark.parametrize("workers", [1, 2])
def test_long_simulation_shows_progress_and_exits_on_sigint(workers):
    controller, terminal = pty.openpty()
    arguments = f"simulate --arms 0.1,0.2 --strategy ucb1 --horizon 1e10 --workers {workers}"
    with subprocess.Popen(
        [*COMMAND, *arguments.split()],
        stderr=terminal,
        env=os.environ | {"TERM": "xterm"},
        preexec_fn=lambda: signal.signal(signal.SIGINT, signal.SIG_DFL),
    ) as process:
        os.close(terminal)
        watchdog = threading.Timer(TIMEOUT_SECONDS, process.kill)
        watchdog.start()
        try:
            output = b""
            while b"Simulating" not in output:
                output += os.read(controller, 1_000)
            process.send_signal(signal.SIGINT)
            assert process.wait() == 130
        finally:
            watchdog.cancel()
            process.kill()
            os.close(controller)


def test_analyze_reads_standard_input():
    log_text = simulate_ab_log((0.1, 0.3)).to_csv(index=False)
    process = subprocess.run([*COMMAND, "analyze", "-"], input=log_text, capture_output=True, text=True)
    assert process.stdout.startswith("Ship B")


def test_sigterm_deletes_the_temporary_copy_of_standard_input(tmp_path):
    environment = os.environ | {"TMPDIR": str(tmp_path)}
    with subprocess.Popen([*COMMAND, "analyze", "-"], stdin=subprocess.PIPE, env=environment) as process:
        # This exceeds the pipe's capacity, so the write returns only after the copy has begun.
        process.stdin.write(b"arm,reward\n" + b"A,1\n" * 500_000)
        assert list(tmp_path.rglob("*.csv"))
        process.terminate()
        process.stdin.close()
        assert process.wait() == -signal.SIGTERM
    assert not list(tmp_path.iterdir())
