"""Random calls of everything that can be traced: any rank, keyword and kind of operand."""

import operator
from dataclasses import dataclass

import numpy as np
from numpy.polynomial import Chebyshev, Legendre, chebyshev, legendre, polynomial
from scipy import sparse, special

from bayesinf.spec.expressions.complex_functions import ON_COMPLEX
from bayesinf.spec.expressions.tracing import UFUNCS

DRAWS = 3
ANY, ORDERED, NUMBERS = "fffbc", "ffb", "ffc"


@dataclass(eq=False)
class Unknown:
    """An argument that is an expression for us, and each of its draws in turn for NumPy."""

    draws: np.ndarray


class Chance:
    """Draws the arguments of one call. With `smooth`, no value sits on a step or a pole."""

    def __init__(self, seed, smooth=False):
        self.rng, self.smooth = np.random.default_rng(seed), smooth

    def pick(self, *options):
        return options[self.rng.integers(len(options))]

    def shape(self, least=0, most=3):
        return tuple(self.rng.integers(1, 5, self.rng.integers(least, most + 1)).tolist())

    def values(self, shape, kind):
        if kind == "c":
            return self.values(shape, "f") + 1j * self.values(shape, "f")
        if kind == "b":
            return self.rng.random(shape) < 0.5
        if self.smooth:
            return self.rng.uniform(0.1, 0.9, shape)
        whole = self.rng.integers(-2, 4, shape) / 2
        return np.where(self.rng.random(shape) < 0.2, whole, self.rng.normal(0.5, 1.5, shape))

    def unknown(self, shape=None, kinds=ANY):
        shape = self.shape() if shape is None else shape
        return Unknown(self.values((DRAWS, *shape), self.pick(*kinds)))

    def either(self, shape=None, kinds=ANY):
        """An unknown, or else fixed numbers as an array or as Python's own."""
        unknown = self.unknown(shape, kinds)
        return self.pick(unknown, unknown, unknown.draws[0], unknown.draws[0].tolist())

    def within(self, shape):
        """A shape that broadcasts to this one."""
        return tuple(self.pick(n, n, 1) for n in shape[self.rng.integers(len(shape) + 1) :])

    def operands(self, count, kinds):
        shape = self.shape()
        others = [self.either(self.within(shape), kinds) for _ in range(count - 1)]
        others.insert(self.rng.integers(count), self.unknown(self.within(shape), kinds))
        return others

    def axis(self, ndim):
        return int(self.rng.integers(-ndim, ndim)) if ndim else None

    def axes(self, ndim):
        some = self.rng.permutation(ndim)[: self.rng.integers(ndim + 1)]
        several = tuple(int(axis) - self.pick(0, ndim) for axis in some)
        return self.pick(None, self.axis(ndim), several)

    def some(self, **keywords):
        return {key: value for key, value in keywords.items() if self.pick(True, True, False)}

    def index(self, shape):
        def part(n):
            ends = [self.pick(None, int(self.rng.integers(-n, n + 1))) for _ in range(2)]
            return self.pick(
                int(self.rng.integers(-n, n)),
                slice(None),
                slice(*ends, self.pick(None, 2, -1)),
                self.rng.integers(-n, n, 2).tolist(),
                self.rng.integers(-n, n, (3, 1)),
                self.rng.random(n) < 0.6,
            )

        if self.rng.random() < 0.15:
            return self.rng.random(shape[: self.rng.integers(len(shape) + 1)]) < 0.5
        kept = self.rng.integers(len(shape) + 1)
        parts = self.pick(
            [part(n) for n in shape[:kept]], [..., *(part(n) for n in shape[len(shape) - kept :])]
        )
        if self.pick(True, False):
            parts.insert(self.rng.integers(len(parts) + 1), None)
        return tuple(parts)

    def matrix(self, kinds=NUMBERS):
        """Square, and far from singular."""
        n = int(self.rng.integers(1, 5))
        entries = self.unknown((*self.shape(0, 1), n, n), kinds).draws
        return Unknown(entries / 4 + np.diag(np.arange(n) + 4.0)[:: self.pick(1, -1)])


def call(function, *args, **kwargs):
    return function, args, kwargs


# Booleans divide as integers, for which NumPy warns and gives 0 where floats give no number.
_WHOLE_DIVISIONS = ("floor_divide", "remainder", "divmod", "reciprocal")


def _ufunc(name):
    ufunc = getattr(np, name, None)
    ufunc = ufunc if isinstance(ufunc, np.ufunc) else getattr(special, name)
    kinds = "b" if name.startswith(("bitwise", "invert")) else ORDERED + "c" * (name in ON_COMPLEX)

    def case(c):
        on_floats = name in _WHOLE_DIVISIONS or (c.smooth and not hasattr(np, name))
        operands = c.operands(ufunc.nin, "f" if on_floats else kinds)
        if name in ("jv", "iv", "ive", "kv", "kve"):
            operands = c.pick(0, 1, 2.5, -1), c.unknown(kinds="f")
        if ufunc.nin == 2 and ufunc.nout == 1 and c.rng.random() < 0.1:
            return call(ufunc.outer, *operands)
        return call(ufunc, *operands)

    return case


def _operator(function, count, kinds):
    def case(c):
        operands = c.operands(count, kinds)
        return call(function, *(np.array(x) if isinstance(x, list) else x for x in operands))

    return case


def _on_array(function, arguments=lambda c, shape: {}, kinds=ANY, least=0, most=3):
    """A function of one array, and of keywords that depend on its shape."""

    def case(c):
        shape = c.shape(least, most)
        keywords, name = arguments(c, shape), function.__name__
        as_method = name in METHODS and c.pick(True, False)
        chosen = (lambda a, **kw: getattr(a, name)(**kw)) if as_method else function
        return call(chosen, c.unknown(shape, kinds), **keywords)

    return case


METHODS = "sum prod max min any all mean var std cumsum cumprod round ravel squeeze trace".split()


def _reducing(c, shape):
    return c.some(axis=c.axes(len(shape)), keepdims=c.pick(True, False))


def _one_axis(c, shape):
    return c.some(axis=c.axis(len(shape)))


def _joining(function, axis=False):
    def case(c):
        shape = c.shape()
        parts = [c.unknown(shape), *(c.either(shape) for _ in range(c.pick(0, 1, 2)))]
        return call(function, parts, **(_one_axis(c, shape) if axis else {}))

    return case


def _product(function):
    def case(c):
        n, stack = int(c.rng.integers(1, 4)), c.shape(0, 1)
        left = c.pick((), (n,), (2, n), (*stack, 3, n))
        right = c.pick((), (n,), (n, n), (n, 2), (*stack, n, 2))
        return call(function, c.unknown(left), c.either(right))

    return case


def _einsum(c):
    subscripts = c.pick(
        *"""i,i ij,j ij,jk->ki ii ii->i iij->ji ij->  ...i,i...  ...ij,...j->...i i,ij,j
        ij,kj,kl->li Ba,c i...->... ,i""".split()
    )
    lengths = dict(zip("ijklBac.", c.rng.integers(1, 4, 8).tolist(), strict=True))
    terms = subscripts.split("->")[0].replace("...", c.pick("", ".", "..")).split(",")
    first, *rest = (tuple(lengths[letter] for letter in term) for term in terms)
    return call(np.einsum, subscripts, c.unknown(first), *map(c.either, rest))


def _interp(c):
    n = c.pick(2, 3, 6)
    table = np.sort(c.rng.normal(0.5, 1, (DRAWS, n)))
    xp = c.pick(table[0], Unknown(table))
    ends = c.some(left=c.either((), "f"), right=7)
    return call(np.interp, c.unknown(kinds=ORDERED), xp, c.either((n,), NUMBERS), **ends)


def _series(c):
    series = c.pick(
        chebyshev.chebval,
        legendre.legval,
        polynomial.polyval,
        lambda x, coefficients: Chebyshev(coefficients, domain=(-3, 5))(x),
        lambda x, coefficients: Legendre(coefficients)(x),
    )
    n = c.pick(1, 2, 3, 5)
    listed = [c.unknown((), "f"), *(c.either((), "f") for _ in range(n - 1))]
    if c.pick(True, False):
        return call(series, c.unknown(kinds="f"), c.either((n,), "f"))
    return call(series, c.either(c.shape(0, 1), "f"), c.pick(c.unknown((n,), "f"), listed))


def _sparse(c):
    kind = c.pick(sparse.csr_array, sparse.csc_matrix, sparse.coo_array, sparse.dia_array)
    matrix = kind(c.values((3, 4), c.pick(*NUMBERS)) * (c.rng.random((3, 4)) < 0.5))
    if c.pick(True, False):
        return call(operator.matmul, matrix, c.unknown(c.pick((4,), (4, 2))))
    return call(operator.matmul, c.unknown(c.pick((3,), (2, 3))), matrix)


def _solve(c):
    matrix = c.matrix()
    n = matrix.draws.shape[-1]
    return call(np.linalg.solve, matrix, c.either(c.pick((n,), (n, 2), (n + 1,))))


def _spectral(a, **options):
    """The eigenvalues, and the projectors, which no arbitrary phase of a vector enters."""
    values, vectors = np.linalg.eigh(a, **options)
    return values, vectors[..., :, None, :] * np.conj(vectors)[..., None, :, :]


def _cholesky(c):
    matrix = c.matrix("f").draws
    lopsided = matrix @ matrix.mT + 0.1 * np.triu(np.ones(matrix.shape[-2:]))
    return call(np.linalg.cholesky, Unknown(lopsided), **c.some(upper=c.pick(True, False)))


def _subscript(c):
    shape = c.shape()
    return call(operator.getitem, c.unknown(shape), c.index(shape))


def _by_unknown_index(c):
    def picked(array, k, rest):
        return array[(*rest, np.astype(k, int))]

    index = Unknown(c.rng.integers(-3, 3, DRAWS) + 0.0)
    rest = c.pick((), (1,), (slice(None),), (..., None))
    return call(picked, c.unknown((3, 3, 3)), Unknown(index.draws * 1.2), rest)


def _diff(c, shape):
    edge = c.either((), NUMBERS)
    return c.some(n=c.pick(0, 1, 2), axis=c.axis(len(shape)), prepend=edge, append=True)


def _trapezoid(c, shape):
    axis = c.axis(len(shape))
    x = c.either(c.pick(shape, (shape[axis],)), "f")
    return {"axis": axis, **c.pick({"x": x}, {"dx": c.either((), "f")}, {})}


def _average(c, shape):
    axis = c.axis(len(shape))
    weights = c.rng.uniform(1, 2, (DRAWS, *c.pick(shape, (shape[axis],))))
    return {"axis": axis, **c.some(weights=Unknown(weights), keepdims=True)}


def _norm(c, shape):
    order = c.pick(None, 1, 2, 3, np.inf, -np.inf, 0)
    axis = c.axes(len(shape)) if order is None else c.axis(len(shape))
    axis = axis[:2] or None if isinstance(axis, tuple) else axis
    return {"ord": order, "axis": axis, **c.some(keepdims=True)}


def _moving(function, *arguments, least=1, most=3):
    """Further arguments are given by position, each as a function of the chance and the shape."""

    def case(c):
        shape = c.shape(least, most)
        return call(function, c.unknown(shape), *(argument(c, shape) for argument in arguments))

    return case


def _axis(c, shape):
    return c.axis(len(shape))


def _among(*options):
    return lambda c, shape: c.pick(*options)


_ARITHMETIC = "add sub mul truediv pow eq ne".split()
CASES = {
    **{name: _ufunc(name) for name in UFUNCS if "." not in name and name != "matmul"},
    **{f"a {name} b": _operator(getattr(operator, name), 2, ANY) for name in _ARITHMETIC},
    **{
        f"a {name} b": _operator(getattr(operator, name), 2, ORDERED)
        for name in "lt le gt ge".split()
    },
    **{f"a {name} b": _operator(getattr(operator, name), 2, "f") for name in ("floordiv", "mod")},
    **{
        f"a {name} b": _operator(getattr(operator, name), 2, "b") for name in ("and_", "or_", "xor")
    },
    "signs": lambda c: call(lambda a: (-a, +a, abs(a)), c.unknown(kinds=NUMBERS)),
    "~a": _operator(operator.invert, 1, "b"),
    "fixed power": lambda c: call(operator.pow, c.unknown(), c.pick(0, 1, 2, 3, 4, 7, -2.0, 0.5)),
    "builtins": lambda c: call(
        lambda a, v: (round(a, 1), round(a), divmod(a, 0.3), sum(v), len(v), v.tolist()),
        c.unknown((), "f"),
        c.unknown((3,)),
    ),
    "subscript": _subscript,
    "unknown index": _by_unknown_index,
    **{
        name: _on_array(getattr(np, name), _reducing)
        for name in "sum prod any all count_nonzero mean".split()
    },
    **{
        name: _on_array(getattr(np, name), _reducing, ORDERED)
        for name in "max amax min amin".split()
    },
    **{
        name: _on_array(getattr(np, name), lambda c, s: _reducing(c, s) | c.some(ddof=0.5))
        for name in ("var", "std")
    },
    **{name: _on_array(getattr(np, name), _one_axis) for name in ("cumsum", "cumprod", "size")},
    **{
        f"{name}.{method}": _on_array(getattr(getattr(np, name), method), _one_axis, "f", least=1)
        for name, _, method in (key.partition(".") for key in UFUNCS)
        if method in ("reduce", "accumulate")
    },
    "dtype": lambda c: call(
        c.pick(np.sum, np.cumsum, np.negative, np.ones_like),
        c.unknown(kinds=ORDERED),
        dtype=c.pick(float, complex),
    ),
    "astype": lambda c: call(
        np.astype, c.unknown(kinds=ORDERED), c.pick(float, int, bool, complex)
    ),
    "average": _on_array(np.average, _average, least=1),
    "diff": _on_array(np.diff, _diff, least=1),
    "trapezoid": _on_array(np.trapezoid, _trapezoid, least=1),
    "sort": _on_array(np.sort, _one_axis, ORDERED),
    "round": _on_array(np.round, lambda c, s: c.some(decimals=c.pick(0, 2, -1)), NUMBERS),
    "around": _on_array(np.around, kinds=NUMBERS),
    "angle": _on_array(np.angle, lambda c, s: c.some(deg=True)),
    **{
        name: _on_array(getattr(np, name))
        for name in """sinc real imag copy atleast_1d atleast_2d squeeze fliplr flipud shape ndim
            matrix_transpose ones_like zeros_like iscomplexobj isrealobj""".split()
    },
    "bincount": lambda c: call(
        np.bincount, c.rng.integers(0, 4, 6), c.unknown((6,), ORDERED), **c.some(minlength=6)
    ),
    "convolve": lambda c: call(
        np.convolve,
        c.unknown(c.shape(0, 1)),
        c.either(c.shape(0, 1)),
        c.pick("full", "same", "valid"),
    ),
    "where": lambda c: call(np.where, *c.operands(3, ANY)),
    "select": lambda c: call(
        np.select, c.operands(2, "b"), [c.either(()), c.unknown(())], **c.some(default=c.either(()))
    ),
    "clip": lambda c: call(np.clip, *c.operands(3, ORDERED)),
    "clip above": lambda c: call(lambda a, top: a.clip(max=top), c.unknown(kinds="f"), 0.5),
    "polyval": lambda c: call(np.polyval, c.either(c.shape(1, 1), NUMBERS), c.unknown()),
    "series": _series,
    "interp": _interp,
    "linspace": lambda c: call(np.linspace, *c.operands(2, NUMBERS), 4, c.pick(True, False)),
    **{name: _joining(getattr(np, name), axis=True) for name in ("stack", "concatenate")},
    **{name: _joining(getattr(np, name)) for name in "hstack vstack column_stack block".split()},
    "nested block": lambda c: call(
        np.block, [[c.unknown((2, 2)), c.either((2, 1))], [c.either((2,)), c.either(())]]
    ),
    "append": lambda c: call(np.append, c.either((2, 3)), c.unknown((2, 3)), c.pick(None, 0, -1)),
    "broadcast_arrays": lambda c: call(np.broadcast_arrays, *c.operands(2, ANY)),
    "broadcast_to": _moving(np.broadcast_to, lambda c, s: (*c.shape(0, 1), *s), least=0),
    "expand_dims": _moving(np.expand_dims, _among(0, -1, (0, -1), 2), least=0),
    "ravel": _on_array(np.ravel, lambda c, s: c.some(order=c.pick("C", "F"))),
    "reshape": _moving(np.reshape, lambda c, s: c.pick(-1, s[::-1], (s[0], -1)), _among("C", "F")),
    "transpose": _moving(np.transpose, lambda c, s: c.pick(None, c.rng.permutation(len(s)))),
    "methods": _moving(lambda a: (a.T, a.transpose(), a.reshape(1, -1), a.flatten(), a.conj() * 1)),
    **{name: _moving(getattr(np, name), _axis, _axis) for name in ("swapaxes", "moveaxis")},
    "flip": _moving(np.flip, lambda c, s: c.axes(len(s))),
    **{name: _moving(getattr(np, name), _among(1, 2), _axis) for name in ("roll", "repeat")},
    **{name: _moving(getattr(np, name), _among(0, [0, -1]), _axis) for name in ("take", "delete")},
    **{
        name: _moving(getattr(np, name), _among(1, 2, [1]), _axis)
        for name in ("split", "array_split")
    },
    "tile": _moving(np.tile, _among(2, (2, 1), (1, 1, 1, 2))),
    **{
        name: _moving(getattr(np, name), _among(0, 1, -1))
        for name in "diag diagonal tril triu trace".split()
    },
    "pad": _moving(np.pad, _among(1, (0, 2)), _among("constant", "edge", "wrap", "reflect")),
    "full_like": lambda c: call(np.full_like, c.unknown(), c.either((), ORDERED)),
    **{name: _product(getattr(np, name)) for name in "matmul dot inner vdot outer".split()},
    "a @ b": _product(operator.matmul),
    "linalg.matmul": _product(np.linalg.matmul),
    "linalg.outer": _product(np.linalg.outer),
    "linalg.diagonal": _on_array(np.linalg.diagonal, lambda c, s: c.some(offset=1)),
    "tensordot": lambda c: call(
        np.tensordot, c.unknown((2, 3, 3)), c.either((3, 3, 2)), c.pick(0, 1, 2, ([0, 1], [2, 0]))
    ),
    "cross": lambda c: call(np.cross, c.unknown((2, 3), NUMBERS), c.either((3,), NUMBERS)),
    "einsum": _einsum,
    "sparse": _sparse,
    "linalg.norm": _on_array(np.linalg.norm, _norm, least=1),
    "linalg.solve": _solve,
    **{
        f"linalg.{name}": lambda c, name=name: call(getattr(np.linalg, name), c.matrix())
        for name in ("inv", "det", "slogdet")
    },
    "linalg.matrix_power": lambda c: call(np.linalg.matrix_power, c.matrix(), c.pick(0, 1, 5, -2)),
    "linalg.cholesky": _cholesky,
    "linalg.eigh": lambda c: call(_spectral, c.matrix(), **c.some(UPLO="U")),
    "linalg.eigvalsh": lambda c: call(np.linalg.eigvalsh, c.matrix(), **c.some(UPLO="U")),
}
