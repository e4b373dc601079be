"""Mixtures to draw from, and fitting one to points by expectation-maximisation."""

from dataclasses import dataclass

import numpy as np

from bayesinf.inference.gaussian import Gaussian
from bayesinf.inference.table import Table
from bayesinf.spec.arrays import Array

# The scale of a Student-t with four degrees of freedom that suits a unit normal.
_SCALE = 0.9
# However few points they explain, the components of a mixture keep this share between them.
_DEFENSIVE_SHARE = 0.1
# A component is refitted only to this many points for each coordinate, or more.
_POINTS_PER_COORDINATE = 10
# A mixture of more components than this is given fewer rounds of fitting.
_MANY = 32


def student(probability: Array) -> Array:
    """The quantile of a Student-t with four degrees of freedom, which has a closed form."""
    root = 2 * np.sqrt(probability * (1 - probability))
    size = np.sqrt(np.maximum(np.cos(np.arccos(root) / 3) / root - 1, 0))
    return np.copysign(2 * _SCALE * size, probability - 0.5)


def log_student(z: Array) -> Array:
    """The log density of independent such variables along the last axis."""
    factors = 1 + z * z / (4 * _SCALE**2)
    return z.shape[-1] * np.log(0.375 / _SCALE) - 2.5 * np.log(factors) @ np.ones(z.shape[-1])


@dataclass(frozen=True)
class Student:
    """Independent Student-t's along the axes of a Gaussian."""

    shape: Gaussian

    def draw(self, uniform: Array) -> Array:
        return self.shape.colour(student(uniform))

    def log_density(self, u: Array) -> Array:
        return log_student(self.shape.whiten(u)) - self.shape.log_volume


@dataclass(frozen=True)
class Product:
    """Independent coordinates, each with its own table."""

    tables: tuple[Table, ...]

    def draw(self, uniform: Array) -> Array:
        points = np.empty(uniform.shape)
        for i, table in enumerate(self.tables):
            points[..., i] = table.quantile(uniform[..., i])
        return points

    def log_density(self, u: Array) -> Array:
        columns = np.ascontiguousarray(u.T)
        return sum(map(Table.log_density, self.tables, columns), np.zeros(len(u)))


type Component = Student | Product
type Mixture = list[tuple[float, Component]]


def log_mixture(mixture: Mixture, u: Array) -> Array:
    total = np.full(len(u), -np.inf)
    for share, component in mixture:
        total = np.logaddexp(total, np.log(share) + component.log_density(u))
    return total


def normalised(mixture: Mixture, total: float = 1.0) -> Mixture:
    scale = total / (sum(share for share, _ in mixture) or 1)
    return [(share * scale, component) for share, component in mixture]


def fitted(mixture: Mixture, u: Array, students: int, rng: np.random.Generator) -> Mixture:
    """The mixture fitted to some points, with its heaviest Students split until it has so many."""
    mixture = list(mixture)
    while (
        0 < len(own := [i for i, (_, c) in enumerate(mixture) if isinstance(c, Student)]) < students
    ):
        share, heaviest = mixture.pop(max(own, key=lambda i: mixture[i][0]))
        assert isinstance(heaviest, Student)
        axis = rng.standard_normal(u.shape[1])
        axis /= np.linalg.norm(axis)
        root = np.eye(len(axis)) - 0.3 * np.outer(axis, axis)
        mixture += [(share / 2, Student(heaviest.shape.moved(s * axis, root))) for s in (-0.7, 0.7)]
    for _ in range(12 if len(mixture) <= _MANY else 3):
        scores = np.array([np.log(share) + part.log_density(u) for share, part in mixture])
        belongs = np.exp(scores - scores.max(0))
        belongs = np.nan_to_num(belongs / belongs.sum(0))
        mixture = [
            (row.mean() + _DEFENSIVE_SHARE / len(mixture), _refitted(part, u, row))
            for (_, part), row in zip(mixture, belongs, strict=True)
        ]
    return normalised(mixture)


def _refitted(component: Component, u: Array, belongs: Array) -> Component:
    if isinstance(component, Product) or belongs.sum() < _POINTS_PER_COORDINATE * u.shape[1]:
        return component
    # Far points count less, as they do in the fit of a Student-t.
    far = np.square(component.shape.whiten(u)).sum(1) / (u.shape[1] + 25)
    return Student(component.shape.fitted(u, belongs / np.maximum(far, 1), floor=0.05))


def patched(mixture: Mixture, points: Array, most: int) -> Mixture:
    """With new components at the first of some points that lie apart, shaped like their nearest."""
    students = [part for _, part in mixture if isinstance(part, Student)]
    if not students or not len(points):
        return mixture
    nearest = np.argmax([part.log_density(points) for part in students], axis=0)
    added: list[Gaussian] = []
    for point, i in zip(points, nearest, strict=True):
        if len(added) < most and all(np.linalg.norm(shape.whiten(point)) > 2 for shape in added):
            added.append(Gaussian(point, 1.2 * students[i].shape.root))
    patches: Mixture = [(1.0, Student(shape)) for shape in added]
    return normalised([*mixture, *normalised(patches, _DEFENSIVE_SHARE)])
