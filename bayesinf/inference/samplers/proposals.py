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
# The rounds of fitting, and the components past which a mixture gets half as many.
_ROUNDS, _MANY = 12, 32
# A mixture is evaluated at so many points at a time, which stay in the processor's cache.
_AT_A_TIME = 8192
# A probability is kept this far from 0 and 1, where a quantile is infinite.
_ROUNDING = 1e-15


def student(probability: Array) -> Array:
    """The quantile of a Student-t with four degrees of freedom, which has a closed form."""
    root = 2 * np.sqrt(probability * (1 - probability))
    size = np.sqrt(np.maximum(np.cos(np.arccos(root) / 3) / root - 1, 0))
    return np.copysign(2 * _SCALE * size, probability - 0.5)


def log_student(z: Array) -> Array:
    """The log density of independent such variables along the last axis."""
    factors = 1 + z * z / (4 * _SCALE**2)
    logs = np.log(factors.prod(-1))
    if (overflows := np.isinf(logs)).any():
        logs = np.where(overflows, np.log(factors).sum(-1), logs)
    return z.shape[-1] * np.log(0.375 / _SCALE) - 2.5 * logs


@dataclass(frozen=True)
class Student:
    """Independent Student-t's along the axes of a Gaussian."""

    shape: Gaussian

    def draw(self, uniform: Array) -> Array:
        return self.shape.colour(student(uniform))

    def log_density(self, u: Array) -> Array:
        step, inverse = (u - self.shape.mean).T, self.shape.inverse
        z = inverse[:, None] * step if self.shape.is_diagonal else inverse @ step
        return log_student(z.T) - self.shape.log_volume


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


@dataclass(frozen=True)
class Blocks:
    """Independent groups of coordinates, each with its own mixture, whose shares add up to 1."""

    groups: tuple[Array, ...]
    mixtures: "tuple[Mixture, ...]"

    def draw(self, uniform: Array) -> Array:
        points = np.empty(uniform.shape)
        for group, mixture in zip(self.groups, self.mixtures, strict=True):
            points[..., group] = _drawn(mixture, uniform[..., group])
        return points

    def log_density(self, u: Array) -> Array:
        own = (u[:, group] for group in self.groups)
        return sum(map(log_mixture, self.mixtures, own), np.zeros(len(u)))


type Component = Student | Product | Blocks
type Mixture = list[tuple[float, Component]]


def _drawn(mixture: Mixture, uniform: Array) -> Array:
    """The first column picks the component, and is then stretched to be uniform within it."""
    shares = np.array([share for share, _ in mixture])
    starts = np.cumsum(shares) - shares
    chosen, points = np.searchsorted(starts, uniform[..., 0], "right") - 1, np.empty(uniform.shape)
    for i, (share, part) in enumerate(mixture):
        own = uniform[chosen == i]
        own[:, 0] = np.clip((own[:, 0] - starts[i]) / share, _ROUNDING, 1 - _ROUNDING)
        points[chosen == i] = part.draw(own)
    return points


def _log_terms(mixture: Mixture, u: Array) -> Array:
    """A row for each component: its share times its density at each point."""
    u = np.asfortranarray(u)  # NumPy is slow along a short axis, and there are few coordinates.
    return np.array([np.log(share) + part.log_density(u) for share, part in mixture])


def log_mixture(mixture: Mixture, u: Array) -> Array:
    totals = []
    for some in np.array_split(u, 1 + len(u) // _AT_A_TIME):
        terms = _log_terms(mixture, some)
        top = np.fmax(terms.max(0), np.finfo(float).min)
        totals.append(top + np.log(np.exp(terms - top).sum(0)))
    return np.concatenate(totals)


def normalised(mixture: Mixture, total: float = 1.0) -> Mixture:
    scale = total / (sum(share for share, _ in mixture) or 1)
    return [(share * scale, component) for share, component in mixture]


def fitted(mixture: Mixture, u: Array, students: int, rng: np.random.Generator) -> Mixture:
    """The mixture fitted to some points, with the bulk of it split among so many Students."""
    mixture = _split(normalised(mixture), students, rng)
    u, copies = np.unique(u, axis=0, return_counts=True)
    for _ in range(_ROUNDS if len(mixture) <= _MANY else _ROUNDS // 2):
        mixture = _stepped(mixture, u, copies)
    return mixture


def _stepped(mixture: Mixture, u: Array, copies: Array) -> Mixture:
    """One round of expectation-maximisation, on points that each count so many times."""
    scores = _log_terms(mixture, u)
    belongs = np.exp(scores - scores.max(0))
    belongs = np.nan_to_num(belongs / belongs.sum(0)) * copies
    shares = belongs.sum(1) / max(copies.sum(), 1) + _DEFENSIVE_SHARE / len(mixture)
    parts = [_refitted(part, u, row) for (_, part), row in zip(mixture, belongs, strict=True)]
    return normalised(list(zip(shares.tolist(), parts, strict=True)))


def _split(mixture: Mixture, students: int, rng: np.random.Generator) -> Mixture:
    """With its heaviest Students halved. The many light ones of a search cannot follow a bend."""
    own = [(share, part) for share, part in mixture if isinstance(part, Student)]
    while own and (len(own) < students or max(share for share, _ in own) * students > 2):
        share, heaviest = own.pop(int(np.argmax([share for share, _ in own])))
        axis = rng.standard_normal(len(heaviest.shape.mean))
        axis /= np.linalg.norm(axis)
        root = np.eye(len(axis)) - 0.3 * np.outer(axis, axis)
        own += [(share / 2, Student(heaviest.shape.moved(s * axis, root))) for s in (-0.7, 0.7)]
    others: Mixture = [(share, part) for share, part in mixture if isinstance(part, Product)]
    for share, part in mixture:
        if isinstance(part, Blocks):
            each = tuple(_split(block, students // 2, rng) for block in part.mixtures)
            others.append((share, Blocks(part.groups, each)))
    return [*own, *others]


def _refitted(component: Component, u: Array, belongs: Array) -> Component:
    if isinstance(component, Blocks):
        pairs = zip(component.groups, component.mixtures, strict=True)
        return Blocks(component.groups, tuple(_stepped(m, u[:, g], belongs) for g, m in pairs))
    # Many copies of a few heavy points would shrink a component onto them.
    effective = belongs.sum() ** 2 / max(belongs @ belongs, belongs.sum(), 1)
    if isinstance(component, Product) or effective < _POINTS_PER_COORDINATE * u.shape[1]:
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
