"""The local fit as a layer of a larger model."""

from __future__ import annotations

import functools
import math
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array, lax

from jaxllq.basis import Plane
from jaxllq.families import Family
from jaxllq.families.multinomial import Multinomial
from jaxllq.inputs.arrays import Values, cast, is_traced
from jaxllq.inputs.batches import Batch, allowed, read_batch, refuse
from jaxllq.inputs.options import read_complete_family, read_model
from jaxllq.kernels import KERNELS, Kernel
from jaxllq.solver import dense, implicit, newton, schedule
from jaxllq.solver.compiling import compiled
from jaxllq.solver.problem import Model, Position, Sample
from jaxllq.solver.window import Overall, Window

SOFTENING = 1e-6  # the share of the uniform distribution in a label, and what a count gains
TILE = 2**24  # entries of the arrays that a CPU holds at once
NEAR = 1000  # squared bandwidths from the origin, within which float32 loses under 1e-4 of a weight
FURTHEST = 1e12  # in bandwidths, beyond which a distance counts as this, so that its square stays finite


def local_mean(
    x: Values,
    y: Values,
    at: Values,
    bandwidth: Values,
    *,
    family: str | Family,
    degree: int = 1,
    kernel: str | Kernel = "gaussian",
    ridge: Values = 0.01,
    mask: Values | None = None,
) -> Array:
    """The fitted mean alone, with batch axes, many outputs and a mask, as in attention.

    With u = (x - at) / bandwidth, and kernel weights w that are normalised to sum to 1, it maximises

        Σ w ℓ(β₀ + β₁·u; y) - ridge ‖β₁‖² / 2

    and returns the mean at β₀. At degree 0 with the Gaussian kernel, that is attention over distances.
    It can be jitted, mapped and differentiated. Leading axes broadcast.

    Args:
        x: The rows' covariates, or keys: `(..., n, d)`.
        y: Their responses, or values: `(..., n, k)`. So that a maximum exists, labels and proportions are
            mixed with 10⁻⁶ of the uniform distribution, and counts gain 10⁻⁶.
        at: The points, or queries: `(..., m, d)`.
        bandwidth: It broadcasts against `(..., m, d)`.
        family: "multinomial" for one-hot or soft labels, which gives probabilities. Any family of `fit`
            treats the k columns as separate responses, at a dispersion of 1.
        degree: 0 or 1.
        kernel: As in `fit`, and a product over the covariates.
        ridge: On the slopes. It keeps them finite where the rows do not determine them. At 0,
            derivatives there have no meaning.
        mask: Boolean `(..., m, n)`, and True where a point may see a row. A point that sees none, or has
            none within its kernel's support, gives 0. A hidden row may hold NaN.

    Returns:
        Shape `(..., m, k)`. bfloat16 and float16 are worked in float32, and come back as they were. A point
        that meets a traced value which is not allowed gives NaN.

    Examples:
        >>> x = np.linspace(0, 1, 20)[:, None]
        >>> print(f"{local_mean(x, 3 * x, [[0.0]], 0.2, family='gaussian', ridge=0)[0, 0] + 1:.3f}")
        1.000
    """
    chosen = Multinomial() if family == "multinomial" else read_complete_family(family)
    if is_traced(degree) or np.ndim(degree) or degree not in (0, 1):
        raise ValueError(f"`degree` must be 0 or 1, and static, not {degree!r}. `fit` takes higher ones.")
    batch, returned = read_batch(x, y, at, bandwidth, mask, ridge)
    dtype = np.dtype(np.float32) if returned.itemsize < 4 else returned
    model, valid = read_model(chosen, 1, dtype, degree=degree, kernel=kernel, shrinkage=1, dispersion=None)
    means, all_valid = _layer(model._replace(basis=Plane(degree=int(degree))), batch, valid, dtype, returned)
    if is_traced(all_valid) or not all_valid:  # only then need the values be brought to the host
        refuse(batch, chosen, dtype)
    return means


@compiled("dtype", "returned")
def _layer(
    model: Model, batch: Batch, valid: Array, dtype: np.dtype, returned: np.dtype
) -> tuple[Array, Array]:
    batch = cast(batch._replace(mask=None), dtype)._replace(mask=batch.mask)
    ok = {name: entries for name, (entries, _) in allowed(batch, model.family).items()}
    (*leading, m), (n, d), k = batch.shape, batch.x.shape[-2:], batch.y.shape[-1]

    def flat(array: Array, *shape: int) -> Array:
        return jnp.broadcast_to(array, (*leading, *shape)).reshape(-1, *shape)

    sound = flat(ok["x"].all(-1), n) & flat(ok["y"].all(-1), n)
    mask = None if batch.mask is None else flat(batch.mask, m, n)
    valid = valid & ok["ridge"] & (flat(ok["at"], m, d) & flat(ok["bandwidth"], m, d)).all(-1)
    valid &= (sound[:, None] if mask is None else sound[:, None] | ~mask).all(-1)

    filler = 1 / k if isinstance(model.family, Multinomial) else model.family.inner_mean(jnp.zeros((), dtype))

    def positions(name: str, low: Any, count: int) -> Position:
        return Position(getattr(batch, name), low).map(
            lambda part: flat(jnp.where(ok[name], part, 0), count, d)
        )

    x, at = map(positions, ("x", "at"), batch.remainders, (n, m))
    y = _softened(model.family, flat(jnp.where(ok["y"].all(-1, keepdims=True), batch.y, filler), n, k))
    points = at, flat(jnp.log(jnp.where(ok["bandwidth"], batch.bandwidth, 1)), m, d), mask

    entries = n * (d + k) if model.family.quadratic or not model.basis.degree else k * (d + 1) * max(n, k * d)
    ridge = jnp.where(ok["ridge"], batch.ridge, 1)

    def in_one_context(x: Position, y: Array, points: tuple) -> Array:
        return schedule.map_in_tiles(_at_point, (model, ridge, x, y), points, entries, TILE)

    means = jnp.where(valid[..., None], jax.vmap(in_one_context)(x, y, points), jnp.nan)
    return means.reshape(*leading, m, k).astype(returned), valid.all()


def _softened(family: Family, y: Array) -> Array:
    if isinstance(family, Multinomial):
        return (1 - SOFTENING) * y / y.sum(-1, keepdims=True) + SOFTENING / y.shape[-1]
    low, high = family.response_range
    if math.isfinite(low) and math.isfinite(high):
        return y + SOFTENING * ((low + high) / 2 - y)
    return y + SOFTENING if low == 0 else y


@jax.custom_jvp
def _in_bandwidths(distance: Array, log_bandwidth: Array) -> Array:
    """Its derivative reuses the result, so holds one array fewer, and has no 1 / h² to overflow."""
    return distance * jnp.exp(-log_bandwidth)


@_in_bandwidths.defjvp
def _in_bandwidths_jvp(primals: tuple[Array, Array], tangents: tuple[Array, Array]) -> tuple[Array, Array]:
    u = _in_bandwidths(*primals)
    return u, (tangents[0] - u * (tangents[1] * jnp.exp(primals[1]))) * jnp.exp(-primals[1])


def _gaussian_logs(x: Position, at: Position, log_bandwidth: Array) -> Array:
    """-‖u‖² / 2, up to a constant. Near the origin a matrix product gives it, without any differences."""

    def by_differences() -> Array:
        return KERNELS["gaussian"].log(_in_bandwidths(x.minus(at), log_bandwidth[None])).sum(1)

    def by_product() -> Array:
        precision = jnp.exp(-2 * log_bandwidth)
        return dense.product(
            jnp.hstack([x.high, x.high**2]), jnp.hstack([precision * at.high, -precision / 2])
        )

    size = (jnp.abs(x.high).max(0) + jnp.abs(at.high)) * jnp.exp(-log_bandwidth)
    near = (jnp.sum(size**2) < NEAR) & jnp.all(jnp.abs(log_bandwidth) < 15)  # so that no square overflows
    return lax.cond(schedule.in_any_lane(~near), jax.checkpoint(by_differences), jax.checkpoint(by_product))


def _at_point(shared: tuple[Model, Array, Position, Array], point: tuple) -> Array:
    (model, ridge, x, y), (at, log_bandwidth, mask) = shared, point
    family = model.family
    u = _in_bandwidths(x.minus(at), log_bandwidth[None])
    averages = not model.basis.degree and family.is_linear
    by_product = averages and model.kernel == KERNELS["gaussian"]
    logs = _gaussian_logs(x, at, log_bandwidth) if by_product else model.kernel.log(u).sum(1)
    seen = jnp.array(True) if mask is None else mask
    seen = seen if math.isinf(model.kernel.support) else seen & (logs > -jnp.inf)
    weight = jax.nn.softmax(jnp.where(seen, jnp.maximum(logs, -(FURTHEST**3)), -2 * FURTHEST**3))
    if averages:
        mean = dense.product(weight, y)
        return jnp.where(
            seen.any(), mean if family.mean_range == family.response_range else family.inside(mean), 0
        )

    # Coefficients are taken about the rows' centre, so that a far point loses no digits to its distance.
    centre = lax.stop_gradient(jnp.clip(dense.product(weight, u), -FURTHEST, FURTHEST))
    u = jnp.clip(u, -FURTHEST, FURTHEST)
    fitted = functools.partial(
        _eta, model, ridge, weight, jnp.where(weight[:, None] > 0, u - centre[None], 0), -centre
    )
    if isinstance(family, Multinomial):
        mean = family.mean(fitted(y))
    elif family.quadratic and family.is_linear:
        # eta is then linear in y, so one column's step gives the weights of the rows for all columns.
        constant, equivalent = jax.value_and_grad(fitted)(jnp.zeros_like(weight))
        mean = jax.vmap(family.mean)(dense.product(equivalent, y) + (0 if family.follows_units else constant))
    else:
        mean = jax.vmap(lambda column: family.mean(fitted(column)), 1)(y)
    return jnp.where(seen.any(), mean, 0)


def _eta(model: Model, ridge: Array, weight: Array, u: Array, at: Array, y: Array) -> Array:
    """At the point `at`, from rows at `u`, for one response."""
    family, one = model.family, jnp.ones((), u.dtype)
    if family.quadratic:
        level, per_scale = 0 * one, jnp.ones_like(at)
    else:  # Newton's tolerance and its longest step assume slopes in units of the rows' spread
        level = lax.stop_gradient(family.eta(family.inside(dense.product(weight, y))))
        per_scale = lax.stop_gradient(lax.rsqrt(dense.product(weight, u**2) + ridge + 1e-20))
    start = (jnp.zeros_like(level), jnp.zeros(at.shape + level.shape, u.dtype))[: model.basis.degree + 1]
    ridges = jnp.expand_dims(ridge * per_scale**2, range(1, 1 + level.ndim))
    window = Window(
        model,
        Sample(Position(u[..., None]), y, jnp.ones_like(weight), jnp.ones_like(weight), None, kernel=weight),
        Overall(level, family.information(level) if family.is_robust else one, one, one, None),
        Position(jnp.zeros_like(at)[:, None]),
        per_bandwidth=one[None],
        per_scale=per_scale[None],
        strength=0 * one,
        precision=(None, ridges),
        added_score=None,
        summation=schedule.sum_at_once,
    )
    if family.quadratic:
        beta = newton.step(window, start)[0]
    else:
        beta = implicit.with_derivatives(window, newton.maximise(lax.stop_gradient(window), start).beta)
    return level + model.basis.polynomial((at * per_scale,), beta)
