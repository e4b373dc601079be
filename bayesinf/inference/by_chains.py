"""The draws of NUTS as the answer, where no weighted sample can be."""

from collections.abc import Callable
from typing import Any

import numpy as np

from bayesinf.inference import importance
from bayesinf.inference.bridge import bridge
from bayesinf.inference.convergence import Run, converge, lengthened
from bayesinf.inference.modes import Mode, basins, visited
from bayesinf.inference.nuts import CHAINS
from bayesinf.inference.posterior import ESS, MINOR, Posterior
from bayesinf.inference.sample import BATCHES, Integral, Ranked, Sample
from bayesinf.inference.target import Chart
from bayesinf.spec.arrays import Array

# About half a minute. Past it, a limit keeps the larger error that it states.
_WORK_FOR_PRECISION = 2e10


def continued(chart: Chart, run: Run, ess: float, precise: bool, rng: Any) -> Run:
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


def statistics_of(run: Run) -> dict[str, Array]:
    return dict(run.chains.statistics, lp=run.chains.log_density)


def by_chains(chart: Chart, modes: list[Mode], main: Run, ess: float, rng: Any) -> Posterior:
    """The draws themselves. Modes that no chain crosses between are weighed by their evidence."""
    runs, seen = [main], visited(chart, modes, main.chains.flat)
    for i, mode in enumerate(modes):
        if i not in seen and mode.log_mass > modes[0].log_mass - MINOR and main.converged:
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
            statistics_of(run),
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
    each = [statistics_of(run) for run in runs]
    statistics = {key: np.concatenate([s[key].ravel() for s in each])[chosen] for key in each[0]}
    failure = "modes" if None in masses else ""
    diagnostics = runs[0].diagnostics
    return Posterior(
        sample, sample.x[chosen], statistics, diagnostics, lambda: evidence, False, failure
    )
