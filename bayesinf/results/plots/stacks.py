"""Which processes a figure stacks, in what order and in which colours."""

from collections.abc import Mapping, Sequence

import numpy as np

from bayesinf.report.figures.stacks import Stack
from bayesinf.results.checks import predictions
from bayesinf.results.solution import Solution
from bayesinf.spec.arrays import Array
from bayesinf.spec.expressions.shaping import stack
from bayesinf.spec.observations.base import Observation
from bayesinf.spec.observations.picture import Line

# Matplotlib's own cycle has so many colours. Smaller processes share the last of them.
_COLOURS = 10


def means_of(solution: Solution, line: Line, prefit: bool) -> dict[str, Array]:
    """The mean of each process in each bin, since means add up and medians do not."""
    if not line.stack:
        return {}
    names, parts = zip(*line.stack, strict=True)
    found = predictions.at_draws(solution, stack(parts), prefit).mean(0)
    return dict(zip(names, found.reshape(len(names), -1), strict=True))


def arranged(
    solution: Solution,
    observations: Sequence[Observation],
    panels: Sequence[Mapping[str, Array]],
    prefit: bool,
) -> list[Stack | None]:
    """Small processes go at the bottom, where a logarithmic axis shows them, and signals on top."""
    poi = solution.model.poi
    signals = {name for o in observations if poi for name in o.processes_scaled_by(poi)}
    shares: dict[str, float] = {}
    for layers in panels:
        whole = sum(np.abs(layer).sum() for layer in layers.values()) or 1.0
        for name, layer in layers.items():
            shares[name] = max(shares.get(name, 0), np.abs(layer).sum() / whole)
    ranked = sorted(shares, key=lambda name: (name not in signals, -shares[name]))
    kept = ranked if len(ranked) <= _COLOURS else ranked[: _COLOURS - 1]
    others = f"{len(ranked) - len(kept)} others"
    # Colours go by the model's order, so that they are the same before and after the fit.
    in_order = [name for name in shares if name in kept] + [others] * (kept != ranked)
    colours = {name: f"C{i}" for i, name in enumerate(in_order)}
    order = sorted(kept, key=lambda name: (name in signals, shares[name]))

    def of(layers: Mapping[str, Array]) -> Stack:
        small = [layer for name, layer in layers.items() if name not in kept]
        shown = {others: np.sum(small, axis=0)} if small else {}
        shown |= {name: layers[name] for name in order if name in layers}
        return Stack(shown, colours, f"{'Before' if prefit else 'After'} the fit, 68.3 %")

    return [of(layers) if layers else None for layers in panels]
