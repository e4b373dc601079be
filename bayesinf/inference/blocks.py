"""A proposal for parts of a model that hardly know of each other, such as two signals.

Their peaks, plateaus and ridges occur in every combination, which no list of components can cover.
A product of one small mixture for each part covers them all. If the parts are less independent than
they seem, that costs points and changes no answer.
"""

import numpy as np

from bayesinf.inference.samplers.proposals import (
    Blocks,
    Mixture,
    Product,
    Student,
    normalised,
)
from bayesinf.inference.search.landscape import Landscape
from bayesinf.spec.arrays import Array

# Two coordinates belong together if their correlation, averaged over the peaks, is this large.
_TIED = 0.2
# Two Students count as one if their centres are within so many sigmas, and their ln volumes too.
_ALIKE = 0.5
# Each block keeps so many of its heaviest Students.
_MOST_STUDENTS = 48


def factorised(landscape: Landscape, held: Array, mixture: Mixture) -> Blocks | None:
    """The product of a mixture's marginals, if two or more blocks have hard coordinates."""
    groups, hard = _groups(landscape, held), landscape.hard
    if sum(np.isin(held[group], hard).any() for group in groups) < 2:
        return None
    return Blocks(groups, tuple(_marginal(mixture, group) for group in groups))


def _groups(landscape: Landscape, held: Array) -> tuple[Array, ...]:
    """The places in `held` of each block."""
    peaks, weighty = landscape.peaks, slice(landscape.weighty)
    rows = peaks.summit.basis[weighty][:, held]
    rows = np.nan_to_num(rows / np.linalg.norm(rows, axis=2, keepdims=True))
    shares = np.exp(peaks.log_mass[weighty] - peaks.log_mass[0])
    tied = np.average(np.abs(rows @ rows.mT), axis=0, weights=shares) > _TIED
    joined = np.linalg.matrix_power(tied | np.eye(len(held), dtype=bool), len(held))
    return tuple(np.flatnonzero(row) for row in np.unique(joined, axis=0))


def _marginal(mixture: Mixture, group: Array) -> Mixture:
    """The mixture in some coordinates alone, where many of its components coincide."""
    products: dict[Product, float] = {}
    students: list[Student] = []
    shares: list[float] = []
    for share, part in sorted(mixture, key=lambda pair: -pair[0]):
        if isinstance(part, Product):
            own = Product(tuple(part.tables[i] for i in group))
            products[own] = products.get(own, 0) + share
        elif isinstance(part, Student):
            student = Student(part.shape.marginal(group))
            twin = next((i for i, other in enumerate(students) if _alike(student, other)), None)
            if twin is not None:
                shares[twin] += share
            elif len(students) < _MOST_STUDENTS:
                students.append(student)
                shares.append(share)
    tabulated = [(share, part) for part, share in products.items()]
    return normalised([*zip(shares, students, strict=True), *tabulated])


def _alike(one: Student, other: Student) -> bool:
    is_as_wide = abs(one.shape.log_volume - other.shape.log_volume) < _ALIKE
    return bool(is_as_wide and np.linalg.norm(other.shape.whiten(one.shape.mean)) < _ALIKE)
