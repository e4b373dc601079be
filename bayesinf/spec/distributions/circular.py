"""Distributions on a circle."""

from math import pi
from typing import Any

import numpy as np

from bayesinf.errors import SpecError
from bayesinf.spec.arrays import Array, frozen
from bayesinf.spec.circles import Circle
from bayesinf.spec.component import component
from bayesinf.spec.distributions.flat import Uniform
from bayesinf.spec.distributions.tabulated import Tabulated
from bayesinf.spec.expressions.expression import Constant, as_expression

# A circle is first cut at this share of a turn, whatever its range, so that the range changes no
# draw. It is the golden section, which lies as far as can be from the angles that theories favour.
_FIRST_CUT = -0.381966
# A table is first cut in the middle of the longest arc that holds this probability.
_ARC_PROBABILITY = 0.01


@component
class Angle(Uniform):
    """Equal density round a circle: the prior of a phase. Whatever a fit says of it wraps.

    Args:
        lower: Values are quoted from here upwards. Where this cut is put changes no answer.
        period: One turn; 360 for degrees.
    """

    def __init__(self, lower: float = -pi, period: float = 2 * pi) -> None:
        start, turn = self._number("lower", lower), self._number("period", period)
        self._require("period", turn, turn > 0, "it must be positive")
        self._set(lower=start, upper=start + turn)
        self.__post_init__()

    def _number(self, name: str, given: Any) -> float:
        value = as_expression(given, self._what(name))
        if not isinstance(value, Constant) or value.shape:
            raise SpecError(
                f"{self._what(name)} must be one number, not {value}. For several angles, give "
                "the Parameter a shape="
            )
        self._require(name, value, np.isfinite(value.value), "it must be finite")
        return float(value)

    @property
    def circle(self) -> Circle:
        return Circle(float(self.lower), float(self.upper) - float(self.lower))

    @property
    def first_cut(self) -> float:
        return _FIRST_CUT * self.circle.period

    def unrolled(self, cut: Array) -> Uniform:
        return Uniform(cut, cut + self.circle.period)

    def within(self, lower: float, upper: float) -> Any:
        return Uniform(self.lower, self.upper).within(lower, upper)

    def __repr__(self) -> str:
        lower, period = self.circle
        return "Angle()" if self.circle == (-pi, 2 * pi) else f"Angle({lower:.10g}, {period:.10g})"


@component
class TabulatedAngle(Tabulated):
    """The posterior of an angle as a prior. Its table spans one turn."""

    @classmethod
    def of(cls, table: Tabulated, circle: Circle) -> "TabulatedAngle":
        """From a table that spans any one turn, or less."""

        def rolled(x: Array, *rows: Array) -> Array:
            return frozen(_rolled(x, np.array(rows), circle))

        guessed, deviations = table.guessed, table.deviations
        return cls(
            *rolled(table.x, table.density),
            guessed=None if guessed is None else rolled(table.x, guessed)[1],
            deviations=None if deviations is None else rolled(*deviations),
        )

    @property
    def circle(self) -> Circle:
        return Circle(float(self.x[0]), float(self.x[-1] - self.x[0]))

    @property
    def first_cut(self) -> float:
        levels = np.linspace(0, 1, 200, endpoint=False)
        starts, ends = self.quantile(np.array([levels, (levels + _ARC_PROBABILITY) % 1]))
        lengths = (ends - starts) % self.circle.period
        return float((starts + lengths / 2)[lengths.argmax()])

    def unrolled(self, cut: Array) -> Tabulated:
        circle = Circle(float(cut.flat[0]), self.circle.period)
        return Tabulated(*_rolled(self.x, self.density[None], circle))

    def within(self, lower: float, upper: float) -> Any:
        return Tabulated(self.x, self.density).within(lower, upper)

    def __repr__(self) -> str:
        return f"TabulatedAngle({len(self.x)} points from {self.x[0]:.6g} to {self.x[-1]:.6g})"


def _rolled(x: Array, rows: Array, circle: Circle) -> Array:
    """Periodic functions of x over the range of a circle: a row of knots, and then one for each."""
    knots = np.union1d(circle.wrapped(x), [circle.lower, circle.lower + circle.period])
    return np.array([knots, *(np.interp(knots, x, row, period=circle.period) for row in rows)])
