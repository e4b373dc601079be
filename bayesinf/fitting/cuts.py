"""Moving the cut of each angle away from the peaks that the search has found."""

from dataclasses import replace

import numpy as np

from bayesinf.compiler.plan import Choices, Plan
from bayesinf.inference.search.survey import Survey
from bayesinf.spec.circles import short_way

# A cut is clear of a peak at this many sigmas. A nearer one is moved if that gains the second.
_CLEAR, _GAIN = 6.0, 0.5
# So many places round the circle are tried.
_PLACES = 360


def clear_of_peaks(plan: Plan, found: Survey) -> Choices | None:
    """Choices with better cuts, if a peak lies near one. They are moved only once."""
    if plan.choices.cuts or not plan.angles:
        return None
    # A second search is worth its time only if it may find one smooth peak.
    periods = np.broadcast_to(found.space.target.periods, found.space.size)
    if any(not scan.is_smooth and not periods[scan.position] for scan in found.landscape.scans):
        return None
    space, summit, mode = found.space, found.landscape.peaks.summit, found.modes[0].shape
    x = space.evaluate(summit.u[: found.landscape.weighty]).x
    # A peak's own basis spans only the core, so the heaviest mode lends its widths.
    sigmas = np.maximum(
        np.linalg.norm(summit.basis[: len(x)], axis=2) * space.slope(x),
        mode.sigma * space.slope(space.evaluate(mode.mean).x),
    )
    cuts, is_near = dict[str, tuple[float, ...]](), False
    for name, (coordinate, circle) in plan.angles.items():
        best = []
        for i in plan.layout.positions[coordinate].ravel():
            places = plan.bounds[0][i] + circle.period * np.arange(_PLACES) / _PLACES
            distances = np.abs(short_way(places[:, None] - x[:, i], circle.period))
            clearance = (distances / sigmas[:, i]).min(1)
            is_near |= clearance[0] < min(_CLEAR, clearance.max() - _GAIN)
            best.append(float(places[clearance.argmax()] % -circle.period))
        cuts[name] = tuple(best)
    return replace(plan.choices, cuts=cuts) if is_near else None
