"""The tuned numbers. `python -m experiments.tuning.tune` writes their values to constants.json."""

import json
from pathlib import Path
from typing import Any, NamedTuple

STORED = Path(__file__).with_name("constants.json")


class Constants(NamedTuple):
    """docs/smooth-method.md has the formulas in which they stand."""

    # The prior of a candidate for counts, and its further ridges.
    strength: Any
    shrunken_ridge: Any
    slope_ridge: Any
    curvature_ridge: Any
    ridge_fading: Any
    ridge_per_level: Any
    ridge_per_signal: Any
    # A candidate's loss.
    penalty: Any
    whole_penalty: Any
    # The log odds of going on to a finer candidate.
    near_weight: Any
    near_width: Any
    past_shrunken: Any
    past_line: Any
    past_local: Any
    variance_weight: Any
    # The share of weights that are the same everywhere.
    fixed_temper: Any
    fixed_prior: Any
    fixed_weight: Any
    fixed_optimism: Any
    # Intervals.
    undersmoothing: Any
    bias_shift: Any
    sampling_variance: Any
    between_variance: Any
    power_towards: Any
    power_away: Any
    surface_finer: Any
    surface_variance: Any
    # Beyond the data.
    carry: Any
    carry_distance: Any
    carry_caution: Any
    # How a table differs from a curve: it is seldom flat or straight.
    table_penalty: Any
    table_strength: Any
    table_odds: Any
    table_prior: Any
    table_temper: Any
    # How a surface does: its candidates have more bias for their variance.
    surface_penalty: Any
    # The cost of a degree of freedom in a variance that changes along x.
    noise_penalty: Any
    # Derivatives: the arc length of a finite difference, and a factor in a second one's variance.
    difference_step: Any
    curvature_variance: Any

    @property
    def beyond(self) -> tuple[Any, Any, Any]:
        return self.carry, self.carry_distance, self.carry_caution

    def for_surfaces(self) -> "Constants":
        return self._replace(
            **{name: getattr(self, name) * self.surface_penalty for name in ("penalty", "whole_penalty")},
            **{
                name: getattr(self, name) * self.surface_variance
                for name in ("sampling_variance", "between_variance")
            },
        )

    def for_tables(self) -> "Constants":
        unused = ("slope_ridge", "curvature_ridge", "variance_weight")
        return self._replace(
            **dict.fromkeys(unused, 0.0),
            **{name: getattr(self, name) + self.table_odds for name in ("past_shrunken", "past_line")},
            strength=self.table_strength,
            fixed_prior=self.table_prior,
            fixed_temper=self.table_temper,
            whole_penalty=self.table_penalty,
        )


TUNED = Constants(**json.loads(STORED.read_text()))
