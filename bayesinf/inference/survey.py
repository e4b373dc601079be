"""A first look at a density: its modes, and whether its tails hold a finite mass."""

from dataclasses import replace

import numpy as np

from bayesinf.inference.modes import Mode, find_modes
from bayesinf.inference.tails import Tail, march
from bayesinf.inference.target import Chart, Target

type Survey = tuple[Chart, list[Mode], dict[tuple[int, bool], Tail]]


class Diverges(Exception):
    """The posterior has no finite integral, for the mass in `tail`."""

    def __init__(self, tail: Tail) -> None:
        self.tail = tail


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
