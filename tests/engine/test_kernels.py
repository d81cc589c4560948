"""Invariants of the kernels and of their compilation."""

import dataclasses
import inspect
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

import banditstats as bs
from banditstats.engine.compiler import binding
from banditstats.engine.compiler.lowering import is_builtin
from banditstats.engine.kernels import simulation, single_lane, step_context
from banditstats.engine.kernels.stages import CONDITIONAL_STAGES
from banditstats.engine.models import unpack_models
from banditstats.engine.records import ArmRecord, LaneRecord, create_dtype
from banditstats.engine.runner import Job
from banditstats.engine.state import RunConfig
from banditstats.strategies import inspection
from tests.helpers import CLICK_RATES


def test_record_view_writes_to_the_structured_array():
    records = np.zeros(3, create_dtype(ArmRecord, lane_count=2, memory_size=4))
    ArmRecord(records).pulls += 1
    assert records[2].pulls.tolist() == [1, 1]
    assert ArmRecord(records).memory.shape == (3, 4, 2)


def test_source_hash_covers_every_function_that_a_kernel_calls():
    roots = [simulation.simulate_steps, single_lane.update_many, single_lane.replay_steps]
    roots += [conditional.stage for conditional in CONDITIONAL_STAGES.values()]
    for public_class in filter(inspect.isclass, vars(bs.strategies).values()):
        if issubclass(public_class, bs.Strategy) and public_class is not bs.Strategy:
            roots += inspection.list_methods(public_class).values()
    functions = filter(is_builtin, inspection.find_reachable_functions(roots))
    assert {Path(inspect.getfile(function)) for function in functions} <= set(
        binding.list_kernel_source_paths()
    )


def test_only_numba_internals_imports_private_numba_modules():
    paths = binding.PACKAGE_DIRECTORY.rglob("*.py")
    assert [path.name for path in paths if "numba.core" in path.read_text()] == ["numba_internals.py"]


@pytest.mark.parametrize("strategy", [bs.UCB1(), bs.Exp3(0.2), bs.SlidingWindowUCB(9)], ids=str)
def test_masked_and_indexed_passes_give_equal_regret(strategy, monkeypatch):
    """Compiled code has only the pass that suits the CPU, so both run as plain Python."""
    config = RunConfig(horizon=40.0, random_ties=True)
    job = Job(
        strategy,
        CLICK_RATES,
        config,
        seed=1,
        checkpoints=np.arange(1, 41),
        repetition_count=6,
        compiled=False,
    )
    job = dataclasses.replace(job, lane_count=6)
    monkeypatch.setattr(step_context, "_MAX_MASKED_PASS_ARMS", 0)
    indexed_regret = job.run().regret
    monkeypatch.setattr(step_context, "_MAX_MASKED_PASS_ARMS", 8)
    np.testing.assert_array_equal(job.run().regret, indexed_regret)


@pytest.mark.slow
def test_parameter_sweep_reuses_one_kernel():
    bs.simulate(CLICK_RATES, bs.EpsilonGreedy(), horizon=9)
    compile_count = binding._compile_kernel.cache_info().misses
    bs.sweep(CLICK_RATES, bs.EpsilonGreedy(), parameter="epsilon", values=[0, 0.1, 1], horizon=50, rng=1)
    assert binding._compile_kernel.cache_info().misses == compile_count


def create_collinear_environment():
    generator = np.random.default_rng(0)
    values = generator.normal(size=500)
    categories = generator.choice(list("abc"), 500)
    contexts = {
        "value": values,
        "multiple": 2 * values,
        "nearly_equal": values + 1e-9 * generator.normal(size=500),
        "constant": 1.0,
        "category": categories,
        "duplicate_category": categories,
    }
    rates = 1 / (1 + np.exp(-values))
    return bs.Contextual(pd.DataFrame(contexts), np.column_stack([rates, 1 - rates]))


@pytest.mark.slow
@pytest.mark.parametrize("strategy", [bs.LinUCB(), bs.LogisticUCB()], ids=str)
def test_covariances_stay_positive_definite_over_ten_million_collinear_updates(strategy):
    step_count = 10**7
    config = RunConfig(horizon=float(step_count), random_ties=True)
    checkpoints = np.array([step_count])
    job = Job(
        strategy, create_collinear_environment(), config, 1, checkpoints, repetition_count=1, lane_count=1
    )
    driver = job.prepare()
    state, phases = driver._initialize(first_repetition=0, repetition_count=1)
    [chunk] = driver._iterate_chunks(state, phases, max_length=step_count)
    driver._run_chunk(chunk, state, driver._allocate_checkpoints(1), driver._empty_history)
    parameters = unpack_models(state.models)
    assert np.isfinite(parameters.coefficients).all()
    assert np.linalg.eigvalsh(parameters.covariances).min() > 0
    assert LaneRecord(state.lanes).regret.item() < 1_000
