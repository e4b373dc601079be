"""Spectra: yields times shapes."""

from functools import singledispatch
from typing import Any, ClassVar, Self

import numpy as np

from bayesinf.errors import SpecError
from bayesinf.spec.arrays import OPEN_END, as_array, require
from bayesinf.spec.axes import binned
from bayesinf.spec.component import Component, component
from bayesinf.spec.expressions.columns import columns_in, refuse_columns
from bayesinf.spec.expressions.expression import Constant, Expression, Operand, apply, as_expression
from bayesinf.spec.expressions.graph import is_one, is_zero
from bayesinf.spec.histograms import edges_of, is_histogram


@component
class Spectrum(Component):
    """A sum such as `ns * bi.Normal(mass, width) + nb * bi.Exponential(tau)`.

    Each shape is normalised in the fitted range, so each yield is a number of events in it.
    As a prior, and in `pdf`, `cdf`, `draw` and `plot`, it is a mixture: the yields are weights.
    """

    yields: tuple[Expression, ...]
    shapes: tuple[Any, ...]
    __array_ufunc__: ClassVar[None] = None

    @classmethod
    def of(cls, given: Any) -> "Spectrum":
        if isinstance(given, Spectrum):
            return given
        is_joint = hasattr(type(given), "is_joint")
        if not is_joint and (not is_shape(given) or given.is_discrete or given.value_shape):
            raise SpecError(
                "a spectrum is a sum of yields times continuous distributions of one variable, "
                f"such as n * bi.Normal(mass, width), and cannot hold {given!r}"
            )
        return cls((Constant(1.0),), (given,))

    def check(self) -> None:
        for size in self.yields:
            if size.shape:
                raise SpecError(f"a yield is a single number, and {size} has shape {size.shape}")
            refuse_columns("a yield", size)
            if isinstance(size, Constant):
                require(np.isfinite(size.value), size.value, "a yield", "it must be finite")

    def replace(self, **changes: Any) -> Self:
        # A shape with no yield keeps its place, but not its parameters.
        pairs = list(zip(changes["yields"], changes["shapes"], strict=True))
        return super().replace(
            yields=changes["yields"], shapes=tuple(None if is_zero(n) else s for n, s in pairs)
        )

    def __mul__(self, factor: Operand) -> "Spectrum":
        """A number scales the yields. A shape, such as an acceptance, multiplies each shape."""
        if is_shape(factor):
            return Spectrum(self.yields, tuple(s and s * factor for s in self.shapes))
        factor = as_expression(factor, "a yield")
        return Spectrum(
            tuple(factor if is_one(n) else factor * n for n in self.yields), self.shapes
        )

    def __truediv__(self, divisor: Operand) -> "Spectrum":
        return self * (1 / as_expression(divisor, "a yield"))

    def __add__(self, other: Any) -> "Spectrum":
        if isinstance(other, int) and other == 0:
            return self
        other = Spectrum.of(other)
        return Spectrum(self.yields + other.yields, self.shapes + other.shapes)

    def __neg__(self) -> "Spectrum":
        return self * -1

    def __sub__(self, other: Any) -> "Spectrum":
        return self + -Spectrum.of(other)

    __rmul__, __radd__ = __mul__, __add__

    def __repr__(self) -> str:
        terms = [
            (f"({n})" if n.op == "add" else str(n), s)
            for n, s in zip(self.yields, self.shapes, strict=True)
        ]
        return " + ".join(f"{n} * {shape}" for n, shape in terms if shape is not None) or "0"

    @property
    def total(self) -> Expression:
        return apply("add", *self.yields)

    def logpdf(self, x: Any) -> Any:
        """The log density of the mixture."""
        return as_distribution(self).logpdf(x)

    def pdf(self, x: Any) -> Any:
        """The density of the mixture, whose integral is 1."""
        return as_distribution(self).pdf(x)

    def cdf(self, x: Any) -> Any:
        """The probability in the mixture of a value no larger than x."""
        return as_distribution(self).cdf(x)

    def draw(self, n: int, seed: Any = None) -> Any:
        """n independent draws of the mixture."""
        return as_distribution(self).draw(n, seed)

    def plot(self, ax: Any = None, label: str | None = None) -> Any:
        """The density of the mixture, as a matplotlib figure."""
        return as_distribution(self).plot(ax, label)

    def name_of(self, term: int) -> str:
        """What a legend calls a term: its yield, or its shape if the yield is fixed."""
        size = self.yields[term]
        if isinstance(size, Constant):
            return str(self.shapes[term]).partition("(")[0] or "Shape"
        return getattr(size, "label", "") or str(size)

    def binned(self, edges: Any) -> Expression:
        """The expected count in each bin, integrated over it. The edges set the fitted range.

        They are a list of numbers, or a histogram object that has them.
        """
        if is_histogram(edges):
            edges = edges_of(edges, "binned")
        edges = as_array(edges, "edges")
        if edges.ndim != 1 or len(edges) < 2:
            raise SpecError("binned needs a list of at least two edges")
        rises = np.append(True, np.diff(edges) > 0) & ~np.isnan(edges)
        require(rises, edges, "the edge", "each must lie above the one before")
        counts = [Constant(np.zeros(len(edges) - 1))]
        for size, whole in zip(self.yields, self.shapes, strict=True):
            if whole is None:
                continue
            if hasattr(whole, "is_joint") or columns_in(*whole.expressions):
                raise SpecError(
                    f"binned takes shapes of one variable, with no Column and no over=, and not "
                    f"{whole}. Fit the events themselves, with bi.Events"
                )
            shape = cut_to(whole, edges[0], edges[-1])
            ends = (
                np.clip(Constant(part.clip(-OPEN_END, OPEN_END)), *shape.support)
                for part in (edges[:-1], edges[1:])
            )
            counts.append(size * shape.bin_probabilities(*ends))
        return apply("add", *counts[len(counts) > 1 :]).with_axes((binned(edges),))


@singledispatch
def as_distribution(given: Any) -> Any:
    """What was given as a prior. A spectrum becomes a mixture, and all else stays as it is."""
    return given


def is_shape(given: Any) -> bool:
    """Whether it is a distribution, or a shape in several columns."""
    return hasattr(type(given), "within") or hasattr(type(given), "is_joint")


def cut_to(shape: Any, lower: float, upper: float) -> Any:
    """A shape, cut to a range and normalised in it."""
    try:
        cut = shape.within(lower, upper)
    except SpecError:
        raise SpecError(f"{shape} is zero all over the range {lower:g} to {upper:g}") from None
    if not cut.is_proper:
        raise SpecError(f"{shape} cannot be normalised from {lower:g} to {upper:g}; give a range")
    return cut
