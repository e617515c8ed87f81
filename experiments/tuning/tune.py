"""Fit the constants of `smooth`, and write them into the package: python -m experiments.tuning.tune

The constants of the estimate minimise the mean log squared error on fresh random problems. Those of the
interval minimise its log width plus a cost of missing. The few that gradients do not reach are then searched.
"""

import functools
import json
from concurrent.futures import ThreadPoolExecutor

import jax
import jax.numpy as jnp
import numpy as np
import optax
from tqdm import trange

from experiments.tuning import search
from experiments.tuning.scores import GROUPS, batch, interval_cost, scores
from jaxllq.smoothing.constants import STORED, Constants

SEED, STEPS, RATE = 0, 600, 0.03
POSITIVE = {  # where each starts; these are fitted as logarithms
    "strength": 1.5,
    "shrunken_ridge": 4,
    "slope_ridge": 0.5,
    "curvature_ridge": 0.25,
    "penalty": 2.5,
    "whole_penalty": 1.3,
    "near_weight": 1.3,
    "near_width": 0.7,
    "fixed_temper": 0.5,
    "fixed_weight": 0.15,
    "sampling_variance": 1,
    "between_variance": 0.7,
    "power_towards": 0.7,
    "power_away": 0.7,
    "surface_finer": 0.3,
    "surface_variance": 1,
    "carry": 0.8,
    "carry_distance": 0.2,
    "carry_caution": 0.4,
    "table_penalty": 1.5,
    "table_strength": 1,
    "table_temper": 0.8,
    "surface_penalty": 1,
}
SIGNED = {  # any other starts at 0
    "ridge_fading": -0.5,
    "ridge_per_level": -0.6,
    "ridge_per_signal": 1.2,
    "past_shrunken": 2,
    "past_line": 2,
    "past_local": 1,
    "variance_weight": 0.7,
    "fixed_optimism": 0.5,
    "undersmoothing": 0.8,
    "bias_shift": 1.3,
    "table_odds": 1.5,
    "table_prior": 1,
}
START = np.array(
    [np.log(POSITIVE[n]) if n in POSITIVE else SIGNED.get(n, 0) for n in Constants._fields], "float32"
)
INTERVAL = Constants._fields[Constants._fields.index("undersmoothing") : Constants._fields.index("carry")]
OF_INTERVAL = np.array([name in INTERVAL for name in Constants._fields])


def constants(free):
    return Constants(
        *(jnp.exp(v) if name in POSITIVE else v for name, v in zip(Constants._fields, free, strict=True))
    )


@functools.partial(jax.jit, static_argnums=1)
def gradient(free, group, cases):
    def of_case(case):
        def losses(estimate, interval):
            error, width, missed = scores(
                constants([*map(choose, OF_INTERVAL, interval, estimate)]), group, case
            )
            return error, (group.kind != "tables") * interval_cost(width, missed)

        _, back = jax.vjp(losses, free, free)
        parts = back((1.0, 0.0))[0], back((0.0, 1.0))[1]
        # One wild problem must not undo a hundred steps.
        return sum(jnp.nan_to_num(part / jnp.maximum(jnp.linalg.norm(part) / 5, 1)) for part in parts)

    return group.weight * jax.lax.map(of_case, cases).mean(0)


def choose(condition, a, b):
    return a if condition else b


def tune():
    optimiser, free = optax.adam(optax.cosine_decay_schedule(RATE, STEPS, 0.03), b2=0.99), START
    state = optimiser.init(free)

    def part(step, free, index):
        return np.asarray(
            gradient(free, GROUPS[index], batch(np.random.default_rng([SEED, step, index]), GROUPS[index]))
        )

    with ThreadPoolExecutor(2) as threads:
        for step in trange(STEPS, mininterval=20):
            update, state = optimiser.update(
                sum(threads.map(functools.partial(part, step, free), range(len(GROUPS)))), state
            )
            free = optax.apply_updates(free, update)
    found = search.searched(jax.tree.map(lambda value: float(f"{value:.3g}"), constants(free)))
    return found._asdict()


if __name__ == "__main__":
    STORED.write_text(json.dumps(tune(), indent=2) + "\n")
