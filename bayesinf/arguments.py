"""Checks of the plain arguments that many functions take: flags, choices and functions."""

import inspect
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from bayesinf.errors import SpecError


def check_flag(flag: Any, what: str) -> bool:
    if not isinstance(flag, int | np.integer | np.bool_) or flag not in (0, 1):
        raise SpecError(f"{what} is {flag!r}, but it must be True or False")
    return bool(flag)


def check_choice(choice: Any, what: str, known: Sequence[str]) -> str:
    if not isinstance(choice, str) or choice not in known:
        listed = f"{', '.join(map(repr, known[:-1]))} or {known[-1]!r}"
        raise SpecError(f"{what} is {choice!r}, but it must be {listed}")
    return choice


def check_function(function: Any, what: str, *arguments: str) -> Callable[..., Any]:
    """A user's function, which is to be called with arguments of these names."""
    if not callable(function) or isinstance(function, type) or not _takes(function, arguments):
        raise SpecError(f"{what} must be a function of ({', '.join(arguments)}), not {function!r}")
    return function


def _takes(function: Callable[..., Any], arguments: Sequence[str]) -> bool:
    try:
        inspect.signature(function, follow_wrapped=False).bind(*arguments)
    except TypeError:
        return False
    except ValueError:  # A compiled function may not say what it takes.
        pass
    return True
