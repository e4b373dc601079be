"""A fit in plain words."""

from __future__ import annotations

from typing import NamedTuple

import numpy as np

from bayesinf.errors import ConvergenceError
from bayesinf.report import rounding
from bayesinf.results.naming import element_names
from bayesinf.results.solution import Solution
from bayesinf.results.summaries import intervals, misfit, probabilities, roles
from bayesinf.results.summaries.quantity import Quantity, quantity_of
from bayesinf.spec.distributions.discrete import Discrete
from bayesinf.spec.parameter import Parameter
from bayesinf.spec.systematics import UNIT_NORMAL

_MOST_ROWS, _MOST_NOTES, _MOST_IN_TITLE = 24, 6, 6
# So few sources are all shown. Of more, only those that moved are, and so many at most.
_FEW_SOURCES, _MOST_SOURCES = 4, 10
# A posterior lies against a bound if its outermost hundredth there has over a tenth of the bulk's
# density, as that of a normal does within about 2.4 sigma. One that fills its range has no limit,
# so the density must also be a few times that at the other bound.
_EDGE, _AGAINST, _LOPSIDED = 0.01, 0.1, 3.0


class Row(NamedTuple):
    name: str
    label: str
    value: rounding.Rounded | str
    unit: str
    limit: str


def leading(solution: Solution) -> list[Parameter]:
    """The parameters worth showing: that of interest, the free ones, sources, per-bin factors."""
    model = solution.model
    latent, of_bins = roles.latent(model), roles.bin_factors(model)
    sources = {parameter.name for parameter in roles.sources(model)}
    own = {name for o in model.observations.values() for name in o.own_parameters}
    order = sorted(
        model.parameters.values(),
        key=lambda p: (
            p.name != model.poi,
            p.name in of_bins,
            p.size > _MOST_ROWS,
            p.prior == UNIT_NORMAL,
            p.name in sources,
            p.name in own,
        ),
    )
    return [parameter for parameter in order if parameter.name not in latent] or order


def rows_of(quantity: Quantity, most: int | None = None, level: float = 0.95) -> list[Row]:
    names, labels = (
        element_names(text, quantity.shape) for text in (quantity.name, quantity.label)
    )
    if quantity.shape and quantity.expression.children and quantity.expression.op != "take":
        names = labels = element_names(f"({quantity.name})", quantity.shape)
    is_discrete = isinstance(getattr(quantity.own_parameter, "prior", None), Discrete)
    found = []
    for i, (name, label) in enumerate(zip(names[:most], labels, strict=False)):
        if is_discrete:
            shares = {k: np.ravel(p)[i] for k, p in probabilities.of_each_value(quantity).items()}
            best = max(shares, key=shares.__getitem__)
            value = f"{best:g} {quantity.unit}".rstrip()
            found.append(Row(name, label, f"{value} with probability {shares[best]:.3f}", "", ""))
        else:
            found.append(
                Row(
                    name,
                    label,
                    intervals.rounded(quantity, i),
                    quantity.unit,
                    _limit(quantity, i, level),
                )
            )
    return found


def shown_rows(quantity: Quantity, most: int) -> list[Row]:
    """The rows for a screen. An unfinished fit can be shown even if it has no intervals."""
    try:
        return rows_of(quantity, most)
    except ConvergenceError:
        return [Row(quantity.name, quantity.label, "too few effective draws", "", "")]


def rows(solution: Solution) -> tuple[list[Row], str]:
    """The rows of the parameters that matter, and a few words on the numbers that remain."""
    model, order = solution.model, leading(solution)
    latent, of_bins = roles.latent(model), roles.bin_factors(model)
    sources = roles.sources(model)
    names = {parameter.name for parameter in sources}
    moved = [p for p in order if p.name in names]
    if len(sources) > _FEW_SOURCES:
        moved = roles.moved(solution, sources)
    chosen = [p for p in order if p.name not in names | of_bins] + moved[:_MOST_SOURCES]
    found: list[Row] = []
    left = {name: parameter.size for name, parameter in model.parameters.items()}
    for parameter in chosen or order:
        if not found or len(found) + parameter.size <= _MOST_ROWS:
            found += shown_rows(quantity_of(solution, parameter.name), _MOST_ROWS)
            left[parameter.name] -= min(parameter.size, _MOST_ROWS)
    kinds = {
        ("more source", "more sources"): {p.name for p in moved},
        ("source that hardly moved", "sources that hardly moved"): names - {p.name for p in moved},
        ("per-bin factor", "per-bin factors"): of_bins,
        ("latent value", "latent values"): latent,
    }
    counts = {words: sum(left.pop(name, 0) for name in held) for words, held in kinds.items()}
    counts = {("more", "more"): sum(left.values())} | counts
    parts = [f"{count} {words[count > 1]}" for words, count in counts.items() if count]
    listed = " and ".join(filter(None, [", ".join(parts[:-1]), *parts[-1:]]))
    return found, listed and f"and {listed} in .summary()"


def _limit(quantity: Quantity, element: int, level: float) -> str:
    """A limit, if the posterior lies against one of its bounds."""
    lower, upper = quantity.support(element)
    first, q16, q84, last = quantity.ranked(element).value_at(
        np.array([_EDGE, 0.16, 0.84, 1 - _EDGE])
    )
    # The density between each bound and the nearest of those quantiles, over that of the bulk.
    below, above = _EDGE / 0.68 * (q84 - q16) / (np.array([first - lower, upper - last]) + 1e-300)
    if max(below, above) <= max(_AGAINST, _LOPSIDED * min(below, above)):
        return ""
    (value,) = intervals.values_at(quantity, element, level if below > above else 1 - level)
    return f"{'<' if below > above else '>'} {rounding.limit(value, (q84 - q16) / 2)}"


def status(solution: Solution) -> str:
    posterior, found = solution.posterior, solution.posterior.diagnostics
    if posterior.failure:
        return "NOT CONVERGED: do not quote these numbers."
    if not posterior.samplers:
        return "Exact: there was nothing to sample."
    points, (first, *others) = len(posterior.sample.x), posterior.samplers
    if solution.method == "resampled":
        return f"Converged: {points} points, reweighted from a fit with other priors."
    checked = f", checked by {' and '.join(others)}" if others else ""
    if found is None and posterior.is_correlated:
        return f"Converged: each hypothesis was fitted by {first}{checked}."
    if found is None or "energy" not in posterior.statistics:
        return f"Converged: {points} weighted points by {first}{checked}."
    sharpened = checked if posterior.is_correlated else f", sharpened by {points} weighted points"
    return (
        f"Converged: R-hat {found.r_hat:.3f}, {found.ess:.0f} effective NUTS draws, "
        f"{found.divergences or 'no'} divergences{sharpened}."
    )


def notes(solution: Solution) -> list[str]:
    """What a reader of the numbers should know."""
    found = [] if solution.posterior.failure else misfit.notes(solution)
    found += [*_beyond_fit_ranges(solution), *solution.walls, *_several_peaks(solution)]
    return found[:_MOST_NOTES]


def _several_peaks(solution: Solution) -> list[str]:
    if len(solution.posterior.modes) <= 1:
        return []
    sampled = {*solution.plan.layout.parameters, *solution.plan.angles}
    return [
        f"The posterior of {element} has several peaks; see .regions()."
        for name, parameter in solution.model.parameters.items()
        if parameter.size <= _MOST_ROWS and name in sampled
        for i, element in enumerate(element_names(name, parameter.shape))
        if len(quantity_of(solution, name).smoothed(i).regions(0.95)) > 1
    ]


def _beyond_fit_ranges(solution: Solution) -> list[str]:
    """A tool that takes the file's range for a bound gives another limit, so say why."""
    found = []
    for name, end in solution.model.annotations.fit_ranges.items():
        quantity = quantity_of(solution, name)
        if not solution.posterior.failure and intervals.values_at(quantity, 0, 0.95)[0] > end:
            found.append(
                f"The 95 % upper limit of {name} lies beyond {end:g}, the end of the file's fit "
                "range, which is no bound of the prior."
            )
    return found


def title(solution: Solution) -> str:
    held = solution.model.observations
    observed = [name for name, o in held.items() if not o.is_prior] or list(held)
    return (
        f"Fit of {', '.join(observed[:_MOST_IN_TITLE])}{', ...' * (len(observed) > _MOST_IN_TITLE)}"
    )


def text(solution: Solution) -> str:
    shown, remainder = rows(solution)
    table = [
        ("", "median, 68 % interval", "95 % limit" * any(row.limit for row in shown)),
        *((row.name, f"{row.value} {row.unit}".rstrip(), row.limit) for row in shown),
    ]
    widths = [max(len(row[i]) for row in table) for i in (0, 1)]
    lines = [f"{title(solution)} (seed {solution.seed})"]
    lines += [f"  {a:<{widths[0]}}   {b:<{widths[1]}}   {c}".rstrip() for a, b, c in table if shown]
    lines += [f"  ... {remainder}"] * bool(remainder)
    return "\n".join([*lines, status(solution), *notes(solution)])
