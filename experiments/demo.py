"""The age at menarche in Warsaw, 1965: a curve, its median, and a derivative in the bandwidth."""

import jax
import numpy as np

import jaxllq

data = jaxllq.datasets.menarche()
ages = np.arange(10.0, 16.5, 0.5)
curve = jaxllq.smooth(data.x, data.y, trials=data.trials, family="binomial")


def local_fit(bandwidth):
    return jaxllq.fit(data.x, data.y, ages, bandwidth, trials=data.trials, family="binomial").mean


columns = ages, curve(ages).mean, *curve.interval(ages), jax.jacfwd(local_fit)(2.0)
print(f"{data.description}\n{curve}\n\n age   share   95% interval   d fit / d bandwidth, at 2 years")
for age, mean, low, high, slope in np.transpose(columns):
    print(f"{age:4.1f}   {mean:.3f}   {low:.3f}-{high:.3f}    {slope:+.4f}   {'#' * round(30 * mean)}")

median = curve.effective_dose(0.5)
print(f"\nMedian age: {median.estimate:.2f} years (95% interval {median.lower:.2f} to {median.upper:.2f})")
