"""What importance sampling weighs where the density takes calls, and its first mixture."""

from dataclasses import replace

import numpy as np

from bayesinf.inference import mixtures
from bayesinf.inference.gaussian import Gaussian, split
from bayesinf.inference.outside.emulator import Emulator, Training
from bayesinf.inference.outside.proposals import Spread
from bayesinf.inference.outside.search import Search
from bayesinf.inference.outside.tails import stretches
from bayesinf.inference.samplers.annealing import Annealing
from bayesinf.inference.samplers.collapsed import Collapsed, Direct, Integrand
from bayesinf.inference.samplers.proposals import Mixture, Student, normalised
from bayesinf.inference.search.conditional import Conditional
from bayesinf.inference.search.newton import Summit
from bayesinf.inference.search.rest import Rest
from bayesinf.inference.search.survey import Tails
from bayesinf.inference.settings import CHUNK, DEPTH, MINOR, MIXTURE_COORDINATES, PRECISE
from bayesinf.inference.table import Table, prior_table
from bayesinf.inference.target import Space
from bayesinf.spec.arrays import Array

# Modes get a component down to this far below the heaviest, in ln, and so many do at most.
_DEEPEST, _MOST_MODES = MINOR + 4, 64
# A mode's share goes as this power of its mass, since Laplace's masses are rough.
_FLATTENING = 0.6
# The shares of the priors, the rough scans and the first mixture, beside 1 for the adapted one.
_PRIOR_SHARE, _SCAN_SHARE, _FIRST_SHARE = 0.03, 0.3, 0.15
# The ridges of so many modes are followed.
_MOST_FOLLOWED = 3
# A cheap coordinate is held if it differs between modes by more than this many sigmas.
_DIFFERING = 3
# So many cheap coordinates get a Hessian of their own at each point.
_MOST_SOLVED = 8
# The cheap coordinates are drawn so many times for each call.
_REDRAWS = 8
# At most this many points of the search are kept, to check that the mixture covers them.
_MOST_WITNESSES = 1000
# The work that the emulated points of a sample may take, about twenty seconds'.
_WORK = 2e10


class Integrands:
    """The density with all but the held coordinates integrated out, true or emulated.

    Attributes:
        held: The dear coordinates, and the cheap ones that are not close to Gaussian given those.
        shapes: Those of the modes that matter.
        calls: The density. A held coordinate with a uniform prior is linear in it, since a logit
            would bend a straight ridge, and a point beyond a bound takes no call.
        seen: Points of the search. None may lie where a sample is too thin to have looked.
        columns: The uniform numbers that a point takes.
    """

    def __init__(self, search: Search, rng: np.random.Generator) -> None:
        self.calls, self.search = search.calls, search
        least = search.modes[0].log_mass - _DEEPEST
        self.modes = [mode for mode in search.modes if mode.log_mass > least][:_MOST_MODES]
        self.shapes = [mode.shape for mode in self.modes]
        self.held = self._held()
        priors = search.priors
        self._walled = priors.flat & np.isfinite(priors.upper - priors.lower)
        self._walled &= np.isin(np.arange(self.calls.size), self.held)
        u, heights = map(np.concatenate, zip(*search.seen, strict=True))
        u = rng.permutation(u[heights > search.modes[0].log_density - DEPTH])[:_MOST_WITNESSES]
        weighty = [
            mode for mode in self.modes if mode.log_mass > self.modes[0].log_mass - MINOR / 2
        ]
        followed = (stretches(search.calls, mode) for mode in weighty[:_MOST_FOLLOWED])
        self._stretches = [each for own in followed for each in own if each.log_mass > least]
        u = np.vstack([[mode.shape.mean for mode in (*self.modes, *self._stretches)], u])
        self.calls, self.seen = search.calls.reframed(self._walled, u)
        self.shapes = [self._reframed(shape) for shape in self.shapes]
        self._dear = np.isin(self.held, self.calls.dear)
        self.true: Integrand = Direct(self.calls.space)
        if len(self.held) < self.calls.size:
            self.true = self._collapsed(rng)
        self.columns = len(self.held) + len(self.true.solved)

    def _linear(self, u: Array) -> tuple[Array, Array]:
        """Points of the search in the coordinates of sampling, and the slopes of that map."""
        x = self.search.calls.places(u)
        slopes = np.where(self._walled, self.search.space.slope(x), 1.0)
        return np.where(self._walled, self.calls.space.coordinates(x), u), slopes

    def _reframed(self, shape: Gaussian) -> Gaussian:
        (mean,), (slopes,) = self._linear(shape.mean[None])
        return Gaussian(mean, slopes[:, None] * shape.root)

    def _reframed_table(self, table: Table, position: int) -> Table:
        u, slopes = self._linear(np.outer(table.knots, np.arange(self.calls.size) == position))
        knots, first = np.unique(u[:, position], return_index=True)
        return Table(knots, (table.logs - np.log(slopes[:, position]))[first])

    def _held(self) -> Array:
        """The coordinates that the mixture draws: all, the hard ones, or the fewest that serve."""
        calls, search, first = self.calls, self.search, self.shapes[0]
        if calls.size <= PRECISE:
            return np.arange(calls.size)
        if len(search.hard) <= MIXTURE_COORDINATES:
            return search.hard
        moves = np.max([np.abs(shape.mean - first.mean) / first.sigma for shape in self.shapes], 0)
        rough = [position for position, _, _ in search.rough]
        differing = search.doubtful[moves[search.doubtful] > _DIFFERING]
        return np.unique(np.concatenate([calls.dear, rough, differing])).astype(int)

    def _collapsed(self, rng: np.random.Generator) -> Collapsed:
        calls, held, first = self.calls, self.held, self.shapes[0]
        space, target = calls.space, calls.space.target
        others = np.setdiff1d(np.arange(calls.size), held)
        moving = others[(target.nonlinear | target.amplitudes)[others] | (len(others) <= PRECISE)]
        core = np.union1d(held, moving[:_MOST_SOLVED])
        rest = Rest.of(first, core)
        peaks = Summit(
            np.array([shape.mean for shape in self.shapes]),
            space.evaluate(self.seen[: len(self.shapes)]).log_density,
            np.array([split(shape.root, core)[0] for shape in self.shapes]),
            np.ones(len(self.shapes), bool),
        )
        annealing = Annealing.about(space, rest, first.mean) if len(rest) else None
        found = Collapsed(Conditional.through(space, held, rest, peaks), annealing)
        # The steps of annealing are chosen with y kept as it is at the mode, which takes no call.
        y = calls.given.values(first.mean[None])
        still = _moved_to(found, calls.with_source(lambda dear: y.repeat(len(dear), 0)))
        at_mode = Student(Gaussian(first.mean[held], 1e-3 * first.marginal(held).root))
        assert isinstance(still, Collapsed)
        even = _moved_to(mixtures.evened(still, [(1.0, at_mode)], rng) or still, space)
        assert isinstance(even, Collapsed)
        return even

    def first_mixture(self, tails: Tails) -> tuple[Mixture, Mixture]:
        """Components at the modes and on their ridges; and others, which are never refitted."""
        held, space, first = self.held, self.calls.space, self.modes[0]
        mixture: Mixture = []
        for mode in [*self.modes, *self._stretches]:
            shape = self._reframed(mode.shape)
            share = float(np.exp(_FLATTENING * (mode.log_mass - first.log_mass)))
            mixture.append((share, Student(shape.marginal(held))))

        def spread(tables: dict[int, Table], shape: Gaussian) -> Spread:
            tabulated = np.isin(held, list(tables))
            others = shape if tabulated.all() else shape.marginal(held[~tabulated])
            return Spread(tuple(tables[i] for i in held[tabulated]), tabulated, Student(others))

        # An improper prior cannot be drawn from. Its ends are covered by the tails instead.
        proper = held[np.isfinite(space.target.priors.quantiles[:, held]).all(0)].tolist()
        proper = [i for i in proper if np.isnan(self.calls.target.measured[0, i])]
        shape = self.shapes[0]
        priors = {i: prior_table(space, i, shape.mean[i], shape.sigma[i]) for i in proper}
        scans: Mixture = [
            (1.0, spread({i: self._reframed_table(table, i)}, self._reframed(mode.shape)))
            for i, table, mode in self.search.rough
            if mode.log_mass > first.log_mass - _DEEPEST
        ]
        tails = {
            k: replace(t, shapes=list(map(self._reframed, t.shapes))) for k, t in tails.items()
        }
        fixed = [
            *normalised(mixture, _FIRST_SHARE),
            *normalised(scans, _SCAN_SHARE),
            *mixtures.outskirts(tails, held),
        ]
        return normalised(mixture), fixed + [(_PRIOR_SHARE, spread(priors, shape))] * bool(priors)

    def log_trust(self, emulator: Emulator, values: Array) -> Array:
        return emulator.log_trust(values[:, self._dear])

    def guessed(
        self, emulator: Emulator, values: Array, uniform: Array, rng: np.random.Generator
    ) -> Array:
        """ln of the integrand where the emulator is not trusted but has a guess; else -inf."""
        is_guess = emulator.log_trust(values[:, self._dear], is_bold=True) > -np.inf
        is_guess &= np.isinf(self.log_trust(emulator, values))
        logs = np.full(len(values), -np.inf)
        if is_guess.any():
            integrand = _moved_to(self.true, self.calls.with_source(emulator.values))
            logs[is_guess] = integrand.draw(values[is_guess], uniform[is_guess], rng).log_integrand
        return np.nan_to_num(logs, nan=-np.inf, neginf=-np.inf)

    def _whole(self, values: Array, x: Array) -> Array:
        u = self.calls.space.coordinates(x)
        u[:, self.held] = values
        return u

    def emulated_heights(self, emulator: Emulator, values: Array, x: Array) -> Array:
        space = self.calls.with_source(emulator.values)
        return space.evaluate(self._whole(values, x)).log_density + self.log_trust(emulator, values)

    def training(self, values: Array, x: Array, heights: Array, log_cores: Array) -> Training:
        u = self._whole(values, x)
        inside = self.search.priors.contains(x)
        return Training(*(a[inside] for a in (u, self.calls.given.values(u), heights, -log_cores)))

    def affordable(self, emulator: Emulator | None, most: int) -> int:
        work = self.true.cost * self.calls.given.work + (emulator.work if emulator else 0)
        return int(np.clip(_WORK / work, most // 16, most))

    def draw(
        self, emulator: Emulator | None, values: Array, uniform: Array, rng: np.random.Generator
    ) -> tuple[Array, Array, Array, Array]:
        """For each row of held values: a point x, its density, and what `Points` estimates."""
        integrand, redraws, trust = self.true, 1, np.zeros(len(values))
        if emulator is not None:
            integrand = _moved_to(integrand, self.calls.with_source(emulator.values))
            trust = self.log_trust(emulator, values)
        elif isinstance(integrand, Collapsed):
            redraws = _REDRAWS
        x = np.tile(self.calls.space.frame.anchor, (len(values), 1))
        logs, used = np.full((3, len(values)), -np.inf), np.flatnonzero(trust > -np.inf)
        numbers = len(used) * redraws * (self.calls.size + self.calls.width)
        for rows in np.array_split(used, 1 + numbers // CHUNK) if len(used) else ():
            self.calls.space.target.progress.update("calling")
            shifts = np.arange(redraws)[:, None] * rng.random(uniform.shape[1])
            shifted = ((uniform[rows, None] + shifts) % 1).reshape(len(rows) * redraws, -1)
            found, *estimates = integrand.draw(values[rows].repeat(redraws, 0), shifted, rng)
            each = np.nan_to_num(estimates, nan=-np.inf, neginf=-np.inf).reshape(2, -1, redraws)
            # One of the draws stands for them all, by its weight.
            chosen = (each[0] + rng.gumbel(size=each[0].shape)).argmax(1)
            chosen += redraws * np.arange(len(rows))
            x[rows], logs[0, rows] = found.x[chosen], found.log_density[chosen]
            logs[1:, rows] = np.logaddexp.reduce(each, axis=2) - np.log(redraws) + trust[rows]
        return x, logs[0], logs[1], logs[2]


def _moved_to(integrand: Integrand, space: Space) -> Integrand:
    """The same integrand over another density, such as an emulated one."""
    if isinstance(integrand, Direct):
        return Direct(space)
    annealing = integrand.annealing and replace(integrand.annealing, space=space)
    return Collapsed(replace(integrand.conditional, space=space), annealing)
