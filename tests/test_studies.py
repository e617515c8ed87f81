"""Small versions of the studies in experiments/."""

import numpy as np
import park_protocol
import park_report
import park_study
import pytest

import jaxllq


def test_park_study(tmp_path, monkeypatch):
    arguments = ["--samples", "100", "--curves", "p1", "--sizes", "10", "--output", str(tmp_path)]
    table = park_study.main(arguments)
    assert park_report.disagreements(table) == []
    assert table["p1", 10]["M1"].mean() < 0.7 * table["p1", 10]["fixed"].mean()
    assert len(list(tmp_path.glob("*.png"))) == 4

    monkeypatch.setattr(park_study, "errors", lambda *_: pytest.fail("a finished row was computed again"))
    assert park_study.table_row("p1", 10, 100, tmp_path).keys() >= set(park_protocol.PARK)


def test_the_study_adds_the_rows_of_pseudo_data(float64):
    x, y = park_protocol.draw("p5", 10, 100)
    sample, h = np.tile(np.arange(3), 21), park_protocol.BANDWIDTHS.repeat(3)
    weights, places, responses = park_protocol.augmented(x, y, sample, h)
    options = {"bounds": (0, 1), "kernel": "epanechnikov", "shrinkage": park_protocol.VANISHING}
    for job in (4, 14):
        used = weights[job] > 0
        for method, response in zip(park_protocol.PSEUDO.values(), responses[job], strict=True):
            data = jaxllq.pseudo_data(x[sample[job]], y[sample[job]], h[job], method=method, **options)
            expected = np.array([data.x, data.y])[:, 10 : 10 + data.count]
            np.testing.assert_allclose([places[job, used], response[used]], expected, atol=1e-7)
