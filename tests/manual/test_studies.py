"""Small versions of the studies in experiments/."""

import numpy as np
import pytest

import jaxllq
from experiments.park import protocol, report, study


@pytest.mark.slow
def test_study(tmp_path, monkeypatch):
    arguments = ["--samples", "100", "--curves", "p1", "--sizes", "10", "--output", str(tmp_path)]
    table = study.main(arguments)
    assert report.disagreements(table) == []
    assert table["p1", 10]["M1"].mean() < 0.7 * table["p1", 10]["fixed"].mean()
    assert len(list(tmp_path.glob("*.png"))) == 4

    monkeypatch.setattr(study, "errors", lambda *_: pytest.fail("a finished row was computed again"))
    assert study.table_row("p1", 10, 100, tmp_path).keys() >= set(protocol.PARK)


def test_the_study_adds_the_rows_of_pseudo_data(float64):
    x, y = protocol.draw("p5", 10, 100)
    sample, h = np.tile(np.arange(3), 21), protocol.BANDWIDTHS.repeat(3)
    weights, places, responses = protocol.augmented(x, y, sample, h)
    options = {"bounds": (0, 1), "kernel": "epanechnikov", "shrinkage": protocol.VANISHING}
    for job in (4, 14):
        used = weights[job] > 0
        for method, response in zip(protocol.PSEUDO.values(), responses[job], strict=True):
            data = jaxllq.pseudo_data(x[sample[job]], y[sample[job]], h[job], method=method, **options)
            expected = np.array([data.x, data.y])[:, 10 : 10 + data.count]
            np.testing.assert_allclose([places[job, used], response[used]], expected, atol=1e-7)
