"""A fit in plain words."""

from __future__ import annotations

from typing import TYPE_CHECKING, NamedTuple

import numpy as np

from bayesinf.report import rounding
from bayesinf.results.naming import element_names
from bayesinf.spec.distributions.discrete import Discrete
from bayesinf.spec.parameter import Parameter
from bayesinf.spec.systematics import UNIT_NORMAL

if TYPE_CHECKING:
    from bayesinf.results.fit import Fit
    from bayesinf.results.marginal import Marginal

_MOST_ROWS = 24


class Row(NamedTuple):
    name: str
    label: str
    value: rounding.Rounded | str
    unit: str
    limit: str


def leading(fit: Fit) -> list[Parameter]:
    """The parameters worth showing, with that of interest first and sources last."""
    model = fit.model
    latent = {
        getattr(getattr(o, "latent", None), "name", None) for o in model.observations.values()
    }
    own = {name for o in model.observations.values() for name in o.own_parameters}
    order = sorted(
        model.parameters.values(),
        key=lambda p: (
            p.name != model.poi,
            p.size > _MOST_ROWS,
            p.prior == UNIT_NORMAL,
            p.name in own,
        ),
    )
    return [parameter for parameter in order if parameter.name not in latent] or order


def rows_of(marginal: Marginal, most: int | None = None, level: float = 0.95) -> list[Row]:
    names, labels = (
        element_names(text, marginal.shape) for text in (marginal.name, marginal.label)
    )
    if marginal.shape and marginal._expression.children and marginal._expression.op != "take":
        names = labels = element_names(f"({marginal.name})", marginal.shape)
    is_discrete = isinstance(getattr(marginal._own_parameter, "prior", None), Discrete)
    found = []
    for i, (name, label) in enumerate(zip(names[:most], labels, strict=False)):
        if is_discrete:
            shares = {k: np.ravel(p)[i] for k, p in marginal.probabilities.items()}
            best = max(shares, key=shares.__getitem__)
            value = f"{best:g} {marginal.unit}".rstrip()
            found.append(Row(name, label, f"{value} with probability {shares[best]:.3f}", "", ""))
        else:
            found.append(
                Row(name, label, marginal._rounded(i), marginal.unit, _limit(marginal, i, level))
            )
    return found


def rows(fit: Fit) -> tuple[list[Row], int]:
    """The rows of the leading parameters, and how many numbers remain."""
    found: list[Row] = []
    for parameter in leading(fit):
        if not found or len(found) + parameter.size <= _MOST_ROWS:
            found += rows_of(fit[parameter.name], _MOST_ROWS)
    return found, sum(parameter.size for parameter in fit.model.parameters.values()) - len(found)


def _limit(marginal: Marginal, element: int, level: float) -> str:
    """A limit, if the posterior comes close to one of its bounds."""
    lower, upper = marginal._support(element)
    least, q16, q50, q84, most = marginal._ranked(element).value_at(
        np.array([1 - level, 0.16, 0.5, 0.84, level])
    )
    room = (q50 - lower) / (q50 - q16 + 1e-300), (upper - q50) / (q84 - q50 + 1e-300)
    if min(room) > 4:
        return ""
    sign, value = ("<", most) if room[0] <= room[1] else (">", least)
    return f"{sign} {rounding.limit(value, (q84 - q16) / 2)}"


def status(fit: Fit) -> str:
    posterior, found = fit.posterior, fit.posterior.diagnostics
    if posterior.failure:
        return "NOT CONVERGED: do not quote these numbers."
    if found is None:
        sampled = f"Converged: {len(posterior.sample.x)} weighted points, with no need for NUTS."
        return sampled if posterior.weighted else "Exact: there was nothing to sample."
    points = len(posterior.sample.x)
    if fit.method == "resampled":
        return f"Converged: {points} points, reweighted from a fit with other priors."
    if "energy" not in posterior.statistics:
        return f"Converged: {points} weighted points, from a proposal that NUTS shaped."
    sharpened = f", sharpened by {points} weighted points" if posterior.weighted else ""
    return (
        f"Converged: R-hat {found.r_hat:.3f}, {found.ess:.0f} effective NUTS draws, "
        f"{found.divergences or 'no'} divergences{sharpened}."
    )


def notes(fit: Fit) -> list[str]:
    """What a reader of the numbers should know."""
    found = list(fit.walls)
    for name, parameter in fit.model.parameters.items():
        if parameter.size <= _MOST_ROWS and name in fit.plan.layout.parameters:
            for i, element in enumerate(element_names(name, parameter.shape)):
                if len(fit.posterior.modes) > 1 and len(fit[name]._smoothed(i).regions(0.95)) > 1:
                    found.append(f"The posterior of {element} has several peaks; see .regions().")
    return found[:6]


def title(fit: Fit) -> str:
    observed = list(fit.model.observations)
    return f"Fit of {', '.join(observed[:6])}{', ...' * (len(observed) > 6)}"


def text(fit: Fit) -> str:
    shown, more = rows(fit)
    table = [
        ("", "median, 68 % interval", "95 % limit" * any(row.limit for row in shown)),
        *((row.name, f"{row.value} {row.unit}".rstrip(), row.limit) for row in shown),
    ]
    widths = [max(len(row[i]) for row in table) for i in (0, 1)]
    lines = [f"{title(fit)} (seed {fit.seed})"]
    lines += [f"  {a:<{widths[0]}}   {b:<{widths[1]}}   {c}".rstrip() for a, b, c in table if shown]
    lines += [f"  ... and {more} more in .summary()"] * bool(more)
    return "\n".join([*lines, status(fit), *notes(fit)])
