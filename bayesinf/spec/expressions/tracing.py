"""The tables of all that can be traced, so that users' NumPy functions work as they are."""

from collections.abc import Callable
from typing import Any

import numpy as np

from bayesinf.spec.expressions.array_functions import ARRAY_FUNCTIONS, interval_index
from bayesinf.spec.expressions.complex_functions import ON_COMPLEX
from bayesinf.spec.expressions.complex_numbers import any_complex, as_complex, as_operand
from bayesinf.spec.expressions.elementwise import LOGICAL, ON_BOOLEANS, ON_NUMBERS, gammaln, where
from bayesinf.spec.expressions.expression import Operand, as_number
from bayesinf.spec.expressions.linear_algebra import LINEAR_ALGEBRA
from bayesinf.spec.expressions.protocols import FUNCTIONS, UFUNCS, untraceable
from bayesinf.spec.expressions.rearranging import REARRANGING
from bayesinf.spec.expressions.shaping import logsumexp, matmul, stack, subscript

__all__ = ["FUNCTIONS", "UFUNCS", "gammaln", "interval_index", "where"]


def _ufunc(name: str) -> Callable[..., Any]:
    """A ufunc that picks its meaning by the kind of its operands, as NumPy's do."""

    def traced(*inputs: Operand) -> Any:
        operands = [as_operand(value) for value in inputs]
        if any_complex(*operands) or (name in ON_COMPLEX and name not in ON_NUMBERS):
            if name not in ON_COMPLEX:
                raise untraceable(name, "a complex expression")
            return ON_COMPLEX[name](*map(as_complex, operands))
        if name in LOGICAL:
            return LOGICAL[name](*operands)
        if name in ON_BOOLEANS and all(operand.is_boolean for operand in operands):
            return ON_BOOLEANS[name](*operands)
        return ON_NUMBERS[name](*map(as_number, operands))

    return traced


def _outer(name: str) -> Callable[..., Any]:
    return lambda a, b: UFUNCS[name](as_operand(a)[(..., *[None] * as_operand(b).ndim)], b)


def _along_first_axis(function: Callable[..., Any]) -> Callable[..., Any]:
    return lambda array, axis=0, **options: function(array, axis, **options)


def _from_entries(values: Any) -> Any:
    """One expression for a list or an array of objects that holds some."""
    values = values.tolist() if hasattr(values, "tolist") else values
    return stack(values) if isinstance(values, list | tuple) else values


UFUNCS.update({name: _ufunc(name) for name in ON_NUMBERS | LOGICAL | ON_COMPLEX})
UFUNCS.update({f"{name}.outer": _outer(name) for name in UFUNCS})
UFUNCS["matmul"] = matmul
UFUNCS.update(
    (name, _along_first_axis(function))
    for name, function in {
        "add.reduce": np.sum,
        "multiply.reduce": np.prod,
        "maximum.reduce": np.max,
        "minimum.reduce": np.min,
        "logical_and.reduce": np.all,
        "logical_or.reduce": np.any,
        "logaddexp.reduce": logsumexp,
        "add.accumulate": np.cumsum,
        "multiply.accumulate": np.cumprod,
    }.items()
)
FUNCTIONS.update(ARRAY_FUNCTIONS | REARRANGING | LINEAR_ALGEBRA)
FUNCTIONS.update({"ndarray": _from_entries, "ndarray.__getitem__": subscript})
