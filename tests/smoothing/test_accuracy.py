"""The headline: on gentle curves, `smooth` has less error than mgcv had on the same samples."""

import json

import numpy as np
import pytest

from experiments.benchmarks.pinned import STORED, cells
from jaxllq import smooth


@pytest.mark.parametrize("n, limit", [(10, 0.51), (30, 0.73), (100, 0.96), (1000, 1.0)])
def test_error_over_mgcvs(n, limit, optimised):
    mgcv, ratios = json.loads(STORED.read_text()), []
    for name, family, xs, ys, at, truth in cells(n):
        means = np.array([smooth(x, y, family=family)(at).mean for x, y in zip(xs, ys, strict=True)])
        ratios.append(np.mean((means - truth) ** 2) / mgcv[name])
    # A ratio counts as 0.25 at best, so that mgcv's blow-ups earn nothing.
    assert np.exp(np.log(np.maximum(ratios, 0.25)).mean()) < limit
    assert max(ratios) < 2  # a cell has only eight samples
