"""The table of operations: each one's NumPy form, PyTensor form and text.

Every operation acts on trailing axes and counts them from the end, so a leading axis of draws or
of discrete values passes straight through. NumPy forms always get one such axis. Forms are named
by dotted path where they can be, so that building a spec imports nothing heavy.
"""

from collections.abc import Callable
from dataclasses import dataclass
from functools import reduce
from math import prod
from typing import Any

import numpy as np

import bayesinf.spec.expressions.forms as forms
import bayesinf.spec.expressions.formulas as formulas
import bayesinf.spec.expressions.functions as functions
from bayesinf.spec.arrays import Shape
from bayesinf.spec.expressions.forms import resolve

type Form = str | Callable[..., Any]

# The children that must hold True and False for the result to do so.
_NONE, _FIRST, _BRANCHES, _ALL = slice(0), slice(1), slice(1, None), slice(None)


@dataclass(frozen=True)
class Operation:
    """One row of the table.

    Attributes:
        numpy: Takes the children's arrays, and then the node's static arguments.
        tensor: The same for PyTensor; a function gets `pytensor.tensor` first. None means that
            the NumPy form is itself traced into simpler operations.
        text: A format string over the children, or "" for `name(children)`.
        precedence: How tightly the text binds; children that bind less get parentheses.
        shape: The trailing axes of the result. None means elementwise.
        core: How many trailing axes of each child are consumed; the others broadcast. None
            means that `shape` gives the whole shape. A function takes the static arguments.
        singular: The value or the gradient can be NaN for finite arguments.
        boolean: The result is boolean if these children all are. None means never.
    """

    numpy: Form
    tensor: Form | None
    text: str = ""
    precedence: int = 9
    shape: Callable[..., Shape] | None = None
    core: tuple[int, ...] | Callable[..., tuple[int, ...]] | None = None
    singular: bool = False
    boolean: slice | None = None

    @property
    def elementwise(self) -> bool:
        return self.shape is None

    def cores(self, static: tuple[Any, ...]) -> tuple[int, ...] | None:
        return self.core(*static) if callable(self.core) else self.core

    def compute(self, *arguments: Any) -> Any:
        form = self.numpy
        return (resolve(form) if isinstance(form, str) else form)(*arguments)


def _ufunc(name: str, tensor: Form | None = None, **columns: Any) -> Operation:
    return Operation(f"numpy:{name}", tensor or f"pytensor.tensor:{name}", **columns)


def _special(name: str, tensor: Form | None = None) -> Operation:
    return Operation(f"scipy.special:{name}", tensor or f"pytensor.tensor:{name}", singular=True)


def _test(name: str, tensor: str, symbol: str) -> Operation:
    return Operation(
        lambda a, b: getattr(np, name)(a, b).astype(float),
        lambda pt, a, b: getattr(pt, tensor)(a, b).astype("float64"),
        f"{{}} {symbol} {{}}",
        precedence=1,
        boolean=_NONE,
    )


def _reduced(a: Shape, axes: Shape) -> Shape:
    return tuple(n for i, n in enumerate(a, -len(a)) if i not in axes)


def _of_matrix(numpy: Form, tensor: Form, rank: int) -> Operation:
    """A function of one square matrix, which gives a number, a vector or a matrix."""
    return Operation(numpy, tensor, shape=lambda a: a[len(a) - rank :], core=(2,), singular=True)


def _logarithm(base: int) -> Operation:
    return _ufunc(
        f"log{base}",
        lambda pt, a: pt.log(forms.still_at_zero(pt, a)) * (1 / np.log(base)),
        singular=True,
    )


def _pymc(name: str, *standard: float) -> Form:
    return lambda pt, *arguments: resolve(f"pymc:{name}").logp(
        *arguments, *(pt.constant(value, dtype="float64") for value in standard)
    )


OPERATIONS: dict[str, Operation] = {
    "add": Operation(lambda *a: reduce(np.add, a), "pytensor.tensor:add", precedence=2),
    "multiply": Operation(
        lambda *a: reduce(np.multiply, a), "pytensor.tensor:mul", precedence=3, boolean=_ALL
    ),
    "negative": Operation("numpy:negative", "pytensor.tensor:neg", "-{}", 3),
    "divide": Operation("numpy:divide", "pytensor.tensor:true_div", "{} / {}", 3, singular=True),
    "remainder": Operation("numpy:remainder", "pytensor.tensor:mod", "{} % {}", 3),
    "square": Operation("numpy:square", "pytensor.tensor:square", "{}**2", 5),
    "power": Operation(
        "numpy:power", lambda pt, a, b: forms.still_at_zero(pt, a) ** b, "{}**{}", 5, singular=True
    ),
    "sqrt": Operation(
        "numpy:sqrt", lambda pt, a: pt.sqrt(forms.still_at_zero(pt, a)), singular=True
    ),
    "absolute": Operation("numpy:absolute", "pytensor.tensor:abs", "abs({})"),
    **{name: _ufunc(name) for name in "sin cos tanh arctan arcsinh sign floor ceil trunc".split()},
    **{name: _ufunc(name, boolean=_ALL) for name in ("maximum", "minimum")},
    "rint": _ufunc("rint", lambda pt, a: pt.round(a, "half_to_even")),
    "floor_divide": Operation(
        "numpy:floor_divide",
        lambda pt, a, b: pt.round((a - pt.switch(pt.eq(b, 0), 0.0, a % b)) / b, "half_to_even"),
        "{} // {}",
        3,
        singular=True,
    ),
    "signbit": Operation(
        lambda a: np.signbit(a).astype(float),
        lambda pt, a: pt.lt(pt.arctan2(forms.still(a), -1.0), 0).astype("float64"),
        boolean=_NONE,
    ),
    "hypot": _ufunc("hypot", forms.hypot_tensor),
    "cbrt": _ufunc(
        "cbrt", lambda pt, a: pt.sign(a) * forms.still_at_zero(pt, abs(a)) ** (1 / 3), singular=True
    ),
    # These are exact at whole powers, on which rounding and comparing rely.
    "exp2": _ufunc("exp2", lambda pt, a: pt.exp(a * np.log(2)), singular=True),
    "exp10": _special("exp10", lambda pt, a: pt.exp(a * np.log(10))),
    "log2": _logarithm(2),
    "log10": _logarithm(10),
    **{
        name: _ufunc(name, singular=True)
        for name in "exp expm1 log1p tan sinh cosh arcsin arccos arccosh arctanh".split()
    },
    "arctan2": _ufunc("arctan2", singular=True),
    "log": Operation("numpy:log", lambda pt, a: pt.log(forms.still_at_zero(pt, a)), singular=True),
    "logaddexp": Operation("numpy:logaddexp", forms.logaddexp_tensor),
    "less": _test("less", "lt", "<"),
    "less_equal": _test("less_equal", "le", "<="),
    "equal": _test("equal", "eq", "=="),
    "not_equal": _test("not_equal", "neq", "!="),
    "where": Operation(
        "numpy:where", lambda pt, c, a, b: pt.switch(pt.neq(c, 0), a, b), boolean=_BRANCHES
    ),
    **{
        name: _special(name)
        for name in "erf erfc erfcx erfinv erfcinv gamma gammaln psi i0 i1 j0 j1".split()
    },
    "gammainc": _special("gammainc", forms.incomplete_tensor("gammainc", np.inf, 0.0)),
    "gammaincc": _special("gammaincc", forms.incomplete_tensor("gammaincc", np.inf, 1.0)),
    "betainc": _special("betainc", forms.incomplete_tensor("betainc", 1.0, 0.0)),
    **{name: _special(name, forms.bessel_tensor(name)) for name in "jv iv ive kve".split()},
    "betaln": _special("betaln", forms.betaln_tensor),
    "expit": _special("expit", "pytensor.tensor:sigmoid"),
    "ndtr": _special("ndtr", lambda pt, z: 0.5 * pt.erfc(-z * np.sqrt(0.5))),
    "log_ndtr": _special("log_ndtr", "bayesinf.spec.expressions.log_ndtr:log_ndtr"),
    "xlogy": Operation(
        forms.xlogy,
        lambda pt, x, y: x * pt.log(pt.switch(pt.eq(x, 0), 1.0, forms.still_at_zero(pt, y))),
        singular=True,
    ),
    # A `where` between two forms that are finite together, so neither needs a guarded gradient.
    "choose": Operation("numpy:where", lambda pt, c, a, b: pt.switch(pt.neq(c, 0), a, b)),
    # Its first argument, broadcast against the second.
    "spread": Operation(
        lambda value, like: value * np.ones_like(like),
        lambda pt, value, like: pt.second(like, value),
    ),
    # A log density that is -inf where its first argument is true. A NaN is never hidden.
    "wall": Operation(
        lambda beyond, value: np.where(beyond, -np.inf, value),
        lambda pt, beyond, value: pt.switch(pt.neq(beyond, 0), -np.inf, value),
    ),
    # Its second argument, whose gradient is discarded where the first is false.
    "gate": Operation(
        lambda is_open, value: value + np.zeros_like(is_open),
        lambda pt, is_open, value: pt.switch(pt.neq(is_open, 0), value, forms.still(value)),
    ),
    "normal": Operation(formulas.normal, _pymc("Normal", 0, 1)),
    "cauchy": Operation(formulas.cauchy, _pymc("Cauchy", 0, 1)),
    "student_t": Operation(formulas.student_t, _pymc("StudentT", 0, 1)),
    "beta": Operation(formulas.beta, _pymc("Beta"), singular=True),
    "normal_multivariate": Operation(
        forms.normal_multivariate,
        lambda pt, r, covariance: resolve("pymc:MvNormal").logp(r, pt.zeros_like(r), covariance),
        shape=lambda r, covariance: (),
        core=(1, 2),
    ),
    "offset": Operation(formulas.offset, None),
    "offset_two_sided": Operation(formulas.offset_two_sided, None),
    "normalisation": Operation(formulas.normalisation, None),
    "normalisation_two_sided": Operation(formulas.normalisation_two_sided, None),
    **{name: _ufunc(name, shape=_reduced) for name in ("sum", "prod")},
    **{name: _ufunc(name, shape=_reduced, boolean=_ALL) for name in ("max", "min")},
    "logsumexp": Operation(forms.logsumexp, forms.logsumexp_tensor, shape=_reduced),
    # `quadrature` replaces these three before any is computed. An abscissa is the variable of
    # integration, between its limits, and its tag tells it from those of other integrals.
    "integral": Operation(lambda *sums: sums[-1], None),
    "abscissa": Operation("numpy:broadcast_arrays", None),
    "tag": Operation("numpy:asarray", None, shape=lambda depth: ()),
    "external": Operation(
        functions.called,
        "bayesinf.spec.expressions.external_op:external",
        shape=functions.shape,
        core=lambda function, ranks, lengths: ranks,
    ),
    "cumsum": _ufunc("cumsum", shape=lambda a, axis: a),
    "sort": _ufunc("sort", shape=lambda a, axis: a, boolean=_ALL),
    "expand": Operation(
        "numpy:expand_dims",
        "pytensor.tensor:expand_dims",
        "{}",
        shape=lambda a, axes: np.expand_dims(np.empty(a, "V0"), axes).shape,
        boolean=_FIRST,
    ),
    "flatten": Operation(
        lambda a, n: a.reshape(*a.shape[:-n], prod(a.shape[-n:])),
        lambda pt, a, n: pt.flatten(a, a.ndim - n + 1),
        "{}",
        shape=lambda a, n: (*a[:-n], prod(a[-n:])),
        boolean=_FIRST,
    ),
    "take": Operation(
        lambda a, index: np.take(a, index[0], axis=-1),
        lambda pt, a, index: a[..., index],
        "{}[{}]",
        shape=lambda a, index: (*a[:-1], *index),
        boolean=_FIRST,
    ),
    "concatenate": Operation(
        forms.concatenate, forms.concatenate_tensor, shape=forms.concatenated_shape, boolean=_ALL
    ),
    "matvec": Operation(
        forms.matvec,
        forms.matvec_tensor,
        "{} @ {}",
        3,
        shape=lambda matrix, v: matrix[-2:-1],
        core=(2, 1),
    ),
    "fixed_matvec": Operation(
        lambda matrix, transposed, vector: vector @ transposed[0],
        "bayesinf.spec.expressions.fixed_matvec:fixed_matvec",
        shape=lambda matrix, transposed, vector: matrix[:1],
    ),
    "lookup": Operation(
        forms.lookup,
        forms.lookup_tensor,
        "{}[{}]",
        shape=lambda *_: (),
        core=(1, 0),
        boolean=_FIRST,
    ),
    # The row of an even table: the floor of its first argument, kept from 0 to its second.
    "step": Operation(
        lambda place, last: np.fmin(np.fmax(np.floor(place), 0), last),
        lambda pt, place, last: forms.still(
            pt.switch(place > 0, pt.minimum(pt.floor(place), last), 0.0)
        ),
    ),
    "searchsorted": Operation(
        lambda table, x: np.searchsorted(table.ravel(), x, "right").astype(float),
        lambda pt, table, x: (pt.searchsorted(table, forms.still(x), "right")).astype("float64"),
        shape=lambda *_: (),
        core=(1, 0),
    ),
    "segment_sum": Operation(
        forms.segment_sum,
        forms.segment_sum_tensor,
        shape=lambda values, index, start: (*values[:-1], *start),
    ),
    "convolve": Operation(
        forms.convolve,
        "pytensor.tensor.signal:convolve1d",
        shape=lambda a, b: (a[-1] + b[-1] - 1,),
        core=(1, 1),
    ),
    "solve": Operation(
        forms.solve,
        lambda pt, matrix, columns: pt.linalg.solve(matrix, columns, b_ndim=2, check_finite=False),
        shape=lambda matrix, columns: columns[-2:],
        core=(2, 2),
        singular=True,
    ),
    "det": _of_matrix("numpy.linalg:det", forms.det_tensor, 0),
    "det_sign": _of_matrix(lambda a: np.linalg.slogdet(a).sign, forms.det_sign_tensor, 0),
    "log_abs_det": _of_matrix(
        lambda a: np.linalg.slogdet(a).logabsdet, forms.log_abs_det_tensor, 0
    ),
    "cholesky": _of_matrix(forms.cholesky, "pytensor.tensor.linalg:cholesky", 2),
    "eigenvalues": _of_matrix(forms.eigenvalues, forms.eigenvalues_tensor, 1),
    "eigenvectors": _of_matrix(forms.eigenvectors, forms.eigenvectors_tensor, 2),
}
