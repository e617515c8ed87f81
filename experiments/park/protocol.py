"""One row of Park's (2007) Table 4.1: each method's error on each sample, at its best bandwidth."""

import functools

import jax
import jax.numpy as jnp
import numpy as np
from jax.scipy.special import expit, ndtr

import jaxllq

CURVES = {
    "p1": lambda x: expit(15 * x - 5),
    "p2": lambda x: 1 - jnp.exp(-jnp.exp(8 * x - 5)),
    "p3": lambda x: (ndtr((x - 0.3) / 0.05) + ndtr((x - 0.7) / 0.05)) / 2,
    "p4": lambda x: 1 - jnp.exp(-jnp.sqrt(15 * x)),
    "p5": lambda x: expit(2 * (x - 0.5) - 40 * (x - 0.5) ** 3),
    "p6": lambda x: 1 - jnp.exp(-0.5 - 3.15 * (x - 0.5) - 5 * (x - 0.5) ** 2),
}
MONOTONE = ("p1", "p2", "p3", "p4")
SIZES = (10, 20, 30, 40, 50, 100)
PSEUDO = {"M1": "constant", "M2": "midpoint", "M3": "linear", "M4": "nearest_pilot", "M5": "fixed_pilot"}
PARK = (*PSEUDO, "nearest", "fixed")
GRID, BANDWIDTHS = np.linspace(0, 1, 100), np.linspace(0.1, 0.9, 21)

# Where no maximum exists, a vanishing prior stands in for the last iterate that locfit returns.
VANISHING = 1e-6
LOCAL = {"family": "binomial", "kernel": "epanechnikov"}
ESTIMATORS = {
    "textbook": functools.partial(jaxllq.fit, shrinkage=VANISHING, **LOCAL),
    "default": functools.partial(jaxllq.fit, **LOCAL),
    "one_step": functools.partial(jaxllq.one_step, **LOCAL),
}
CHUNK = 1000


def uniforms(key):
    return jax.random.uniform(key, (2, max(SIZES)))


def draw(curve, n, samples):
    key = jax.random.fold_in(jax.random.key(2007), 1000 * list(CURVES).index(curve) + n)
    x, u = jaxllq.replicate(uniforms, key, samples, progress=False).transpose(1, 0, 2)
    return x[:, :n], 1.0 * (u < np.asarray(CURVES[curve](x)))[:, :n]


def is_separated(x, y):
    return np.all(np.diff(np.take_along_axis(y, np.argsort(x), 1)) >= 0, 1)


def in_chunks(function, *columns, size=CHUNK):
    """Call a mapped function on chunks of one size, so that it compiles once."""
    count = len(columns[0])
    chunks = [function(*(c[np.arange(i, i + size) % count] for c in columns)) for i in range(0, count, size)]
    return np.concatenate(chunks)[:count]


@functools.partial(jax.jit, static_argnums=0)
def curves(estimator, x, y, weights, at, bandwidth):
    def curve(x, y, weights, at, bandwidth):
        return ESTIMATORS[estimator](x, y, at, bandwidth, weights=weights).mean

    return jax.vmap(curve)(x, y, weights, at, bandwidth)


@functools.partial(jax.jit, static_argnums=0)
def squared_error(monotone, truth, estimates):
    estimates = jax.vmap(jaxllq.isotonic)(estimates) if monotone else estimates
    return jnp.mean((estimates - truth[None]) ** 2, 1)


@jax.jit
@jax.vmap
def neighbor_bandwidths(x, weights, at, span):
    return jaxllq.nearest_neighbor_bandwidth(x, at, span, weights=weights)


@jax.jit
@jax.vmap
def added_rows(x, y, weights, bandwidth):
    """The added rows' weights and positions, and their responses by M1, M2 and M3."""
    options = {"weights": weights, "bounds": (0, 1), "min_bandwidth": BANDWIDTHS[0]}
    samples = [jaxllq.pseudo_data(x, y, bandwidth, method=PSEUDO[m], **options) for m in ("M1", "M2", "M3")]
    return jnp.stack([samples[0].weights, samples[0].x, *(sample.y for sample in samples)])[:, len(x) :]


def padded(*columns):
    """Rows of a length that several sample sizes share, and their weights."""
    return [np.pad(c, ((0, 0), (0, -c.shape[1] % 50))) for c in (*columns, np.ones_like(columns[0]))]


def pilots(x, y, sample, at, h):
    """The responses of M4 and M5 for each added row, which belongs to `sample` and the bandwidth `h`.

    They equal those of `pseudo_data`. Packing all of a sample's rows into curves of 100 points spares
    fits at its unused slots.
    """
    order = np.argsort(sample, kind="stable")
    slot = (np.arange(len(order)) - np.searchsorted(sample[order], sample[order])) % len(GRID)
    curve = np.cumsum(slot == 0) - 1
    points, spans = np.full((2, curve[-1] + 1, len(GRID)), 0.5)
    points[curve, slot], spans[curve, slot] = at[order], h[order]
    x, y = x[sample[order][slot == 0]], y[sample[order][slot == 0]]
    fitted = functools.partial(
        in_chunks, functools.partial(curves, "textbook"), x, y, np.ones_like(x), points
    )
    bandwidths = in_chunks(neighbor_bandwidths, *padded(x), points, spans), spans
    return np.stack([fitted(bandwidth)[curve, slot][np.argsort(order)] for bandwidth in bandwidths], 1)


def augmented(x, y, sample, h):
    """For each pair of a sample and a bandwidth: the weights, positions and five responses of its slots."""
    added = in_chunks(added_rows, *(column[sample] for column in padded(x, y)), h)
    added = np.pad(added, ((0, 0), (0, 2), (0, -added.shape[2] % 10)))
    job, slot = np.nonzero(added[:, 0])
    if len(job):
        added[job, 5:, slot] = pilots(x, y, sample[job], added[job, 1, slot], h[job])
    return added[:, 0], added[:, 1], added[:, 2:]


def errors(curve, x, y, extras=()):
    """Each sample's least integrated squared error, for Park's seven methods and any `extras`."""
    (samples, n), truth = x.shape, np.asarray(CURVES[curve](GRID))

    def score(estimator, *columns):
        def chunk(*columns):
            return squared_error(curve in MONOTONE, truth, curves(estimator, *columns))

        return in_chunks(chunk, *columns)

    # One job for each bandwidth and sample. Jobs of one bandwidth need about as many steps, so go together.
    level, sample = np.divmod(np.arange(len(BANDWIDTHS) * samples), samples)
    rows = x[sample], y[sample], np.ones((len(sample), n))
    at, h = np.broadcast_arrays(GRID, BANDWIDTHS[level, None])
    ise = {name: score(name, *rows, at, h) for name in extras} | {"fixed": score("textbook", *rows, at, h)}

    jobs = np.flatnonzero(h[:, 0] * n >= 3 - 1e-9)  # as in the rerun with locfit, which crashes on fewer
    spans = in_chunks(neighbor_bandwidths, *padded(rows[0][jobs]), at[jobs], h[jobs])
    ise["nearest"] = np.full(len(h), np.inf)
    ise["nearest"][jobs] = score("textbook", *(column[jobs] for column in (*rows, at)), spans)

    # Where nothing is added, M1 to M5 are the fixed bandwidth. The rest are fitted in groups of one length.
    weights, places, responses = augmented(x, y, sample, h[:, 0])
    room, pseudo = np.ceil(weights.sum(1) / 10) * 10, np.tile(ise["fixed"][:, None], len(PSEUDO))
    for slots in np.unique(room[room > 0]).astype(int):
        jobs, method = np.nonzero(np.tile((room == slots)[:, None], len(PSEUDO)))
        more = places[jobs, :slots], responses[jobs, method, :slots], weights[jobs, :slots]
        joined = (np.hstack([old[jobs], new]) for old, new in zip(rows, more, strict=True))
        pseudo[jobs, method] = score("textbook", *joined, at[jobs], h[jobs])
    ise |= dict(zip(PSEUDO, pseudo.T, strict=True))
    return {name: ise[name].reshape(-1, samples).min(0) for name in (*PARK, *extras)}
