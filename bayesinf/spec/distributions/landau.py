"""The Landau distribution."""

from functools import cache
from typing import Any

import numpy as np

from bayesinf.spec.arrays import Array
from bayesinf.spec.component import component
from bayesinf.spec.densities import wall
from bayesinf.spec.distributions.base import finite
from bayesinf.spec.distributions.truncated import Truncated
from bayesinf.spec.expressions.expression import Expression, Operand, apply

#: The most probable value of the standard distribution.
_MODE = -0.42931452986133525
# The tables run in w, which is z below 0 and arcsinh(z) above. Past these ends each is a straight
# line, and with this step a cubic spline is right to 1e-10.
_FIRST, _LAST, _STEP = -4.75, 26.0, 1 / 128
# Keeps the double exponential below the peak finite, along with its gradient.
_DEEPEST = 300.0


def _cliff(z: Any) -> Any:
    """Minus the leading term of the log density far below the peak."""
    return np.exp(np.minimum(-1 - np.log(np.pi / 2) - np.pi / 2 * z, _DEEPEST))


@cache
def _spline(function: str) -> Array:
    """The cubic of each step, highest power first, with a straight line before and after."""
    from scipy.interpolate import CubicSpline
    from scipy.stats import landau

    w = np.arange(_FIRST, _LAST + _STEP / 2, _STEP)
    z = np.where(w > 0, np.sinh(w), w)
    logs = np.log(getattr(landau, function)(z)) + _cliff(z) * (function != "sf")
    # The third derivative of w jumps at 0, so each side has a spline of its own.
    sides = [CubicSpline(np.arange(side.sum()), logs[side]).c for side in (w <= 0, w >= 0)]
    before = [0, 0, logs[1] - logs[0], 2 * logs[0] - logs[1]]
    after = [0, 0, logs[-1] - logs[-2], logs[-1]]
    return np.column_stack([before, *sides, after])


def _logarithm(function: str, z: Expression) -> Expression:
    """ln of SciPy's standard "pdf", "cdf" or "sf", in a form that compiles."""
    table = _spline(function)
    place = (apply("choose", z > 0, np.arcsinh(z), z) - _FIRST) / _STEP + 1
    step = apply("step", place, float(table.shape[1] - 1))
    found = apply("lookup", table[0], step)
    for row in table[1:]:
        found = found * (place - step) + apply("lookup", row, step)
    return found if function == "sf" else found - _cliff(z)


@component
class Landau(Truncated):
    """The energy that a charged particle loses in a thin layer, as `scipy.stats.landau`.

    Its most probable value is location - 0.4293 scale. Landau's own variable, in which ROOT
    writes it, is (pi / 2) (x - location) / scale + ln(pi / 2).
    """

    location: Operand
    scale: Operand
    heavy_tailed = True

    def check(self) -> None:
        super().check()
        self.require_finite("location")
        self.require_positive("scale")

    @property
    def peak(self) -> Expression:
        return self.location + _MODE * self.scale

    def _standard(self, x: Expression) -> Expression:
        return (x - self.location) / self.scale

    def log_shape(self, x: Expression) -> Expression:
        return wall(self.scale <= 0, _logarithm("pdf", self._standard(x)) - np.log(self.scale))

    def log_tail(self, x: Expression, upper: bool) -> Expression:
        return np.minimum(_logarithm("sf" if upper else "cdf", self._standard(finite(x))), 0.0)

    def invert_tail(self, log_probability: Array, upper: bool) -> Any:
        from scipy.stats import landau

        z = (landau.isf if upper else landau.ppf)(np.exp(log_probability))
        return self.location.value + self.scale.value * z
