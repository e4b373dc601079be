"""A weighted sum of distributions, as a prior."""

from functools import reduce
from typing import Any, Self

import numpy as np

from bayesinf.errors import SpecError
from bayesinf.spec.arrays import Array, Shape
from bayesinf.spec.circles import Circle
from bayesinf.spec.component import component
from bayesinf.spec.densities import wall
from bayesinf.spec.distributions.base import Distribution, is_open
from bayesinf.spec.expressions.expression import Constant, Expression, apply
from bayesinf.spec.expressions.graph import is_zero
from bayesinf.spec.expressions.shaping import logsumexp, stack
from bayesinf.spec.expressions.tracing import where
from bayesinf.spec.spectrum import Spectrum, as_distribution


@component
class Mixture(Distribution):
    """What `0.3 * bi.Normal(...) + 0.7 * bi.Normal(...)` means as a prior.

    The weights are divided by their sum. They may hold parameters, and so may the parts.
    """

    weights: tuple[Expression, ...]
    parts: tuple[Distribution, ...]
    has_gaps = True
    has_parts = True

    def check(self) -> None:
        super().check()
        if not self.parts:
            raise SpecError("a mixture needs a weight that is positive, and all of these are 0")
        for weight, part in zip(self.weights, self.parts, strict=True):
            if isinstance(weight, Constant):
                rule = "it must not be negative"
                self._require(f"the weight of {part}", weight, weight.value >= 0, rule)
            if not isinstance(part, Distribution):
                raise SpecError(f"a mixture is of distributions of one variable, and not {part}")
            if not part.is_proper:
                raise SpecError(
                    f"{part} is improper, so its weight in a mixture means nothing; give it both "
                    "bounds"
                )

    def replace(self, **changes: Any) -> Self:
        given = self.arguments | changes
        return super().replace(**_without_zero_weights(given["weights"], given["parts"]))

    @property
    def heavy_tailed(self) -> bool:  # type: ignore[override]
        return any(part.heavy_tailed for part in self.parts)

    @property
    def value_shape(self) -> Shape:
        return ()

    @property
    def support(self) -> tuple[Expression, Expression]:
        def outermost(ends: tuple[Expression, ...], choose: Any) -> Expression:
            return next((end for end in ends if is_open(end)), reduce(choose, ends))

        lowers, uppers = zip(*(part.support for part in self.parts), strict=True)
        return outermost(lowers, np.minimum), outermost(uppers, np.maximum)

    @property
    def jumps(self) -> list[float]:
        return [jump for part in self.parts for jump in part.jumps]

    @property
    def circle(self) -> Circle | None:
        first, *others = (part.circle for part in self.parts)
        return first if first and all(c and np.allclose(c, first) for c in others) else None

    @property
    def first_cut(self) -> float:
        return self.parts[0].first_cut

    def unrolled(self, cut: Array) -> "Mixture":
        return self.replace(
            parts=tuple(part.unrolled(np.array(cut.flat[0])) for part in self.parts)
        )

    @property
    def _terms(self) -> list[tuple[Expression, Distribution]]:
        total = apply("add", *self.weights)
        return [(w / total, part) for w, part in zip(self.weights, self.parts, strict=True)]

    def log_density(self, x: Expression) -> Expression:
        logs = [np.log(abs(share)) + _log_density(part, x) for share, part in self._terms]
        return wall(stack(self.weights).min() < 0, logsumexp(stack(logs, -1), -1))

    def cumulative(self, x: Expression) -> Expression:
        return apply("add", *(share * part.cdf(x) for share, part in self._terms))

    def landmarks(self, levels: Array) -> Array:
        return np.concatenate([part.quantile(levels) for part in self.parts])

    def brief(self, longest: int) -> str:
        return text if len(text := str(self)) <= longest else f"A mixture of {len(self.parts)}"

    def __repr__(self) -> str:
        return repr(Spectrum(self.weights, self.parts))


def _log_density(part: Distribution, x: Expression) -> Expression:
    """Outside its support a part is evaluated within it, or its gradient could be NaN."""
    lower, upper = part.support
    if is_open(lower) and is_open(upper):
        return part.log_density(x)
    outside = (x < lower) | (x > upper)
    within = upper - 1 if is_open(lower) else lower + 1 if is_open(upper) else (lower + upper) / 2
    return wall(outside, part.log_density(where(outside, within, x)))


def _without_zero_weights(weights: Any, parts: Any) -> dict[str, Any]:
    """The arguments without the parts whose weight is 0, so that their parameters go too."""
    kept = [i for i, weight in enumerate(weights) if not is_zero(weight)]
    return {"weights": tuple(weights[i] for i in kept), "parts": tuple(parts[i] for i in kept)}


@as_distribution.register
def _mixture(spectrum: Spectrum) -> Distribution:
    if len(spectrum.yields) == 1 and not isinstance(spectrum.yields[0], Constant):
        raise SpecError(
            f"{spectrum} is a yield times a shape, and no distribution; leave out the yield, or "
            "add the other parts of the mixture"
        )
    found = Mixture(**_without_zero_weights(spectrum.yields, spectrum.shapes))
    return found if len(found.parts) > 1 else found.parts[0]
