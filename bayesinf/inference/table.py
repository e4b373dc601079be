"""A density of one variable, tabulated."""

import numpy as np
from scipy.special import exprel

from bayesinf.inference.target import LEVELS, Space
from bayesinf.spec.arrays import Array

# No knot lies further below the highest than this, in ln, so that every slope is finite.
_DEEPEST = 200.0
# Past its outermost quantiles a prior's table goes on for these multiples of its last steps.
_TAIL_STEPS = np.array([0.3, 1, 2, 4, 8])


class Table:
    """A normalised density whose logarithm is linear between knots, and which is zero beyond.

    Attributes:
        knots: Rising values.
        logs: The log density at each.
        masses: The probability of each interval.
        log_integral: What the given density had to be divided by.
    """

    def __init__(self, knots: Array, logs: Array) -> None:
        top = logs.max()
        logs, widths = np.fmax(logs - top, -_DEEPEST), np.diff(knots)
        higher = np.maximum(logs[:-1], logs[1:])
        masses = widths * np.exp(higher) * exprel(-np.abs(np.diff(logs)))
        self.log_integral = float(top + np.log(masses.sum()))
        self.knots, self.masses = knots, masses / masses.sum()
        self.logs = logs + top - self.log_integral
        self._below = np.append(0, np.cumsum(self.masses[:-1]))

    def log_density(self, x: Array) -> Array:
        return np.interp(x, self.knots, self.logs, -np.inf, -np.inf)

    def quantile(self, probability: Array) -> Array:
        i = np.searchsorted(self._below, probability, "right") - 1
        share = np.nan_to_num((probability - self._below[i]) / self.masses[i]).clip(0, 1)
        rise = self.logs[i + 1] - self.logs[i]
        steep = np.log1p(share * np.expm1(rise)) / rise
        fraction = np.where(np.abs(rise) > 1e-8, steep, share).clip(0, 1)
        return self.knots[i] + fraction * (self.knots[i + 1] - self.knots[i])

    def cdf(self, x: Array) -> Array:
        """Roughly, as if the density were constant in each interval."""
        return np.interp(x, self.knots, np.append(self._below, 1))


def prior_table(space: Space, position: int, centre: float, width: float) -> Table:
    """Roughly the prior of one coordinate u. For an improper one, a wide Cauchy stands in."""
    x = space.target.priors.quantiles[:, position]
    points = np.tile(space.frame.anchor, (len(LEVELS), 1))
    points[:, position] = np.sort(x)
    u = space.coordinates(space.target.priors.inside(points))[:, position]
    if not (np.isfinite(u).all() and (np.diff(u) > 0).all()):
        magnitude = abs(space.frame.anchor[position] + centre) if space.is_linear[position] else 1
        steps = np.sinh(np.linspace(-6, 6, 49))
        return Table(centre + max(10 * width, magnitude) * steps, -np.log1p(steps**2))
    middles, logs = (u[1:] + u[:-1]) / 2, np.log(np.diff(LEVELS) / np.diff(u))
    below, above = (end + (end - inner) * _TAIL_STEPS for end, inner in (u[:2], u[:-3:-1]))
    fall = 3 + 3 * _TAIL_STEPS
    return Table(
        np.concatenate([below[::-1], middles, above]),
        np.concatenate([logs[0] - fall[::-1], logs, logs[-1] - fall]),
    )
