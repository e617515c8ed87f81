"""The examples in the README and the manual run as written."""

import re
import runpy

import jax
import matplotlib.pyplot as plt
import pytest

from experiments.manual import DOCS, code

ROOT = DOCS.parent
PAGES = [page for page in [ROOT / "README.md", *sorted(DOCS.glob("*.md"))] if code(page)]


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_examples_run(page, monkeypatch):
    monkeypatch.setattr(jax.config, "update", lambda name, _: jax.config.values[name])  # change no setting
    plt.switch_backend("agg")
    exec(code(page), {})
    for number in plt.get_fignums():
        plt.figure(number).canvas.draw()
    plt.close("all")


def test_demo(capsys):
    runpy.run_path(str(ROOT / "experiments" / "demo.py"))
    assert abs(float(re.search(r"Median age: (\S+)", capsys.readouterr().out)[1]) - 13) < 0.1
