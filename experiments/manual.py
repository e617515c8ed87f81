"""Run the manual's code, and save the pictures that it draws: python experiments/manual.py"""

import re
from pathlib import Path

import matplotlib.pyplot as plt

DOCS = Path(__file__).parent.parent / "docs"


def code(page):
    """A page's Python blocks, less those that only include a file from docs/examples."""
    return "\n".join(re.findall(r"```python\n(?!--8<--)(.*?)```", page.read_text(), re.DOTALL))


if __name__ == "__main__":
    plt.rcParams["figure.figsize"] = 7, 3.8
    for page in sorted(DOCS.glob("*.md")):
        if ".plot" in code(page):
            exec(code(page), {})
            for number in plt.get_fignums():
                plt.figure(number).savefig(DOCS / "figures" / f"{page.stem}-{number}.png", dpi=100)
            plt.close("all")
