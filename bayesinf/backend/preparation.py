"""What a density computes from its numbers alone. NumPy does that once, and not at each point."""

from dataclasses import dataclass
from pkgutil import resolve_name
from typing import Any, NamedTuple

import numpy as np

from bayesinf.compiler.blueprint import Blueprint
from bayesinf.spec.arrays import Array


class Recipe(NamedTuple):
    """One call. Each argument is an array, or the place of an earlier value."""

    function: str
    keywords: dict[str, Any]
    arguments: list[Any]
    dtype: str


@dataclass(frozen=True)
class Preparation:
    """The calls, and then the place and the type of each value that the density takes in.

    The first values are the numbers of a blueprint, and the positions of its free variables.
    """

    recipes: list[Recipe]
    inputs: list[tuple[int, str]]

    def __call__(self, blueprint: Blueprint) -> list[Array]:
        values = [*blueprint.numbers, *(variable.positions for variable in blueprint.free)]
        with np.errstate(all="ignore"):
            for function, keywords, arguments, dtype in self.recipes:
                arrays = [values[part] if isinstance(part, int) else part for part in arguments]
                if dtype == "float64":  # PyTensor holds a constant in the smallest type that fits.
                    arrays = [np.asarray(array, float) for array in arrays]
                values.append(np.asarray(resolve_name(function)(*arrays, **keywords), dtype))
        return [np.asarray(values[place], dtype, order="C") for place, dtype in self.inputs]
