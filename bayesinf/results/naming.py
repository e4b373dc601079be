"""The names of the elements of an array."""

import numpy as np

from bayesinf.spec.arrays import Shape


def element_names(name: str, shape: Shape) -> list[str]:
    return [
        f"{name}[{', '.join(map(str, index))}]" if index else name for index in np.ndindex(shape)
    ]
