"""Cross-validation from cells, traced bins and crowded points, each against the exact fit."""

import functools

import jax
import numpy as np
import pytest
from numpy.testing import assert_allclose

from jaxllq import cv_score, fit, leave_one_out, nearest_neighbor_bandwidth, select_bandwidth
from tests.local.test_scale import AT, COUNTS, X, assert_near, from_all_rows

pytestmark = pytest.mark.usefixtures("optimised")
BANDWIDTHS = np.array([0.002, 0.015, 0.1, 1.0])[:, None]
U = X[:1600]
DESIGNS = {"even": U, "skewed": U**4, "tied": np.round(500 * U) / 500, "far": 1e5 + U}
DESIGNS["clustered"] = np.round(3 * U) + U / 300


@pytest.mark.parametrize(
    "family, design",
    [
        ("poisson", "skewed"),
        *(
            pytest.param(*each, marks=pytest.mark.slow)
            for each in [
                ("poisson", "tied"),
                ("poisson", "far"),
                ("gaussian", "clustered"),
                ("binomial", "even"),
                ("gaussian", "even"),
            ]
        ),
    ],
)
def test_leaving_out_from_cells(family, design):
    x, rng = DESIGNS[design], np.random.default_rng(1)
    y = {"poisson": COUNTS[:1600], "binomial": COUNTS[:1600] > 12, "gaussian": rng.normal(300 * U, 1)}[family]
    options = {"family": family, "weights": np.arange(1600) % 5}
    fast, exact = (
        jax.tree.map(lambda leaf: np.asarray(leaf)[:, options["weights"] > 0], each)
        for each in (leave_one_out(x, y, BANDWIDTHS, bins=bins, **options) for bins in ("auto", None))
    )
    assert_near(fast, exact, share=0.1)
    assert np.any(fast.eta != exact.eta)  # so that it was the shortcut


@pytest.mark.slow
def test_a_traced_score_and_its_gradient():
    def score(bandwidth, x, y, bins):
        return cv_score(x, y, bandwidth, family="poisson", exposure=1 + U, bins=bins)

    both = jax.jit(jax.value_and_grad(score, (0, 2)), static_argnums=3)
    for bandwidth in (0.02, 0.3):
        (value, (by_h, by_y)), exact = (
            both(bandwidth, U, 1.0 * COUNTS[:1600], bins) for bins in ("auto", None)
        )
        assert_allclose(value, exact[0], rtol=3e-4)
        assert_allclose(by_h, exact[1][0], rtol=0.03)
        assert_allclose(by_y, exact[1][1], atol=0.02 * abs(exact[1][1]).max())
    assert_allclose(*(both(1e4, U, 1.0 * COUNTS[:1600], bins)[0] for bins in ("auto", None)), rtol=3e-4)


@pytest.mark.slow
def test_the_search_from_cells_finds_the_least_exact_score():
    score = functools.partial(cv_score, U, COUNTS[:1600], family="poisson")
    chosen = select_bandwidth(U, COUNTS[:1600], family="poisson")
    exact = score(np.r_[chosen, np.geomspace(0.03, 0.3, 9)][:, None], bins=None)
    assert exact[0] < exact[1:].min() + 0.3 / 1600  # a third of one row's deviance
    assert_allclose(score(chosen, bins=400), exact[0], rtol=1e-3)


@pytest.mark.slow
def test_shortcuts_under_vmap_with_trials_at_degree_0():
    options = {"family": "binomial", "trials": 5, "degree": 0}
    x = np.float32([X, X**2])
    y = np.random.default_rng(0).binomial(5, 0.2 + 0.6 * x).astype(np.float32)
    for call in (
        lambda x, y, bins: fit(x, y, AT, 0.2, bins=bins, **options),
        lambda x, y, bins: leave_one_out(x[:1600], y[:1600], 0.2, bins=bins, **options),
    ):
        fast, exact = (jax.jit(jax.vmap(functools.partial(call, bins=bins)))(x, y) for bins in ("auto", None))
        assert 0 < np.max(abs(fast.eta - exact.eta) / exact.se) < 0.05


def test_bins_need_rows_that_can_be_pooled():
    with pytest.raises(ValueError, match="no `groups`"):
        cv_score(U, COUNTS[:1600], 0.1, family="poisson", groups=np.arange(1600) % 7, bins=100)


@pytest.mark.slow
def test_traced_rows_are_binned_where_that_is_accurate():
    traced = jax.jit(functools.partial(fit, family="poisson"))
    designs = [(X, 0.05, 1), (X, 0.4, 1000), (X, 1e-4, 1), (np.r_[X[1:], 1e9], np.geomspace(1e-3, 1, 50), 1)]
    designs += [(np.r_[X[1:], -1e6], 0.1, 1), (X, 1e4, 1)]
    for x, bandwidth, factor in designs:
        rows = np.float32(x), factor * COUNTS, np.float32(AT), np.full(50, bandwidth, np.float32)
        assert_near(traced(*rows), from_all_rows(*rows, family="poisson"))


@pytest.mark.parametrize("transform", [lambda f: f, pytest.param(jax.jit, marks=pytest.mark.slow)])
def test_bins_do_not_erase_the_slope_within_a_tight_cluster(transform):
    rng, at = np.random.default_rng(0), np.linspace(0, 3, 100, dtype=np.float32)
    auto = transform(functools.partial(fit, family="gaussian"))
    for width in np.geomspace(1e-4, 1e-2, 9):
        x = np.float32(rng.integers(4, size=40_000) + width * rng.normal(size=40_000))
        rows = x, np.float32(rng.normal(np.sin(x))), at, np.full(100, 0.6, np.float32)
        result, exact = auto(*rows), from_all_rows(*rows, family="gaussian")
        assert np.max(abs(result.eta - exact.eta) / exact.se) < 0.05


@pytest.mark.parametrize("far", [1e13, -1e13, 9.96921e36, -9.96921e36])
def test_one_far_row_leaves_the_bins_alone(far):
    rows = np.r_[X[1:], far], COUNTS, np.linspace(0.05, 0.95, 200), np.full(200, 0.1)
    assert_near(fit(*rows, family="poisson"), from_all_rows(*rows, family="poisson"))


@pytest.mark.parametrize("span", [None, 0.3])
def test_crowded_points_are_interpolated(span):
    at = np.r_[X[:5000], np.linspace(1, 1.2, 1000)]  # the last of which leave the rows behind
    bandwidth = np.full(6000, 0.1) if span is None else np.asarray(nearest_neighbor_bandwidth(X, at, span))
    result = jax.tree.map(
        lambda leaf: np.asarray(leaf)[::30], fit(X, COUNTS, at, bandwidth, family="poisson")
    )
    exact = from_all_rows(X, COUNTS, at[::30], bandwidth[::30], family="poisson")
    assert_near(result, exact)
    assert np.array_equal(result.status, exact.status)
    assert_allclose(result.mean, np.exp(result.eta), rtol=1e-5)
