"""Integrals, as expressions.

An integral stays one node until it is needed. NumPy evaluates it adaptively, to a part in ten
million or better. Compiled code needs a fixed sum, so `at_level` puts in one of a ladder of rules,
and `needed_level` finds the first that agrees with the adaptive value at the draws of a fit.
"""

from collections.abc import Callable, Mapping, Sequence
from itertools import count
from typing import Any

import numpy as np

from bayesinf.errors import SpecError
from bayesinf.spec.arrays import Array, check_function_of_x, require
from bayesinf.spec.expressions.breakpoints import breakpoints_of
from bayesinf.spec.expressions.complex_numbers import Complex, as_operand
from bayesinf.spec.expressions.dips import dips
from bayesinf.spec.expressions.expression import (
    Constant,
    Expression,
    Operand,
    apply,
    as_expression,
    placeholder,
    shape_of,
)
from bayesinf.spec.expressions.graph import (
    Opaque,
    evaluate,
    names,
    outside,
    swapping,
    transform,
    walk,
)
from bayesinf.spec.expressions.integrand import (
    Integrand,
    Rule,
    gauss,
    gauss_legendre,
    tanh_sinh,
    variable_in,
)
from bayesinf.spec.expressions.shaping import stack, total

__all__ = ["Integral", "at_level", "gauss_legendre", "integral", "needed_level", "settled", "trace"]

#: The most that a compiled rule may be off, relative to the integral.
TOLERANCE = 1e-6
# Doubling the nodes squares the error, so the finer of two rules this close is far better still.
AGREEMENT = 1e-7
# An entry is judged on its own size, plus this share of the largest and of what cancels in it.
SCALE_FLOOR = 1e-3

_EPSILON = float(np.finfo(float).eps)
_DENSITIES = (16, 32, 64, 128, 256, 512, 1024)
# In compiled rules, the fourth power of a node's distance must not underflow in a gradient.
_TANH_SINH_RULES = [tanh_sinh(density, 1e-75, 16 * _EPSILON) for density in _DENSITIES]
# A few integrals cost little beside the data, so they start with a rule that is fine enough for
# the whole prior. Gauss's comes last: it avoids the ends, where rounding spoils some formulas.
_LADDER_FOR_FEW = (*_TANH_SINH_RULES[1:], gauss(96))
_LADDER_FOR_MANY = (gauss(24), gauss(96), *_TANH_SINH_RULES[:5])
_MANY_INTEGRALS = 16
# With more cuts than this, as at the knots of a table, the pieces are short and need few nodes.
_MANY_CUTS, _SHORT_RULE = 8, gauss(8)
# The most values of the integrand, for one draw, that a rule may ask for.
_MOST_VALUES = 20_000_000
# A formula that rounding spoils near 0 is held constant over these shares of the range.
_MARGINS_AT_ZERO = (1e-5, 1e-6)

_tags = count(-1, -1)


def trace(f: Callable[[Expression], Operand], x: Expression, what: str) -> Expression:
    """Call a user's function once, on a stand-in for x."""
    check_function_of_x(f, what)
    return as_expression(f(x), f"the value of {what}")


def integral(f: Callable[[Expression], Operand], lower: Operand, upper: Operand) -> Any:
    """The integral of f between limits, which may be infinite, arrays or expressions.

    The range is cut wherever the formula of f can have a peak, a kink or a pole, and the nodes
    crowd towards the cuts. The result is right to a part in a million, or the call raises.
    """
    check_function_of_x(f, "integral: f")
    lower, upper = as_expression(lower, "integral: lower"), as_expression(upper, "integral: upper")
    for name, limit in ("lower", lower), ("upper", upper):
        if isinstance(limit, Constant) and not _infinite(limit):
            rule = "the limits must be all finite or all infinite"
            require(np.isfinite(limit.value), limit.value, f"integral: {name}", rule)
    if _infinite(lower):
        start = Constant(np.zeros(lower.shape)) if _infinite(upper) else upper
        return (integral(f, start, upper) if _infinite(upper) else 0) - integral(f, start, lower)
    if side := _infinite(upper):
        # Beyond a unit distance, the variable is one over the distance.
        start = lower + np.zeros(upper.shape) if upper.shape else lower
        near = integral(lambda t: f(start + side * t), np.zeros(start.shape), 1)
        far = integral(lambda t: f(start + side / t) / t / t, np.zeros(start.shape), 1)
        return side * (near + far)
    x = apply("abscissa", _tag(next(_tags)), lower, upper)
    function = as_operand(f(x), "the value of integral: f")
    if isinstance(function, Complex):
        return Complex(_closed(function.real, x), _closed(function.imag, x))
    return _closed(function, x)


def _closed(function: Expression, x: Expression) -> Expression:
    # The tag is the depth of nesting, so the same integral always has the same digest.
    depth = 1 + max((n.static[0] for n in walk(function, x) if n.op == "tag"), default=0)
    final = _tag(max(depth, 1))
    parts = transform([function.with_axes(()), x.with_axes(())], swapping(x.children[0], final))
    return Integral.of(*parts).with_axes(apply("spread", function, x).axes)


def _infinite(limit: Expression) -> float:
    """1 or -1 if every entry is that infinity, and otherwise 0."""
    is_fixed = isinstance(limit, Constant) and limit.size
    return next((s for s in (1, -1) if is_fixed and np.all(np.asarray(limit) == s * np.inf)), 0)


def _tag(number: int) -> Expression:
    return Expression("tag", (), (), (number,))


def _unreachable(tolerance: float) -> SpecError:
    return SpecError(
        f"an integral, in bi.integral or the normalisation of a Shape, cannot reach a relative "
        f"error of {tolerance:.1g}. It diverges, or its integrand has a strong pole, oscillates "
        "too fast, or has a sharp peak whose place cannot be solved for. Split the range at the "
        "peak, or change variable"
    )


class Integral(Opaque):
    """The integral of its first child over its second, which holds the limits."""

    __slots__ = ()

    def __init__(self, function: Expression, x: Expression) -> None:
        variable_in(x)  # A damaged file fails here, while it is read.
        super().__init__("integral", (function, x), shape_of("add", [function.shape, x.shape], ()))

    @classmethod
    def of(cls, function: Expression, x: Expression) -> Expression:
        """The node, or its value if it depends on nothing."""
        node = cls(function, x)
        return node if names(node) or node._is_inner else Constant(node.evaluate({})[0])

    def rebuild(self, needs: Sequence[Expression]) -> Expression:
        return self.of(*needs)

    @property
    def _is_inner(self) -> bool:
        """Whether it depends on the variable of an integral around it."""
        nodes = walk(self)
        bound = {variable_in(n.children[1]).digest for n in nodes if isinstance(n, Integral)}
        return any(node.op == "abscissa" and node.digest not in bound for node in nodes)

    @property
    def held(self) -> int:
        return self.size * len(_TANH_SINH_RULES[2].offsets)

    def evaluate(self, values: Mapping[str, Array]) -> Array:
        return self.measure(values)[0]

    def measure(self, values: Mapping[str, Array]) -> tuple[Array, Array]:
        """The value at each draw, and the scale against which its error is judged."""
        integrand, known = Integrand(*self.children), {name: values[name] for name in names(self)}
        cuts, signals = breakpoints_of(integrand)
        searched = []
        for signal in signals:
            if (found := dips(integrand, signal, cuts, known)).size:
                known[name := f"dips {signal.digest.hex()}"] = found
                searched.append(placeholder(name, found.shape[1:]))
        cuts += searched
        for margins in (0.0, 0.0), _MARGINS_AT_ZERO:
            for density in _DENSITIES[:-1]:
                # The two also differ in how near the ends they go, which exposes a strong pole.
                rough = tanh_sinh(density, 1e-250, 16 * _EPSILON)._replace(
                    margin_at_zero=margins[0]
                )
                fine = tanh_sinh(2 * density, 1e-300, 2 * _EPSILON)._replace(
                    margin_at_zero=margins[1]
                )
                if not self._can_afford(fine, cuts):
                    break
                terms = integrand.terms(fine, cuts)
                sums = [integrand.sum(rough, cuts), total(terms, 0), total(abs(terms), 0)]
                first, value, mass = np.moveaxis(evaluate(stack(sums), known), 1, 0)
                largest = np.abs(value).max(tuple(range(1, value.ndim)), keepdims=True, initial=0)
                scale = np.abs(value) + SCALE_FLOOR * (mass + largest)
                # Rules that keep away from 0 and find nothing may have missed everything.
                if not _differ(first, value, AGREEMENT * scale) and (
                    mass.all() or not any(margins)
                ):
                    return value, scale
        raise _unreachable(TOLERANCE)

    def _can_afford(self, rule: Rule, cuts: Sequence[Expression]) -> bool:
        return self.size * len(rule.offsets) * (1 + sum(map(len, cuts))) <= _MOST_VALUES

    def at_level(self, level: int) -> Expression:
        integrand = Integrand(*self.children)
        is_nested = self._is_inner or integrand.variable.children[0].static[0] > 1
        is_one_of_few = self.size < _MANY_INTEGRALS and not is_nested
        rule = (_LADDER_FOR_FEW if is_one_of_few else _LADDER_FOR_MANY)[level]
        if not (is_one_of_few or level):
            return integrand.sum(rule, [])
        cuts, signals = breakpoints_of(integrand)
        if not names(*cuts, integrand.variable) and not self._is_inner:
            found = (dips(integrand, s, cuts, {})[0] for s in signals if not names(s))
            cuts = cuts + [Constant(places) for places in found if places.size]
        if sum(map(len, cuts)) > _MANY_CUTS and level == (0 if is_one_of_few else 1):
            rule = _SHORT_RULE
        if not self._can_afford(rule, cuts):
            raise _unreachable(TOLERANCE)
        return integrand.sum(rule, cuts)


def _differ(a: Array, b: Array, allowed: Array | float) -> bool:
    """A value that is no number has nothing to be refined, but a rule must not make one."""
    with np.errstate(invalid="ignore"):
        return bool((np.isfinite(b) & ~(np.abs(a - b) <= allowed)).any())


def at_level(level: int) -> Callable[[Expression], Expression]:
    """The rule that settles each integral on one sum."""

    def settle(node: Expression) -> Expression:
        if isinstance(node, Integral):
            return node.at_level(level)
        # An interpolation, or a fit saved in format 1, holds three sums. The last only checks.
        return node.children[min(level, 1)] if node.op == "integral" else node

    return settle


def needed_level(
    roots: Sequence[Expression],
    values: Mapping[str, Array],
    least: int = 0,
    tolerance: float = TOLERANCE,
    sums: Sequence[tuple[Expression, float]] = (),
) -> int:
    """The first level, from `least` on, that is right for every integral at these draws.

    Args:
        roots: The expressions that hold the integrals.
        values: The draws.
        least: The level that earlier draws needed.
        tolerance: The relative error that each integral may have, if less than usual.
        sums: Further expressions, such as log likelihoods, each with its largest absolute error.
    """
    tolerance = min(tolerance, TOLERANCE)
    wanted: list[tuple[Expression, Array, Array | float]] = []
    for node in outside(*roots):
        if isinstance(node, Integral):
            value, scale = node.measure(values)
            wanted.append((node, value, tolerance * scale))
        elif node.op == "integral":
            value = evaluate(node, values)
            wanted.append((node, value, tolerance * (abs(value) + SCALE_FLOOR * abs(value).max())))
    wanted += [(root, evaluate(root, values), most) for root, most in sums if has_integral(root)]
    for level in range(least, len(_LADDER_FOR_FEW)):
        if not any(
            _differ(evaluate(transform([root], at_level(level))[0], values), value, allowed)
            for root, value, allowed in wanted
        ):
            return level
    raise _unreachable(tolerance)


def has_integral(root: Expression) -> bool:
    return any(node.op == "integral" for node in outside(root))


def settled(root: Expression, values: Callable[[], Mapping[str, Array]]) -> Expression:
    """The expression with its integrals on the first rule that is right at some draws."""
    if not has_integral(root):
        return root
    return transform([root], at_level(needed_level([root], values())))[0]
