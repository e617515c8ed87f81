"""The age at menarche in Warsaw, 1965: a curve, its intervals, and its derivative in the bandwidth."""

import jax
import numpy as np

import jaxllq

data = jaxllq.datasets.menarche()
ages = np.arange(10.0, 16.5, 0.5)


def curve(bandwidth):
    return jaxllq.fit(data.x, data.y, ages, bandwidth, trials=data.trials, family="binomial")


result = curve(2.0)
sensitivity = jax.jacfwd(lambda bandwidth: curve(bandwidth).mean)(2.0)

print(f"{data.description}\n\n age   share   95% interval   d share / d bandwidth")
for age, mean, low, high, slope in zip(ages, result.mean, *result.interval(), sensitivity, strict=True):
    print(f"{age:4.1f}   {mean:.3f}   {low:.3f}-{high:.3f}    {slope:+.4f}   {'#' * round(30 * float(mean))}")
