"""NumPyro samples the bandwidth, with each row predicted from the others as a pseudo-likelihood."""

import jax
import numpy as np
import numpyro
from numpyro import distributions
from numpyro.infer import MCMC, NUTS

import jaxllq

rng = np.random.default_rng(0)
x = rng.uniform(size=50)
y = rng.poisson(np.exp(2 + np.sin(7 * x)))


def model():
    log_h = numpyro.sample("log_h", distributions.Normal(np.log(0.3), 1))
    rate = jaxllq.leave_one_out(x, y, jax.numpy.exp(log_h), family="poisson").mean
    numpyro.sample("y", distributions.Poisson(rate), obs=y)


mcmc = MCMC(NUTS(model), num_warmup=300, num_samples=1500, progress_bar=False)
mcmc.run(jax.random.key(0))
samples = np.asarray(mcmc.get_samples()["log_h"])

# With one parameter, the posterior can also be summed on a grid.
grid = np.linspace(-4, 1, 200)
deviance = len(x) * np.asarray(jaxllq.cv_score(x, y, np.exp(grid)[:, None], family="poisson"))
density = np.exp(-(deviance - deviance.min() + (grid - np.log(0.3)) ** 2) / 2)
mean = np.average(grid, weights=density)
sd = np.sqrt(np.average((grid - mean) ** 2, weights=density))
print(f"log h: {samples.mean():.2f} ± {samples.std():.2f} by NUTS, {mean:.2f} ± {sd:.2f} on the grid")
