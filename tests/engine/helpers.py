"""Execution of Python code in a new interpreter."""

import os
import subprocess
import sys


def run_python(code, directory=None, **variables):
    """Return the standard output of `code`, which runs in `directory` with these environment variables."""
    inherited = {name: value for name, value in os.environ.items() if name != "NUMBA_CACHE_DIR"}
    command = [sys.executable, "-B", "-c", code]
    process = subprocess.run(
        command, cwd=directory, env=inherited | variables, capture_output=True, text=True, check=True
    )
    return process.stdout.strip()
