"""Where climbers start: at isolated high points, and at the images of a mode."""

from itertools import combinations, product

import numpy as np

from bayesinf.inference.target import Priors
from bayesinf.spec.arrays import Array


def high_and_isolated(places: Array) -> list[int]:
    """The rows worth climbing from, best first, of points that are sorted from the highest down.

    A point with a better one close by is likely to be on the flank of the same peak (Preuss,
    nearest-better clustering, 2010). So the list takes turns: the highest point that is fairly far
    from any better one, and then the furthest point of the higher half.
    """
    to_better = (np.linalg.norm(places[:i] - places[i], axis=1) for i in range(1, len(places)))
    apart = np.array([np.inf, *(distances.min() for distances in to_better)])
    high = np.flatnonzero(apart >= np.median(apart))
    far = np.argsort(-apart[: max(len(places) // 2, 1)])
    return list(dict.fromkeys(i for pair in zip(high, far, strict=False) for i in pair))


def images_of(x: Array, positions: Array, priors: Priors) -> Array:
    """The points within the priors that a symmetry in these coordinates could make as high as x."""
    images = []
    # A sign may be unknown; and a peak at one end of an angle goes on at the other.
    for i, mirrored in product(positions, (-x, priors.lower + priors.upper - x)):
        images.append(np.where(np.arange(len(x)) == i, mirrored, x))
    # Two parameters with the same prior may be interchangeable, as the masses of two peaks are.
    table = np.nan_to_num(np.vstack([priors.lower, priors.upper, priors.quantiles]))
    for i, j in combinations(positions, 2):
        if np.array_equal(table[:, i], table[:, j]):
            images.append(x.copy())
            images[-1][[i, j]] = x[[j, i]]
    points = np.array(images)
    return points[priors.contains(points)]
