"""`explain` for a strategy with memory."""

import numpy as np
import pytest

import banditstats as bs

MEANS = [0.1, 0.2]
LOG_WEIGHTS = [0, np.log(3)]
EXPECTED_PROBABILITIES = 0.8 * np.array([0.25, 0.75]) + 0.1  # at gamma = 0.2


def test_state_uses_memory():
    state = bs.explain(bs.Exp3(0.2), MEANS, [5, 5], memory=LOG_WEIGHTS).state
    np.testing.assert_allclose(state.probability, EXPECTED_PROBABILITIES)


def test_curves_use_memory():
    curves = bs.explain(bs.Exp3(), MEANS, memory=LOG_WEIGHTS, vary="gamma", values=[0.2, 1]).curves
    np.testing.assert_allclose(curves.probability, [*EXPECTED_PROBABILITIES, 0.5, 0.5])


def test_missing_memory_is_rejected():
    with pytest.raises(bs.InputError, match="memory="):
        bs.explain(bs.Exp3(), MEANS)
