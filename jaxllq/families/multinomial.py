"""Classes, for `local_mean`. It is the one family whose eta and response are vectors."""

import jax
from jax import Array

from jaxllq.families.base import Family


class Multinomial(Family):
    """Labels that sum to 1, with the softmax for their mean."""

    link = "logit"
    poolable = True

    def log_likelihood(self, eta: Array, y: Array) -> Array:
        # A shift of every eta changes no probability. The last term picks the one that sums to 0.
        return (y * eta).sum() - jax.nn.logsumexp(eta) - eta.mean() ** 2 / 2

    def mean(self, eta: Array) -> Array:
        return jax.nn.softmax(eta)

    def eta(self, mean: Array) -> Array:
        logs = jax.numpy.log(mean)
        return logs - logs.mean()
