"""The disk cache of compiled kernels: its key, and its behaviour when it cannot be read or written."""

import importlib
import shutil
from pathlib import Path

import pytest

import banditstats as bs
from banditstats import jit
from tests.engine.helpers import run_python

pytestmark = pytest.mark.slow

GREEDY_PROGRAM = """
import banditstats as bs
study = bs.simulate(bs.Bernoulli([0, 1]), bs.Greedy(), horizon=50, repetitions=1, rng=1)
print("maximised" if study.runs.reward[0] > 25 else "minimised")
"""
# SIGINT arrives inside a call that LLVM makes into Python.
INTERRUPTED_COMPILE_PROGRAM = """
import signal
from numba.core.codegen import JITCodeLibrary
from banditstats.cli import main

signal.signal(signal.SIGINT, signal.default_int_handler)
original_hook = JITCodeLibrary._object_compiled_hook.__func__

def raise_signal_in_hook(cls, module, code):
    signal.raise_signal(signal.SIGINT)
    original_hook(cls, module, code)

JITCodeLibrary._object_compiled_hook = classmethod(raise_signal_in_hook)
print(main("simulate --arms 0,1 --strategy greedy --horizon 50 --repetitions 1".split()))
"""
DOUBLING_PROGRAM = """
import doubling
from banditstats import jit
print(jit.compile_on_first_call(doubling.double_value)(21))
"""
LIMIT_FILE_SIZE = "import resource; resource.setrlimit(resource.RLIMIT_FSIZE, (10, 10))"


def double_value(value):
    return 2 * value


@pytest.fixture
def module_directory(tmp_path):
    """A directory with the module `doubling`, beside which numba writes its cache."""
    (tmp_path / "doubling.py").write_text("def double_value(value):\n    return 2 * value\n")
    return tmp_path


@pytest.mark.parametrize(("constant", "value"), [("CPU_NAME", "other-cpu"), ("CPU_FEATURES", "+other")])
def test_each_cpu_has_a_separate_cache_index(constant, value, tmp_path, monkeypatch):
    monkeypatch.setattr("numba.config.CACHE_DIR", str(tmp_path))
    jit.compile_on_first_call(double_value)(21)
    monkeypatch.setattr(jit, constant, value)
    jit.compile_on_first_call(double_value)(21)
    assert len(list(tmp_path.rglob("*.nbi"))) == 2


def test_cache_file_name_contains_cpu_name(tmp_path, monkeypatch):
    monkeypatch.setattr("numba.config.CACHE_DIR", str(tmp_path))
    monkeypatch.setattr(jit, "CPU_NAME", "skylake-avx512")
    jit.compile_on_first_call(double_value)(21)
    [path] = tmp_path.rglob("*.nbc")
    assert "skylake_avx512" in path.name


@pytest.mark.exhaustive
def test_source_edit_invalidates_the_cache_and_sigint_aborts_the_recompile(tmp_path):
    package_copy = tmp_path / "banditstats"
    shutil.copytree(Path(bs.__file__).parent, package_copy, ignore=shutil.ignore_patterns("__pycache__"))
    first_output = run_python(GREEDY_PROGRAM, tmp_path, NUMBA_DEBUG_CACHE="1")
    assert "data loaded" not in first_output
    assert first_output.endswith("maximised")

    second_output = run_python(GREEDY_PROGRAM, tmp_path, NUMBA_DEBUG_CACHE="1")
    assert "data loaded" in second_output
    assert second_output.endswith("maximised")

    source_path = package_copy / "strategies" / "greedy.py"
    source_path.write_text(source_path.read_text().replace("return arm.mean\n", "return -arm.mean\n"))
    assert run_python(INTERRUPTED_COMPILE_PROGRAM, tmp_path) == "130"
    assert run_python(GREEDY_PROGRAM, tmp_path) == "minimised"


def test_first_study_compiles_one_of_two_strategies_in_a_child_process(tmp_path):
    study = "bs.simulate(bs.Bernoulli([0.2, 0.6]), [bs.Greedy(), bs.Uniform()], horizon=50, rng=1, workers=2)"
    code = f"import banditstats as bs; print({study}.runs.regret.sum())"
    output = run_python(code, NUMBA_CACHE_DIR=str(tmp_path), NUMBA_DEBUG_CACHE="1")
    assert output.count("data saved") == 1
    assert output.count("data loaded") == 1
    assert float(output.split()[-1]) == eval(study).runs.regret.sum()


@pytest.mark.parametrize(("pattern", "truncated_size"), [("*.nbi", 0), ("*.nbc", 100)])
def test_truncated_cache_file_is_replaced(pattern, truncated_size, module_directory, monkeypatch, capsys):
    monkeypatch.setattr("numba.config.CACHE_DIR", "")
    monkeypatch.setattr("numba.config.DEBUG_CACHE", True)
    monkeypatch.syspath_prepend(module_directory)
    doubling = importlib.reload(importlib.import_module("doubling"))

    def is_cache_hit():
        assert jit.compile_on_first_call(doubling.double_value)(21) == 42
        return "data loaded" in capsys.readouterr().out

    assert not is_cache_hit()
    [path] = module_directory.rglob(pattern)
    path.write_bytes(path.read_bytes()[:truncated_size])
    assert not is_cache_hit()
    assert is_cache_hit()


def test_kernel_runs_when_the_disk_is_full(module_directory):
    assert run_python(LIMIT_FILE_SIZE + DOUBLING_PROGRAM, module_directory) == "42"
    assert not list(module_directory.rglob("*.nbc"))


def test_kernel_runs_when_no_cache_directory_is_writable(module_directory):
    blocking_file = module_directory / "__pycache__"
    blocking_file.touch()  # unlike permissions, this also stops root from creating the directory
    variables = {"HOME": str(blocking_file), "XDG_CACHE_HOME": str(blocking_file)}
    assert run_python(DOUBLING_PROGRAM, module_directory, **variables) == "42"
    assert not list(module_directory.rglob("*.nbi"))


def test_simulation_runs_with_numba_disable_jit():
    log = "bs.simulate_log(bs.Bernoulli([0, 1]), bs.Thompson(), horizon=30, rng=1)"
    output = run_python(f"{GREEDY_PROGRAM}print({log}.propensity.sum())", NUMBA_DISABLE_JIT="1")
    outcome, propensity_sum = output.split()
    assert outcome == "maximised"
    assert float(propensity_sum) == pytest.approx(eval(log).propensity.sum())
