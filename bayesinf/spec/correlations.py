"""Partial correlations between sources, or between any parameters with plain normal priors."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np

from bayesinf.errors import SpecError
from bayesinf.spec.arrays import Array, Random, as_array
from bayesinf.spec.distributions.base import is_open
from bayesinf.spec.distributions.continuous import Normal
from bayesinf.spec.parameter import Parameter

type Pairs = Mapping[tuple[str, str], float]

#: An eigenvalue of a correlation matrix below this is taken for an exact 0.
SINGULAR = 1e-10


def is_plain_normal(parameter: Parameter) -> bool:
    prior = parameter.prior
    return isinstance(prior, Normal) and is_open(prior.lower) and is_open(prior.upper)


def _number(given: Any, pair: Any) -> float:
    if (value := as_array(given, f"the correlation of {pair}")).ndim:
        raise SpecError(f"the correlation of {pair} must be a single number")
    return float(value)


def normalise(*given: Any) -> dict[tuple[str, str], float]:
    """Join mappings of pairs into one, in which each pair stands once, in sorted order."""
    pairs: dict[tuple[str, str], float] = {}
    for mapping in given:
        if not isinstance(mapping, Mapping):
            raise SpecError("correlations must be a dict, such as {('jes_a', 'jes_b'): 0.5}")
        for key, value in mapping.items():
            names: list[Any] = (
                [getattr(k, "name", k) for k in key] if isinstance(key, tuple) else []
            )
            if len(names) != 2 or {type(name) for name in names} != {str} or names[0] == names[1]:
                raise SpecError(f"a correlation joins two different names, not {key!r}")
            if not -1 <= (value := _number(value, key)) <= 1:
                raise SpecError(f"the correlation of {key} is {value!r}, not from -1 to 1")
            pair = min(names), max(names)
            if pairs.setdefault(pair, value) != value:
                raise SpecError(f"the correlation of {pair} is both {pairs[pair]} and {value}")
    return pairs


@dataclass(frozen=True)
class Correlated:
    """The joint normal prior of the parameters that the pairs name."""

    names: tuple[str, ...]
    mean: Array
    sigma: Array
    matrix: Array

    @classmethod
    def of(cls, pairs: Pairs, parameters: Mapping[str, Parameter]) -> "Correlated":
        names = tuple(dict.fromkeys(name for pair in pairs for name in pair))
        priors: list[Any] = [parameters[name].prior for name in names]
        for name, prior in zip(names, priors, strict=True):
            if parameters[name].shape or not (
                is_plain_normal(parameters[name]) and prior.is_numeric
            ):
                raise SpecError(
                    f"{name!r} cannot be correlated: that needs a systematic source, or a single "
                    f"number with an unbounded normal prior, and it has {prior}"
                )
        matrix, place = np.eye(len(names)), {name: i for i, name in enumerate(names)}
        for (a, b), value in pairs.items():
            matrix[place[a], place[b]] = matrix[place[b], place[a]] = value
        if names and (smallest := np.linalg.eigvalsh(matrix)[0]) < -SINGULAR:
            raise SpecError(
                f"the correlations among {', '.join(names)} contradict each other: their matrix "
                f"has the eigenvalue {smallest:.4g}. A pair that is left out counts as 0"
            )
        mean = np.array([float(prior.mean) for prior in priors])
        return cls(names, mean, np.array([float(prior.sigma) for prior in priors]), matrix)

    @property
    def root(self) -> Array:
        """A matrix that turns independent unit normals, as few as will do, into the pulls."""
        variances, axes = np.linalg.eigh(self.matrix)
        keep = variances > SINGULAR
        return axes[:, keep] * np.sqrt(variances[keep])

    def draw(self, values: Mapping[str, float], rng: Random) -> dict[str, float]:
        """A draw of all the parameters, given the values of some."""
        known = np.array([name in values for name in self.names])
        pulls = self.root @ rng.standard_normal(self.root.shape[1])
        wanted = (np.array([values.get(name, 0.0) for name in self.names]) - self.mean) / self.sigma
        gain = self.matrix[:, known] @ np.linalg.pinv(self.matrix[known][:, known], SINGULAR)
        pulls += gain @ (wanted - pulls)[known]
        return dict(zip(self.names, self.mean + self.sigma * pulls, strict=True))

    def given(self, values: Mapping[str, float]) -> tuple[dict[str, Any], Pairs]:
        """What fixing some leaves of the others: a prior or a value each, and their pairs."""
        known = np.array([name in values for name in self.names])
        fixed = np.array([values[name] for name in self.names if name in values])
        cross = self.matrix[~known][:, known]
        gain = cross @ np.linalg.pinv(self.matrix[known][:, known], SINGULAR)
        shift = gain @ ((fixed - self.mean[known]) / self.sigma[known])
        left = self.matrix[~known][:, ~known] - gain @ cross.T
        rest = [name for name in self.names if name not in values]
        mean, sigma = self.mean[~known] + self.sigma[~known] * shift, self.sigma[~known]
        free = np.diag(left) > SINGULAR
        spread = np.sqrt(np.where(free, np.diag(left), 1.0))
        outcome = {
            name: Normal(mean[i], sigma[i] * spread[i]) if free[i] else mean[i]
            for i, name in enumerate(rest)
        }
        matrix = np.clip(left / np.outer(spread, spread), -1, 1) * np.outer(free, free)
        linked = zip(*np.nonzero(np.triu(matrix, 1)), strict=True)
        return outcome, {(rest[i], rest[j]): float(matrix[i, j]) for i, j in linked}
