"""From a density to a sample of it: modes, tails, NUTS, and then weights."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field, replace
from functools import cache, cached_property
from typing import Any

import numpy as np

from bayesinf.inference import importance, ridge
from bayesinf.inference.bridge import bridge
from bayesinf.inference.convergence import Diagnostics, Run, converge, lengthened, refitted
from bayesinf.inference.gaussian import Gaussian
from bayesinf.inference.importance import Mixture, Weighted
from bayesinf.inference.modes import Mode, basins, find_modes, nearest, visited
from bayesinf.inference.nuts import CHAINS
from bayesinf.inference.sample import BATCHES, Integral, Ranked, Sample
from bayesinf.inference.tails import Tail, crests, march
from bayesinf.inference.target import Chart, Target
from bayesinf.spec.arrays import Array

#: Up to PRECISE coordinates the targets of precision hold; up to WEIGHTED, weights are tried.
PRECISE, WEIGHTED = 6, 12
#: The fewest effective NUTS draws, where they are the answer and where they only guide it.
ESS, GUIDING_ESS = 1000, 400
_DRAWS = 4000
# Modes with less of the mass than this, in ln, get no chains of their own.
_MINOR = 8.0
_MOST_RUNS, _MOST_ENDS = 6, 32
# Trajectories of more steps than this are a sign of a bend.
_EASY_STEPS = 10
# About half a minute. Past it, a limit keeps the larger error that it states.
_WORK_FOR_PRECISION = 2e10


type Survey = tuple[Chart, list[Mode], dict[tuple[int, bool], Tail]]


class Diverges(Exception):
    """The posterior has no finite integral, for the mass in `tail`."""

    def __init__(self, tail: Tail) -> None:
        self.tail = tail


@dataclass(frozen=True)
class Posterior:
    """What sampling found.

    Attributes:
        sample: The weighted points that all numbers come from.
        draws: Equally weighted points, by chain and draw.
        statistics: The sampler's statistics for `draws`.
        diagnostics: Those of the chains on the main mode.
        integrate: Computes the evidence, or None where it cannot be trusted.
        weighted: Whether `sample` is quasi-random, and not the draws themselves.
        failure: "mixing", "precision" or "modes" if the answer cannot be trusted.
        beyond: Points next to the posterior at which the density is zero or undefined.
        chart: The coordinates of `modes`.
        modes: The modes, heaviest first.
        tails: The ends that have been marched along so far.
    """

    sample: Sample
    draws: Array
    statistics: dict[str, Array]
    diagnostics: Diagnostics | None
    integrate: Callable[[], Integral | None]
    weighted: bool = False
    failure: str = ""
    beyond: Array = field(default_factory=lambda: np.empty((0, 0)))
    chart: Chart | None = None
    modes: list[Mode] = field(default_factory=list)
    tails: dict[tuple[int, bool], Tail] = field(default_factory=dict)

    @cached_property
    def evidence(self) -> Integral | None:
        with quietly():
            return self.integrate()

    def few_draws(self, count: int = 24) -> Array:
        """Some of the draws, one a row, for checks that are dear."""
        chains, draws, size = self.draws.shape
        return self.draws.reshape(chains * draws, size)[:: max(1, chains * draws // count)]

    @property
    def suspect_ends(self) -> list[tuple[int, bool]]:
        """The ends towards which the prior is improper, or may fall only as a power."""
        if self.chart is None:
            return []
        suspect = self.chart.target.improper | self.chart.target.heavy
        return [(position, bool(side)) for side, position in np.argwhere(suspect).tolist()]

    def tail(self, position: int, upper: bool) -> Tail:
        if (position, upper) not in self.tails:
            assert self.chart is not None
            with quietly():
                chart = replace(self.chart, cuts=None)
                self.tails[position, upper] = march(chart, self.modes[0], position, upper)
        return self.tails[position, upper]


@cache
def _blas() -> Any:
    import scipy.linalg  # noqa: F401  # Loads the BLAS that compiled code calls.
    from threadpoolctl import ThreadpoolController

    return ThreadpoolController()


@contextmanager
def quietly() -> Iterator[None]:
    """Overflow is routine while searching, and BLAS threads would only fight with the chains."""
    with np.errstate(all="ignore"), _blas().limit(limits=1, user_api="blas"):
        yield


def without_parameters(log_evidence: float, count: int) -> Posterior:
    draws = np.empty((CHAINS, count // CHAINS, 0))
    statistics = {"lp": np.full(draws.shape[:2], log_evidence)}
    evidence = Integral(log_evidence, np.zeros(BATCHES))
    return Posterior(Sample.of_chains(draws), draws, statistics, None, lambda: evidence)


def survey(target: Target, rng: np.random.Generator) -> Survey:
    """The modes, the tails that might be heavy, and a chart that cuts the improper ones."""
    chart, modes = find_modes(target, rng)
    total = np.logaddexp.reduce([mode.log_mass for mode in modes]) - modes[0].log_mass
    cuts = np.stack([np.full(target.size, -np.inf), np.full(target.size, np.inf)])
    tails = {}
    for side, position in np.argwhere(target.improper | target.heavy).tolist():
        tail = tails[position, bool(side)] = march(chart, modes[0], position, bool(side))
        if target.improper[side, position]:
            if tail.diverges(log_bulk=np.nan_to_num(total)):
                raise Diverges(tail)
            cuts[side, position] = tail.cut
    places = chart.evaluate(np.array([mode.shape.mean for mode in modes])).x
    cuts[(places.min(0) < cuts[0]) & [[True], [False]]] = -np.inf
    cuts[(places.max(0) > cuts[1]) & [[False], [True]]] = np.inf
    return replace(chart, cuts=cuts), modes, tails


def explore(surveyed: Survey, ess: float, rng: np.random.Generator, quick: bool) -> Posterior:
    """Sample a density, to `ess` effective draws at least. `quick` asks for less precision."""
    chart, modes, tails = surveyed
    target = chart.target
    if quick and (found := _without_chains(surveyed, rng)) is not None:
        return found
    precise, few = target.size <= PRECISE and not quick, target.size <= WEIGHTED
    if (found := _along_ridge(surveyed, None, max(ess, ESS), precise, rng)) is not None:
        return found
    wanted = max(ess, GUIDING_ESS if precise or quick else ESS)
    rounds = 12 if not few else 1 if len(modes) > 1 else 3
    main = converge(chart, modes[0].shape, wanted, rng, rounds + 2 * bool(ess))
    posterior = None
    if few:
        ways = [
            lambda: _by_weights(chart, modes, list(tails.values()), main, max(ess, ESS), rng),
            lambda: _along_ridge(surveyed, main, max(ess, ESS), precise, rng),
        ]
        # Chains that are held up by a bend cannot tell if a mixture misses its far end.
        first, second = ways if main.converged else ways[::-1]
        if (posterior := first() or second()) is None:
            main = _continued(chart, main, max(ess, ESS), precise, rng)
    if posterior is None:
        posterior = _by_chains(chart, modes, main, wanted, rng)
    return replace(posterior, chart=chart, modes=modes, tails=tails, beyond=main.beyond)


def _without_chains(surveyed: Survey, rng: np.random.Generator) -> Posterior | None:
    """A weighted sample about the one mode, if its weights are even enough to need no NUTS."""
    chart, modes, tails = surveyed
    if len(modes) > 1 or chart.target.size > WEIGHTED:
        return None
    found = importance.about_mode(chart, modes[0].shape, _outskirts(list(tails.values())), rng)
    if found is None:
        return None
    posterior = _of_weights(found, ESS, None, rng)
    return replace(posterior, chart=chart, modes=modes, tails=tails, beyond=found.beyond[:64])


def _along_ridge(
    surveyed: Survey, run: Run | None, ess: float, precise: bool, rng: Any
) -> Posterior | None:
    """A weighted sample of a bent ridge: of one too thin for NUTS, or after a `run`, of any."""
    chart, modes, tails = surveyed
    # A stream of its own, so that a look which finds no ridge changes nothing.
    (rng,) = rng.spawn(1)
    least = ridge.STRAIGHT if run else ridge.BENT
    peaks = [mode.shape for mode in modes]
    straightened = ridge.straighten(chart, peaks, rng, least)
    if straightened is None:
        return None
    outskirts = _outskirts(list(tails.values()))
    draws = run.chains.flat if run else np.empty((0, chart.target.size))
    found = ridge.weighted_sample(straightened, peaks, draws, outskirts, ess, precise, rng)
    if found is None or not _suffices(found, ess, precise):
        return None
    posterior = _of_weights(found, _draw_count(ess), run.diagnostics if run else None, rng)
    return replace(posterior, chart=chart, modes=modes, tails=tails, beyond=found.beyond[:64])


def _draw_count(ess: float) -> int:
    return CHAINS * int(np.ceil(max(_DRAWS, 1.25 * ess) / CHAINS))


def _of_weights(
    found: Weighted, count: int, diagnostics: Diagnostics | None, rng: Any
) -> Posterior:
    """A weighted sample, with `count` draws that are resampled from it."""
    chosen = found.sample.resampled(count, rng).reshape(CHAINS, -1)
    draws, statistics = found.sample.x[chosen], {"lp": found.log_density[chosen]}
    return Posterior(found.sample, draws, statistics, diagnostics, lambda: found.evidence, True)


def _continued(chart: Chart, run: Run, ess: float, precise: bool, rng: Any) -> Run:
    """Chains that are long enough to be the answer, since no proposal could be found."""
    if not (run.converged and run.diagnostics.mixed(ess)):
        run = converge(chart, run.shape, ess, rng)
    if precise and run.converged:
        sample = Sample.of_chains(run.chains.x)
        error = max(Ranked(sample, column).limit_error() for column in sample.x.T)
        work = run.chains.statistics["n_steps"].sum() * chart.target.work
        factor = min(1.15 * (error / importance.LIMIT_ERROR) ** 2, _WORK_FOR_PRECISION / work)
        if factor > 1.5:
            return lengthened(chart, run, factor, rng)
    return run


def _by_weights(
    chart: Chart, modes: list[Mode], tails: list[Tail], main: Run, ess: float, rng: Any
) -> Posterior | None:
    runs, seen = [main], visited(chart, modes, main.chains.flat)
    for i, mode in enumerate(modes):
        if (
            i not in seen
            and mode.log_mass > modes[0].log_mass - _MINOR
            and len(runs) < min(_MOST_RUNS, chart.target.size**2)
        ):
            runs.append(converge(chart, mode.shape, 0, rng, rounds=1))
            seen |= visited(chart, modes, runs[-1].chains.flat)
    u = np.concatenate([run.chains.flat for run in runs])
    heights = np.concatenate([run.chains.log_density.ravel() for run in runs])
    # Only the draws of modes that matter can object to the proposal.
    labels = nearest(modes, u)
    witnesses = u[:: len(runs)], heights[:: len(runs)]
    precise = chart.target.size <= PRECISE
    bulk = _bulk(chart, modes, u, labels)
    outskirts = _outskirts(tails)
    is_easy = main.converged and main.chains.statistics["n_steps"].mean() < _EASY_STEPS
    if not is_easy and chart.target.size > 1:
        outskirts += _far_ends(chart, modes, [shape for _, shape in bulk])
    found = importance.weighted_sample(chart, bulk, outskirts, witnesses, ess, precise, rng)
    if not _suffices(found, ess * (1 if precise or len(modes) > 1 else 2), precise):
        return None
    if main.converged and _agree(main, found, modes):
        draws, statistics = main.chains.x, _statistics(main)
        return Posterior(
            found.sample, draws, statistics, main.diagnostics, lambda: found.evidence, True
        )
    return _of_weights(found, _draw_count(ess), main.diagnostics, rng)


def _suffices(found: Weighted, ess: float, precise: bool) -> bool:
    # A limit in a flat stretch between modes stays uncertain however well the rest is known.
    nearly = not precise or found.evidence.error < 2 * importance.EVIDENCE_ERROR
    return found.sound and nearly and found.efficiency * len(found.u) >= ess


def _bulk(chart: Chart, modes: list[Mode], u: Array, labels: Array) -> Mixture:
    mixture = []
    for i, mode in enumerate(modes):
        own = u[labels == i]
        shape = refitted(chart, mode.shape, own) if len(own) > 50 * u.shape[1] else mode.shape
        mixture.append((float(np.exp(0.7 * (mode.log_mass - modes[0].log_mass))), shape))
    total = sum(share for share, _ in mixture)
    return [(share / total, shape) for share, shape in mixture]


def _outskirts(tails: list[Tail]) -> Mixture:
    """A component for each far decade that matters, to the mass or to a variance."""
    return [
        (float(np.clip(np.exp(log_mass / 2), 2e-3, 0.1)), shape)
        for tail in tails
        for decade, (log_mass, shape) in enumerate(zip(tail.log_mass, tail.shapes, strict=False))
        if log_mass + min(decade + 1, 4) * np.log(100) > np.log(1e-6)
    ]


def _far_ends(chart: Chart, modes: list[Mode], known: list[Gaussian]) -> Mixture:
    """A component for each stretch of a ridge that lies beyond those `known`, heaviest first."""
    stretches = [pair for mode in modes[:_MOST_RUNS] for pair in crests(chart, mode)]
    total = np.logaddexp.reduce([modes[0].log_mass, *(mass for mass, _ in stretches)])
    ends: Mixture = []
    for log_mass, shape in sorted(stretches, key=lambda pair: -pair[0]):
        reach = [np.linalg.norm(other.whiten(shape.mean)) for other in known]
        if len(ends) < _MOST_ENDS and min(reach) > 3:
            ends.append((float(np.clip(np.exp((log_mass - total) / 2) / 4, 2e-3, 0.05)), shape))
            known = [*known, shape]
    return ends


def _agree(run: Run, found: Weighted, modes: list[Mode]) -> bool:
    """Whether the chains have seen all that the weighted sample has."""
    weights, u = found.sample.weights, run.chains.flat
    shares = np.bincount(nearest(modes, found.u), weights, len(modes))
    visits = np.bincount(nearest(modes, u), minlength=len(modes))
    if ((visits == 0) & (shares > 5 / len(u))).any():
        return False
    levels = np.array([0.05, 0.5, 0.95])
    tolerance = 5 * np.sqrt(levels * (1 - levels) / run.diagnostics.ess)[:, None]
    below = np.array([weights @ (found.u < edge) for edge in np.quantile(u, levels, axis=0)])
    return bool((np.abs(below - levels[:, None]) < tolerance).all())


def _statistics(run: Run) -> dict[str, Array]:
    return dict(run.chains.statistics, lp=run.chains.log_density)


def _by_chains(chart: Chart, modes: list[Mode], main: Run, ess: float, rng: Any) -> Posterior:
    """The draws themselves. Modes that no chain crosses between are weighed by their evidence."""
    runs, seen = [main], visited(chart, modes, main.chains.flat)
    for i, mode in enumerate(modes):
        if i not in seen and mode.log_mass > modes[0].log_mass - _MINOR and main.converged:
            run = converge(chart, mode.shape, ESS, rng, rounds=1)
            # Chains that drain into a known region show that its own chains can come here too.
            some = run.chains.flat[:: max(1, run.diagnostics.draws // 200)]
            if np.isin(basins(chart, modes, some), list(seen)).mean() < 0.05:
                runs.append(run if run.converged else converge(chart, run.shape, ESS, rng))
                seen |= visited(chart, modes, runs[-1].chains.flat)
    failed = next((run for run in runs if not run.converged), None)
    if len(runs) == 1 or failed is not None:
        run, seed = failed or main, rng.integers(2**63)
        return Posterior(
            Sample.of_chains(run.chains.x),
            run.chains.x,
            _statistics(run),
            run.diagnostics,
            lambda: bridge(chart, run.chains, run.shape, np.random.default_rng(seed)),
            failure="" if run.converged else "mixing",
        )

    def within(i: int) -> Callable[[Array], Array]:
        return lambda u: np.argmax([_closeness(run, u) for run in runs], axis=0) == i

    masses = [bridge(chart, run.chains, run.shape, rng, within(i)) for i, run in enumerate(runs)]
    return _weighed(runs, masses, ess, rng)


def _closeness(run: Run, u: Array) -> Array:
    """The log density at each point of the run's shape, moved to the nearest of some draws."""
    drawn = run.shape.whiten(run.chains.flat[:: max(1, run.diagnostics.draws // 256)])
    halves = 0.5 * np.square(drawn).sum(1)
    parts = [
        (z @ drawn.T - halves).max(1) - 0.5 * np.square(z).sum(1)
        for z in np.array_split(run.shape.whiten(u), 1 + len(u) // 8192)
    ]
    return np.concatenate(parts) - run.shape.log_volume


def _weighed(runs: list[Run], masses: list[Integral | None], ess: float, rng: Any) -> Posterior:
    parts = [Sample.of_chains(run.chains.x) for run in runs]
    known = [mass or Integral(0.0, np.zeros(BATCHES)) for mass in masses]
    # Each batch is weighed by its own evidence, which carries that error into every result.
    log_weights = [
        mass.log + (mass.deviations - mass.deviations.mean())[part.batch] - np.log(len(part.x))
        for mass, part in zip(known, parts, strict=True)
    ]
    sample = Sample(
        np.concatenate([part.x for part in parts]),
        np.concatenate(log_weights),
        np.concatenate([part.batch for part in parts]),
    )
    evidence = Integral(np.logaddexp.reduce([mass.log for mass in known]), sample.shares - 1)
    count = CHAINS * int(np.ceil(max(len(parts[0].x), ess) / CHAINS))
    chosen = sample.resampled(count, rng).reshape(CHAINS, -1)
    each = [_statistics(run) for run in runs]
    statistics = {key: np.concatenate([s[key].ravel() for s in each])[chosen] for key in each[0]}
    failure = "modes" if None in masses else ""
    diagnostics = runs[0].diagnostics
    return Posterior(
        sample, sample.x[chosen], statistics, diagnostics, lambda: evidence, False, failure
    )
