"""Running NUTS until its chains have mixed."""

from dataclasses import dataclass, replace

import numpy as np

from bayesinf.backend.density import Stepping
from bayesinf.inference.gaussian import Gaussian
from bayesinf.inference.sample import Ranked, Sample
from bayesinf.inference.samplers import mixing, nuts
from bayesinf.inference.samplers.nuts import CHAINS, Chains
from bayesinf.inference.samplers.preconditioning import refitted, whitening_for
from bayesinf.inference.settings import FINE_LIMIT_ERROR, MIXTURE_COORDINATES
from bayesinf.inference.target import Space
from bayesinf.spec.arrays import Array

R_HAT = 1.01
#: The most times that chains are lengthened, or begun again with what the last ones taught.
MOST_ROUNDS = 12
# Each time that trajectories diverge, the steps are tuned to the next of these.
_ACCEPTANCES = (0.85, 0.94, 0.975, 0.993, 0.999)
# From this one of them on, the steps count as small; and a run of more draws than this is long.
_CAREFUL, _LONG = 2, 20_000
# The chains start whitened, so they have little but the size of their steps to learn.
_FIRST_TUNING, _CAREFUL_TUNING = 100, 150
# The tuning and the draws of each chain that is only a witness of a dear density.
_BRIEF_TUNING, _BRIEF_DRAWS = 30, 48
# In many coordinates, the first so many draws of each chain teach the later ones their skews.
_PILOT = 160
# A posterior may be near normal if this share of the draws is effective. With that share of
# divergences, it is so far from normal that one rate of acceptance is skipped.
_EFFICIENT, _MANY_DIVERGENCES = 0.08, 0.002
# Chains are lengthened by this factor more than they seem to need.
_MARGIN = 1.15
# Chains are lengthened by up to this factor at once, and by as much if R-hat is too high.
_ONE_GO = 1.6
# A run is nearly done once it has this share of its effective draws.
_NEARLY = 0.3
# The share of divergences that is let pass, where any are.
_RARE = 0.0005
# The most work that one posterior gets, about an hour's, and the most numbers in its draws.
_MOST_WORK, _MOST_NUMBERS = 3e12, 6e7
# About half a minute. Past it, a limit keeps the larger error that it states.
_WORK_FOR_PRECISION = 2e10


@dataclass(frozen=True)
class Diagnostics:
    """The worst over all parameters, and where it is: a column of `Target.monitored`."""

    r_hat: float
    ess: float
    worst: int
    divergences: int
    draws: int

    def mixed(self, ess: float) -> bool:
        return self.r_hat <= R_HAT and self.ess >= ess


@dataclass(frozen=True)
class Run:
    """Chains, and what is known of them.

    Attributes:
        beyond: Points next to the draws at which the density is zero or undefined.
        stepping: That of the last draws.
    """

    chains: Chains
    shape: Gaussian
    diagnostics: Diagnostics
    beyond: Array
    converged: bool
    stepping: Stepping

    @property
    def statistics(self) -> dict[str, Array]:
        return dict(self.chains.statistics, lp=self.chains.log_density)


def diagnose(space: Space, chains: Chains) -> Diagnostics:
    count, draws, size = chains.x.shape
    watched = space.target.monitored(chains.x.reshape(-1, size))
    r_hat, bulk, tails = mixing.statistics(watched.T.reshape(-1, count, draws))
    r_hat, ess = np.nan_to_num(r_hat, nan=np.inf), np.nan_to_num(np.fmin(bulk, tails))
    # A sampled coordinate must move, though a quantity derived from them may be constant.
    is_constant = (np.ptp(watched, axis=0) == 0) & (np.arange(len(ess)) >= size)
    r_hat[is_constant], ess[is_constant] = 1, np.inf
    diverging = chains.statistics["diverging"]
    worst = r_hat.argmax() if r_hat.max() > R_HAT else ess.argmin()
    return Diagnostics(r_hat.max(), ess.min(), int(worst), int(diverging.sum()), count * draws)


def beyond_wall(space: Space, chains: Chains, rng: np.random.Generator) -> tuple[Array, bool]:
    """Points a short step from the draws at which the density is zero or undefined.

    Also whether the gradient alone is undefined at any, for NUTS would take that for a wall.
    """
    if not chains.statistics["hit_wall"].any():
        return np.empty((0, space.target.size)), False
    u = chains.flat
    a, b, c = rng.integers(len(u), size=(3, space.target.affordable(1e8, 512, 4096)))
    found = space.reframed(cuts=None).evaluate(u[a] + 0.25 * (u[b] - u[c]))
    within = space.target.priors.contains(found.x)
    matters = found.log_density > chains.log_density.min()
    blind = (matters & ~np.isfinite(found.gradient).all(1)).any()
    return found.x[within & ~np.isfinite(found.raw)], bool(blind)


def converge(
    space: Space, shape: Gaussian, ess: float, rng: np.random.Generator, rounds: int = MOST_ROUNDS
) -> Run:
    """Sample until R-hat, the effective draws and the divergences are all in order.

    A run that diverges or mixes badly only teaches the next one its shape. A healthy run that is
    merely short is continued. After so many `rounds`, only one that is nearly done goes on.
    """
    target = space.target
    most = int(_MOST_NUMBERS / target.size / CHAINS)
    # A weighted sample goes on to sharpen the draws of a few coordinates.
    is_large = target.size > MIXTURE_COORDINATES
    cheap = min(0.97 * target.affordable(4e6, 256, 1024), 800)
    usual = min(most, _whole(max(ess * _draws_for_each(target.size), cheap)))
    tune, draws, caution, work = _FIRST_TUNING, _PILOT if is_large else usual, 0, 0.0
    starts, whitening = _first_starts(space, shape, rng), whitening_for(space, shape)
    kept, stepping = None, Stepping(_ACCEPTANCES[0])
    for turn in range(0 if is_large else 1, MOST_ROUNDS + 1):
        new = nuts.run(space, whitening, starts, tune, draws, stepping, rng)
        chains = new if kept is None else kept + new
        beyond, blind = beyond_wall(space, chains, rng)
        if blind:
            failed = chains.statistics["diverging"] | chains.statistics["hit_wall"]
            chains = replace(chains, statistics=chains.statistics | {"diverging": failed})
        steps = new.statistics["n_steps"].mean()
        found = diagnose(space, chains)
        is_last = caution == len(_ACCEPTANCES) - 1
        # Once the steps cannot usefully be made smaller, one failure in two thousand is let pass.
        # So it is where small steps had none until the run grew long: enough draws hold one.
        is_long = kept is not None and caution >= _CAREFUL and found.draws > _LONG
        is_careful = is_last or steps > 150 or is_long
        smooth = found.divergences <= _RARE * is_careful * found.draws
        run = Run(chains, shape, found, beyond, smooth and found.mixed(ess), stepping)
        work += steps * CHAINS * (tune + draws) * target.density.work
        hopeless = found.draws > 20_000 and found.ess < found.draws / 2000
        hopeless |= turn >= rounds and not (smooth and found.ess > _NEARLY * ess)
        if run.converged or hopeless or work > _MOST_WORK or (is_last and not smooth):
            break
        if smooth and found.r_hat < 1.1:
            kept, have = chains, found.draws // CHAINS
            shortfall = max(
                _MARGIN * ess / max(found.ess, 1), _ONE_GO if found.r_hat > R_HAT else 1
            )
            # The worst of many estimates from short chains is too low, so a long way goes in steps.
            shortfall = min(shortfall, np.sqrt(_ONE_GO * shortfall)) if is_large else shortfall
            more = have * np.clip(shortfall - 1, 0.25, 6) if turn else usual - have
            draws = _whole(min(more, most - have))
            if have >= most:
                break
        else:
            many = found.divergences > _MANY_DIVERGENCES * found.draws and caution == 0
            kept, caution = None, caution + (not smooth) + many
            tune = min(2 * tune, 1000) if smooth else max(tune, _CAREFUL_TUNING)
            # Chains that diverged say little of how well those with smaller steps will mix.
            shortfall = min(_MARGIN * ess / max(found.ess, 1), _ONE_GO if smooth else 1)
            again = min(shortfall * found.draws / CHAINS, most, max(ess, 2000))
            draws = _whole(max(again, usual))
        # Trajectories that graze a wall are thrown far off, unless their steps are small.
        caution = max(caution, int(is_large and chains.statistics["hit_wall"].any()))
        shape = refitted(shape, chains)
        whitening = whitening_for(space, shape, chains)
        # In a few coordinates, steps are long anyway.
        is_easy = is_large and not caution and found.ess > _EFFICIENT * found.draws
        stepping = Stepping(_ACCEPTANCES[caution], is_easy and not whitening.scales.any())
        starts = chains.flat[rng.integers(found.draws, size=64)]
    return run


def brief(space: Space, shape: Gaussian, rng: np.random.Generator) -> Run:
    """Chains that are too short to be an answer, but can guide and check one about a plain peak."""
    starts, whitening = _first_starts(space, shape, rng), whitening_for(space, shape)
    stepping = Stepping(_ACCEPTANCES[0], not whitening.scales.any())
    chains = nuts.run(space, whitening, starts, _BRIEF_TUNING, _BRIEF_DRAWS, stepping, rng)
    beyond, _ = beyond_wall(space, chains, rng)
    return Run(chains, shape, diagnose(space, chains), beyond, False, stepping)


def persisted(
    space: Space,
    shape: Gaussian,
    run: Run | None,
    ess: float,
    is_fine: bool,
    rng: np.random.Generator,
) -> Run:
    """Chains that are long enough to be the answer by themselves, after an earlier `run` if any."""
    if run is None or not (run.converged and run.diagnostics.mixed(ess)):
        run = converge(space, shape if run is None else run.shape, ess, rng)
    if is_fine and run.converged:
        sample = Sample.of_chains(run.chains.x)
        error = max(Ranked(sample, column).limit_error() for column in sample.x.T)
        work = run.chains.statistics["n_steps"].sum() * space.target.density.work
        factor = min(_MARGIN * (error / FINE_LIMIT_ERROR) ** 2, _WORK_FOR_PRECISION / work)
        if factor > 1.5:
            return _lengthened(space, run, factor, rng)
    return run


def _lengthened(space: Space, run: Run, factor: float, rng: np.random.Generator) -> Run:
    """A converged run with `factor` times the draws; or the same, if the new ones go wrong.

    Enough draws will always hold a divergence, so a rare one does not start the work again.
    """
    have, most = run.diagnostics.draws, _MOST_NUMBERS / space.target.size
    draws = _whole((min(have * factor, most) - have) / CHAINS)
    starts = run.chains.flat[rng.integers(have, size=64)]
    whitening = whitening_for(space, run.shape, run.chains)
    chains = run.chains + nuts.run(space, whitening, starts, 250, draws, run.stepping, rng)
    found = diagnose(space, chains)
    is_sound = found.mixed(run.diagnostics.ess) and found.divergences <= _RARE * found.draws
    return replace(run, chains=chains, diagnostics=found) if is_sound else run


def _draws_for_each(size: int) -> float:
    """A chain's draws for each effective one that is wanted. The worst R-hat grows with size."""
    return 0.7 + 0.13 * np.log(max(size / 60, 1))


def _whole(draws: float) -> int:
    """Rounded up, so that each chain splits evenly into batches."""
    return 40 * max(1, int(np.ceil(draws / 40)))


def _first_starts(space: Space, shape: Gaussian, rng: np.random.Generator) -> Array:
    """Points scattered about a mode, and drawn in towards it where the density fails."""
    z = rng.standard_normal((16, len(shape.mean)))
    floor = space.evaluate(shape.mean).log_density - 10 - 2 * z.shape[1]
    for _ in range(30):
        found = space.evaluate(shape.colour(z))
        if not (bad := ~((found.raw > floor) & np.isfinite(found.gradient).all(1))).any():
            break
        z[bad] *= -0.5
    return shape.colour(z[~bad] if not bad.all() else z)
