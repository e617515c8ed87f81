"""Run by test_devices.py with several CPU devices, as one process or as one of two."""

import json
import sys

import jax
import numpy as np

import jaxllq

AT = np.linspace(0, 1, 8)


def curve(x, y, at=AT):
    return jaxllq.fit(x, y, at, 0.4, family="binomial").mean


def statistic(key, slope):
    x, u = jax.random.uniform(key, (2, 20))
    return curve(x, u < slope * x)


def study():
    return jaxllq.replicate(statistic, jax.random.key(0), 10, args=(0.9,), chunk_size=7, progress=False)


def sharded_fits():
    x = np.random.default_rng(0).uniform(size=(4, 20))
    mesh, split, whole = jax.sharding.Mesh(np.array(jax.devices()), "d"), jax.P("d"), jax.P()
    y, expected = x > 0.4, jax.vmap(curve)(x, x > 0.4)
    by_data = jax.shard_map(jax.vmap(curve), mesh=mesh, in_specs=split, out_specs=split)
    by_point = jax.shard_map(curve, mesh=mesh, in_specs=(whole, whole, split), out_specs=split)
    placed = jax.device_put((x, y), jax.NamedSharding(mesh, split))
    np.testing.assert_allclose(jax.jit(by_data)(x, y), expected, atol=1e-6)
    np.testing.assert_allclose(jax.jit(by_point)(x[0], y[0], AT), expected[0], atol=1e-6)
    np.testing.assert_allclose(jax.jit(jax.vmap(curve))(*placed), expected, atol=1e-6)
    slopes = jax.jit(jax.grad(lambda at: by_point(x[0], y[0], at).sum()))(AT)
    np.testing.assert_allclose(slopes, jax.grad(lambda at: curve(x[0], y[0], at).sum())(AT), atol=1e-4)


def results_follow_the_data():
    device, x = jax.devices()[1], np.linspace(0, 1, 13)
    x, y = jax.device_put((x, x > 0.4), device)
    result, smoothed = jaxllq.fit(x, y, AT, 0.4, family="binomial"), jaxllq.smooth(x, y, family="binomial")
    others = jaxllq.isotonic(x), jaxllq.nearest_neighbor_bandwidth(x, AT, 0.5), smoothed.band(AT)
    others += (jax.value_and_grad(lambda h: jaxllq.fit(x, y, AT, h, family="binomial").eta.sum())(0.4)[0],)
    for leaf in jax.tree.leaves((result, result.interval(), result.derivative(), smoothed(AT), others)):
        assert leaf.devices() == {device} and leaf.committed


if __name__ == "__main__":
    jax.config.update("jax_platforms", "cpu")
    jax.config.update("jax_num_cpu_devices", 2)
    if len(sys.argv) > 1:
        address, rank = sys.argv[1], int(sys.argv[2])
        jax.distributed.initialize(
            address, 2, rank, cluster_detection_method="deactivate", coordinator_bind_address=address
        )
    else:
        sharded_fits()
        results_follow_the_data()
    print(json.dumps({"devices": jax.device_count(), "study": study().tolist()}))
