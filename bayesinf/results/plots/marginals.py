"""Marginals: alone, under several priors, and in pairs."""

from dataclasses import replace
from typing import Any

import numpy as np
from scipy.interpolate import PchipInterpolator, splev, splrep
from scipy.ndimage import uniform_filter1d

from bayesinf.errors import SpecError
from bayesinf.inference.sample import Ranked, Sample, batch_error
from bayesinf.inference.smoothing import Smoothed
from bayesinf.report import rounding
from bayesinf.report.figures import corner, densities, rows
from bayesinf.report.figures.canvas import percent, with_unit
from bayesinf.report.figures.densities import Density
from bayesinf.results import priors as prior_changes
from bayesinf.results import tables
from bayesinf.results.estimate import level_of
from bayesinf.results.fit import Fit
from bayesinf.results.marginal import Marginal
from bayesinf.results.verdict import leading
from bayesinf.spec.arrays import Array
from bayesinf.spec.distributions import plotting

MOST_IN_CORNER = 12
_USUAL_IN_CORNER = 6
_KINDS = ("central", "shortest", "upper", "lower")


def density(marginal: Marginal, label: str) -> Density:
    if marginal.is_discrete:
        x, y = np.array(list(marginal.probabilities.items()), float).T
        return Density(x, y, label, discrete=True)
    ranked, spike, support = marginal._ranked(0), None, marginal._support(0)
    if atom := ranked.heaviest_atom():
        sample, rest = marginal._sample, marginal._values[:, 0] != atom[0]
        spike = atom[0], float(sample.weights @ ~rest)
        others = Sample(sample.x[rest], sample.log_weights[rest], sample.batch[rest])
        ranked = Ranked(others, marginal._values[rest, 0])
    smoothed = Smoothed(ranked, support)
    x, log = plotting.grid(ranked.value_at(plotting.LEVELS), support)
    x = np.union1d(x, smoothed.centres[(smoothed.centres > x[0]) & (smoothed.centres < x[-1])])
    knots, logs = smoothed.centres, _spline(smoothed, log)
    y = np.exp(PchipInterpolator(knots, logs)(x.clip(knots[0], knots[-1])))
    # Past the last bin the density goes on as it was going, as far as the sample does.
    for inward, end in zip((1, -1), smoothed.ends, strict=True):
        (edge, inner), (at_edge, at_inner) = knots[::inward][[0, 2]], logs[::inward][[0, 2]]
        beyond = inward * (x - edge) < 0
        slope = (at_inner - at_edge) / (inner - edge)
        y[beyond] *= np.exp(np.minimum(slope * (x[beyond] - edge), 0.5))
        y[inward * (x - end) < 0] = 0
    # A bin that spans the gap between two peaks would otherwise fill it.
    reach = np.ptp(x) / 100 * (x / x[-1] if log else 1)
    held = np.subtract(*np.interp([x + reach, x - reach], ranked.values, ranked.levels))
    y = np.where(held < 0.3 * reach * y * (y < 0.1 * y.max()), held / reach / 2, y)
    return Density(x, y * (1 - (spike or (0, 0))[1]), label, log=log, spike=spike)


def _spline(smoothed: Smoothed, log: bool) -> Array:
    """The log density of each bin, from the spline with the fewest knots that its noise allows."""
    x = np.log(smoothed.centres) if log else smoothed.centres
    low, middle, high = np.interp([0.16, 0.5, 0.84], smoothed.levels, x)
    t = np.arcsinh((x - middle) / (3 * (high - low)))
    noise = np.hypot(np.sqrt(uniform_filter1d(batch_error(smoothed._noise) ** 2, 9)), 0.004)
    spline = splrep(t, smoothed._raw, 1 / noise, s=1.4 * len(t), full_output=True)[0]
    return splev(t, spline)


def _prior(marginal: Marginal, posterior: Density, x: Any, label: str) -> Density | None:
    prior = marginal._own_prior
    if prior is None:
        return None
    found = plotting.curve(prior, x, label)
    if prior.is_proper:
        return found
    middle = marginal._ranked(0).value_at(np.array([0.25, 0.5, 0.75]))
    scale = 0.25 * (np.interp(middle, posterior.x, posterior.y) / prior.pdf(middle)).max()
    return replace(found, y=found.y * scale, label=label and f"{label}, in arbitrary units")


def marginal(marginal: Marginal, ax: Any, level: float | None, kind: str, label: Any) -> Any:
    if kind not in _KINDS:
        raise SpecError(f"kind is {kind!r}, but it must be one of {', '.join(map(repr, _KINDS))}")
    level = level_of(kind, level)
    if marginal.shape:
        quantiles = marginal.quantile([(1 - level) / 2, 0.5, (1 + level) / 2])
        height = with_unit(marginal.label, marginal.unit)
        return rows.elements(np.reshape(quantiles, (3, -1)), level, marginal.label, height, ax)
    own = density(marginal, "Posterior" if label is None else str(label))
    shaded = ("", []) if own.discrete or own.spike else _shaded(marginal, level, kind)
    prior = _prior(marginal, own, own.x, "Prior")
    return densities.figure([own], marginal.label, marginal.unit, ax, [prior], shaded)


def _shaded(marginal: Marginal, level: float, kind: str) -> tuple[str, list[Any]]:
    width = np.ptp(marginal.interval()) / 2

    def written(value: float) -> str:
        return rounding.limit(value, width).replace("-", "−")

    if kind == "upper":
        limit = marginal.upper_limit(level)
        return f"{percent(level)} limit: < {written(limit)}", [(-np.inf, limit)]
    if kind == "lower":
        limit = marginal.lower_limit(level)
        return f"{percent(level)} limit: > {written(limit)}", [(limit, np.inf)]
    pieces = marginal.regions(level) if kind == "shortest" else [marginal.interval(level)]
    ends = f": {written(pieces[0][0])} to {written(pieces[0][1])}" if len(pieces) == 1 else ""
    return f"{percent(level)} {kind}{ends}", pieces


def under_priors(fit: Fit, name: Any, priors: Any, of: Any, ax: Any) -> Any:
    watched = name if of is None else of
    labelled = [(k, f[watched]) for k, f in prior_changes.each(fit, name, priors, watched)]
    curves = [density(marginal, str(label)) for label, marginal in labelled]
    x = np.unique(np.concatenate([curve.x for curve in curves]))
    shown = [
        _prior(marginal, curve, x, "" if i < len(curves) - 1 else "Dashed: the priors")
        for i, ((_, marginal), curve) in enumerate(zip(labelled, curves, strict=True))
    ]
    first = labelled[0][1]
    return densities.figure(curves, first.label, first.unit, ax, shown if of is None else ())


def pairs(fit: Fit, quantities: Any) -> Any:
    if quantities is None:
        chosen = [p.name for p in leading(fit) if p.size <= MOST_IN_CORNER]
        marginals = _elements(fit, chosen)[:_USUAL_IN_CORNER]
    else:
        marginals = _elements(fit, quantities)
    if not 1 <= len(marginals) <= MOST_IN_CORNER:
        raise SpecError(
            f"a corner plot takes 1 to {MOST_IN_CORNER} numbers, and there are {len(marginals)}; "
            "give a list of names, or of elements such as parameter[0]"
        )
    variables = [
        corner.Variable(
            m._values[:, 0], density(m, m.label), m.interval(), m.unit, f"${m._rounded(0).latex()}$"
        )
        for m in marginals
    ]
    return corner.figure(variables, marginals[0]._sample.weights, min(m.ess for m in marginals))


def _elements(fit: Fit, quantities: Any) -> list[Marginal]:
    whole = tables.marginals(fit, quantities)
    return [m[index] if index else m for m in whole for index in np.ndindex(m.shape)]
