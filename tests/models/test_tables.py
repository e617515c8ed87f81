import jax
import numpy as np
import pytest
from numpy.testing import assert_allclose

import jaxllq
from jaxllq import cell_probabilities, fit

COUNTS = np.array([0, 1, 0, 2, 3, 1, 0, 2, 0, 1])
PAPER = {"kernel": "epanechnikov", "normalize": False, "shrinkage": 0}


def centres(k):
    return (np.arange(k) + 0.5) / k


def truth(k):
    p = np.exp(np.sin(2 * np.pi * centres(k)))
    return p / p.sum()


@pytest.mark.parametrize(
    "method, expected",
    [
        ("likelihood", [19148, 48419, 87106, 111606, 124404, 121759, 109317, 89056, 75990, 80000]),
        ("least_squares", [-4019, 53491, 95976, 115643, 124540, 123926, 115827, 95766, 76827, 80000]),
    ],
)
def test_worked_example(method, expected):
    assert_allclose(
        1e6 * cell_probabilities(COUNTS, 0.45, method=method, **PAPER).probabilities, expected, atol=1
    )


def test_the_papers_estimator_is_the_frequency_where_no_maximum_exists():
    assert_allclose(
        cell_probabilities([4, 0, 0, 0, 0, 0, 0, 0, 0, 1], 0.25, **PAPER).probabilities[
            np.array([0, 1, 2, 5, 9])
        ],
        [0.8, 0, 0, 0, 0.2],
    )


@pytest.mark.parametrize("bandwidth", [None, 0.2, "cv", "plug_in"])
def test_awkward_tables(bandwidth):
    for counts in (
        [0] * 9 + [40] + [0] * 10,
        [3, 2] + [0] * 16 + [1, 1],
        [1] + [0] * 19,
        [30, 10],
        [0, 1],
        [5],
    ):
        table = cell_probabilities(counts, bandwidth)
        p = np.asarray(table.probabilities)
        assert np.all(p > 0) and np.all(np.isfinite(table.se)) and table.bandwidth > 0
        assert_allclose(p.sum(), 1, rtol=1e-5)
        assert abs(p.argmax() - np.argmax(counts)) <= 1
        if counts == [30, 10]:
            assert_allclose([p[0], table.se[0]], [0.75, (0.75 * 0.25 / 40) ** 0.5], atol=0.03)


def test_a_rough_table_with_many_counts_keeps_its_frequencies():
    counts = np.random.default_rng(0).integers(1000, 9000, 20)
    assert np.all(
        np.abs(np.asarray(cell_probabilities(counts).probabilities) * counts.sum() - counts) < 2 * counts**0.5
    )


@pytest.mark.parametrize("method", ["likelihood", "least_squares"])
def test_standard_errors_allow_for_the_fixed_total(method):
    tables = np.random.default_rng(0).multinomial(400, truth(20), 1000)
    results = jax.jit(jax.vmap(lambda counts: cell_probabilities(counts, 0.3, method=method)))(tables)
    assert_allclose(np.mean(results.se, 0), np.std(results.probabilities, 0), rtol=0.15)


def test_cross_validation_leaves_out_one_count(float64):
    counts = np.random.default_rng(1).multinomial(60, truth(20))
    x, n = centres(20), 60

    def score(h):
        whole = np.asarray(fit(x, counts, x, h, family="poisson").mean)
        without = [
            fit(x, counts - (x == x[j]), x[j], h, family="poisson").mean for j in np.flatnonzero(counts)
        ]
        return (
            whole @ whole / whole.sum() - 2 * counts[counts > 0] @ np.array(without) / (n - 1)
        ) / whole.sum()

    grid = np.geomspace(1.5, 40, 24) / 20
    # A refit also moves the prior a little, which can swap two bandwidths that score almost alike.
    best = grid[np.argsort([score(h) for h in grid])[:2]]
    assert np.any(np.isclose(cell_probabilities(counts, "cv").bandwidth, best))


@pytest.mark.parametrize("method", ["likelihood", "least_squares"])
def test_plug_in_is_near_the_optimal_bandwidth(method):
    counts = np.random.default_rng(2).multinomial(20_000, truth(100))
    best = jaxllq.asymptotics.optimal_bandwidth(
        lambda x: jax.numpy.exp(jax.numpy.sin(2 * np.pi * x)), 20_000, method=method
    )
    assert_allclose(cell_probabilities(counts, "plug_in", method=method).bandwidth, best, rtol=0.25)


def test_gradients_and_traced_bad_input(float64):
    def cell(counts, bandwidth):
        table = cell_probabilities(counts, bandwidth)
        return table.probabilities[2] + table.se[2]

    steps = np.array([0, 1e-6, -1e-6, -9])
    counts = COUNTS + steps[:, None] * (np.arange(10) == 3)
    values, (by_count, by_h) = jax.jit(jax.vmap(jax.value_and_grad(cell, (0, 1))))(counts, 0.43 + steps)
    assert_allclose(by_count[0, 3] + by_h[0], (values[1] - values[2]) / 2e-6, rtol=1e-6)
    assert np.isnan(values[3])


def test_two_way_table():
    p = np.outer(truth(10), np.linspace(1, 3, 8) / 16)
    counts = np.random.default_rng(3).multinomial(100, p.ravel()).reshape(10, 8)
    at = np.stack(np.meshgrid(centres(10), centres(8), indexing="ij"), -1)
    mean = fit(at.reshape(-1, 2), counts.ravel(), at, [0.3, 0.7], family="poisson").mean
    assert_allclose(cell_probabilities(counts, [0.3, 0.7]).probabilities, mean / mean.sum(), rtol=1e-4)
    assert np.sum((cell_probabilities(counts).probabilities - p) ** 2) < 0.25 * np.sum(
        (counts / 100 - p) ** 2
    )


def test_a_long_table_is_near_the_exact_fit():
    k, cells = 20_000, np.array([0, 5, 777, 10_000, 19_999])
    counts = np.random.default_rng(4).multinomial(k, truth(k))
    for bandwidth in (0.001, 0.1):
        table = cell_probabilities(counts, bandwidth, normalize=False)
        exact = fit(centres(k), counts, centres(k)[cells], bandwidth, family="poisson")
        assert np.all(np.abs(np.log(k * table.probabilities[cells]) - exact.eta) < 0.05 * exact.se)


def test_coal_mine_intervals():
    data = jaxllq.datasets.coal_mine_intervals()
    assert (data.y.sum(), len(data.y), np.sum(data.y == 0)) == (109, 55, 30)


@pytest.mark.parametrize(
    "arguments, message",
    [
        ({"counts": [1, -1]}, "`counts` is -1 at cell 1"),
        ({"counts": [[1, 2], [np.nan, 0]]}, "`counts` is NaN at cell 1, 0"),
        ({"counts": [0, 0]}, "needs a count"),
        ({"counts": np.ones((2, 2, 2))}, "jax.vmap"),
        ({"bandwidth": 0}, "`bandwidth` is 0"),
        ({"bandwidth": "auto"}, "'cv', 'plug_in' or None"),
        ({"bandwidth": "plug_in", "degree": 2}, "degree 1 or 3"),
        ({"method": "ls"}, "`method` must be"),
    ],
)
def test_refusals(arguments, message):
    with pytest.raises(ValueError, match=message):
        cell_probabilities(**{"counts": COUNTS} | arguments)
