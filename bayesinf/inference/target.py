"""What is to be sampled, and the unbounded coordinates in which that is done."""

import ctypes
import os
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from contextvars import ContextVar
from dataclasses import dataclass, field
from functools import cached_property
from typing import NamedTuple

import numpy as np

from bayesinf.compiler.kernel import Kernel
from bayesinf.inference import driver
from bayesinf.inference.gaussian import Gaussian
from bayesinf.report.progress import Progress
from bayesinf.spec.arrays import Array

_CALL = ctypes.CFUNCTYPE(ctypes.c_int64, ctypes.c_int64, *[ctypes.c_void_p] * 4)
# The work of one native call: about 20 ms, so that Ctrl-C is heard.
_WORK_PER_CALL = 10_000_000
_OVERHEAD = 150
_FARTHEST = 1e150

#: Set to 1 by the workers of a study, which already fill the cores between them.
core_limit: ContextVar[int | None] = ContextVar("core_limit", default=None)


def cores() -> int:
    available = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count()
    return core_limit.get() or available or 1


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

    compile: Callable[[], Kernel]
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
    def kernel(self) -> Kernel:
        return self.compile()

    @property
    def size(self) -> int:
        return len(self.lower)

    @property
    def work(self) -> int:
        return self.kernel.program.work + 10 * self.size + _OVERHEAD

    def contains(self, x: Array) -> Array:
        """Whether each point lies strictly within the bounds."""
        return ((x > self.lower) & (x < self.upper)).all(-1)

    def affordable(self, budget: float, fewest: int, most: int) -> int:
        """A power of two of evaluations whose work is near `budget`.

        Effort depends on the size of the graph and never on a clock, so a seed fixes the answer.
        """
        return int(np.clip(2 ** round(np.log2(budget / self.work)), fewest, most))


class Evaluation(NamedTuple):
    """Points, with the log density of their coordinates u and its gradient."""

    x: Array
    raw: Array
    gradient: Array

    @property
    def log_density(self) -> Array:
        """-inf where the density is not a finite number. A fit looks into those separately."""
        return np.where(np.isfinite(self.raw), self.raw, -np.inf)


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
    def bounds(self) -> tuple[Array, Array]:
        """The bounds that the coordinates send to infinity."""
        linear = self.target.level & self.straight
        return np.where(linear, -np.inf, self.target.lower), np.where(
            linear, np.inf, self.target.upper
        )

    @cached_property
    def is_linear(self) -> Array:
        return np.isinf(self.bounds).all(0)

    def coordinates(self, x: Array) -> Array:
        step = x - self.anchor
        with np.errstate(all="ignore"):
            u = np.where(self.is_linear, step, 0.0)
            for sign, bound in zip((1, -1), self.bounds, strict=True):
                change = step / (self.anchor - bound)
                near = np.log((x - bound) / (self.anchor - bound))
                u = u + sign * np.where(change < -0.5, near, np.log1p(change))
        return u

    def slope(self, x: Array) -> Array:
        """dx/du."""
        lower, upper = self.bounds
        with np.errstate(all="ignore"):
            return np.where(self.is_linear, 1.0, 1 / (1 / (x - lower) + 1 / (upper - x)))

    def context(
        self, whitening: Gaussian | None = None, stretch: Array | float = 0.0
    ) -> tuple[Array, list[object]]:
        """The driver's context, and what must live as long as it is used."""
        target = self.target
        columns = np.zeros((8, target.size))
        columns[: driver.FLOOR] = *self.bounds, self.anchor
        lowest, highest = (-_FARTHEST, _FARTHEST) if self.cuts is None else self.cuts
        columns[driver.FLOOR] = np.maximum(target.lower, np.maximum(lowest, -_FARTHEST))
        columns[driver.CEILING] = np.minimum(target.upper, np.minimum(highest, _FARTHEST))
        columns[driver.SCALE], columns[driver.STRETCH] = 1.0, stretch
        context, kept = np.zeros(8, np.int64), [columns]
        context[driver.NATURAL] = self.natural
        context[: driver.COLUMNS] = target.kernel.address, target.kernel.table.ctypes.data, 1
        if whitening is not None:
            columns[driver.SHIFT] = whitening.mean
            if whitening.is_diagonal:
                columns[driver.SCALE] = whitening.root
            else:
                kept += [np.array(root, order="C") for root in (whitening.root, whitening.root.T)]
        context[driver.COLUMNS :][: len(kept)] = [array.ctypes.data for array in kept]
        return context, [*kept, target.kernel]

    def evaluate(self, u: Array) -> Evaluation:
        """The density at an array of points, whose last axis holds the coordinates."""
        target, size = self.target, self.target.size
        flat = np.ascontiguousarray(u, float).reshape(-1, size)
        x, gradient, raw = np.empty_like(flat), np.empty_like(flat), np.empty(len(flat))
        shared, _kept = self.context()
        call = _CALL(driver.density_function().address)
        step = max(1, _WORK_PER_CALL // target.work)

        def run(start: int) -> None:
            context = shared.copy()
            context[driver.COUNT] = min(step, len(flat) - start)
            context[driver.POINTS] = x[start:].ctypes.data
            arrays = flat[start:], gradient[start:], raw[start:], context
            call(size, *(array.ctypes.data for array in arrays))

        starts = range(0, len(flat), step)
        if len(starts) == 1:
            run(0)
        elif starts:
            with ThreadPoolExecutor(cores()) as pool:
                for i, _ in enumerate(pool.map(run, starts)):
                    target.progress.update("evaluating the posterior", i * step, len(flat))
        if target.tilt is not None and len(x):
            value, slope = target.tilt(x)
            raw, gradient = raw + value, gradient + slope * self.slope(x)
        return Evaluation(x.reshape(u.shape), raw.reshape(u.shape[:-1]), gradient.reshape(u.shape))
