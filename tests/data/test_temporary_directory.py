"""No copy of a log outlives the process."""

import os
import signal
import subprocess
import sys
import time

import pytest

pytestmark = [pytest.mark.slow, pytest.mark.skipif(sys.platform == "win32", reason="needs POSIX signals")]

READ_STDIN_SCRIPT = """
import resource, signal, sys
import banditstats
resource.setrlimit(resource.RLIMIT_CORE, (0, 0))
signal.signal(int(sys.argv[1]), signal.SIG_DFL)  # the test runner may have been started with it ignored
banditstats.analyze("-")
"""
SIGNAL_HANDLERS_SCRIPT = """
import faulthandler, signal
from banditstats.data.backends.duckdb_backend import connect
faulthandler.register(signal.SIGUSR1)
signal.signal(signal.SIGHUP, signal.SIG_IGN)
with connect():
    signal.raise_signal(signal.SIGUSR1)
    signal.raise_signal(signal.SIGHUP)
signal.raise_signal(signal.SIGUSR1)
"""


def wait_until(condition, timeout=60):
    deadline = time.monotonic() + timeout
    while not condition():
        assert time.monotonic() < deadline
        time.sleep(0.05)


@pytest.mark.parametrize("signal_name", ["SIGHUP", "SIGQUIT"])
def test_signal_while_reading_a_pipe_deletes_the_copy(tmp_path, signal_name):
    signal_number = getattr(signal, signal_name)
    command = [sys.executable, "-c", READ_STDIN_SCRIPT, str(int(signal_number))]
    with subprocess.Popen(
        command, stdin=subprocess.PIPE, env=os.environ | {"TMPDIR": str(tmp_path)}
    ) as process:
        process.stdin.write(b"arm,reward\nA,1\n")
        process.stdin.flush()
        wait_until(lambda: list(tmp_path.glob("*/*.csv")))
        process.send_signal(signal_number)
        exit_status = process.wait(60)
    assert exit_status == -signal_number
    assert list(tmp_path.iterdir()) == []


def test_existing_signal_handlers_are_kept():
    process = subprocess.run([sys.executable, "-c", SIGNAL_HANDLERS_SCRIPT], capture_output=True, check=False)
    assert process.returncode == 0, process.stderr
