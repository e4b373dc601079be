"""A density in two parts: the values y of outside functions, and all that is made of them.

Only the **dear** coordinates, on which y depends, cost a call. Given y, the density and its exact
gradient are machine code, so the **cheap** coordinates can be solved for and drawn at will.
"""

from collections.abc import Callable
from dataclasses import dataclass, replace

import numpy as np

from bayesinf.backend.density import Density, Evaluation, NutsJob, NutsTrace, Report, SamplerFailed
from bayesinf.backend.transform import Transform, constrain
from bayesinf.inference.settings import CHUNK
from bayesinf.inference.target import FARTHEST, Frame, Space, Target
from bayesinf.spec.arrays import Array

#: This stands for a value of y that is NaN or infinite, which no coordinate can be.
FAILED = FARTHEST / 100
# So many numbers of earlier calls are remembered.
_MEMORY = 10 * CHUNK


@dataclass(frozen=True)
class DearTarget:
    """A target whose density takes calls.

    Attributes:
        opened: Its density is one of x and then of y. All else in it is about x alone.
        dear: The coordinates that y depends on.
        call: Gives y at each row of x.
        linearised: Gives y at the later rows of x from the first and its y, by the user's gradient.
        measured: For the true x of a curve, its measured value and its error, as two rows.
            Elsewhere they hold NaN.
    """

    opened: Target
    dear: Array
    call: Callable[[Array], Array]
    linearised: Callable[[Array, Array], Array] | None
    measured: Array


class Given:
    """A `Density` of x alone, with y from a source. Its gradient is that with y held still."""

    def __init__(
        self, opened: Density, size: int, dear: Array, source: Callable[[Array], Array], work: int
    ) -> None:
        self.opened, self.size, self.dear, self.source = opened, size, dear, source
        self.work = opened.work + work
        self._factors = 2 * np.random.default_rng(0).integers(2**62, size=len(dear), dtype="u8") + 1
        self._keys, self._values = np.zeros(0, "u8"), np.zeros((0, opened.size - size))
        self._transforms: tuple[Transform, Transform] | None = None

    def values(self, u: Array) -> Array:
        """y at each row. The last batch is kept, since the cheap coordinates move many times."""
        bits = (u[:, self.dear] + 0.0).view("u8")
        keys = ((bits ^ (bits >> 32)) * self._factors).sum(1)
        if not np.isin(keys, self._keys).all():
            self._keys, first = np.unique(keys, return_index=True)
            self._values = self.source(u[first][:, self.dear])
        return self._values[np.searchsorted(self._keys, keys)]

    def with_values(self, transform: Transform, u: Array, y: Array) -> Evaluation:
        """The density at any y. The gradient runs over u and then over y."""
        if self._transforms is None or self._transforms[0] is not transform:
            extra = 0, -np.inf, np.inf, -FARTHEST, FARTHEST
            anchor, lower, upper, floor, ceiling = np.hstack(
                [transform.table, np.repeat(np.array(extra)[:, None], y.shape[1], 1)]
            )
            whole = Transform(lower, upper, anchor, floor, ceiling, transform.jacobian)
            self._transforms = transform, whole
        y = np.where(np.abs(y) < FAILED, y, FAILED)
        found = self.opened.evaluate(self._transforms[1], np.hstack([u, y]), lambda *_: None)
        return found._replace(x=found.x[:, : self.size])

    def evaluate(self, transform: Transform, u: Array, report: Report) -> Evaluation:
        x, gradient, raw = np.empty_like(u), np.empty_like(u), np.empty(len(u))
        step = max(1, CHUNK // self.opened.size)
        for rows in (slice(start, start + step) for start in range(0, len(u), step)):
            x[rows], raw[rows], whole = self.with_values(transform, u[rows], self.values(u[rows]))
            gradient[rows] = whole[:, : self.size]
        return Evaluation(x, raw, gradient)

    def sample(self, job: NutsJob, report: Report) -> NutsTrace:
        raise SamplerFailed("NUTS needs the gradient of the outside functions")


class Calls:
    """The true density of a target in one frame, which makes no call twice.

    Attributes:
        space: The density, whose gradient is right in the cheap coordinates.
        made: The number of points at which the functions were called.
    """

    def __init__(self, target: DearTarget, frame: Frame, jacobian: bool = True) -> None:
        self.target, self.dear, self.made = target, target.dear, 0
        self.size = len(target.opened.priors.lower)
        self.width = target.opened.size - self.size
        self.cheap = np.setdiff1d(np.arange(self.size), self.dear)
        self._known: dict[bytes, Array] = {}
        self.given = Given(target.opened.density, self.size, self.dear, self._remembered, 0)
        self.space = Space(replace(target.opened, density=self.given), frame, jacobian)

    def reframed(self, walled: Array, u: Array) -> tuple["Calls", Array]:
        """The density with some coordinates linear, and points whose calls it need not repeat."""
        other = Calls(self.target, self.space.frame._replace(walled=walled))
        new = np.where(walled, other.space.coordinates(self.places(u)), u)
        keys = (row.tobytes() for row in new[:, self.dear] + 0.0)
        other._known.update(zip(keys, self.given.values(u), strict=True))
        other.made = self.made
        return other, new

    def with_source(self, source: Callable[[Array], Array], work: int = 0) -> Space:
        """The density with y from a stand-in, which takes the dear coordinates."""
        density = Given(self.given.opened, self.size, self.dear, source, work)
        return replace(self.space, target=replace(self.space.target, density=density))

    def at(self, u: Array, y: Array) -> Evaluation:
        return self.given.with_values(self.space.transform, u, y)

    def places(self, u: Array) -> Array:
        """The points x, which takes no call."""
        return self.at(u, np.zeros((len(u), self.width))).x

    def _points(self, values: Array) -> Array:
        """Whole points x with these dear coordinates."""
        anchor, lower, upper = self.space.transform.table[:3, self.dear]
        x = np.tile(self.space.frame.anchor, (len(values), 1))
        x[:, self.dear] = [[v[0] for v in map(constrain, u, anchor, lower, upper)] for u in values]
        return x

    def afresh(self, values: Array) -> Array:
        """y at each row of dear coordinates. No function is called outside the priors."""
        transform, x = self.space.transform, self._points(values)
        y = np.full((len(x), self.width), np.nan)
        for i in np.flatnonzero(((x > transform.floor) & (x < transform.ceiling)).all(1)):
            y[i], self.made = self.target.call(x[i, None])[0], self.made + 1
            self.space.target.progress.update("calling")
        return y

    def _remembered(self, values: Array) -> Array:
        if len(self._known) * self.width > _MEMORY:
            self._known.clear()
        keys = [row.tobytes() for row in values + 0.0]
        if new := [i for i, key in enumerate(keys) if key not in self._known]:
            self._known.update(zip((keys[i] for i in new), self.afresh(values[new]), strict=True))
        return np.array([self._known[key] for key in keys])

    def nearby(self, u: Array, moved: Array) -> tuple[Array, Array]:
        """y at one point, and at some that lie very near it."""
        (y,) = self.given.values(u[None])
        if self.target.linearised is None:
            return y, self.given.values(moved)
        return y, self.target.linearised(self._points(np.vstack([u, moved])[:, self.dear]), y)
