"""The examples in the README and the manual run as written."""

import re
import runpy
from pathlib import Path

import jax
import pytest

ROOT = Path(__file__).parent.parent
PAGES = [
    page for page in [ROOT / "README.md", *sorted(ROOT.glob("docs/*.md"))] if "```python" in page.read_text()
]


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_examples_run(page, monkeypatch):
    monkeypatch.setattr(
        jax.config, "update", lambda name, _: jax.config.values[name]
    )  # leave the settings alone
    exec("\n".join(re.findall(r"```python\n(.*?)```", page.read_text(), re.DOTALL)), {})


def test_demo(capsys):
    runpy.run_path(str(ROOT / "experiments" / "demo.py"))
    assert abs(float(re.search(r"Median age: (\S+)", capsys.readouterr().out)[1]) - 13) < 0.1
