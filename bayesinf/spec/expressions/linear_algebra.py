"""Products of arrays and `np.linalg`, on real and complex expressions."""

from collections import Counter
from collections.abc import Callable
from string import ascii_letters
from typing import Any, NamedTuple

import numpy as np

from bayesinf.errors import SpecError
from bayesinf.spec.expressions.complex_numbers import (
    Complex,
    any_complex,
    as_complex,
    as_operand,
    choose,
)
from bayesinf.spec.expressions.expression import Expression, Operand, apply, as_number
from bayesinf.spec.expressions.protocols import refusal, untraceable
from bayesinf.spec.expressions.shaping import (
    concatenate,
    expand_dims,
    from_end,
    matmul,
    ravel,
    rearrange,
    stack,
    total,
)


class EighResult(NamedTuple):
    eigenvalues: Expression
    eigenvectors: Any


class SlogdetResult(NamedTuple):
    sign: Any
    logabsdet: Expression


def _labels(subscripts: str, ranks: list[int]) -> tuple[list[str], str]:
    """The letters of each operand's axes and of the result's, with every `...` spelt out."""
    given, arrow, result = subscripts.replace(" ", "").partition("->")
    terms = given.split(",")
    hidden = [rank - len(term.replace("...", "")) for term, rank in zip(terms, ranks, strict=True)]
    spare = "".join(letter for letter in ascii_letters if letter not in subscripts)[: max(hidden)]
    if not arrow:
        uses = Counter(given)
        result = "..." + "".join(sorted(c for c in uses if c.isalpha() and uses[c] == 1))
    pairs = zip(terms, hidden, strict=True)
    return [t.replace("...", spare[len(spare) - n :]) for t, n in pairs], result.replace(
        "...", spare
    )


def _aligned(a: Any, labels: str, order: str) -> Any:
    """The operand with one axis for each letter of `order`, of length 1 where it has none."""
    own = "".join(letter for letter in order if letter in labels)
    if own != labels:
        a = rearrange(a, lambda positions: np.einsum(f"{labels}->{own}", positions))
    return expand_dims(a, tuple(i for i, letter in enumerate(order) if letter not in labels))


def _einsum(subscripts: Any, *operands: Operand, optimize: Any = False) -> Any:
    if not isinstance(subscripts, str):
        raise refusal("np.einsum can be traced with its subscripts as text, such as 'ij,j->i'")
    arrays = [as_operand(operand) for operand in operands]
    # NumPy checks the subscripts, on arrays of one entry each.
    np.einsum(subscripts, *(np.zeros([1] * a.ndim) for a in arrays))
    terms, wanted = _labels(subscripts, [a.ndim for a in arrays])
    order = "".join(dict.fromkeys(wanted + "".join(terms)))
    result: Any = None
    for i, (a, labels) in enumerate(zip(arrays, terms, strict=True)):
        factor = as_number(_aligned(a, labels, order))
        result = factor if result is None else result * factor
        # An axis is summed as soon as no later operand has it.
        needed = wanted + "".join(terms[i + 1 :])
        result = total(result, [j for j, c in enumerate(order) if c not in needed])
        order = "".join(letter for letter in order if letter in needed)
    return result != 0 if all(a.dtype == bool for a in arrays) else result


def _tensordot(a: Operand, b: Operand, axes: Any = 2) -> Any:
    a, b = as_operand(a), as_operand(b)
    ours, theirs = (range(-axes, 0), range(axes)) if np.isscalar(axes) else map(np.ravel, axes)
    first, second = list(ascii_letters[: a.ndim]), list(ascii_letters[a.ndim : a.ndim + b.ndim])
    for i, j in zip(ours, theirs, strict=True):
        if a.shape[i] != b.shape[j] or second[j] in first or first[i] in second:
            raise SpecError(f"cannot sum shapes {a.shape} and {b.shape} over axes {i} and {j}")
        second[j] = first[i]
    kept = [letter for letter in first + second if (letter in first) != (letter in second)]
    return _einsum(f"{''.join(first)},{''.join(second)}->{''.join(kept)}", a, b)


def _dot(a: Operand, b: Operand) -> Any:
    a, b = as_operand(a), as_operand(b)
    if not a.ndim or not b.ndim:
        return a * b
    return matmul(a, b) if b.ndim <= 2 else _tensordot(a, b, (-1, -2))


def _inner(a: Operand, b: Operand) -> Any:
    a, b = as_operand(a), as_operand(b)
    return _tensordot(a, b, (-1, -1)) if a.ndim and b.ndim else a * b


def _vdot(a: Operand, b: Operand) -> Any:
    a = ravel(a)
    return matmul(a.conj() if any_complex(a) else a, ravel(b))


def _cross(a: Operand, b: Operand) -> Any:
    a, b = as_number(as_operand(a)), as_number(as_operand(b))
    if a.shape[-1:] != (3,) or b.shape[-1:] != (3,):
        raise SpecError(f"np.cross needs vectors of length 3, not shapes {a.shape} and {b.shape}")
    return a[..., [1, 2, 0]] * b[..., [2, 0, 1]] - a[..., [2, 0, 1]] * b[..., [1, 2, 0]]


def _norm(x: Any, ord: Any = None, axis: Any = None, keepdims: bool = False) -> Expression:
    size, axes = as_number(abs(x)), from_end(axis, x.ndim)
    if ord is None or (ord, len(axes)) in ((2, 1), ("fro", 2)):
        return np.sqrt(total(size**2, axes, keepdims=keepdims))
    if len(axes) != 1 or isinstance(ord, str):
        raise untraceable(f"np.linalg.norm with ord={ord!r} over {len(axes)} axes")
    if np.isinf(ord):
        return (np.max if ord > 0 else np.min)(size, axes, keepdims=keepdims)
    if ord == 0:
        return total(size != 0, axes, keepdims=keepdims)
    return total(size**ord, axes, keepdims=keepdims) ** (1 / ord)


def _square(a: Operand, name: str) -> Any:
    a = as_number(as_operand(a))
    if a.ndim < 2 or a.shape[-1] != a.shape[-2] or not a.shape[-1]:
        raise SpecError(f"np.linalg.{name} needs a square matrix, not the shape {a.shape}")
    return a


def _as_real(a: Complex) -> Expression:
    """The real matrix of twice the size that acts on the two parts as `a` does."""
    rows = concatenate([a.real, -a.imag], -1), concatenate([a.imag, a.real], -1)
    return concatenate(rows, -2)


def _solve(a: Operand, b: Operand) -> Any:
    a, b = _square(a, "solve"), as_operand(b)
    n = a.shape[-1]
    if not b.ndim or b.shape[-min(b.ndim, 2)] != n:
        raise SpecError(f"np.linalg.solve cannot solve shape {a.shape} for shape {b.shape}")
    if b.ndim == 1:
        return _solve(a, b[:, None])[..., 0]
    if not any_complex(a, b):
        return apply("solve", a, b)
    b = as_complex(b)
    if not any_complex(a):
        return Complex(_solve(a, b.real), _solve(a, b.imag))
    parts = _solve(_as_real(a), concatenate([b.real, b.imag], -2))
    return Complex(parts[..., :n, :], parts[..., n:, :])


def _inv(a: Operand) -> Any:
    a = _square(a, "inv")
    return _solve(a, np.eye(a.shape[-1]))


def _matrix_power(a: Operand, n: int) -> Any:
    a = as_operand(a)
    size = _square(a, "matrix_power").shape[-1]
    if n != int(n):
        raise refusal(f"np.linalg.matrix_power needs a whole power, not {n}")
    if n < 0:
        return _matrix_power(_inv(a), -n)
    if n < 2:
        return a if n else np.full_like(a, np.eye(size))
    half = _matrix_power(a @ a, n // 2)
    return half @ a if n % 2 else half


def _phase(z: Complex) -> Complex:
    """z / |z|, and 1 at 0."""
    z = choose(z == 0, 1.0, z)
    return Complex(z.real / abs(z), z.imag / abs(z))


def _reflection(column: Complex, start: int) -> Complex:
    """Householder's unitary matrix that clears the entries of a column after `start`."""
    rows = np.arange(column.shape[-1])
    column = column * (rows >= start)
    length = _norm(column, axis=-1, keepdims=True)
    normal = column + _phase(column[..., [start]]) * choose(length == 0, 1, length) * (
        rows == start
    )
    normal = normal / _norm(normal, axis=-1, keepdims=True)
    return np.eye(len(rows)) - 2 * normal[..., :, None] * normal.conj()[..., None, :]


def _complex_pivots(a: Complex) -> Complex:
    """Numbers whose product is the determinant. Each reflection changes its sign."""
    for i in range(a.shape[-1] - 1):
        a = _reflection(a[..., i], i) @ a
    return np.diagonal(a, 0, -2, -1) * np.append(-np.ones(a.shape[-1] - 1), 1)


def _det(a: Operand) -> Any:
    a = _square(a, "det")
    return np.prod(_complex_pivots(a), -1) if any_complex(a) else apply("det", a)


def _slogdet(a: Operand) -> SlogdetResult:
    a = _square(a, "slogdet")
    if not any_complex(a):
        return SlogdetResult(apply("det_sign", a), apply("log_abs_det", a))
    pivots = _complex_pivots(a)
    return SlogdetResult(
        np.prod(_phase(pivots) * (pivots != 0), -1), total(np.log(abs(pivots)), -1)
    )


def _hermitian(a: Operand, name: str, triangle: str) -> Any:
    """The matrix that one triangle stands for, since NumPy reads no more."""
    a = _square(a, name)
    if triangle.upper() not in ("L", "U"):
        raise SpecError(f"np.linalg.{name} takes UPLO='L' or 'U', not {triangle!r}")
    rows, columns = np.indices(a.shape[-2:])
    read = np.sign(rows - columns) * (1 if triangle.upper() == "L" else -1)
    a = a[..., np.where(read < 0, columns, rows), np.where(read < 0, rows, columns)]
    return Complex(a.real, a.imag * read) if any_complex(a) else a


def _cholesky(a: Operand, *, upper: bool = False) -> Expression:
    if any_complex(a):
        raise untraceable("np.linalg.cholesky", "a complex expression")
    factor = apply("cholesky", _hermitian(a, "cholesky", "U" if upper else "L"))
    return factor.mT if upper else factor


def _eigh(a: Operand, UPLO: str = "L") -> EighResult:
    a = _hermitian(a, "eigh", UPLO)
    if not any_complex(a):
        return EighResult(apply("eigenvalues", a), apply("eigenvectors", a))
    # As in LAPACK, reflections make the matrix tridiagonal, and phases then make it real.
    n = a.shape[-1]
    basis = as_complex(np.eye(n))
    for i in range(n - 2):
        reflection = _reflection(a[..., i], i + 1)
        a, basis = reflection @ a @ reflection, basis @ reflection
    steps = [_phase(a[..., i + 1, i]) for i in range(n - 1)]
    phases = np.cumprod(stack([np.ones_like(a[..., 0, 0]), *steps], -1), -1)
    values, vectors = _eigh((phases.conj()[..., :, None] * a * phases[..., None, :]).real)
    return EighResult(values, (basis * phases[..., None, :]) @ vectors)


def _eigvalsh(a: Operand, UPLO: str = "L") -> Expression:
    a = _hermitian(a, "eigvalsh", UPLO)
    if any_complex(a):
        # The real matrix has each eigenvalue twice.
        return apply("eigenvalues", _as_real(a))[..., ::2]
    return apply("eigenvalues", a)


LINEAR_ALGEBRA: dict[str, Callable[..., Any]] = {
    "dot": _dot,
    "inner": _inner,
    "vdot": _vdot,
    "outer": lambda a, b: ravel(a)[:, None] * ravel(b),
    "cross": _cross,
    "tensordot": _tensordot,
    "einsum": _einsum,
    "trace": lambda a, offset=0, axis1=0, axis2=1: total(np.diagonal(a, offset, axis1, axis2), -1),
    "linalg.norm": _norm,
    "linalg.solve": _solve,
    "linalg.inv": _inv,
    "linalg.matrix_power": _matrix_power,
    "linalg.det": _det,
    "linalg.slogdet": _slogdet,
    "linalg.cholesky": _cholesky,
    "linalg.eigh": _eigh,
    "linalg.eigvalsh": _eigvalsh,
    "linalg.matmul": matmul,
    "linalg.outer": lambda x1, x2: _einsum("i,j", x1, x2),
    "linalg.diagonal": lambda x, *, offset=0: np.diagonal(x, offset, -2, -1),
}
