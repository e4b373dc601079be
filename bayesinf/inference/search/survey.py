"""The search as a whole: where the mass of a density lies, and whether it is finite."""

from dataclasses import dataclass

import numpy as np

from bayesinf.inference.search.bends import Bend, find_bend, walled_if_narrow, walled_if_straighter
from bayesinf.inference.search.landscape import Landscape, worth_searching
from bayesinf.inference.search.modes import Mode, anchored, first_mode
from bayesinf.inference.search.tails import Tail, march
from bayesinf.inference.settings import MIXTURE_COORDINATES
from bayesinf.inference.target import Space, Target
from bayesinf.spec.arrays import Array

type Tails = dict[tuple[int, bool], Tail]

# So many of the heaviest peaks get their Hessian in all the coordinates.
_MOST_MODES = 8
# Each new start is from a far higher peak. Only a density that rises without end needs more.
_MOST_RESTARTS = 8
# A posterior that spans fewer floats than this in one sigma would show their steps.
_FEWEST_FLOATS = 100


class Diverges(Exception):
    """The posterior has no finite integral, for the mass in `tail`."""

    def __init__(self, tail: Tail) -> None:
        self.tail = tail


class TooNarrow(Exception):
    """The posterior of one coordinate is hardly wider than the spacing of floats at its value."""

    def __init__(self, position: int, value: float) -> None:
        self.position, self.value = position, value


@dataclass(frozen=True)
class Survey:
    """What the search found.

    Attributes:
        space: Coordinates about the heaviest mode, with the ends of improper priors cut.
        modes: The heaviest few.
        tails: The ends that were marched along, by the coordinate and whether it is the upper.
        bend: That of the heaviest mode.
        landscape: All the peaks, and the scans.
    """

    space: Space
    modes: list[Mode]
    tails: Tails
    bend: Bend
    landscape: Landscape


def survey(target: Target, rng: np.random.Generator) -> Survey:
    space, mode, ran_away = first_mode(target, rng)
    if ran_away:
        _marched(space, [mode], mode.shape.mean[None], np.zeros(0, int))
    return survey_from(space, mode, rng)


def survey_from(
    space: Space,
    mode: Mode,
    rng: np.random.Generator,
    known: Array | None = None,
    involved: Array | None = None,
) -> Survey:
    """The search, from one mode and perhaps the `known` points x of others.

    The `involved` coordinates are put in the core, so that they can be held.
    """
    target = space.target
    for _ in range(_MOST_RESTARTS):
        _require_wide_enough(space, mode)
        bend = find_bend(space, mode.hessian or mode.shape, mode.log_density, rng)
        if not np.any(space.frame.walled):
            if walled := walled_if_straighter(space, mode, bend, rng):
                (space, mode), bend = walled, Bend(bend.coordinates[:0], 0.0)
            elif walled := walled_if_narrow(space, mode, bend):
                space, mode = walled
                bend = find_bend(space, mode.hessian or mode.shape, mode.log_density, rng)
        searched = worth_searching(space, mode)
        also = bend.coordinates if involved is None else np.union1d(bend.coordinates, involved)
        landscape = Landscape.about(space, mode, searched, also, rng)
        peaks = landscape.peaks
        for x in known, target.starts:
            if x is not None:
                x = np.where(np.isnan(x), space.evaluate(mode.shape.mean).x, x)
                landscape.climb(space.coordinates(x))
        if not len(searched) or landscape.explore(rng):
            break
        known, mode = space.evaluate(peaks.summit.u[1 : 4 * _MOST_MODES]).x, peaks.mode(0)
        space, shift = anchored(space, mode)
        mode = mode.shifted(shift)
    else:
        landscape = Landscape.about(space, mode, worth_searching(space, mode), also, rng)
    peaks = landscape.peaks
    modes = [
        mode if np.array_equal(peaks.summit.u[i], mode.shape.mean) else peaks.mode(i)
        for i in range(min(landscape.weighty, _MOST_MODES))
    ]
    modes.sort(key=lambda each: -each.log_mass)
    may_be_held = np.arange(space.size) if space.size <= MIXTURE_COORDINATES else peaks.rest.core
    space, tails = _marched(space, modes, peaks.summit.u, may_be_held)
    peaks.space = space
    return Survey(space, modes, tails, bend, landscape)


def _require_wide_enough(space: Space, mode: Mode) -> None:
    x = space.evaluate(mode.shape.mean).x
    floats = mode.shape.sigma * space.slope(x) / np.spacing(np.abs(x))
    if floats.min() < _FEWEST_FLOATS:
        raise TooNarrow(int(floats.argmin()), float(x[floats.argmin()]))


def _marched(space: Space, modes: list[Mode], peaks: Array, held: Array) -> tuple[Space, Tails]:
    """Follow and cut the ends of improper priors; and follow the heavy ones of some coordinates."""
    priors = space.target.priors
    total = np.logaddexp.reduce([mode.log_mass for mode in modes]) - modes[0].log_mass
    cuts = np.stack([np.full(space.size, -np.inf), np.full(space.size, np.inf)])
    tails = {}
    heavy = priors.heavy & np.isin(np.arange(space.size), held)
    for side, position in np.argwhere(priors.improper | heavy).tolist():
        tail = tails[position, bool(side)] = march(space, modes[0], position, bool(side))
        if priors.improper[side, position]:
            if tail.diverges(log_bulk=np.nan_to_num(total)):
                raise Diverges(tail)
            cuts[side, position] = tail.cut
    places = space.evaluate(peaks).x
    cuts[0, places.min(0) < cuts[0]], cuts[1, places.max(0) > cuts[1]] = -np.inf, np.inf
    return space.reframed(cuts=cuts), tails
