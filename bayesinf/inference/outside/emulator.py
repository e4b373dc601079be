"""A cheap stand-in for the outside functions: kernel regression of y about each mode.

It is y that is emulated, and not the likelihood, since a prediction is often nearly linear where
its posterior is far from Gaussian. Leaving each call out in turn (Rippa, 1999) chooses the kernel,
and tells where the stand-in may be trusted. It only ever decides the efficiency.
"""

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import partial
from itertools import product
from typing import NamedTuple

import numpy as np
from scipy.spatial.distance import cdist
from scipy.special import expit

from bayesinf.inference.gaussian import Gaussian
from bayesinf.inference.outside.target import FAILED, Calls
from bayesinf.inference.settings import MINOR
from bayesinf.spec.arrays import Array

# The lengths of the kernel that are tried, in the spread of the points; and the shares of noise.
_LENGTHS, _NUGGETS = (1.0, 3.0, 9.0), (1e-15, 1e-12, 1e-9, 1e-6, 1e-3)
# The most calls that one mode's stand-in is made of, and that its kernel is chosen by.
_MOST_POINTS, _MOST_TRIED = 1000, 300
# A stand-in of its own takes so many calls for each dear coordinate.
_FEWEST_POINTS = 5
# Modes that lie within so many sigmas share one stand-in, and there are so many at most.
_APART, _MOST_PATCHES = 10.0, 8
# It is not trusted next to a call whose ln L it would have missed by more than this.
_TRUSTED = 0.25
# Beyond the spacing of the calls, the error grows as this power of the distance. Nothing is trusted
# past this many spacings.
_GROWTH, _FURTHEST = 3, 8.0
# It is lowered by so many times its error, since it must stay below the truth.
_CAUTION = 2.0
# The ball out to the nearest failed call must have this many times the volume of that out to the
# nearest good one.
_CLEARANCE = 10.0
# So many distances are computed at a time, which stay in the processor's cache.
_BLOCK = 100_000


class Training(NamedTuple):
    """Calls: the whole point u, the values y, the density, and how deep it lies below the top."""

    u: Array
    y: Array
    heights: Array
    depths: Array


def _kernel(a: Array, b: Array, length: float) -> Array:
    """An inverse multiquadric, with a quadratic trend."""
    trend = 1 + a @ b.T / (4 * a.shape[1])
    return trend * trend + 1 / np.sqrt(1 + cdist(a, b, "sqeuclidean") / (a.shape[1] * length**2))


@dataclass(frozen=True)
class _Patch:
    """The stand-in about one mode.

    Attributes:
        place: Takes dear coordinates to those of the kernel.
        errors: The error of ln L near each centre.
        gaps: The distance from each centre to the next, over which that error was made.
        beyond: The places of deep calls that it takes for high ones, and of calls that failed.
    """

    place: Callable[[Array], Array]
    centres: Array
    length: float
    mean: Array
    coefficients: Array
    errors: Array
    gaps: Array
    beyond: tuple[Array, Array]

    def values(self, dear: Array) -> Array:
        return self.mean + _kernel(self.place(dear), self.centres, self.length) @ self.coefficients

    def log_trust(self, dear: Array, is_bold: bool) -> Array:
        apart = cdist(places := self.place(dear), self.centres, "sqeuclidean")
        nearest = apart.argmin(1)
        apart = apart[np.arange(len(apart)), nearest]
        stretch = np.fmax(np.sqrt(apart) / self.gaps[nearest], 1)
        errors = self.errors[nearest] * stretch**_GROWTH
        deep, failed = (cdist(places, p, "sqeuclidean").min(1, initial=np.inf) for p in self.beyond)
        # A wall may lie anywhere between a good call and a failed one.
        room = np.fmin(deep, failed * _CLEARANCE ** ((2 if is_bold else -2) / places.shape[1]))
        if is_bold:
            return np.where((apart <= room) & (stretch < 2 * _FURTHEST), 0, -np.inf)
        is_trusted = (apart <= room) & (stretch < _FURTHEST) & (errors < _TRUSTED)
        return np.where(is_trusted, -_CAUTION * errors, -np.inf)


class Emulator:
    """Each point goes to the stand-in of its nearest mode.

    Attributes:
        work: The cost of one point, in the units of `Density.work`.
    """

    def __init__(self, calls: Calls, shapes: list[Gaussian], training: Training) -> None:
        self._calls, self._shapes = calls, list[Gaussian]()
        for shape in (shape.marginal(calls.dear) for shape in shapes):
            apart = [np.linalg.norm(s.whiten(shape.mean)) > _APART for s in self._shapes]
            self._shapes += [shape] * (all(apart) and len(apart) < _MOST_PATCHES)
        # A mode with too few calls for a stand-in of its own leaves them to its neighbours.
        homes = self._nearest_modes(training.u[:, calls.dear])
        counts = np.bincount(
            homes[training.depths < MINOR + len(calls.dear)], minlength=len(self._shapes)
        )
        fewest = min(_FEWEST_POINTS * len(calls.dear), counts.max())
        self._shapes = [s for s, count in zip(self._shapes, counts, strict=True) if count >= fewest]
        homes = self._nearest_modes(training.u[:, calls.dear])
        self._patches = {
            i: patch
            for i in range(len(self._shapes))
            if (patch := _fitted(calls, Training(*(part[homes == i] for part in training))))
        }
        self._most = max((len(patch.centres) for patch in self._patches.values()), default=1)
        self.work = self._most * (20 + calls.width // 10)

    def _nearest_modes(self, dear: Array) -> Array:
        return np.argmin([np.square(shape.whiten(dear)).sum(1) for shape in self._shapes], axis=0)

    def _by_patch(self, method: Callable[[_Patch, Array], Array], dear: Array, out: Array) -> Array:
        homes = self._nearest_modes(dear)
        for i, patch in self._patches.items():
            own = np.flatnonzero(homes == i)
            for rows in np.array_split(own, 1 + len(own) * self._most // _BLOCK):
                out[rows] = method(patch, dear[rows])
        return out

    def values(self, dear: Array) -> Array:
        return self._by_patch(_Patch.values, dear, np.full((len(dear), self._calls.width), np.nan))

    def log_trust(self, dear: Array, is_bold: bool = False) -> Array:
        """ln of a factor that should keep the emulated density below the true one.

        If it `is_bold`, the factor is 1 wherever the emulator is a fair guess.
        """
        return self._by_patch(
            partial(_Patch.log_trust, is_bold=is_bold), dear, np.full(len(dear), -np.inf)
        )


def _skewness(values: Array) -> Array:
    pulls = (values - values.mean(0)) / values.std(0)
    return np.nan_to_num(np.abs((pulls**3).mean(0)), nan=np.inf)


def _placings(calls: Calls, dear: Array) -> list[Callable[[Array], Array]]:
    """Maps that whiten the points, and that only scale them. y is smooth in x up to a bound."""
    anchor, lower, upper = calls.space.transform.table[:3, calls.dear]
    middle = np.median(dear, axis=0)

    def natural(u: Array) -> Array:
        between = expit(u + np.log((anchor - lower) / (upper - anchor)))
        beyond = np.exp(np.where(np.isfinite(lower), u - middle, middle - u).clip(max=300))
        return np.where(np.isfinite(upper - lower), between, beyond)

    is_natural = ~calls.space.is_linear[calls.dear]
    is_natural &= _skewness(natural(dear)) < _skewness(dear) + 0.5

    def chosen(u: Array) -> Array:
        return np.where(is_natural, natural(u), u)

    points = chosen(dear)
    scaled = Gaussian(points.mean(0), np.diag(points.std(0) + 1e-300))
    shapes = [scaled.fitted(points, floor=1e-14), scaled][: len(calls.dear)]
    return [lambda u, shape=shape: shape.whiten(chosen(u)) for shape in shapes]  # type: ignore[misc]


def _solutions(
    calls: Calls, own: Training, places: Array, length: float, nuggets: tuple[float, ...]
) -> list[tuple[Array, Array]]:
    """For each nugget: the coefficients, and the error of ln L at each call if that is left out."""
    values, axes = np.linalg.eigh(_kernel(places, places, length))
    along, found = axes.T @ (own.y - own.y.mean(0)), []
    for nugget in nuggets:
        inverse = 1 / (np.abs(values) + nugget * values[-1])
        coefficients = axes @ (inverse[:, None] * along)
        without = own.y - coefficients / (axes**2 @ inverse)[:, None]
        found.append((coefficients, np.abs(calls.at(own.u, without).log_density - own.heights)))
    return found


def _fitted(calls: Calls, training: Training) -> _Patch | None:
    size, dear = len(calls.dear), training.u[:, calls.dear]
    has_failed = ~(np.abs(training.y) < FAILED).all(1)
    # A Gaussian has hardly any mass further down than this.
    deepest = size / 2 + 3 * np.sqrt(size) + 12
    is_good = ~has_failed & (training.depths < deepest)
    if len(rows := np.flatnonzero(is_good)[-_MOST_POINTS:]) < 2 * size + 6:
        return None
    own, few = (Training(*(part[i] for part in training)) for i in (rows, rows[-_MOST_TRIED:]))
    trials = [
        (np.sqrt(np.fmin(errors, 1e3)).mean(), place, length, nugget)
        for place, length in product(_placings(calls, dear[rows]), _LENGTHS)
        for nugget, (_, errors) in zip(
            _NUGGETS,
            _solutions(calls, few, place(few.u[:, calls.dear]), length, _NUGGETS),
            strict=True,
        )
    ]
    _, place, length, nugget = min(trials, key=lambda trial: trial[0])
    centres = place(dear[rows])
    ((coefficients, errors),) = _solutions(calls, own, centres, length, (nugget,))
    apart = cdist(centres, centres)
    neighbours = np.argsort(apart, axis=1)[:, :5]
    errors = np.fmax(errors, np.median(errors[neighbours], axis=1))
    gaps = np.take_along_axis(apart, neighbours[:, 1:3], 1).mean(1)
    gaps = np.fmax(gaps, gaps.mean())  # Two calls that lie close by chance must leave no hole.
    patch = _Patch(
        place, centres, length, own.y.mean(0), coefficients, errors, gaps, (centres, centres)
    )
    deep = np.flatnonzero(~is_good & ~has_failed)[-_MOST_POINTS:]
    raised = (
        calls.at(training.u[deep], patch.values(dear[deep])).log_density - training.heights[deep]
    )
    misled = deep[(raised > 1) & (training.depths[deep] - raised < deepest)]
    return replace(patch, beyond=(place(dear[misled]), place(dear[has_failed][-_MOST_POINTS:])))
