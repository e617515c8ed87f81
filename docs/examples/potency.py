"""The relative potency of two compounds, which is 4, with a parametric bootstrap by `replicate`."""

import jax
import numpy as np

import jaxllq

doses = np.array([0, 0.1, 0.3, 1, 3, 10, 30, 100])
hill = (doses / np.array([[1.5], [6.0]])) ** 1.2
truth = np.float32(0.03 + 0.97 * hill / (1 + hill))  # (compounds, doses)


def assay(key, mortality):
    """Dose 40 animals at each level. Return the ratio of the median doses, and the fitted mortality."""

    def analyse(dead):
        curve = jaxllq.smooth(doses, dead, trials=40, family="binomial", x_scale="log", monotone="increasing")
        return curve.effective_dose(0.5).estimate, curve(doses).mean

    medians, fitted = jax.lax.map(analyse, jax.random.binomial(key, 40, mortality))
    return medians[1] / medians[0], fitted


# Take the first of many assays as the data. The rest show how well its bootstrap does.
repeated, fitted = jaxllq.replicate(assay, jax.random.key(0), 200, args=(truth,), progress=False)
bootstrap, _ = jaxllq.replicate(assay, jax.random.key(1), 200, args=(fitted[0],), progress=False)
margin = np.exp(1.96 * np.log(bootstrap).std())
low, high = repeated / margin, repeated * margin
covered = np.mean((low < 4) & (high > 4))
print(f"relative potency {repeated[0]:.1f}, 95% interval {low[0]:.1f} to {high[0]:.1f}")
print(f"intervals this wide hold the true value in {covered:.0%} of the assays")
