"""Names: as users give them, and of the elements of an array."""

from typing import Any

import numpy as np

from bayesinf.spec.arrays import Shape


def as_list(given: Any) -> list[Any]:
    """One name or expression, or several."""
    return list(given) if isinstance(given, list | tuple) else [given]


def element_names(name: str, shape: Shape) -> list[str]:
    return [
        f"{name}[{', '.join(map(str, index))}]" if index else name for index in np.ndindex(shape)
    ]
