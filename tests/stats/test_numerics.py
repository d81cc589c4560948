"""The numerical functions of the compiled loop, against NumPy and SciPy."""

import itertools

import numba
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import integrate, optimize, special, stats

from banditstats.engine.compiler import lowering, vector_math
from banditstats.stats.argmax_probability import (
    compute_beta_argmax_probabilities,
    compute_normal_argmax_probabilities,
)
from banditstats.stats.posterior import Beta, Normal, compute_prob_best_and_loss
from banditstats.stats.significance import adjust_holm
from banditstats.strategies import bounds, draws

pytestmark = pytest.mark.slow


def compile_function(function):
    return numba.njit(error_model="numpy")(lowering.copy_with_compiled_helpers(function))


@pytest.mark.parametrize(
    ("name", "inputs"),
    [
        ("log", np.concatenate([np.geomspace(5e-324, 1e308, 20_000), np.linspace(0.5, 2, 20_000)])),
        ("exp", np.concatenate([np.linspace(-708, 709.7, 20_000), np.linspace(-1, 1, 20_000)])),
    ],
)
def test_log_and_exp_are_exact_to_the_last_digits(name, inputs):
    function = compile_function(getattr(vector_math, name))
    np.testing.assert_allclose([function(x) for x in inputs], getattr(np, name)(inputs), rtol=1e-15)
    edges = np.array([0, -1e4, 1e4, np.inf, -np.inf, np.nan])
    with np.errstate(all="ignore"):
        np.testing.assert_allclose([function(x) for x in edges], getattr(np, name)(edges), rtol=1e-15)


SEEDS = draws.advance_bits(np.uint64(12345), np.arange(100_000) * 64)


@pytest.mark.parametrize(
    ("name", "distribution"), [("draw_uniform", stats.uniform), ("draw_normal", stats.norm)]
)
def test_draws_follow_their_distribution(name, distribution):
    function = compile_function(getattr(draws, name))
    sample = np.array([function(seed) for seed in SEEDS])
    assert stats.kstest(sample, distribution.cdf).pvalue > 1e-4
    assert abs(np.corrcoef(sample[1:], sample[:-1])[0, 1]) < 4 / len(sample) ** 0.5


@pytest.fixture(scope="module")
def beta():
    return compile_function(draws.draw_beta)


@pytest.mark.parametrize(
    ("a", "b"), [(1, 1), (1, 40), (2.5, 1.2), (400, 4_600), (1e9, 2e9), (0.5, 0.5), (0.2, 7)]
)
def test_beta_draws_follow_their_distribution_and_both_paths_agree(beta, a, b):
    fast_path, slow_path = (
        np.array([beta(seed, float(a), float(b), is_slow_path) for seed in SEEDS])
        for is_slow_path in (False, True)
    )
    assert stats.kstest(slow_path, stats.beta(a, b).cdf).pvalue > 1e-4
    np.testing.assert_array_equal(fast_path[~np.isnan(fast_path)], slow_path[~np.isnan(fast_path)])


def test_gamma_squeeze_is_below_the_exact_acceptance_bound():
    w = np.linspace(-0.999, 6, 100_001)
    assert (
        draws._compute_log_acceptance(1, w)
        >= -0.75 * w**4 / np.minimum(1, 1 + 0.85 * w + 0.15 * w**3) - 1e-15
    ).all()


COUNTS_AND_STEP = st.integers(1, 10**8).flatmap(
    lambda trials: st.tuples(st.integers(0, trials), st.just(trials), st.integers(trials, 10**10))
)


@given(COUNTS_AND_STEP)
def test_bounds_match_scipy(counts_and_step):
    successes, trials, step = map(np.float64, counts_and_step)
    p = successes / trials
    level = np.log(step) / trials

    def compute_excess_divergence(q):
        return min(special.rel_entr(p, q) + special.rel_entr(1 - p, 1 - q) - level, 1e9)

    exact = p if p == 1 or level == 0 else optimize.brentq(compute_excess_divergence, p, 1, xtol=1e-15)
    with np.errstate(all="ignore"):
        assert bounds.compute_kl_upper_bound(p, level, True) == pytest.approx(exact, abs=1e-10)
        quantile = bounds.compute_beta_upper_quantile(
            1 + successes, 1 + trials - successes, 1 / (step + 1), True
        )
    assert quantile == pytest.approx(
        special.betainccinv(1 + successes, 1 + trials - successes, 1 / (step + 1)), abs=1e-10
    )
    assert bounds.compute_normal_upper_quantile(1 / (step + 1)) == pytest.approx(
        -special.ndtri(1 / (step + 1)), abs=1e-12
    )


@pytest.mark.parametrize(("mean", "bound"), [(0.1, 0.378391549), (0.5, 0.787088816), (0.9, 0.994489489)])
def test_published_kl_bounds(mean, bound):
    assert bounds.compute_kl_upper_bound(np.float64(mean), 0.2, True) == pytest.approx(bound, abs=1e-9)


def integrate_prob_best(a, b, arm):
    def compute_others_cdf(u):
        x = special.betaincinv(a[arm], b[arm], u)
        return np.delete(special.betainc(a, b, x), arm).prod()

    breakpoints = special.betainc(
        a[arm], b[arm], special.betaincinv(a[:5, None], b[:5, None], [1e-9, 0.5, 1 - 1e-9])
    )
    edges = np.unique([0, 1, 1e-4, 1 - 1e-4, *breakpoints.ravel().round(12)])
    pieces = itertools.pairwise(edges)
    return sum(
        integrate.quad(compute_others_cdf, low, high, epsabs=1e-9, full_output=True)[0]
        for low, high in pieces
    )


@pytest.mark.parametrize("seed", range(25))
def test_prob_best_matches_quadrature_up_to_a_billion_trials(seed):
    rng = np.random.default_rng(seed)
    count = rng.choice([2, 3, 5])
    trials = np.floor(10 ** rng.uniform(*[(-1, 9), (8.9, 9), (-1, 1)][seed % 3], count))
    successes = rng.binomial(trials.astype(int), rng.choice([1e-8, 0.01, 0.5, 0.999]))
    prior = rng.choice([0.5, 1])
    posterior = Beta(prior + successes, prior + trials - successes)
    exact = [integrate_prob_best(*posterior, arm) for arm in range(count)]
    np.testing.assert_allclose(compute_prob_best_and_loss(posterior).prob_best, exact, atol=1e-6)
    np.testing.assert_allclose(
        compute_beta_argmax_probabilities([posterior[0]], [posterior[1]])[0], exact, atol=1e-3
    )


def sample_skewed_counts(arms):
    """Rows of counts from 0 to 10 million, as when one arm has had nearly all the traffic."""
    rng = np.random.default_rng(arms)
    return rng, np.floor(10 ** rng.uniform(-0.5, rng.choice([1, 3, 7], (60, 1)), (60, arms)))


@pytest.mark.parametrize("arms", [2, 3, 10, 50])
@pytest.mark.parametrize("prior", [0.5, 1])
def test_compiled_beta_prob_best_matches_quadrature(arms, prior):
    rng, trials = sample_skewed_counts(arms)
    successes = rng.binomial(trials.astype(int), rng.choice([1e-4, 0.05, 0.5, 0.999], (len(trials), 1)))
    a = prior + successes
    b = prior + trials - successes
    np.testing.assert_allclose(
        compute_beta_argmax_probabilities(a, b),
        [compute_prob_best_and_loss(posterior).prob_best for posterior in map(Beta, a, b, strict=True)],
        atol=1e-3,
        rtol=0,
    )


@pytest.mark.parametrize("arms", [2, 3, 10, 50])
@pytest.mark.parametrize("level", [0, 1e6])
def test_compiled_normal_prob_best_matches_quadrature(arms, level):
    rng, trials = sample_skewed_counts(arms)
    sd = 1 / np.sqrt(1 + trials)
    mean = rng.normal(level, sd)
    exact = [
        compute_prob_best_and_loss(posterior).prob_best for posterior in map(Normal, mean, sd, strict=True)
    ]
    np.testing.assert_allclose(compute_normal_argmax_probabilities(mean, sd), exact, atol=1e-3, rtol=0)


def test_prob_best_and_loss_of_two_hundred_arms():
    successes = np.random.default_rng(0).binomial(10**6, 0.05, 200)
    posterior = Beta(1.0 + successes, 1.0 + 10**6 - successes)
    assert compute_prob_best_and_loss(posterior).prob_best[successes.argmax()] == pytest.approx(
        integrate_prob_best(*posterior, successes.argmax()), abs=1e-6
    )
    prob_best, losses = compute_prob_best_and_loss(Beta(np.ones(200), np.ones(200)))
    np.testing.assert_allclose(prob_best, 1 / 200, atol=1e-9)
    np.testing.assert_allclose(losses, 200 / 201 - 1 / 2, atol=1e-6)  # the largest of 200 uniforms


@given(st.floats(-3, 3), st.floats(1e-4, 10), st.sampled_from([0, 1e6]))
def test_two_normal_arms_have_a_closed_form(difference, sd, level):
    prob_best, losses = compute_prob_best_and_loss(
        Normal(np.array([level + difference, level]), np.array([1, sd]))
    )
    difference_sd = np.hypot(1, sd)
    assert prob_best[0] == pytest.approx(stats.norm.cdf(difference / difference_sd), abs=1e-6)
    assert losses[1] == pytest.approx(
        difference * stats.norm.cdf(difference / difference_sd)
        + difference_sd * stats.norm.pdf(difference / difference_sd),
        abs=1e-6,
    )


def test_holm_matches_a_worked_example():
    np.testing.assert_allclose(adjust_holm(np.array([0.01, 0.02, 0.04])), [0.03, 0.04, 0.04])
