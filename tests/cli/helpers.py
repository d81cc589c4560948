import os
import subprocess
import sys
from pathlib import Path

import banditstats as bs
from tests.helpers import simulate_ab_log


def write_log(path, row_count):
    """Write a log of two arms with the columns time, arm, reward and cost."""
    simulate_ab_log((0.1, 0.2), row_count).assign(cost=lambda log: log.time % 5).to_csv(path, index=False)


def run_process(*arguments, python_options=(), **streams):
    """Run the command in a new process, and capture its standard error."""
    command = [sys.executable, *python_options, "-m", "banditstats", *arguments]
    environment = os.environ | {"PYTHONPATH": str(Path(bs.__file__).parents[1])}
    return subprocess.run(command, stderr=subprocess.PIPE, text=True, env=environment, **streams)
