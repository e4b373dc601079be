"""The posterior of up to three unknowns, by the trapezoid rule on a grid that adapts to it."""

from typing import NamedTuple

import numpy as np
from scipy.interpolate import CubicSpline
from scipy.special import logsumexp

from random_specs.priors import REACH, Atoms

# By the number of continuous unknowns: the nodes on each axis while adapting, and at the end.
_NODES = {0: (1, 1), 1: (801, 8001), 2: (81, 241), 3: (33, 65)}
_WITHIN = (np.arange(200) + 0.5) / 200 - 0.5


class Axis(NamedTuple):
    """Nodes at t = centre + width * sinh(s), for equal steps of s from `low` to `high`."""

    centre: float
    width: float
    low: float
    high: float

    @classmethod
    def over(cls, centre, width, start, stop):
        ends = np.clip([start, stop], -REACH, REACH)
        return cls(centre, width, *np.arcsinh((ends - centre) / width))

    def t(self, s):
        return self.centre + self.width * np.sinh(s)

    def adapted(self, s, log_mass):
        t, mass = self.t(s), np.exp(log_mass - log_mass.max())
        low, centre, high = np.interp([0.2, 0.5, 0.8], (np.cumsum(mass) - mass / 2) / mass.sum(), t)
        # The margin is wide, so that a grid that has cut off a ridge grows again.
        first, last = s[log_mass > log_mass.max() - 30][[0, -1]]
        margin = max(2 * (s[1] - s[0]), 0.5)
        return Axis.over(centre, high - low, self.t(first - margin), self.t(last + margin))


def _tabulate(problem, axes, count):
    """The log mass at each node, and each unknown's s."""
    values, places, log_mass = {}, {}, 0.0
    for i, (name, law) in enumerate(problem.laws.items()):
        if isinstance(law, Atoms):
            y, weights = law.values, np.log(law.probabilities)
        else:
            axis = axes[name]
            s = places[name] = np.linspace(axis.low, axis.high, count)
            y, weights = law.at(axis.t(s))
            if law.has_jumps:
                # The mean over each cell, so that it does not matter where in it a jump falls.
                within = law.at(axis.t(s[:, None] + (s[1] - s[0]) * _WITHIN))[0]
                weights = weights - law.log_shape(y) + np.log(np.exp(law.log_shape(within)).mean(1))
            weights = weights + np.log(axis.width * np.cosh(s) * (s[1] - s[0])) - law.log_normaliser
        shape = [-1 if j == i else 1 for j in range(len(problem.laws))]
        values[name], log_mass = y.reshape(*shape, 1), log_mass + weights.reshape(shape)
    # In slabs, which bounds the memory.
    first, rows = next(iter(values)), len(log_mass)
    slabs = np.array_split(np.arange(rows), min(rows, 1 + log_mass.size // 100_000))
    parts = [
        log_mass[slab] + problem.log_likelihood(values | {first: values[first][slab]})
        for slab in slabs
    ]
    return np.nan_to_num(np.concatenate(parts), nan=-np.inf, neginf=-np.inf), places


def _marginal(log_mass, i):
    top = log_mass.max()
    others = tuple(j for j in range(log_mass.ndim) if j != i)
    return top + np.log(np.exp(log_mass - top).sum(others))


def _summary(problem, axes, log_mass, places):
    found = {("", "ln Z"): logsumexp(log_mass)}
    for i, (name, law) in enumerate(problem.laws.items()):
        mass = np.exp(_marginal(log_mass, i) - found["", "ln Z"])
        if isinstance(law, Atoms):
            found |= {(name, f"{k} probability"): share for k, share in enumerate(mass)}
            continue
        s, axis = places[name], axes[name]
        fine = np.linspace(s[0], s[-1], 20_001)
        running = np.maximum.accumulate(CubicSpline(s, mass).antiderivative()(fine))
        ends = law.at(axis.t(np.interp([0.5, 0.95], running / running[-1], fine)))[0]
        found[name, "median"], found[name, "limit"] = ends
        y = law.at(axis.t(s))[0]
        moment = mass * np.abs(y - ends[0])
        # A mean that still gathers weight five decades out may rightly be refused.
        if moment[np.abs(y - ends[0]) > 1e5 * (ends[1] - ends[0])].sum() < 1e-4 * moment.sum():
            found[name, "mean"] = mass @ y
    return found


def integrate(problem, effort=1):
    """Each answer and its error, which is how far the grids of every other node are off."""
    axes = {name: Axis.over(t, 0.01, -REACH, REACH) for name, t in problem.places.items()}
    coarse, fine = (2 * int(effort * (n // 2)) + 1 for n in _NODES[len(axes)])
    for _ in range(4):
        log_mass, places = _tabulate(problem, axes, coarse)
        for i, name in enumerate(problem.laws):
            if name in axes:
                axes[name] = axes[name].adapted(places[name], _marginal(log_mass, i))
    log_mass, places = _tabulate(problem, axes, fine)
    best, halves = _summary(problem, axes, log_mass, places), []
    for start in 0, 1:
        index = tuple(slice(start, None, 2) if k in axes else slice(None) for k in problem.laws)
        thinned = {name: s[start::2] for name, s in places.items()}
        halves.append(_summary(problem, axes, log_mass[index] + len(axes) * np.log(2), thinned))
    return {
        key: (value, max(abs(half.get(key, np.inf) - value) for half in halves))
        for key, value in best.items()
    }
