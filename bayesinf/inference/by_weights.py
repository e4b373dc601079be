"""A weighted sample as the answer, with chains or walkers as its witnesses."""

from dataclasses import replace
from typing import Any

import numpy as np

from bayesinf.inference import importance, ridge
from bayesinf.inference.by_chains import statistics_of
from bayesinf.inference.convergence import Diagnostics, Run, converge, refitted
from bayesinf.inference.gaussian import Gaussian
from bayesinf.inference.importance import Mixture, Weighted
from bayesinf.inference.modes import Mode, nearest, visited
from bayesinf.inference.nuts import CHAINS
from bayesinf.inference.posterior import ESS, MINOR, WEIGHTED, Posterior
from bayesinf.inference.survey import Survey
from bayesinf.inference.tails import Tail, crests
from bayesinf.inference.target import Chart
from bayesinf.spec.arrays import Array

_DRAWS = 4000
_MOST_RUNS, _MOST_ENDS = 6, 32
# Trajectories of more steps than this are a sign of a bend.
_EASY_STEPS = 10


def without_chains(surveyed: Survey, rng: np.random.Generator) -> Posterior | None:
    """A weighted sample about the one mode, if its weights are even enough to need no NUTS."""
    chart, modes, tails = surveyed
    if len(modes) > 1 or chart.target.size > WEIGHTED:
        return None
    found = importance.about_mode(chart, modes[0].shape, _outskirts(list(tails.values())), rng)
    if found is None:
        return None
    posterior = _of_weights(found, ESS, None, rng)
    return replace(posterior, chart=chart, modes=modes, tails=tails, beyond=found.beyond[:64])


def along_ridge(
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


def by_weights(
    chart: Chart,
    modes: list[Mode],
    tails: list[Tail],
    main: Run,
    ess: float,
    precise: bool,
    rng: Any,
) -> Posterior | None:
    runs, seen = [main], visited(chart, modes, main.chains.flat)
    for i, mode in enumerate(modes):
        if (
            i not in seen
            and mode.log_mass > modes[0].log_mass - MINOR
            and len(runs) < min(_MOST_RUNS, chart.target.size**2)
        ):
            runs.append(converge(chart, mode.shape, 0, rng, rounds=1))
            seen |= visited(chart, modes, runs[-1].chains.flat)
    u = np.concatenate([run.chains.flat for run in runs])
    heights = np.concatenate([run.chains.log_density.ravel() for run in runs])
    # Only the draws of modes that matter can object to the proposal.
    labels = nearest(modes, u)
    witnesses = u[:: len(runs)], heights[:: len(runs)]
    bulk = _bulk(chart, modes, u, labels)
    outskirts = _outskirts(tails)
    is_easy = main.converged and main.chains.statistics["n_steps"].mean() < _EASY_STEPS
    if not is_easy and chart.target.size > 1:
        outskirts += _far_ends(chart, modes, [shape for _, shape in bulk])
    found = importance.weighted_sample(chart, bulk, outskirts, witnesses, ess, precise, rng)
    if not _suffices(found, ess * (1 if precise or len(modes) > 1 else 2), precise):
        return None
    if main.converged and _agree(main, found, modes):
        draws, statistics = main.chains.x, statistics_of(main)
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
