"""From a survey to a posterior, by two methods that check each other.

One smooth peak goes to NUTS. In a few dimensions a weighted sample then sharpens the answer, with
the draws as its witnesses, and in many an annealed sample checks the draws. Anything else gets a
weighted sample of its hard coordinates, with tempered particles as its witnesses. Only if no
mixture will do are chains left to cross such a posterior, and then they must have seen all of it.
"""

from contextlib import suppress
from dataclasses import replace
from functools import cache

import numpy as np

from bayesinf.backend.density import SamplerFailed
from bayesinf.inference import checks, mixtures
from bayesinf.inference.evidence.bridge import bridge
from bayesinf.inference.posterior import (
    ANNEALING,
    IMPORTANCE,
    NUTS,
    SMC,
    InTwoSteps,
    Posterior,
    resampled_rows,
)
from bayesinf.inference.sample import Sample
from bayesinf.inference.samplers import convergence, importance
from bayesinf.inference.samplers.collapsed import Direct
from bayesinf.inference.samplers.convergence import Run
from bayesinf.inference.samplers.importance import Effort, Goal, Weighted, Witnesses
from bayesinf.inference.samplers.preconditioning import refitted
from bayesinf.inference.samplers.proposals import Mixture, Student
from bayesinf.inference.search.bends import BENT, STRAIGHT
from bayesinf.inference.search.survey import Survey
from bayesinf.inference.settings import (
    ESS,
    GUIDING_ESS,
    MIXTURE_COORDINATES,
    PRECISE,
)
from bayesinf.spec.arrays import Array

# The rounds that NUTS gets while there is still another method to try.
_FIRST_ROUNDS = 3
# Trajectories of more steps than this are a sign of a bend, whose far end chains may not reach.
_EASY_STEPS = 10
# A weighted sample aims at this many times the effective points that it must have.
_MARGIN = 2
# A sample that has stopped growing will do with so many times the error that it aimed at.
_SLACK, _FINE_SLACK = 1.3, 2
# With more peaks than this, a mixture in all the coordinates is not worth a try.
_FEW_PEAKS = 8
# Without witnesses, a toy's weighted sample must be at least this efficient.
_EVEN = 0.3
# From this much work in one evaluation, converged chains would cost more than all else in a fit.
_DEAR = 50_000
# Brief chains show a plain peak if this share of their draws is effective.
_BRIEF_EFFICIENCY = 0.15


def weigh(survey: Survey, ess: float, rng: np.random.Generator, quick: bool = False) -> Posterior:
    """The posterior, with `ess` effective draws at least. `quick` asks for less precision."""
    size = survey.space.size
    is_small, goal = size <= MIXTURE_COORDINATES, Goal(max(ess, ESS), size <= PRECISE and not quick)
    run = None
    is_smooth = survey.landscape.is_smooth
    # A weighted sample takes in a shoulder, and chains cross ripples.
    may_suit_chains = survey.landscape.has_one_peak if is_small else survey.landscape.is_compact
    # Only a sharpened sample is sure to reach a shoulder, so a toy that has one takes no short cut.
    needs_sharpening = is_small and not (quick and is_smooth)
    if may_suit_chains and survey.bend.depth <= BENT:
        if is_small and not needs_sharpening and (found := _about_mode(survey, rng)):
            return _of_weights(survey, found, None, (), ess, rng)
        is_plain = needs_sharpening and is_smooth and survey.bend.depth <= STRAIGHT
        is_dear = survey.space.target.density.work > _DEAR
        if is_plain and is_dear and (found := _with_brief_chains(survey, goal, rng)):
            return _of_weights(survey, found, None, (NUTS,), ess, rng)
        wanted = max(ess, GUIDING_ESS if is_small or quick else ESS)
        # A mixture can follow a bend only if it can hold all the coordinates that take part.
        is_held = len(survey.bend.coordinates) < MIXTURE_COORDINATES
        has_other_way = is_small or not is_smooth or (survey.bend.depth > STRAIGHT and is_held)
        rounds = (
            _FIRST_ROUNDS + 2 * (bool(ess) or not is_small)
            if has_other_way
            else convergence.MOST_ROUNDS
        )
        with suppress(SamplerFailed):
            run = convergence.converge(survey.space, survey.modes[0].shape, wanted, rng, rounds)
    if run is not None and run.converged:
        if not needs_sharpening:
            is_whole = is_smooth or checks.have_seen_all(survey, run)
            if is_whole and checks.agree_with_annealing(survey.space, run, rng):
                return _of_chains(survey, run, (ANNEALING,), rng)
        elif (found := _sharpened(survey, run, goal, rng)) and checks.agree(
            survey.space, run, found.sample
        ):
            return _of_weights(survey, found, run, (NUTS,), ess, rng)

    drawn = np.empty((0, size)) if run is None else run.chains.x.reshape(-1, size)
    survey, particles = checks.tempered_particles(survey, rng)
    witnesses = np.concatenate([particles, survey.space.coordinates(checks.thinned(drawn))])
    if found := _by_mixture(survey, witnesses, goal, rng):
        return _of_weights(survey, found, None, (SMC, NUTS) if run else (SMC,), ess, rng)
    run = convergence.persisted(
        survey.space, survey.modes[0].shape, run, goal.ess, goal.is_fine, rng
    )
    posterior = _of_chains(survey, run, (SMC,) if len(particles) else (), rng)
    if run.converged and not checks.have_seen_all(survey, run):
        return replace(posterior, failure="modes")
    return posterior


def _suffices(found: Weighted, goal: Goal) -> bool:
    # A limit in a flat stretch between modes stays uncertain however well the rest is known.
    slack = _FINE_SLACK if goal.is_fine else _SLACK
    is_close = found.evidence.error < slack * goal.evidence_error
    return found.is_sound and is_close and found.ess >= goal.ess


def _aiming_higher(goal: Goal) -> Goal:
    return goal._replace(ess=max(goal.ess, _MARGIN * ESS))


def _about_mode(survey: Survey, rng: np.random.Generator) -> Weighted | None:
    """A modest sample from the refitted shape of the mode, if its weights are even."""
    integrand, shape = Direct(survey.space), survey.modes[0].shape
    peak, fixed = (
        Witnesses.of(integrand, shape.mean[None]),
        mixtures.outskirts(survey.tails, integrand.held),
    )
    pilot = importance.Sequence(integrand, [(1.0, Student(shape))], 1024, rng).grow(peak)
    mixture: Mixture = [(1.0, Student(shape.fitted(pilot.values, pilot.sample.weights, floor=0.1)))]
    count = survey.space.target.affordable(1e7, 2048, 4096 if survey.space.size > 1 else 32_768)
    for attempt in 1, 2:
        found = importance.Sequence(integrand, [*mixture, *fixed], attempt * count, rng).grow(peak)
        if found.is_sound and found.ess > _EVEN * len(found.values):
            return found
        # Next to a bound the posterior is skewed and bent, which a few components can follow.
        mixture = importance.adapted(mixture, found, peak, 3, rng, points=2000)
    return None


def _sharpened(survey: Survey, run: Run, goal: Goal, rng: np.random.Generator) -> Weighted | None:
    """A weighted sample of all the coordinates, from a mixture that starts as the draws' shape."""
    integrand, u = Direct(survey.space), run.chains.flat
    shape = refitted(survey.modes[0].shape, run.chains)
    fixed = mixtures.outskirts(survey.tails, integrand.held)
    long = survey.landscape.hard
    if run.chains.statistics["n_steps"].mean() > _EASY_STEPS:
        long = np.union1d(long, survey.bend.coordinates).astype(int)
    fixed += mixtures.far_ends(survey, long, rng)
    witnesses = Witnesses(u, run.chains.log_density.ravel())
    mixture: Mixture = [(1.0, Student(shape))]
    found = importance.weighted_sample(
        integrand, mixture, fixed, witnesses, _aiming_higher(goal), rng
    )
    return found if _suffices(found, goal) else None


def _with_brief_chains(survey: Survey, goal: Goal, rng: np.random.Generator) -> Weighted | None:
    """The same from a few draws, if they show no trouble. Most of the work is then the sample's."""
    try:
        run = convergence.brief(survey.space, survey.modes[0].shape, rng)
    except SamplerFailed:
        return None
    seen = run.diagnostics
    if seen.divergences or len(run.beyond) or seen.ess < _BRIEF_EFFICIENCY * seen.draws:
        return None
    found = _sharpened(survey, run, goal, rng)
    return found if found and checks.agree(survey.space, run, found.sample) else None


def _by_mixture(survey: Survey, u: Array, goal: Goal, rng: np.random.Generator) -> Weighted | None:
    """A weighted sample that holds ever more coordinates, until its witnesses u are content."""
    sound, everything = list[Weighted](), np.arange(survey.space.size)
    is_plain = survey.landscape.weighty <= _FEW_PEAKS and survey.bend.depth <= STRAIGHT
    # The finer targets take many points, which cost far less if nothing has to be solved for.
    if goal.is_fine and is_plain:
        proposal = mixtures.proposal(survey, everything, rng)
        assert proposal is not None
        witnesses = Witnesses.of(proposal.integrand, u)
        found = importance.weighted_sample(
            *proposal, witnesses, _aiming_higher(goal), rng, Effort.IF_EASY
        )
        if _suffices(found, goal):
            return found
    splits = mixtures.splits(survey, everything[:0], rng)
    # Solving for a few coordinates costs ten times as much as drawing them, and gains less.
    if is_plain and not goal.is_fine and 2 * len(splits[0]) > len(everything) == len(splits[-1]):
        splits.insert(0, splits.pop())
    for held in splits:
        if (proposal := mixtures.proposal(survey, held, rng)) is None:
            continue
        witnesses = Witnesses.of(proposal.integrand, u)
        # All that is left after this is chains, which seldom cross between peaks.
        is_last = held is splits[-1] and not sound and survey.landscape.weighty > 1
        effort = Effort.LAST_RESORT if is_last else Effort.USUAL
        found = importance.weighted_sample(*proposal, witnesses, _aiming_higher(goal), rng, effort)
        if _suffices(found, goal):
            return found
        if _suffices(found, goal._replace(is_fine=False)):
            sound.append(found)
    return min(sound, key=lambda found: found.evidence.error, default=None)


def _of_weights(
    survey: Survey,
    found: Weighted,
    run: Run | None,
    witnesses: tuple[str, ...],
    ess: float,
    rng: np.random.Generator,
) -> Posterior:
    """The weighted sample as the answer. Its draws are the chains, if they have seen all of it."""
    beyond = found.beyond
    if run is None:
        rows = resampled_rows(found.sample, ess, rng)
        draws, statistics = found.sample.x[rows], {"lp": found.log_density[rows]}
    else:
        draws, statistics, beyond = run.chains.x, run.statistics, run.beyond
    return Posterior(
        found.sample,
        draws,
        statistics,
        None if run is None else run.diagnostics,
        lambda: found.evidence,
        (IMPORTANCE, *witnesses),
        beyond=beyond,
        frame=survey.space.frame,
        modes=survey.modes,
        tails=survey.tails,
    )


def _of_chains(
    survey: Survey, run: Run, witnesses: tuple[str, ...], rng: np.random.Generator
) -> Posterior:
    seed = rng.integers(2**63)
    integrate = InTwoSteps(
        cache(lambda: bridge(survey.space, run.chains, run.shape, np.random.default_rng(seed))),
        # Many skewed coordinates leave little for a Gaussian to overlap with.
        lambda: checks.annealed_evidence(survey.space, run, np.random.default_rng([seed, 1])),
    )
    return Posterior(
        Sample.of_chains(run.chains.x),
        run.chains.x,
        run.statistics,
        run.diagnostics,
        integrate,
        (NUTS, *witnesses),
        "" if run.converged else "mixing",
        run.beyond,
        survey.space.frame,
        survey.modes,
        survey.tails,
    )
