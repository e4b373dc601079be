"""A problem under construction: its unknowns, their true values, and its observations.

A quantity is a function of a dict of values. Given parameters it builds an expression, and given
arrays it computes with NumPy, with the points of an observation along the last axis.
"""

import numpy as np
from scipy import stats

import bayesinf as bi
from random_specs import priors
from random_specs.priors import Atoms, spread


class Impossible(Exception):
    """The truth has no toy data, as when it expects a negative count."""


class Problem:
    """`form` makes every choice that shapes the graph, and `rng` draws every number."""

    def __init__(self, form, rng, most, proper):
        self.form, self.rng, self.most, self.proper = form, rng, most, proper
        self.laws, self.kinds, self.units, self.parameters = {}, {}, {}, {}
        #: The true values in their units, and in the coordinates of their laws.
        self.truth, self.places = {}, {}
        #: The true values of vectors that the reference integrates out in closed form.
        self.hidden = {}
        self.observations, self.terms, self.correlations = [], [], {}

    @property
    def room(self):
        return self.most - len(self.laws)

    @property
    def name(self):
        return f"data{len(self.observations)}"

    def unit(self):
        return 10 ** self.rng.uniform(-40, 20)

    def chance(self, probability):
        return self.form.random() < probability

    def observe(self, observation, log_likelihood):
        """`log_likelihood` gives one term for each point."""
        self.observations.append(observation)
        self.terms.append(log_likelihood)

    def log_likelihood(self, values):
        return sum(np.sum(term(values), -1) for term in self.terms)

    def model(self):
        return bi.Model(*self.observations, correlations=self.correlations or None)

    def quantity(self, kind, chance=1.0):
        """A "real", a "positive" or a "fraction" of order 1: new, shared, or just a number."""
        known = [name for name, other in self.kinds.items() if other == kind]
        wanted = self.chance(chance)
        if wanted and self.room > 0 and not (known and self.chance(0.15)):
            name = self._unknown(kind)
        elif wanted and known and self.chance(0.5):
            name = known[self.form.integers(len(known))]
        else:
            number = self.rng.uniform(0.2, 0.8)
            return lambda v: number
        return lambda v: v[name]

    def _unknown(self, kind):
        name, rng = f"p{len(self.laws)}", self.rng
        unit = 1.0 if kind == "fraction" else self.unit()
        if not self.proper and kind != "fraction" and self.chance(0.1):
            law = priors.improper(self.form, rng, unit, kind == "real")
        else:
            law = getattr(priors, kind)(self.form, rng, unit)
        self.laws[name], self.kinds[name], self.units[name] = law, kind, unit
        parameter = bi.Parameter(name, law.prior)
        self.parameters[name] = parameter / unit
        if isinstance(law, Atoms):
            self.truth[name] = rng.choice(law.values, 1, p=law.probabilities)
            return name
        self.places[name] = law.draw(rng)
        self.truth[name] = law.at(np.array([self.places[name]]))[0]
        if not law.proper:
            # A direct measurement makes the posterior proper.
            sigma = spread(rng, 0.1, 3)
            value = rng.normal(self.truth[name][0], sigma)
            self.observe(
                bi.Measurements(self.name, value * unit, errors=sigma * unit, expected=parameter),
                lambda v: stats.norm.logpdf(value, v[name], sigma),
            )
        return name

    def _source(self):
        """The name of a pull, which may be shared, or correlated with the one before."""
        known = [name for name, kind in self.kinds.items() if kind == "pull"]
        if self.room <= 0 or (known and self.chance(0.2)):
            return known[-1] if known else None
        name, pull = f"p{len(self.laws)}", self.rng.normal()
        paired = {source for pair in self.correlations for source in pair}
        if known and known[-1] not in paired and self.chance(0.7):
            other, rho = known[-1], self.rng.uniform(-0.9, 0.9)
            self.correlations[other, name], rest = rho, np.sqrt(1 - rho**2)
            pull = rho * self.truth[other][0] + rest * pull
            self.terms.append(
                lambda v: (
                    stats.norm.logpdf(v[name], rho * v[other], rest) - stats.norm.logpdf(v[name])
                )
            )
        self.laws[name], self.kinds[name], self.units[name] = priors.PULL, "pull", 1.0
        self.truth[name], self.places[name] = np.array([pull]), np.arcsinh(pull)
        return name

    def offset(self, size, chance):
        """Shifts of about this size, one for each point."""
        if not self.chance(chance) or (name := self._source()) is None:
            return lambda v: 0.0
        up = size * self.rng.normal(size=np.shape(size))
        if self.chance(0.5):
            return lambda v: v[name] * up if name in v else bi.Offset(name, up)
        down = -up * self.rng.uniform(-0.3, 1.5, np.shape(size))
        return lambda v: (
            code_4p(v[name], up, down) if name in v else bi.Offset(name, up=up, down=down)
        )

    def normalisation(self, chance):
        if not self.chance(chance) or (name := self._source()) is None:
            return lambda v: 1.0
        up = spread(self.rng, 0.01, 0.5)
        if self.chance(0.5):
            return lambda v: (1 + up) ** v[name] if name in v else bi.Normalisation(name, up)
        down = -up * self.rng.uniform(0.3, 1.3)
        return lambda v: (
            code_4(v[name], 1 + up, 1 + down)
            if name in v
            else bi.Normalisation(name, up=up, down=down)
        )


def code_4p(pull, up, down):
    within = pull * (up - down) / 2 + (15 * pull**2 - 10 * pull**4 + 3 * pull**6) * (up + down) / 16
    return np.where(pull > 1, pull * up, np.where(pull < -1, -pull * down, within))


def code_4(pull, high, low):
    """The polynomial is solved from its conditions at -1 and 1."""
    k = np.arange(1, 7)
    rows = [[end**k, k * end ** (k - 1), k * (k - 1) * end**k] for end in (1.0, -1.0)]
    ends = [f * (s * np.log(f)) ** np.arange(3) - [1, 0, 0] for f, s in ((high, 1), (low, -1))]
    within = np.polyval([*np.linalg.solve(np.vstack(rows), np.ravel(ends))[::-1], 1], pull)
    return np.where(pull > 1, high**pull, np.where(pull < -1, low**-pull, within))
