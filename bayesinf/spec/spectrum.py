"""Spectra: yields times shapes."""

from typing import Any, ClassVar, Self

import numpy as np

from bayesinf.errors import SpecError
from bayesinf.spec.arrays import as_array, require
from bayesinf.spec.axes import binned
from bayesinf.spec.component import Component, component
from bayesinf.spec.densities import wall
from bayesinf.spec.expressions.expression import Constant, Expression, Operand, apply, as_expression
from bayesinf.spec.expressions.graph import is_never_negative, is_zero
from bayesinf.spec.expressions.shaping import concatenate, ravel
from bayesinf.spec.histograms import edges_of, is_histogram

# A spectrum that might be negative is checked at this many places, and at each peak.
_PROBES = 400


@component
class Spectrum(Component):
    """A sum such as `ns * bi.Normal(mass, width) + nb * bi.Exponential(tau)`.

    Each shape is normalised in the fitted range, so each yield is a number of events in it.
    """

    yields: tuple[Expression, ...]
    shapes: tuple[Any, ...]
    __array_ufunc__: ClassVar[None] = None

    @classmethod
    def of(cls, given: Any) -> "Spectrum":
        if isinstance(given, Spectrum):
            return given
        if not hasattr(type(given), "within") or given.is_discrete or given.value_shape:
            raise SpecError(
                "a spectrum is a sum of yields times continuous distributions of one variable, "
                f"such as n * bi.Normal(mass, width), and cannot hold {given!r}"
            )
        return cls((Constant(1.0),), (given,))

    def check(self) -> None:
        for size in self.yields:
            if size.shape:
                raise SpecError(f"a yield is a single number, and {size} has shape {size.shape}")
            if isinstance(size, Constant):
                require(np.isfinite(size.value), size.value, "a yield", "it must be finite")

    def replace(self, **changes: Any) -> Self:
        # A shape with no yield keeps its place, but not its parameters.
        pairs = list(zip(changes["yields"], changes["shapes"], strict=True))
        return super().replace(
            yields=changes["yields"], shapes=tuple(None if is_zero(n) else s for n, s in pairs)
        )

    def __mul__(self, factor: Operand) -> "Spectrum":
        factor = as_expression(factor, "a yield")
        return Spectrum(
            tuple(factor if _is_one(n) else factor * n for n in self.yields), self.shapes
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

    def name_of(self, term: int) -> str:
        """What a legend calls a term: its yield, or its shape if the yield is fixed."""
        size = self.yields[term]
        if isinstance(size, Constant):
            return type(self.shapes[term]).__name__
        return getattr(size, "label", "") or str(size)

    def parts(self, lower: float, upper: float) -> list[tuple[Any, Any]]:
        """The yields and their shapes, each cut to the range and normalised in it."""
        parts = []
        for size, shape in zip(self.yields, self.shapes, strict=True):
            if shape is not None:
                try:
                    parts.append((size, cut := shape.within(lower, upper)))
                except SpecError:
                    raise SpecError(
                        f"{shape} is zero all over the range {lower:g} to {upper:g}"
                    ) from None
                if not cut.is_proper:
                    raise SpecError(
                        f"{shape} cannot be normalised from {lower:g} to {upper:g}; give a range"
                    )
        return parts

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
        for size, shape in self.parts(edges[0], edges[-1]):
            ends = (
                np.clip(Constant(part.clip(-1e100, 1e100)), *shape.support)
                for part in (edges[:-1], edges[1:])
            )
            counts.append(size * np.exp(shape.log_probability(*ends)))
        return apply("add", *counts[len(counts) > 1 :]).with_axes((binned(edges),))

    def log_intensity(self, x: Expression, lower: float, upper: float) -> Expression:
        """The log of the expected events per unit of x, or -inf where that is negative."""
        parts = self.parts(lower, upper)
        if not parts:
            return Constant(np.full(x.shape, -np.inf))
        top: Expression
        if any(shape.may_be_negative for _, shape in parts):
            top, summed = Constant(0.0), self.intensity(x, lower, upper)
        else:
            logs = [_log_density(shape, x, lower, upper) for _, shape in parts]
            if len(parts) == 1:
                top, summed = logs[0], parts[0][0]
            else:
                # About the largest, so that an event far from every peak still has a gradient.
                top = Constant(-1e300)
                for log in logs:
                    top = np.maximum(top, log)
                top = apply("gate", 0.0, top)
                summed = apply(
                    "add", *(n * np.exp(log - top) for (n, _), log in zip(parts, logs, strict=True))
                )
        return wall(summed < 0, top + np.log(abs(summed)))

    def intensity(self, x: Expression, lower: float, upper: float) -> Expression:
        terms = [n * _density(shape, x, lower, upper) for n, shape in self.parts(lower, upper)]
        return apply("add", np.zeros(x.shape), *terms)

    def is_negative(self, lower: float, upper: float, data: Any) -> Expression:
        """Whether it dips below zero anywhere in the range."""
        parts = self.parts(lower, upper)
        if all(is_never_negative(n) and not shape.may_be_negative for n, shape in parts):
            return Constant(0.0)
        if np.isfinite(upper - lower):
            probes = np.linspace(lower, upper, _PROBES)
        else:
            centre, width = (np.mean(data), np.ptp(data) or 1.0) if len(data) else (0.0, 1.0)
            probes = (centre + width * np.sinh(np.linspace(-6, 6, _PROBES)) / 4).clip(lower, upper)
        peaks = [ravel(np.clip(s.peak, lower, upper)) for _, s in parts if s.peak is not None]
        lowest = np.min(self.intensity(concatenate([probes, *peaks]), lower, upper))
        return (self.total < 0) | (lowest < 0)


def _is_one(value: Expression) -> bool:
    return isinstance(value, Constant) and float(value) == 1


def _fills(shape: Any, lower: float, upper: float) -> bool:
    ends = zip(shape.support, (lower, upper), strict=True)
    return all(isinstance(end, Constant) and float(end) == limit for end, limit in ends)


def _log_density(shape: Any, x: Expression, lower: float, upper: float) -> Expression:
    return shape.log_density(x) if _fills(shape, lower, upper) else shape.log_density_anywhere(x)


def _density(shape: Any, x: Expression, lower: float, upper: float) -> Any:
    if not shape.may_be_negative:
        return np.exp(_log_density(shape, x, lower, upper))
    start, stop = shape.support
    return shape.signed_density(x) * ((x >= start) & (x <= stop))
