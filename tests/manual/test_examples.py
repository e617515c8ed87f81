"""Each example in the manual finds what it says."""

import runpy
from pathlib import Path

import jax
import numpy as np
import pytest


def run(name):
    with jax.numpy_rank_promotion("allow"), jax.numpy_dtype_promotion("standard"):  # as other libraries need
        return runpy.run_path(str(Path(__file__).parents[2] / "docs" / "examples" / f"{name}.py"))


def test_an_irrelevant_covariate_is_switched_off(optimised):
    found = run("bandwidths")
    assert found["bandwidths"][:2].max() < 0.2 and found["bandwidths"][2] > 1
    assert found["after"] < 0.7 * found["before"]


def test_flax_learns_the_projection():
    assert run("projection")["cosine"] > 0.97


def test_nuts_agrees_with_quadrature():
    found = run("posterior")
    assert found["samples"].mean() == pytest.approx(found["mean"], abs=0.25 * found["sd"])
    assert found["samples"].std() == pytest.approx(found["sd"], rel=0.2)


def test_calibration_beats_both_baselines():
    rmse = run("calibration")["rmse"]
    assert rmse["local likelihood"] < min(rmse["isotonic"], rmse["sigmoid"])


@pytest.mark.slow
def test_the_potency_is_unbiased_and_the_bootstrap_has_its_spread(optimised):
    found = run("potency")
    assert np.median(found["repeated"]) == pytest.approx(4, rel=0.07)
    assert np.log(found["bootstrap"]).std() == pytest.approx(np.log(found["repeated"]).std(), rel=0.25)
    assert found["covered"] > 0.9


@pytest.mark.slow
def test_a_local_head_classifies_digits(optimised):
    accuracy = run("digits")["accuracy"]
    assert accuracy["local"] > 0.9 and accuracy["local"] > accuracy["linear"] - 0.02


@pytest.mark.slow
def test_a_line_beats_an_average_in_context():
    errors = run("in_context")["errors"]
    assert errors[1] < errors[0] / 2
