"""The product of shapes in one variable, such as a peak times an acceptance."""

from typing import Self

import numpy as np

from bayesinf.spec.component import component
from bayesinf.spec.distributions.base import Distribution, is_open, multiply
from bayesinf.spec.distributions.truncated import Signed
from bayesinf.spec.expressions.expression import Expression, apply
from bayesinf.spec.expressions.quadrature import integral
from bayesinf.spec.spectrum import Spectrum


@component
class _Multiplied(Signed):
    """The product of shapes, normalised by quadrature."""

    factors: tuple[Distribution, ...]

    @property
    def support(self) -> tuple[Expression, Expression]:
        lower, upper = self.lower, self.upper
        for start, end in (factor.support for factor in self.factors):
            lower = (
                lower if is_open(start) else start if is_open(lower) else np.maximum(lower, start)
            )
            upper = upper if is_open(end) else end if is_open(upper) else np.minimum(upper, end)
        return lower, upper

    @property
    def peak(self) -> Expression | None:
        return next((f.peak for f in self.factors if f.peak is not None), None)

    @property
    def jumps(self) -> list[float]:
        return [*super().jumps, *(jump for factor in self.factors for jump in factor.jumps)]

    def centre_and_width(self) -> tuple[float, float]:
        bulks = [factor.centre_and_width() for factor in self.factors if factor.is_proper]
        return min(bulks, key=lambda bulk: bulk[1], default=super().centre_and_width())

    def within(self, lower: float, upper: float) -> Self:
        return self.replace(factors=tuple(f.within(lower, upper) for f in self.factors))

    def height(self, x: Expression) -> Expression:
        return apply("multiply", *(factor.height(x) for factor in self.factors))

    def log_mass(self, lower: Expression, upper: Expression) -> Expression:
        return np.log(np.maximum(integral(self.height, lower, upper), 0))

    def __repr__(self) -> str:
        return " * ".join(map(str, self.factors))


@multiply.register
def _multiplied(first: Distribution, second: Distribution) -> Distribution:
    # `Spectrum.of` refuses what is no continuous shape of one variable.
    return _Multiplied((Spectrum.of(first).shapes[0], Spectrum.of(second).shapes[0]))
