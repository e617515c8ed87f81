"""Small real data sets, exported from R by `experiments/export_datasets.R`."""

import dataclasses
from importlib import resources

import numpy as np

__all__ = ["Dataset", "coal_mine_explosions", "coal_mine_intervals", "down_syndrome", "menarche"]

_JARRETT = (
    "Jarrett, R. G. (1979). A note on the intervals between coal-mining disasters. "
    "Biometrika 66, 191-193. From the dates in R's boot::coal."
)


@dataclasses.dataclass(frozen=True, eq=False)
class Dataset:
    """Columns named as `fit` names its arguments. One that does not apply is None."""

    description: str
    source: str
    x: np.ndarray
    y: np.ndarray
    trials: np.ndarray | None = None
    exposure: np.ndarray | None = None


def _load(name: str, description: str, source: str) -> Dataset:
    header, *rows = (resources.files(__package__) / f"{name}.csv").read_text().splitlines()
    columns = np.loadtxt(rows, delimiter=",").T.copy()
    return Dataset(description, source, **dict(zip(header.split(","), columns, strict=True)))


def menarche() -> Dataset:
    """3,918 Warsaw girls in 25 age groups: `y` of `trials` had reached menarche at mean age `x`, in years."""
    return _load(
        "menarche",
        "Girls in Warsaw who had reached menarche (y of trials), by mean age in years (x).",
        "Milicer, H. and Szczotka, F. (1966). Age at menarche in Warsaw girls in 1965. Human Biology 38, "
        "199-203. From R's MASS::menarche.",
    )


def coal_mine_explosions() -> Dataset:
    """`y` explosions that killed ten or more in British coal mines, in each year `x` from 1852 to 1961."""
    description = "Explosions that killed ten or more in British coal mines (y), by year (x)."
    return _load("coal_mine_explosions", description, _JARRETT)


def coal_mine_intervals() -> Dataset:
    """A sparse table: `y` of 109 intervals between British coal-mine explosions fell in each 30-day cell.

    `x` is the cell's centre, in days. The intervals are rebuilt from the dates of the explosions between
    December 1875 and May 1951, so they may differ from other printed versions of the table.
    """
    return _load(
        "coal_mine_intervals",
        "Intervals between British coal-mine explosions (y), in 30-day cells (x), rebuilt from their dates.",
        _JARRETT,
    )


def down_syndrome() -> Dataset:
    """Births in British Columbia: `y` of `trials` had Down syndrome, at 30 mean maternal ages `x`."""
    return _load(
        "down_syndrome",
        "Births with Down syndrome in British Columbia (y of trials), by mean maternal age in years (x).",
        "Geyer, C. J. (1991). Constrained maximum likelihood exemplified by isotonic convex logistic "
        "regression. Journal of the American Statistical Association 86, 717-724. Collected by the British "
        "Columbia Health Surveillance Registry. From R's boot::downs.bc.",
    )
