"""What each stage of `smooth` earns on fresh problems: python -m experiments.tuning.ablation

A stage is removed by setting its constants, and the others are not fitted again. It is judged on the problems
that it affects.
"""

import functools

import jax
import numpy as np

from experiments.measure import header, row
from experiments.tuning.scores import GROUPS, Group, batch, interval_cost, scores
from jaxllq.smoothing.constants import TUNED

SEED, BATCHES, NEVER = 1, 50, 100.0
WITHOUT = {
    "nothing": {},
    "the shrunken line": {"past_shrunken": NEVER},
    "the line": {"past_line": NEVER},
    "further ridges": dict.fromkeys(["slope_ridge", "curvature_ridge"], 0),
    "ridges that vary": {"ridge_fading": 0, "ridge_per_level": 0, "ridge_per_signal": 0},
    "the gain nearby": {"near_weight": 0},
    "weights that are the same everywhere": {"fixed_optimism": -1e9},
    "weights that vary": {"fixed_optimism": 1e9},
    "the variance in the odds": {"variance_weight": 0},
    "the trend beyond the data": {"carry": 1e-6},
    "constants for tables": {
        "table_odds": 0,
        "table_strength": TUNED.strength,
        "table_prior": TUNED.fixed_prior,
        "table_temper": TUNED.fixed_temper,
        "table_penalty": TUNED.whole_penalty,
    },
    "the penalty for surfaces": {"surface_penalty": 1},
    "undersmoothing": {"undersmoothing": 0},
    "the step to one finer surface": {"surface_finer": 0},
    "the shift of the interval": {"bias_shift": 0},
    "intervals on a power scale": {"power_towards": 0, "power_away": 0},
    "the spread of the candidates": {"between_variance": 0},
}


@functools.partial(jax.jit, static_argnums=1)
def scored(constants, group, cases):
    return jax.lax.map(functools.partial(scores, constants, group), cases)


def percent(logs):
    return f"{100 * logs.mean():+.1f} ± {100 * logs.std() / len(logs) ** 0.5:.1f}"


def drawn(group, index):
    count = BATCHES * (1 if group.kind == "curves" else 4)
    return [(group, batch(np.random.default_rng([SEED, step, index]), group)) for step in range(count)]


def report(problems, stages):
    def outcomes(changes):
        constants = jax.tree.map(np.float32, TUNED._replace(**changes))
        return np.concatenate([scored(constants, *problem) for problem in problems])

    with_all = outcomes({})
    for name, changes in stages.items():
        results = outcomes(changes)
        changed = np.any(results != with_all, 1) | (not changes)
        without, whole = results[changed].T, with_all[changed].T
        error, cost = without[0] - whole[0], interval_cost(*without[1:]) - interval_cost(*whole[1:])
        missed = f"{whole[2].mean():.1%} to {without[2].mean():.1%}"
        row(name, f"{changed.sum():,}", percent(error), f"{np.exp(error.max()):.2f}", percent(cost), missed)


def on_large_surfaces():
    """The step to one finer surface is made for clear gains, which small samples seldom show."""
    problems = drawn(Group("gaussian", (2000, 10_000), 1, 2, 0, "surfaces"), len(GROUPS))
    report(problems, {"the step to one finer surface, on 2,000 to 10⁴ rows": {"surface_finer": 0}})


if __name__ == "__main__":
    header("without", "problems", "squared error", "in the worst", "cost of the interval", "share missed")
    report([problem for index, group in enumerate(GROUPS) for problem in drawn(group, index)], WITHOUT)
    on_large_surfaces()
