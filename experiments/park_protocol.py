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
CHUNK = 500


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
def curves(estimator, x, y, weights, bandwidth):
    return jax.vmap(lambda x, y, w, h: ESTIMATORS[estimator](x, y, GRID, h, weights=w).mean)(
        x, y, weights, bandwidth
    )


@functools.partial(jax.jit, static_argnums=0)
def squared_error(monotone, truth, estimates):
    return jnp.mean(((jax.vmap(jaxllq.isotonic)(estimates) if monotone else estimates) - truth[None]) ** 2, 1)


@jax.jit
@jax.vmap
def neighbor_bandwidths(x, weights):
    return jaxllq.nearest_neighbor_bandwidth(x, GRID, BANDWIDTHS[:, None], weights=weights)


def augment(method, x, y, weights, bandwidth):
    return jaxllq.pseudo_data(
        x, y, bandwidth, method=method, weights=weights, bounds=(0, 1), min_bandwidth=BANDWIDTHS[0],
        kernel="epanechnikov", shrinkage=VANISHING,
    )  # fmt: skip


@jax.jit
def counts(x, y, weights):
    return jax.vmap(lambda *rows: jax.vmap(lambda h: augment("constant", *rows, h).count)(BANDWIDTHS))(
        x, y, weights
    )


@jax.jit
@jax.vmap
def added_rows(x, y, weights, bandwidth):
    """The added positions, and then the responses that each method gives them."""
    samples = [augment(method, x, y, weights, bandwidth) for method in PSEUDO.values()]
    return jnp.stack([samples[0].x, *(sample.y for sample in samples)])[:, len(x) :]


def errors(curve, x, y, extras=()):
    """Each sample's least integrated squared error, for Park's seven methods and any `extras`."""
    (samples, n), truth = x.shape, np.asarray(CURVES[curve](GRID))

    def score(estimator, x, y, weights, bandwidth):
        def chunk(*columns):
            return squared_error(curve in MONOTONE, truth, curves(estimator, *columns))

        return in_chunks(chunk, x, y, weights, np.broadcast_to(bandwidth, (len(x), len(GRID))))

    # One job for each bandwidth and sample. Jobs of one bandwidth need about as many steps, so go together.
    level, sample = np.divmod(np.arange(len(BANDWIDTHS) * samples), samples)
    h, rows = BANDWIDTHS[level], (x[sample], y[sample], np.ones((len(sample), n)))
    ise = {name: score(name, *rows, h[:, None]) for name in ("textbook", *extras)}
    ise["fixed"] = ise.pop("textbook")

    padded = [np.pad(c, ((0, 0), (0, -n % 50))) for c in (x, y, np.ones_like(x))]
    spans = in_chunks(neighbor_bandwidths, padded[0], padded[2], size=100)[sample, level]
    usable = h * n >= 3 - 1e-9  # as in the rerun with locfit, which crashes on fewer
    ise["nearest"] = np.full(len(h), np.inf)
    ise["nearest"][usable] = score("textbook", *(c[usable] for c in (*rows, spans)))

    # Where nothing is added, M1 to M5 are the fixed bandwidth. The rest are fitted in groups of one length.
    count = in_chunks(counts, *padded, size=100)[sample, level]
    pseudo, jobs = np.tile(ise["fixed"], (len(PSEUDO), 1)), np.flatnonzero(count)
    if len(jobs):
        added = in_chunks(added_rows, *(c[sample[jobs]] for c in padded), h[jobs], size=40)
        added = np.pad(added, ((0, 0), (0, 0), (0, 9)))
        room = -(-count[jobs] // 10) * 10
        for slots in np.unique(room):
            group, new = jobs[room == slots].repeat(len(PSEUDO)), added[room == slots, :, :slots]
            more = (
                new[:, 0].repeat(len(PSEUDO), 0),
                new[:, 1:].reshape(-1, slots),
                np.arange(slots) < count[group, None],
            )
            joined = (np.hstack([old[group], extra]) for old, extra in zip(rows, more, strict=True))
            pseudo[np.arange(len(group)) % len(PSEUDO), group] = score("textbook", *joined, h[group, None])
    ise |= dict(zip(PSEUDO, pseudo, strict=True))
    return {name: ise[name].reshape(-1, samples).min(0) for name in (*PARK, *extras)}
