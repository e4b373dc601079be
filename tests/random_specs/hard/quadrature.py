"""Adaptive Gauss-Legendre quadrature over the hard parameters, on a product of cells.

Every integral is done at two orders, and the difference of an answer is taken as its error.
"""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np
from numpy.polynomial import legendre
from scipy import stats

import bayesinf as bi
from random_specs.hard.marginals import Piecewise, Table

ROUGH, FINE = 6, 8
# A cell is halved if the log density varies by more than this across it...
_MOST_VARIATION = 4
# ...unless it lies this far below the heaviest, which is far beyond five sigma.
_DEPTH = 24
# It is also halved if the last Legendre terms of the marginal hold this share of all the mass.
_MOST_RIPPLE = 1e-3
# And if it is this much wider than a neighbour, since a wall may hide beyond its last node.
_MOST_IMBALANCE = 5
# And if it ends at a bound or at a fall to this depth, until it is this share of the range.
_ABYSS, _FINEST = 60, 1e-3
_MOST_ROUNDS = 60


class Axis(NamedTuple):
    """A hard parameter. Its first cells must be fine enough to show every peak."""

    name: str
    prior: object
    log_prior: Callable
    edges: np.ndarray | None = None
    values: np.ndarray | None = None

    @property
    def parameter(self):
        return bi.Parameter(self.name, self.prior)

    def rule(self, order):
        """The nodes, and their weights."""
        if self.edges is None:
            return self.values, np.ones(len(self.values))
        points, weights = legendre.leggauss(order)
        half = np.diff(self.edges)[:, None] / 2
        return (self.edges[:-1, None] + half * (points + 1)).ravel(), (half * weights).ravel()


def uniform(name, edges):
    lower, upper = edges[0], edges[-1]
    return Axis(name, bi.Uniform(lower, upper), lambda x: 0 * x - np.log(upper - lower), edges)


def log_uniform(name, edges):
    lower, upper = edges[0], edges[-1]
    span = np.log(upper / lower)
    return Axis(name, bi.LogUniform(lower, upper), lambda x: -np.log(x * span), edges)


def normal(name, mean, sigma):
    edges = mean + sigma * np.linspace(-9, 9, 25)
    return Axis(name, bi.Normal(mean, sigma), lambda x: stats.norm.logpdf(x, mean, sigma), edges)


def discrete(name, weights):
    """One of 0, 1, 2 and so on, with probabilities in proportion to the weights."""
    values, shares = np.arange(len(weights)), np.asarray(weights) / np.sum(weights)
    prior = bi.Discrete(values.tolist(), shares)
    return Axis(name, prior, lambda k: np.log(shares[np.asarray(k, int)]), values=values)


class Solution(NamedTuple):
    log_evidence: float
    marginals: dict


class Integral(NamedTuple):
    """A factor of the posterior.

    `likelihood(*values)` takes arrays that broadcast. It gives the log likelihood with the easy
    parameters integrated out, and a function from the nodes' masses and the order of the rule
    to those parameters' marginals.
    """

    axes: list
    likelihood: Callable

    def log_density(self, *values):
        log_likelihood, easy = self.likelihood(*values)
        priors = (axis.log_prior(value) for axis, value in zip(self.axes, values, strict=True))
        return log_likelihood + sum(priors), easy

    def solve(self):
        """The rough solution and the fine one."""
        axes = self.axes
        for _ in range(_MOST_ROUNDS):
            logs, easy = self._on_grid(axes, ROUGH)
            finer = [_refined(axis, logs, i) for i, axis in enumerate(axes)]
            if all(new is old for new, old in zip(finer, axes, strict=True)):
                if len(axes) == 1 and axes[0].edges is not None:
                    # The far tail of an amplitude can vary much faster than the density does.
                    axes = [_halved(_halved(axes[0]))]
                    logs, easy = self._on_grid(axes, ROUGH)
                fine = _solution(axes, FINE, *self._on_grid(axes, FINE))
                return _solution(axes, ROUGH, logs, easy), fine
            axes = finer
        raise ArithmeticError("the reference quadrature does not settle")

    def _on_grid(self, axes, order):
        """The log of the mass at each node."""
        nodes, weights = zip(*(axis.rule(order) for axis in axes), strict=True)
        logs, easy = self.log_density(*np.ix_(*nodes))
        return logs + sum(np.log(each) for each in np.ix_(*weights)), easy


def _refined(axis, logs, position):
    """The axis with its unresolved cells halved, or the same object if it has none."""
    if axis.edges is None:
        return axis
    points, weights = legendre.leggauss(ROUGH)
    cells = len(axis.edges) - 1
    logs = np.moveaxis(logs - logs.max(), position, 0).reshape(cells, ROUGH, -1)
    logs = logs - np.log(weights)[:, None]
    highest = logs.max(1)
    variation = highest - logs.min(1)
    # Between the nodes a narrow peak may rise above them all, by a part of their variation.
    steep = ((variation > _MOST_VARIATION) & (highest + variation / 4 > -_DEPTH)).any(1)
    series = legendre.legfit(points, np.exp(logs).sum(2).T, ROUGH - 1)
    split = steep | (abs(series[-2:]).sum(0) > _MOST_RIPPLE * series[0].sum())
    widths = np.diff(axis.edges)
    neighbours = np.minimum(np.append(widths[1:], np.inf), np.append(np.inf, widths[:-1]))
    split |= (widths > _MOST_IMBALANCE * neighbours) & (highest.max(1) > -_DEPTH)
    # A wall can also stand between a cell's last node and its edge, where neither cell shows it.
    before, after = logs[:-1, -1], logs[1:, 0]
    walls = ((np.fmax(before, after) > -_DEPTH) & (np.fmin(before, after) < -_ABYSS)).any(1)
    walls = np.concatenate([[logs[0, 0].max() > -_DEPTH], walls, [logs[-1, -1].max() > -_DEPTH]])
    split |= (walls[1:] | walls[:-1]) & (widths > _FINEST * widths.sum())
    return _halved(axis, split) if split.any() else axis


def _halved(axis, split=slice(None)):
    middles = (axis.edges[:-1] + axis.edges[1:]) / 2
    return axis._replace(edges=np.sort(np.append(axis.edges, middles[split])))


def _solution(axes, order, logs, easy):
    masses = np.exp(logs - logs.max())
    total = masses.sum()
    masses /= total
    marginals = {}
    for position, axis in enumerate(axes):
        own = np.moveaxis(masses, position, 0).reshape(masses.shape[position], -1).sum(1)
        if axis.edges is None:
            marginals[axis.name] = Table(axis.values, own)
        else:
            marginals[axis.name] = Piecewise(axis.edges, axis.rule(order)[0], own)
    return Solution(logs.max() + np.log(total), marginals | easy(masses, order))


def nothing_else(masses, order):
    """For a likelihood with no easy parameters."""
    return {}
