"""The changes of variable between the sampler and the model.

    u = skew(shift + root @ stretch(z))  whitens, and reaches into heavy or long tails
    x = constrain(u)                     maps the real line into the bounds

The three scalar functions here are plain Python. The portable way calls them as they are, and the
driver has numba compile them.
"""

import math
from dataclasses import dataclass
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np
from scipy.special import wrightomega

from bayesinf.spec.arrays import Array

# Within this distance in u, x is built from the anchor, and further off from the nearer bound. So
# no digits are lost in a narrow peak, nor against a bound.
_NEAR_ANCHOR = 0.5
#: nutpie panics if it tunes its steps where a slope is exactly 0, so on a plateau it gets this.
LEAST_SLOPE = 1e-100


def constrain(u: float, anchor: float, lower: float, upper: float) -> tuple[float, float, float]:
    """x, dx/du and the derivative of ln(dx/du). u is x itself, a logarithm or a logit."""
    below, above, is_near = anchor - lower, upper - anchor, abs(u) < _NEAR_ANCHOR
    if below == np.inf and above == np.inf:
        return anchor + u, 1.0, 0.0
    if above == np.inf:
        slope = below * np.exp(u)
        return anchor + below * np.expm1(u) if is_near else lower + slope, slope, 1.0
    if below == np.inf:
        slope = above * np.exp(-u)
        return anchor - above * np.expm1(-u) if is_near else upper - slope, slope, -1.0
    grown, span = below * np.exp(u), below + above
    p, q = grown / (grown + above), above / (grown + above)
    if is_near:
        x = anchor + below * q * math.expm1(u)
    else:
        x = lower + span * p if p < q else upper - span * q
    return x, span * p * q, q - p


def stretch(z: float, scale: float) -> tuple[float, float, float]:
    """The same three for scale * sinh(z / scale), which is z itself if the scale is 0."""
    if scale == 0:
        return z, 1.0, 0.0
    return scale * np.sinh(z / scale), np.cosh(z / scale), np.tanh(z / scale) / scale


def skew(v: Any, centre: Any, rate: Any) -> tuple[Any, Any, Any]:
    """The same three for a map that is a square on one side and a logarithm on the other.

    It takes a normal v to nearly the logarithm of an exponential or a gamma. `rate` is not 0.
    """
    t = rate * (v - centre)
    log_slope = -np.arcsinh(t)
    u = centre - (2 * log_slope + np.expm1(2 * log_slope)) / (4 * rate)
    return u, np.exp(log_slope), -rate / np.sqrt(1 + t * t)


class Skews(NamedTuple):
    """The arguments of `skew` for each coordinate. One with a rate of 0 is left as it is."""

    centres: Array
    rates: Array

    def applied(self, v: Array) -> tuple[Array, Array, Array]:
        own, found = self.rates != 0, (v.copy(), np.ones(v.shape), np.zeros(v.shape))
        parts = skew(v[..., own], self.centres[own], self.rates[own])
        for whole, part in zip(found, parts, strict=True):
            whole[..., own] = part
        return found

    def undone(self, u: Array) -> Array:
        own, v = self.rates != 0, u.copy()
        centres, rates = self.centres[own], self.rates[own]
        slopes = np.sqrt(wrightomega(1 - 4 * rates * (u[..., own] - centres)))
        v[..., own] = centres + (1 / slopes - slopes) / (2 * rates)
        return v


@dataclass(frozen=True)
class Transform:
    """The map from unbounded coordinates u to the model's own x.

    Attributes:
        lower: The lower bounds that it sends to infinity.
        upper: The upper ones.
        anchor: The point where u = 0.
        floor: The density is zero where x lies below this.
        ceiling: And where it lies above this.
        jacobian: Whether the density is that of u, for sampling, or that of x, for maximising.
    """

    lower: Array
    upper: Array
    anchor: Array
    floor: Array
    ceiling: Array
    jacobian: bool = True

    @cached_property
    def table(self) -> Array:
        """The five arrays as rows."""
        return np.array([self.anchor, self.lower, self.upper, self.floor, self.ceiling], float)

    @cached_property
    def is_linear(self) -> Array:
        return np.isinf(self.lower) & np.isinf(self.upper)

    def coordinates(self, x: Array) -> Array:
        """The inverse of `constrain`."""
        step = x - self.anchor
        u = np.where(self.is_linear, step, 0.0)
        with np.errstate(all="ignore"):
            for sign, bounds in (1, self.lower), (-1, self.upper):
                own = np.flatnonzero(np.isfinite(bounds))
                change = step[..., own] / (gap := (self.anchor - bounds)[own])
                near = np.log((x[..., own] - bounds[own]) / gap)
                u[..., own] += sign * np.where(change < -_NEAR_ANCHOR, near, np.log1p(change))
        return u

    def slope(self, x: Array) -> Array:
        """dx/du, from x."""
        with np.errstate(all="ignore"):
            return np.where(self.is_linear, 1.0, 1 / (1 / (x - self.lower) + 1 / (self.upper - x)))


@dataclass(frozen=True)
class Whitening:
    """The map from the sampler's z to u.

    Attributes:
        shift: Where z = 0 lies.
        diagonal: The root is this diagonal plus outward.T @ inward.
        outward: A row for each direction in which the coordinates are correlated.
        inward: As many rows again; or None for the identity, if there is one for each coordinate.
        scales: For each axis, where it turns logarithmic; or 0, if it stays linear.
        skews: The last step to u.
    """

    shift: Array
    diagonal: Array
    outward: Array
    inward: Array | None
    scales: Array
    skews: Skews

    @cached_property
    def root(self) -> Array:
        """As a matrix; or as the vector of its diagonal, if that is all."""
        if not len(self.outward):
            return self.diagonal
        rest = self.outward.T if self.inward is None else self.outward.T @ self.inward
        return np.diag(self.diagonal) + rest
