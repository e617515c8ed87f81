import equinox as eqx
import jax
import jax.numpy as jnp
import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

from jaxllq import replicate

KEY = jax.random.key(7)


def statistic(key, scale):
    return {"draw": scale * jax.random.uniform(key, (2,)), "key": jax.random.key_data(key)}


@pytest.mark.parametrize("chunk_size", [None, 1, 4, 100])
def test_each_replicate_gets_its_own_key(chunk_size):
    result = replicate(statistic, KEY, 10, args=(2.0,), start=5, chunk_size=chunk_size, progress=False)
    assert isinstance(result["draw"], np.ndarray) and result["draw"].shape == (10, 2)
    assert_array_equal(result["key"], [jax.random.key_data(jax.random.fold_in(KEY, i)) for i in range(5, 15)])


def test_compiles_once_and_shows_progress(compilations, capsys):
    first = replicate(statistic, KEY, 10, args=(1.0,), chunk_size=6)
    assert "10/10" in capsys.readouterr().err
    raw = jax.random.PRNGKey(7)  # making it may compile
    before = len(compilations)
    second = replicate(statistic, raw, 25, args=(2.0,), chunk_size=6, progress=False)
    assert len(compilations) == before and capsys.readouterr().err == ""
    assert_array_equal(second["draw"][:10], 2 * first["draw"])


def test_chunks_fit_in_memory(monkeypatch):
    def large(key):
        return jnp.full(2**24, jax.random.uniform(key)).max()

    chunks = []
    monkeypatch.setattr("tqdm.auto.tqdm.update", lambda _, size: chunks.append(size))
    replicate(large, KEY, 40, progress=False)
    assert sum(chunks) == 40 and max(chunks) * 4 * 2**24 <= 2**30 * jax.device_count()


@pytest.mark.parametrize("generator", ["threefry2x32", "rbg", "unsafe_rbg"])
def test_draws_do_not_depend_on_the_chunks(generator):
    key = jax.random.key(7, impl=generator)
    expected = [jax.random.uniform(jax.random.fold_in(key, i)) for i in range(6)]
    for start, size in [(0, 2), (0, 6), (3, 2)]:
        draws = replicate(jax.random.uniform, key, 6 - start, start=start, chunk_size=size, progress=False)
        assert_array_equal(draws, expected[start:])


def test_modules_as_the_statistic_and_in_its_arguments():
    class Study(eqx.Module):
        network: eqx.nn.MLP
        rows: int

        def __call__(self, key):
            return jax.vmap(self.network)(jax.random.normal(key, (self.rows, 2))).mean()

    study = Study(eqx.nn.MLP(2, 1, 4, 1, key=KEY), 5)
    expected = [study(jax.random.fold_in(KEY, i)) for i in range(3)]
    assert_allclose(replicate(study, KEY, 3, progress=False), expected, rtol=1e-5)
    assert_allclose(
        replicate(lambda key, f: f(key), KEY, 3, args=(study,), progress=False), expected, rtol=1e-5
    )


def test_refusals():
    with pytest.raises(TypeError, match="`key` must be a JAX random key"):
        replicate(statistic, 0, 10)
    with pytest.raises(ValueError, match="`replicates` must be an integer of at least 1"):
        replicate(statistic, KEY, 0)
    with pytest.raises(TypeError, match=r"use jax\.vmap"):
        jax.jit(lambda key: replicate(statistic, key, 10))(KEY)
