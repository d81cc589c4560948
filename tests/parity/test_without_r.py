"""The parts of a parity check that do not need R."""

import os
import subprocess
import sys

import pytest

import banditstats as bs
from banditstats.parity.bridge import format_startup_error
from banditstats.parity.r_source import R_FUNCTION_NAMES, format_r_call, get_r_function_name
from banditstats.strategies import catalog


def test_every_builtin_strategy_and_schedule_declares_its_r_name():
    assert set(R_FUNCTION_NAMES) == {*catalog.STRATEGIES.values(), *catalog.SCHEDULES.values()}


def test_custom_strategy_gets_its_class_name_in_snake_case():
    class CautiousUCB1(bs.UCB1):
        pass

    assert get_r_function_name(CautiousUCB1) == "cautious_ucb1"


def test_r_call_includes_a_nested_schedule():
    strategy = bs.EpsilonGreedy(bs.InverseSqrtDecay(2))
    assert format_r_call(strategy) == "epsilon_greedy(epsilon = inverse_sqrt_decay(scale = 2.0))"


def test_startup_error_reports_a_library_conflict():
    error = ImportError("no interface")
    error.__context__ = OSError("libstdc++.so.6: version `CXXABI_1.3.15' not found")
    message = format_startup_error(error)
    assert "CXXABI_1.3.15" in message
    assert "same environment" in message
    assert "Install R" not in message


@pytest.mark.slow
def test_missing_r_gives_one_line_with_installation_advice():
    environment = {name: value for name, value in os.environ.items() if name != "R_HOME"} | {"PATH": ""}
    process = subprocess.run(
        [sys.executable, "-m", "banditstats", "parity"], env=environment, capture_output=True, text=True
    )
    assert process.returncode == 2
    assert process.stderr.count("\n") == 1
    assert "Install R" in process.stderr
