"""How an observation is drawn, as plain data. The figure itself is made from a fit."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from bayesinf.errors import SpecError
from bayesinf.spec.arrays import Array
from bayesinf.spec.expressions.expression import Expression
from bayesinf.spec.expressions.shaping import gather
from bayesinf.spec.poisson import central_interval
from bayesinf.spec.units import Unit

#: Gives the posterior median of each element of an expression, as a flat array.
type Median = Callable[[Expression], Array]

#: The probability beyond each end of an error bar, as for one sigma of a normal.
TAIL = 0.15865
#: The number of evenly spaced places at which a smooth line is drawn.
SMOOTH = 300
#: Past this many points, their names no longer fit along an axis.
_MOST_NAMES = 40


@dataclass(frozen=True)
class Line:
    """An expectation, at each x or between the edges x; its named parts, and its scatter.

    `stack` holds named processes, which are drawn on top of each other.
    """

    x: Array
    expected: Expression
    parts: Sequence[tuple[str, Expression]] = ()
    scatter: Expression | None = None
    stack: Sequence[tuple[str, Expression]] = ()

    @classmethod
    def through(
        cls, x: Array, expected: Expression, steps: bool = True, scatter: Expression | None = None
    ) -> "Line":
        """In steps where x is evenly spaced, and so implies its bins. Otherwise it joins them."""
        order = np.argsort(x)
        x, gaps = x[order], np.diff(x[order]) if len(x) > 1 else np.ones(1)
        if steps and gaps[0] > 0 and np.allclose(gaps, gaps[0], atol=0):
            x = np.append(x, x[-1] + gaps[0]) - gaps[0] / 2
        scatter = None if scatter is None else gather(scatter, order)
        return cls(x, gather(expected, order), scatter=scatter)


@dataclass(frozen=True)
class Picture:
    """Points with error bars, and the line that they should follow.

    Attributes:
        errors: A row for the bars below the points, and one for those above.
        outer: The same with the scatter added, if there is one.
        x_errors: The same rows for the bars to the left and to the right.
        names: What stands along the axis, for points that have no x.
        upper_limits: A mask of the points that are drawn as arrows; so is `lower_limits`.
        pull_sign: It is -1 if a point is drawn lower the larger its datum is.
        counts: The points are counts, which may need a logarithmic axis.
    """

    title: str
    x: Array
    y: Array
    errors: Array
    line: Line
    x_label: str
    y_label: str
    x_unit: Unit | None = None
    y_unit: Unit | None = None
    x_errors: Any = None
    names: Sequence[str] | None = None
    upper_limits: Any = False
    lower_limits: Any = False
    pull_sign: int = 1
    counts: bool = False
    outer: Any = None


def placed(
    count: int, own: Array | None, given: Array | None, labels: Any, noun: str
) -> tuple[Array, Sequence[str] | None, str]:
    """Where the points go along the axis, their names there, and what the axis is called."""
    if given is not None and not (given.shape == (count,) and np.isfinite(given).all()):
        raise SpecError(f"x must have a finite number for each of the {count} points")
    x = own if given is None else given
    if x is not None and np.isfinite(x).all():
        return x, None, "x"
    names = labels or ([""] if count == 1 else None)
    return np.arange(count, dtype=float), names, "" if names and count <= _MOST_NAMES else noun


def poisson_bars(counts: Array) -> Array:
    return np.abs(central_interval(counts, TAIL) - counts)
