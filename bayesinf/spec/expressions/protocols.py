"""How Python's operators and NumPy's functions reach a quantity that has no value yet.

As NumPy recommends for its two protocols (NEP 13 and NEP 18), the class only looks a call up by
name. `tracing` fills the tables.
"""

import sys
from collections.abc import Callable, Iterator
from functools import cache
from inspect import signature
from math import prod
from typing import Any, NoReturn

import numpy as np

from bayesinf.errors import SpecError
from bayesinf.spec.arrays import Array, Shape

#: The ufuncs of NumPy and scipy.special, and their methods such as "add.reduce".
UFUNCS: dict[str, Callable[..., Any]] = {}
#: NumPy's other functions, by their path below `numpy`, such as "linalg.solve".
FUNCTIONS: dict[str, Callable[..., Any]] = {}

_signature = cache(signature)
#: Every refusal to trace something ends with this.
OUTSIDE = "Code that cannot be traced can be called as it is, with bi.external(f, *parameters)"
_ADVICE = f"the manual lists what can be traced under 'Expressions'. {OUTSIDE}"


class SingleNumberError(SpecError, TypeError):
    """Libraries find out whether something is a sequence by catching a TypeError."""


def untraceable(name: str, operand: str = "an expression") -> SpecError:
    return SpecError(f"{name} cannot be applied to {operand}; {_ADVICE}")


def refusal(reason: str) -> SpecError:
    return SpecError(f"{reason}. {OUTSIDE}")


def _opts_out(value: Any) -> bool:
    # A distribution opts out in NumPy's way, since yield * shape is a spectrum.
    return getattr(type(value), "__array_ufunc__", True) is None


def _operator(name: str, reflected: bool = False) -> Callable[[Any, Any], Any]:
    def method(self: Any, other: Any) -> Any:
        if other is None or isinstance(other, str) or _opts_out(other):
            return NotImplemented
        if isinstance(other, np.matrix) and name != "matmul":
            raise SpecError(
                "an np.matrix, such as .todense() gives, takes * for a matrix product, and an "
                "expression does not. Give np.asarray(matrix), and write @ for a matrix product"
            )
        return UFUNCS[name](*((other, self) if reflected else (self, other)))

    return method


def _method(name: str) -> Callable[..., Any]:
    return lambda self, *args, **kwargs: getattr(np, name)(self, *args, **kwargs)


def _call(name: str, implementation: Callable[..., Any], args: Any, kwargs: dict[str, Any]) -> Any:
    """Trace one call. A keyword that is not honoured is refused, and so is a bad argument."""
    kwargs = dict(kwargs)
    if kwargs.pop("out", None) is not None:
        raise refusal(
            "an expression cannot be written into a NumPy array; write y = y + ... for y += ..., "
            "and y = np.where(condition, ..., y) for out=y with where=condition"
        )
    if kwargs.get("where") is True:
        del kwargs["where"]
    if "where" in kwargs:
        raise refusal(f"{name} cannot be traced with where=; select with np.where instead")
    if (dtype := kwargs.get("dtype")) is None:
        kwargs.pop("dtype", None)
    elif "dtype" not in _signature(implementation).parameters:
        if kwargs.pop("dtype") not in (float, complex, np.float64, np.complex128):
            raise refusal(f"{name} cannot be traced with a dtype other than float or complex")
        args = [value.astype(dtype) if isinstance(value, Traced) else value for value in args]
        return _call(name, implementation, args, kwargs).astype(dtype)
    try:
        return implementation(*args, **kwargs)
    except SpecError:
        raise
    except (TypeError, ValueError, IndexError) as error:
        # Python's own text starts with the name of our function, which the user never wrote.
        cause = str(error).split("() ", 1)[-1]
        raise SpecError(
            f"{name} cannot be traced with these arguments: {cause}; {_ADVICE}"
        ) from None


def _trace_ufunc(node: Any, ufunc: Any, method: str, *inputs: Any, **options: Any) -> Any:
    if any(_opts_out(value) for value in inputs):
        return NotImplemented
    name = ufunc.__name__ if method == "__call__" else f"{ufunc.__name__}.{method}"
    # A user's own ufunc may bear any name.
    homes = np, sys.modules.get("scipy.special")
    if name not in UFUNCS or all(getattr(h, ufunc.__name__, None) is not ufunc for h in homes):
        raise untraceable(name)
    return _call(name, UFUNCS[name], inputs, options)


class _TracedUfunc:
    """`__array_ufunc__`, which NumPy looks up on the class.

    Masked arrays look on the instance, and leave `masked * expression` to us only if it is None.
    """

    def __get__(self, instance: Any, owner: Any) -> Any:
        return _trace_ufunc if instance is None else None


def _boxed(quantity: Any) -> Array:
    box = np.empty((), object)
    box[()] = quantity
    return box


def _entries(quantity: Any) -> Array:
    if not quantity.shape:
        return _boxed(quantity)
    entries = np.empty(quantity.shape, object)
    for index in np.ndindex(quantity.shape):
        entries[index] = quantity[index]
    return entries


class Traced:
    """The interface of a NumPy array, for a real or a complex expression."""

    __slots__ = ()
    __array_priority__ = 1000
    __pandas_priority__ = 5000
    __array_ufunc__ = _TracedUfunc()

    shape: Shape

    def __array_function__(self, function: Any, types: Any, args: Any, kwargs: Any) -> Any:
        name = f"{function.__module__}.{function.__name__}".removeprefix("numpy.")
        if name not in FUNCTIONS:
            raise untraceable(f"np.{name}")
        return _call(f"np.{name}", FUNCTIONS[name], args, kwargs)

    def __array__(self, dtype: Any = None, copy: Any = None) -> Array:
        # Sparse matrices and polynomial series follow neither protocol, but work on arrays of
        # objects. Most other code would fail on those in its own words, so it gets none.
        caller = sys._getframe(1)
        module, function = caller.f_globals.get("__name__", ""), caller.f_code.co_name
        if dtype is None or dtype == np.object_:
            if module.startswith("scipy.sparse.") and function == "_matmul_dispatch":
                return _boxed(self)
            if module.startswith("numpy.polynomial.") and not function.endswith(("fit", "roots")):
                return _boxed(self) if function == "mapdomain" else _entries(self)
        raise SpecError(
            f"{self} has no value yet, so it cannot become a NumPy array. Leave out np.asarray, "
            "join expressions with np.stack or np.block, index with bi.take(array, index), "
            "put a histogram on the right of an operator, and write np.dot(table, vector) for a "
            "pandas table @ vector; " + _ADVICE
        )

    def __bool__(self) -> bool:
        raise refusal(
            f"{self} has no value yet, so Python's `if`, `and`, `or`, `max` and `min` cannot "
            "test it; use np.where, &, |, np.maximum or np.minimum"
        )

    def __float__(self) -> float:
        raise refusal(
            f"{self} has no value yet, so it cannot become a Python number. Use NumPy's functions "
            "(np.exp) for those of math and cmath, np.trunc for int, and a + 1j * b for complex"
        )

    def __int__(self) -> int:
        return int(float(self))

    def __index__(self) -> int:
        raise SingleNumberError(
            f"{self} has no value yet, so it cannot be a length, the end of a slice or an index "
            f"of a list. Use bi.take(array, index), or select with np.where. {OUTSIDE}"
        )

    def __setitem__(self, index: Any, value: Any) -> NoReturn:
        raise refusal("an expression cannot be assigned into; use np.where or np.concatenate")

    def sort(self, *args: Any, **kwargs: Any) -> NoReturn:
        raise refusal("an expression cannot be sorted in place; write x = np.sort(x)")

    def __len__(self) -> int:
        if not self.shape:
            raise SingleNumberError(f"{self} is a single number, so it has no length")
        return self.shape[0]

    def __iter__(self) -> Iterator[Any]:
        return (self[i] for i in range(len(self)))

    def __getitem__(self, index: Any) -> Any:
        return FUNCTIONS["ndarray.__getitem__"](self, index)

    @property
    def ndim(self) -> int:
        return len(self.shape)

    @property
    def size(self) -> int:
        return prod(self.shape)

    @property
    def T(self) -> Any:
        return np.transpose(self)

    @property
    def mT(self) -> Any:
        return np.matrix_transpose(self)

    def astype(self, dtype: Any, *, copy: bool = True) -> Any:
        return np.astype(self, dtype)

    def reshape(self, *shape: Any, **options: Any) -> Any:
        return np.reshape(self, shape[0] if len(shape) == 1 else shape, **options)

    def transpose(self, *axes: Any) -> Any:
        return np.transpose(self, axes[0] if len(axes) == 1 else axes or None)

    def clip(self, min: Any = None, max: Any = None, **options: Any) -> Any:
        return np.clip(self, min, max, **options)

    def tolist(self) -> Any:
        return [entry.tolist() for entry in self] if self.shape else self

    def item(self) -> Any:
        return self.reshape(())

    def __round__(self, ndigits: int | None = None) -> Any:
        return np.round(self, ndigits or 0)

    def __format__(self, form: str) -> str:
        return format(float(self), form) if form[-1:] in set("eEfFgG%") else format(str(self), form)

    __add__, __radd__ = _operator("add"), _operator("add", True)
    __sub__, __rsub__ = _operator("subtract"), _operator("subtract", True)
    __mul__, __rmul__ = _operator("multiply"), _operator("multiply", True)
    __truediv__, __rtruediv__ = _operator("divide"), _operator("divide", True)
    __floordiv__, __rfloordiv__ = _operator("floor_divide"), _operator("floor_divide", True)
    __mod__, __rmod__ = _operator("remainder"), _operator("remainder", True)
    __divmod__, __rdivmod__ = _operator("divmod"), _operator("divmod", True)
    __pow__, __rpow__ = _operator("power"), _operator("power", True)
    __matmul__, __rmatmul__ = _operator("matmul"), _operator("matmul", True)
    __and__, __rand__ = _operator("bitwise_and"), _operator("bitwise_and", True)
    __or__, __ror__ = _operator("bitwise_or"), _operator("bitwise_or", True)
    __xor__, __rxor__ = _operator("bitwise_xor"), _operator("bitwise_xor", True)
    __lt__, __le__ = _operator("less"), _operator("less_equal")
    __gt__, __ge__ = _operator("greater"), _operator("greater_equal")
    __eq__, __ne__ = _operator("equal"), _operator("not_equal")
    __neg__, __pos__ = _method("negative"), _method("positive")
    __abs__, __invert__ = _method("absolute"), _method("invert")
    __floor__, __ceil__, __trunc__ = _method("floor"), _method("ceil"), _method("trunc")

    sum, mean, prod, dot = _method("sum"), _method("mean"), _method("prod"), _method("dot")
    max, min, any, all = _method("max"), _method("min"), _method("any"), _method("all")
    cumsum = _method("cumsum")
    ravel = flatten = _method("ravel")
    conj = conjugate = _method("conjugate")


# The other methods of an array, some only to be refused in our words. Then the names by which
# NumPy's ufuncs reach the entries of an array of objects, such as a polynomial series returns.
for _name in (
    "argmax argmin argsort copy cumprod diagonal nonzero repeat round searchsorted squeeze "
    "std swapaxes take trace var "
    "arccos arccosh arcsin arcsinh arctan arctanh cbrt cos cosh exp exp2 expm1 log log10 log1p "
    "log2 sin sinh sqrt tan tanh"
).split():
    setattr(Traced, _name, _method(_name))
