"""What a model or a statistic is, in a form that another process can compare with its own.

A function is its code and all that the code can reach: defaults, closures, globals, and through
them other functions, objects and modules. A pickle would not do, since it names the functions of
a module without saying what they do, and since the last digits of computed numbers differ between
processors. So floats are kept apart from the rest, and compared with a tolerance.
"""

import dis
import os
import sys
import sysconfig
from collections.abc import Mapping
from contextlib import suppress
from dataclasses import dataclass
from functools import partial
from hashlib import sha256
from importlib import import_module
from pathlib import Path
from types import CodeType, FunctionType, MappingProxyType, ModuleType
from typing import Any

import numpy as np

from bayesinf.results.fit import Fit
from bayesinf.results.marginal import Marginal
from bayesinf.spec.arrays import Array
from bayesinf.spec.component import Component
from bayesinf.spec.expressions.expression import Expression
from bayesinf.spec.expressions.functions import Function

#: Processors differ by a few units in the last place, and a sum or a solver gathers some hundreds.
_LAST_DIGITS = 1e-13
#: More floats than this would swell a checkpoint, so they are hashed, and must agree exactly.
_MOST_FLOATS = 1_000_000
#: Rounding to this many bits hides the last digits of all but about one float in 4,000.
_ROUNDED_BITS = 40
_ATOMS = type(None), bool, int, str, bytes, type(Ellipsis)
_LIBRARY_FOLDERS = {"site-packages", "dist-packages"}


@dataclass(frozen=True)
class Fingerprint:
    """A hash of everything but the floats, and the floats."""

    form: str
    floats: Array

    def matches(self, other: "Fingerprint") -> bool:
        if self.form != other.form or self.floats.shape != other.floats.shape:
            return False
        a, b = self.floats, other.floats
        # Two whole numbers, such as counts or time stamps, do not differ by rounding.
        whole = _is_whole(a) & _is_whole(b)
        close = np.isclose(a, b, rtol=_LAST_DIGITS, atol=0, equal_nan=True)
        return bool(np.where(whole, a == b, close).all())

    def rounded(self) -> str:
        """One hash, which the last digits seldom change."""
        mantissas, exponents = np.frexp(self.floats)
        floats = np.ldexp(np.round(mantissas * 2**_ROUNDED_BITS), exponents - _ROUNDED_BITS)
        floats = np.where(_is_whole(self.floats), self.floats, floats)
        return sha256(self.form.encode() + floats.tobytes()).hexdigest()


def _is_whole(values: Array) -> Array:
    """Past 2**53 every float is whole, whatever it stands for."""
    return (values == np.round(values)) & (np.abs(values) < 2**53)


def fingerprint(item: Any) -> Fingerprint:
    form, floats, seen = sha256(), [np.zeros(0)], dict[Any, tuple[int, Any]]()
    # The attributes that any code so far has named. Only these count in a module.
    walk, named = [item], set[str]()
    while walk:
        item = walk.pop()
        if type(item) in _ATOMS:
            form.update(f"{item:#x};".encode() if type(item) is int else f"{item!a};".encode())
        elif isinstance(item, float):
            form.update(b"float;")
            floats.append(np.array([item]))
        elif type(item) is _Floats:
            floats.append(item.values)
        elif (key := _identity(item, named)) in seen:
            form.update(b"again %d;" % seen[key][0])
        else:
            if key is not None:
                seen[key] = len(seen), item  # Holding the item keeps its id from being reused.
            parts = _parts(item, named)
            form.update(f"{type(item).__name__} {len(parts)};".encode())
            walk += reversed(parts)
    values = np.concatenate(floats)
    if len(values) > _MOST_FLOATS:
        form.update(values.tobytes())
        values = np.zeros(0)
    return Fingerprint(form.hexdigest(), values)


def variables_of(function: Any) -> dict[str, Any]:
    """What a function takes from its closure and its globals, by name."""
    if not isinstance(function, FunctionType):
        return {}
    code, scope = function.__code__, function.__globals__
    used = _operands(code, "LOAD_GLOBAL", "LOAD_NAME")
    found = {name: scope[name] for name in used if name in scope}
    if _is_installed(code.co_filename):
        found = _settings(found)
    else:
        for name in _operands(code, "IMPORT_NAME"):
            with suppress(ImportError, ValueError):  # It may be optional, or relative.
                found[name] = import_module(name)
    for name, cell in zip(code.co_freevars, function.__closure__ or (), strict=True):
        with suppress(ValueError):  # The variable may have no value yet.
            found[name] = cell.cell_contents
    return found


@dataclass(frozen=True)
class _Floats:
    values: Array


def _identity(item: Any, named: set[str]) -> Any:
    """What marks an item as met before, if it can be shared or hold itself."""
    if isinstance(item, Expression | Component):
        return item.digest
    if isinstance(item, ModuleType):
        return id(item), len(named)  # Code that was met since may name more of it.
    return None if isinstance(item, tuple | frozenset | np.generic | CodeType) else id(item)


def _parts(item: Any, named: set[str]) -> list[Any]:
    """The things that an item consists of."""
    if type(item) in (list, tuple):
        return list(item)
    if type(item) in (dict, MappingProxyType):
        return list(item.items())
    if isinstance(item, set | frozenset):  # The order of a set differs between processes.
        return sorted(item, key=lambda member: fingerprint(member).rounded())
    if type(item) is np.ndarray or isinstance(item, np.generic):
        return _of_array(np.asarray(item))
    if isinstance(item, Expression):
        own = getattr(item, "value", None), getattr(item, "prior", None)
        return [item.op, item.shape, item.static, item.children, *own]
    if isinstance(item, Function):
        return [item.name, item.f, item.gradient]
    if isinstance(item, Component):
        return [type(item), item.arguments]
    # Another processor gives other draws of the same posterior, so these count by their models.
    if isinstance(item, Fit):
        return [item.model]
    if isinstance(item, Marginal):
        return [item.quantity.solution.model, item.quantity.expression]
    if isinstance(item, CodeType):
        named |= {*item.co_names, *(text for text in item.co_consts if isinstance(text, str))}
        signature = item.co_argcount, item.co_kwonlyargcount
        return [item.co_code, item.co_exceptiontable, item.co_names, item.co_consts, signature]
    if isinstance(item, FunctionType):
        defaults = item.__defaults__, item.__kwdefaults__
        return [item.__code__, defaults, vars(item), variables_of(item)]
    if isinstance(item, ModuleType):
        used = {name: vars(item)[name] for name in sorted(named & vars(item).keys())}
        return [item.__name__, _settings(used) if _is_library(item.__name__) else used]
    if isinstance(item, type):
        if _is_library(item.__module__):
            return [item.__module__, item.__qualname__]
        members = {k: v for k, v in vars(item).items() if k[:2] != "__" or callable(v)}
        return [item.__name__, item.__bases__, members]
    return _of_object(item)


def _of_array(array: Array) -> list[Any]:
    if array.dtype.kind in "fc":
        values = np.array([array.real, array.imag] if array.dtype.kind == "c" else array, float)
        return [array.dtype.kind, array.shape, _Floats(values.ravel())]
    if array.dtype.kind in "iubMm":
        return [array.dtype.str, array.shape, sha256(array.tobytes()).digest()]
    return [array.shape, array.tolist()]


def _of_object(item: Any) -> list[Any]:
    """By what pickling would keep of it."""
    if isinstance(item, partial):
        return [item.func, item.args, item.keywords]
    if isinstance(item, property):
        return [item.fget]
    # SciPy's distributions hold NumPy's global generator, whose state differs in each process.
    if item is os.environ or item is np.random.random.__self__:
        return []
    is_own = not _is_library(type(item).__module__)
    try:
        # A cache or a compiler around a function has a state that says nothing of what it does.
        if not is_own and hasattr(item, "__wrapped__"):
            return [item.__wrapped__]
        recipe = item.__reduce_ex__(2)
    except Exception:  # An open file or a lock, which pickling refuses in many ways.
        return [type(item), getattr(item, "__dict__", None) if is_own else None]
    if isinstance(recipe, str):
        return [recipe]
    # After the arguments and the state come iterators over the members of a list and of a dict.
    return [type(item), *recipe[1:3], *(list(members or ()) for members in recipe[3:5])]


def _operands(code: CodeType, *operations: str) -> list[str]:
    """The names that some code gives to these instructions, in its inner functions too."""
    found = {step.argval for step in dis.get_instructions(code) if step.opname in operations}
    for constant in code.co_consts:
        if isinstance(constant, CodeType):
            found.update(_operands(constant, *operations))
    return sorted(found)


def _settings(variables: Mapping[str, Any]) -> dict[str, Any]:
    """The plain values among a library's variables. The rest is its machinery."""
    plain = bool | int | float | str | np.number | np.ndarray
    return {k: v for k, v in variables.items() if isinstance(v, plain) and k[0] != "_"}


def _is_installed(file: str) -> bool:
    path = Path(file)
    folders = sysconfig.get_path("stdlib"), Path(__file__).parents[1]
    return (
        file.startswith("<frozen")
        or not _LIBRARY_FOLDERS.isdisjoint(path.parts)
        or any(path.is_relative_to(folder) for folder in folders)
    )


def _is_library(module: str | None) -> bool:
    """Whether a module is installed, and not a part of the user's analysis."""
    top = str(module).partition(".")[0]
    if top == "__main__":
        return False
    file = getattr(sys.modules.get(top), "__file__", None)
    return _is_installed(file) if file else top in sys.builtin_module_names
