"""What is to be sampled, and the unbounded coordinates in which that is done."""

from collections.abc import Callable
from dataclasses import dataclass, field
from functools import cached_property, partial

import numpy as np

from bayesinf.backend.density import Density, Evaluation
from bayesinf.backend.transform import Transform
from bayesinf.report.progress import Progress
from bayesinf.spec.arrays import Array

#: The density is taken to be zero beyond this, so that squares do not overflow.
FARTHEST = 1e150


@dataclass(frozen=True)
class Target:
    """A log density on a box.

    Attributes:
        compile: Gives the compiled density, which a loaded fit may never need.
        lower: The lower bounds, which may be infinite.
        upper: The upper bounds.
        quantile: Turns rows of uniform numbers into points that follow the priors, with NaN
            where a prior is improper.
        improper: For the lower and the upper end of each coordinate, whether its prior diverges.
        heavy: The same, for infinite ends towards which the prior may fall only as a power.
        power: Where the prior is improper it is |x|**power. Elsewhere this is 0.
        level: Whether each coordinate's prior is flat.
        watched: Turns points into the quantities whose convergence counts.
        tilt: A further term of the log density, and its gradient. NUTS cannot use it.
        hints: Gives further points to try, should none from the priors have a density.
    """

    compile: Callable[[], Density]
    lower: Array
    upper: Array
    quantile: Callable[[Array], Array]
    improper: Array
    heavy: Array
    power: Array
    level: Array
    watched: Callable[[Array], Array] = np.asarray
    tilt: Callable[[Array], tuple[Array, Array]] | None = None
    progress: Progress = field(default_factory=Progress)
    hints: Callable[[], Array] | None = None

    @property
    def density(self) -> Density:
        return self.compile()

    @property
    def size(self) -> int:
        return len(self.lower)

    @property
    def work(self) -> int:
        return self.density.work

    def contains(self, x: Array) -> Array:
        """Whether each point lies strictly within the bounds."""
        return ((x > self.lower) & (x < self.upper)).all(-1)

    def affordable(self, budget: float, fewest: int, most: int) -> int:
        """A power of two of evaluations whose work is near `budget`.

        Effort depends on the size of the graph and never on a clock, so a seed fixes the answer.
        """
        return int(np.clip(2 ** round(np.log2(budget / self.work)), fewest, most))


@dataclass(frozen=True)
class Chart:
    """Coordinates u in which the box is unbounded: x itself, a logarithm or a logit.

    Attributes:
        target: The density.
        anchor: The point where u = 0.
        cuts: The lowest and the highest x at which the density is not taken to be zero.
        natural: Whether the density is that of x, for maximising, and not that of u.
        straight: Whether coordinates with flat priors stay linear, so that their bounds are walls.
            A logit would bend a thin, straight ridge.
    """

    target: Target
    anchor: Array
    cuts: Array | None = None
    natural: bool = False
    straight: bool = False

    @cached_property
    def transform(self) -> Transform:
        target, linear = self.target, self.target.level & self.straight
        lowest, highest = (-FARTHEST, FARTHEST) if self.cuts is None else self.cuts
        return Transform(
            np.where(linear, -np.inf, target.lower),
            np.where(linear, np.inf, target.upper),
            self.anchor,
            np.maximum(target.lower, np.maximum(lowest, -FARTHEST)),
            np.minimum(target.upper, np.minimum(highest, FARTHEST)),
            not self.natural,
        )

    @property
    def is_linear(self) -> Array:
        return self.transform.is_linear

    def coordinates(self, x: Array) -> Array:
        return self.transform.coordinates(x)

    def slope(self, x: Array) -> Array:
        return self.transform.slope(x)

    def evaluate(self, u: Array) -> Evaluation:
        """The density at an array of points, whose last axis holds the coordinates."""
        target = self.target
        flat = np.ascontiguousarray(u, float).reshape(-1, target.size)
        report = partial(target.progress.update, "evaluating the posterior")
        x, raw, gradient = target.density.evaluate(self.transform, flat, report)
        if target.tilt is not None and len(x):
            value, slope = target.tilt(x)
            raw, gradient = raw + value, gradient + slope * self.slope(x)
        return Evaluation(x.reshape(u.shape), raw.reshape(u.shape[:-1]), gradient.reshape(u.shape))
