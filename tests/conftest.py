import gc
import os
from pathlib import Path

import matplotlib
import pytest
from hypothesis import Phase, settings

matplotlib.use("Agg")
# Shrinking a failure takes minutes, and looks like a hang. To get it, pass --hypothesis-profile default.
settings.register_profile(
    "quick", derandomize=True, deadline=None, max_examples=40, phases=[Phase.explicit, Phase.generate]
)
settings.load_profile("quick")

# Each compiled kernel leaves many live objects. At the default threshold, the collector traverses them
# in every generation, and again in each full collection.
_YOUNG_GENERATION_THRESHOLD = 100_000
gc.set_threshold(_YOUNG_GENERATION_THRESHOLD)


@pytest.fixture(autouse=True)
def _freeze_surviving_objects():
    """Exclude what outlives a test, which is mostly modules and kernels, from later garbage collections."""
    yield
    gc.collect()
    gc.freeze()


@pytest.fixture(autouse=True)
def _compile_in_this_process(monkeypatch):
    """The tests keep every core busy, so further processes would only repeat work."""
    monkeypatch.setattr("banditstats.engine.parallel_compile._MAX_COMPILE_PROCESSES", 1)


@pytest.fixture(scope="session")
def shared():
    """Return the directory of public logs and R snippets, which the project may not include."""
    if "BANDITSTATS_SHARED" not in os.environ:
        pytest.skip("BANDITSTATS_SHARED does not name the directory of public data")
    return Path(os.environ["BANDITSTATS_SHARED"])
