"""A user's Python function that is called, and not traced."""

import os
from collections.abc import Callable, Sequence
from hashlib import sha256
from typing import Any
from weakref import WeakValueDictionary

import numpy as np

from bayesinf.errors import BayesinfError, SpecError
from bayesinf.spec.arrays import Array, Shape, as_array

# With this, the functions of two processes differ even if their addresses are the same.
_PROCESS = os.urandom(8).hex()
# A user's gradient passes if central differences, at any of these relative steps, agree to 1 %.
_CHECK_STEPS, _AGREEMENT = (1e-4, 1e-2, 1e-6, 1e-8, 1e-10), 0.01
# The relative step of the differences that stand in for a gradient.
_DIFFERENCE_STEP = 1e-6


class MissingFunction(BayesinfError):
    """A fit was loaded without an outside function that is now needed."""


class Function:
    """One for each pair of a function and its gradient. Each use calls it afresh.

    Attributes:
        name: What errors and saved fits call it.
        f: The function, or None in a fit that was loaded without it.
        gradient: Gives its Jacobians, if the user has that.
        token: Tells it from every other function of that name, in any process.
        calls: How often it has been called in this process.
        table: Values by their arguments. They are noted while a fit is saved, and stand in for a
            function that is missing.
    """

    def __init__(self, name: str, f: Any, gradient: Any, token: str) -> None:
        self.name, self.f, self.gradient, self.token, self.calls = name, f, gradient, token, 0
        self.table: dict[bytes, Array] | None = None

    def __repr__(self) -> str:
        return f"{self.name!r} {self.token}"

    def __reduce__(self) -> tuple[Any, ...]:
        return function_of, (self.name, self.f, self.gradient, self.token), {"table": self.table}

    def _call(self, f: Callable[..., Any], arguments: Sequence[Array]) -> Any:
        if self.f is None:
            raise MissingFunction(
                f"this needs the outside function {self.name!r}, and a saved fit holds only its "
                f"name; load it with bi.load(path, functions={{{self.name!r}: ...}})"
            )
        self.calls += 1
        try:
            # It gets copies, so it may change them or keep them.
            return f(*(np.array(a, float) if a.ndim else float(a) for a in arguments))
        except Exception as error:
            with np.printoptions(threshold=12, precision=10):
                shown = ", ".join(map(str, arguments))
            error.add_note(
                f"The outside function {self.name!r} was called with ({shown}). "
                "Where the theory has no answer, return np.nan, which is zero likelihood."
            )
            raise

    def __call__(self, arguments: Sequence[Array], shape: Shape) -> Array:
        if (table := self.table) is None:
            return self._value(arguments, shape)
        key = sha256(b"".join(argument.tobytes() for argument in arguments)).digest()
        if key not in table:
            table[key] = self._value(arguments, shape)
        return table[key].reshape(shape)

    def _value(self, arguments: Sequence[Array], shape: Shape) -> Array:
        if not all(np.isfinite(argument).all() for argument in arguments):
            return np.full(shape, np.nan)
        value = _numbers(self._call(self.f, arguments), f"the outside function {self.name!r}")
        if value.shape == shape:
            return value
        if value.size == 1 and (np.prod(shape) == 1 or not np.isfinite(value).any()):
            return np.full(shape, value.item())
        raise SpecError(
            f"the outside function {self.name!r} returned the shape {value.shape}, where {shape} "
            f"was expected. Give bi.external(..., shape={value.shape}); or, if its solver has "
            "failed, return np.nan"
        )

    def jacobians(self, arguments: Sequence[Array], shape: Shape, wanted: Sequence[int]) -> Any:
        """For each wanted argument, a matrix from its flattened changes to those of the value."""
        if self.gradient is None:
            return [self._differenced(arguments, shape, i) for i in wanted]
        what = f"the gradient of the outside function {self.name!r}"
        given = self._call(self.gradient, arguments)
        if len(arguments) == 1 and not (isinstance(given, list | tuple) and len(given) == 1):
            given = [given]
        if not np.iterable(given) or len(given := list(given)) != len(arguments):
            raise SpecError(
                f"{what} must return one Jacobian for each of the {len(arguments)} arguments, "
                "with None for any that is fixed"
            )
        found = [_numbers(given[i], what) for i in wanted]
        for i, jacobian in zip(wanted, found, strict=True):
            expected = (*shape, *arguments[i].shape)
            if np.squeeze(jacobian).shape != tuple(n for n in expected if n != 1):
                raise SpecError(
                    f"{what} has the shape {jacobian.shape} for argument {i + 1}, but it must "
                    f"have that of the value and then that of the argument, {expected}"
                )
        return [j.reshape(-1, arguments[i].size) for i, j in zip(wanted, found, strict=True)]

    def _change(self, arguments: Sequence[Array], shape: Shape, i: int, step: Array) -> Array:
        """Half the change of the value from one step behind to one step ahead."""
        ahead, behind = (
            self([*arguments[:i], arguments[i] + s, *arguments[i + 1 :]], shape)
            for s in (step, -step)
        )
        return np.ravel(ahead - behind) / 2

    def _differenced(self, arguments: Sequence[Array], shape: Shape, i: int) -> Array:
        sizes, own = _DIFFERENCE_STEP * _sizes(arguments[i]).ravel(), arguments[i].shape
        steps = (row.reshape(own) for row in np.diag(sizes))
        return np.transpose([self._change(arguments, shape, i, step) for step in steps]) / sizes

    def check_gradient(self, arguments: Sequence[Array], shape: Shape, wanted: Any) -> None:
        """Compare it with differences along one direction in each wanted argument."""
        value = self(arguments, shape)
        for i, jacobian in zip(wanted, self.jacobians(arguments, shape, wanted), strict=True):
            mixed = np.random.default_rng(0).uniform(0.5, 1, arguments[i].shape)
            direction, misses = mixed * _sizes(arguments[i]), []
            for step in _CHECK_STEPS:
                true = self._change(arguments, shape, i, step * direction)
                given = step * jacobian @ direction.ravel()
                size = np.linalg.norm(true) + np.linalg.norm(given)
                # A change that is lost in rounding shows nothing.
                if np.isfinite(true).all() and not size <= 1e-11 * np.linalg.norm(value):
                    misses.append(np.nan_to_num(2 * np.linalg.norm(true - given) / size, nan=2))
                    if misses[-1] < _AGREEMENT:
                        break
            if misses and min(misses) >= _AGREEMENT:
                raise SpecError(
                    f"the gradient of the outside function {self.name!r} is wrong in argument "
                    f"{i + 1}: it is {100 * min(misses):.0f} % off the differences of the "
                    "function. Correct it, or leave out gradient="
                )


def _sizes(argument: Array) -> Array:
    return np.where(argument == 0, np.abs(argument).max() or 1, np.abs(argument))


def _numbers(value: Any, what: str) -> Array:
    if isinstance(value, float) or (type(value) is np.ndarray and value.dtype == float):
        return np.array(value)
    if value is None:
        raise SpecError(f"{what} returned None; it must return a number or an array")
    if hasattr(value, "digest"):
        raise SpecError(f"{what} uses a parameter; give that to bi.external as an argument")
    if isinstance(value, complex) or getattr(getattr(value, "dtype", None), "kind", "") == "c":
        raise SpecError(f"{what} returned complex numbers; return np.stack([z.real, z.imag])")
    return np.array(as_array(value, f"the value of {what}"), float)


_made: WeakValueDictionary[tuple[str, str], Function] = WeakValueDictionary()


def function_of(name: str, f: Any = None, gradient: Any = None, token: str = "") -> Function:
    if f is not None and not token:
        # A method is a new object each time that it is looked up.
        parts = [getattr(g, key, g) for g in (f, gradient) for key in ("__self__", "__func__")]
        own = parts if hasattr(f, "__func__") else [f, *parts[2:]]
        token = f"{_PROCESS}{[id(part) for part in own]}"
    return _made.setdefault((name, token), Function(name, f, gradient, token))


def value_shape(lengths: Shape, cores: Sequence[Shape]) -> Shape:
    """A length of -1 - i stands for that of argument i."""
    return tuple(n if n >= 0 else cores[-1 - n][0] for n in lengths)


def cores_of(shapes: Sequence[Shape], ranks: Sequence[int]) -> list[Shape]:
    """The trailing axes of each argument, which one call gets. Any others are looped over."""
    return [tuple(shape[len(shape) - rank :]) for shape, rank in zip(shapes, ranks, strict=True)]


def each_call(arrays: Sequence[Array], ranks: Sequence[int]) -> tuple[Shape, list[list[Array]]]:
    """The leading axes of some arrays, and the arguments at each of their places."""
    loops = np.broadcast_shapes(
        *(a.shape[: a.ndim - n] for a, n in zip(arrays, ranks, strict=True))
    )
    cores = cores_of([array.shape for array in arrays], ranks)
    whole = [np.broadcast_to(a, (*loops, *core)) for a, core in zip(arrays, cores, strict=True)]
    return loops, [[array[(*index, ...)] for array in whole] for index in np.ndindex(loops)]


def shape(*arguments: Any) -> Shape:
    """The operation's trailing axes. Its static arguments are the function, ranks and lengths."""
    *shapes, _, ranks, lengths = arguments
    return value_shape(lengths, cores_of(shapes, ranks))


def called(*arguments: Any) -> Array:
    """The operation's NumPy form."""
    *arrays, function, ranks, _ = arguments
    own = shape(*(array.shape for array in arrays), *arguments[-3:])
    loops, calls = each_call(arrays, ranks)
    return np.array([function(each, own) for each in calls]).reshape((*loops, *own))
