"""What is to be sampled, and the unbounded coordinates in which that is done."""

from collections.abc import Callable
from dataclasses import dataclass, field
from functools import cached_property, partial
from typing import NamedTuple

import numpy as np

from bayesinf.backend.density import Density, Evaluation
from bayesinf.backend.transform import Transform
from bayesinf.report.progress import Progress
from bayesinf.spec.arrays import Array

#: The density is taken to be zero beyond this, so that squares do not overflow.
FARTHEST = 1e150
#: The probabilities at which `Priors.quantiles` are given.
LEVELS = np.linspace(0, 1, 65).clip(1e-4, 1 - 1e-4)


@dataclass(frozen=True)
class Priors:
    """What the priors say of each coordinate.

    Attributes:
        lower: The lower bounds, which may be infinite.
        upper: The upper bounds.
        quantiles: One row for each of LEVELS. NaN where a prior is improper or holds parameters.
        improper: For the lower and the upper end of each coordinate, whether its prior diverges.
        heavy: The same, for infinite ends towards which the prior may fall only as a power.
        power: Where the prior is improper it is |x|**power. Elsewhere this is 0.
        flat: Whether each prior is flat.
    """

    lower: Array
    upper: Array
    quantiles: Array
    improper: Array
    heavy: Array
    power: Array
    flat: Array

    def contains(self, x: Array) -> Array:
        """Whether each point lies strictly within the bounds."""
        return ((x > self.lower) & (x < self.upper)).all(-1)

    def inside(self, x: Array) -> Array:
        return np.clip(x, np.nextafter(self.lower, np.inf), np.nextafter(self.upper, -np.inf))


@dataclass(frozen=True)
class Target:
    """A log density on a box, and what is known of it before it is evaluated.

    Attributes:
        density: The compiled density.
        priors: Its bounds, and where to begin looking.
        nonlinear: The coordinates that may be hard, such as a mass, a period or a sign. Given
            these, the density has one peak in the others.
        doubtful: Coordinates that are easy but for a rare second peak along their own axis.
        amplitudes: Easy coordinates whose widths change with the nonlinear ones.
        monitored: Turns points into the quantities whose convergence counts.
        extra_term: A further term of the log density, and its gradient. NUTS cannot use it.
        starts: Points that the search is to climb from, beside its own. NaN leaves it the choice.
        fallback_starts: Gives further points to try, should none from the priors have a density.
        landmarks: From a point x and a position, values of that coordinate that no scan may miss.
        periods: For each coordinate that is an angle, one turn; and 0 for the others.
    """

    density: Density
    priors: Priors
    nonlinear: Array
    doubtful: Array
    amplitudes: Array
    monitored: Callable[[Array], Array] = np.asarray
    extra_term: Callable[[Array], tuple[Array, Array]] | None = None
    progress: Progress = field(default_factory=Progress)
    starts: Array | None = None
    fallback_starts: Callable[[], Array] | None = None
    landmarks: Callable[[Array, int], Array] | None = None
    periods: Array | float = 0.0

    @property
    def size(self) -> int:
        return self.density.size

    def affordable(self, budget: float, fewest: int, most: int) -> int:
        """A power of two of evaluations whose work is near `budget`."""
        return int(np.clip(2 ** round(np.log2(budget / self.density.work)), fewest, most))


class Frame(NamedTuple):
    """What fixes the coordinates u of a target.

    Attributes:
        anchor: The point where u = 0.
        cuts: The lowest and the highest x at which the density is not taken to be zero.
        walled: The coordinates that stay linear, so that their bounds are walls. A logit would
            bend a thin, straight ridge.
    """

    anchor: Array
    cuts: Array | None = None
    walled: Array | bool = False


def transform_of(priors: Priors, frame: Frame, jacobian: bool = True) -> Transform:
    linear = priors.flat & frame.walled
    lowest, highest = (-FARTHEST, FARTHEST) if frame.cuts is None else frame.cuts
    return Transform(
        np.where(linear, -np.inf, priors.lower),
        np.where(linear, np.inf, priors.upper),
        frame.anchor,
        np.maximum(priors.lower, np.maximum(lowest, -FARTHEST)),
        np.minimum(priors.upper, np.minimum(highest, FARTHEST)),
        jacobian,
    )


@dataclass(frozen=True)
class Space:
    """A target in coordinates u in which its box is unbounded: x itself, a logarithm or a logit.

    Attributes:
        jacobian: Whether the density is that of u, for sampling, or that of x, for maximising.
    """

    target: Target
    frame: Frame
    jacobian: bool = True

    @property
    def size(self) -> int:
        return self.target.size

    @cached_property
    def transform(self) -> Transform:
        return transform_of(self.target.priors, self.frame, self.jacobian)

    @property
    def is_linear(self) -> Array:
        return self.transform.is_linear

    def coordinates(self, x: Array) -> Array:
        return self.transform.coordinates(x)

    def slope(self, x: Array) -> Array:
        """dx/du."""
        return self.transform.slope(x)

    def reframed(self, **changes: Array | bool | None) -> "Space":
        return Space(self.target, self.frame._replace(**changes), self.jacobian)

    def evaluate(self, u: Array) -> Evaluation:
        """The density at an array of points, whose last axis holds the coordinates."""
        target = self.target
        flat = np.ascontiguousarray(u, float).reshape(-1, target.size)
        report = partial(target.progress.update, "evaluating the posterior")
        x, raw, gradient = target.density.evaluate(self.transform, flat, report)
        if target.extra_term is not None and len(x):
            value, slope = target.extra_term(x)
            raw, gradient = raw + value, gradient + slope * self.slope(x)
        return Evaluation(x.reshape(u.shape), raw.reshape(u.shape[:-1]), gradient.reshape(u.shape))


def quietly() -> np.errstate:
    """Overflow is routine while searching. NumPy keeps this setting for each thread."""
    return np.errstate(all="ignore")
