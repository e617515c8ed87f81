"""Beside kerneljax, which must be installed: python -m experiments.benchmarks.least_squares"""

import jax.numpy as jnp
import kerneljax
import numpy as np
from scipy.special import expit

import jaxllq
from experiments.measure import header, machine, row, timed

AT = np.linspace(0.02, 0.98, 200)
GAUSSIAN = {"family": "gaussian", "kernel": "gaussian"}


def draw(n):
    rng = np.random.default_rng(n)
    x = rng.uniform(size=n)
    return x, rng.normal(np.sin(7 * x), 0.3)


def theirs(x, y, h):
    bandwidth = kerneljax.Bandwidth(h=jnp.array([h]), lam_uno=jnp.zeros(0), lam_ord=jnp.zeros(0))
    return kerneljax.local_poly(x, y, bandwidth, at=AT, degree=1, se=True)


def speed():
    header("task", "n", "jaxllq, ms", "kerneljax, ms", "largest difference")
    for n in (100, 1000, 100_000):
        x, y = draw(n)
        calls = (lambda x=x, y=y: jaxllq.fit(x, y, AT, 0.05, **GAUSSIAN), lambda x=x, y=y: theirs(x, y, 0.05))
        times = (f"{1e3 * timed(call)[0]:.1f}" for call in calls)
        row(
            "a local line at 200 points",
            f"{n:,}",
            *times,
            f"{abs(calls[0]().mean - calls[1]().mean).max():.0e}",
        )
    for n in (100, 1000):
        x, y = draw(n)
        calls = (
            lambda x=x, y=y: jaxllq.smooth(x, y, family="gaussian")(AT),
            lambda x=x, y=y: kerneljax.local_poly(x, y, "cv_ls", at=AT, degree=1, se=True),
        )
        row("the automatic fit", f"{n:,}", *(f"{1e3 * timed(call, 3)[0]:.1f}" for call in calls), "")


def accuracy():
    header("binary rows", "squared error over kerneljax's", "its curves that leave [0, 1]")
    for n in (30, 200):
        rng, means = np.random.default_rng(n), []
        for x, u in rng.uniform(size=(100, 2, n)):
            y = 1.0 * (u < expit(2 * np.sin(5 * x)))
            ours = jaxllq.smooth(x, y, family="binomial")(AT)
            means.append([ours.mean, kerneljax.local_poly(x, y, "cv_ls", at=AT, degree=1).mean])
        means = np.array(means)
        errors = np.mean((means.clip(0, 1) - expit(2 * np.sin(5 * AT))) ** 2, (0, 2))
        row(n, f"{errors[0] / errors[1]:.2f}", f"{np.any(abs(means[:, 1] - 0.5) > 0.5, 1).mean():.0%}")


if __name__ == "__main__":
    print(machine(), f", kerneljax {kerneljax.__version__}\n")
    speed()
    print()
    accuracy()
