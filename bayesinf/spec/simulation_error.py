"""The statistical error of a normalisation by simulated events.

The M simulated events only estimate the acceptance. Write the true one as theirs times
1 + a . g(x), for functions g that have mean 0 and unit covariance among them, so that a is normal
with the covariance 1 / M. Integrating a out, to second order, adds to the log likelihood

    s (M + C)**-1 s / 2 - ln det(1 + C / M) / 2,

where s is the sum of g over the real events less its expectation, and C is the scatter matrix of g
among them. Where the data resemble the simulation, this widens each error by sqrt(1 + n / M).
"""

from collections.abc import Sequence
from typing import Any

import numpy as np

from bayesinf.errors import SpecError
from bayesinf.spec.arrays import Array
from bayesinf.spec.event_table import listed
from bayesinf.spec.expressions.columns import at_each, numbers_at
from bayesinf.spec.expressions.expression import Constant, Expression, apply
from bayesinf.spec.expressions.shaping import total
from bayesinf.spec.factors import Rows, Simulated, event_count
from bayesinf.spec.intensity import Intensity, Term

#: If the simulation's variance is below this share of the data's, it changes an error by under
#: half a per cent, and is left out.
_NEGLIGIBLE = 0.01
#: Above this share, the expansion to second order no longer holds.
_TOO_LARGE = 1.0
# For a formula that is no sum of fixed functions, g are the indicators of cells. The data are
# halved at most this many times, and a cell keeps at least this many events.
_HALVINGS, _IN_A_CELL = 5, 20
# A combination of the functions that varies less than this is rounding, as when they add up to 1.
_DEGENERATE = 1e-9


def simulations(intensity: Intensity) -> list[list[tuple[Term, Simulated]]]:
    """For each sample of simulated events, the factors that it normalises."""
    found: dict[frozenset[str], list[tuple[Term, Simulated]]] = {}
    for term in intensity.terms:
        for factor in term.factors:
            if isinstance(factor, Simulated):
                found.setdefault(frozenset(factor.columns), []).append((term, factor))
    return list(found.values())


def require_one_acceptance(intensity: Intensity, what: str) -> None:
    """The acceptance at a real event is unknown, so it must be a factor of every term."""
    for users in simulations(intensity):
        first = users[0][1].sample
        is_same = all(np.array_equal(first[c], f.sample[c]) for _, f in users for c in first)
        if len(users) < len(intensity.terms) or not is_same:
            raise SpecError(
                f"{what} normalises a term over simulated events, which give the acceptance only "
                "relative to other terms over the same events. Give every term the same over=; a "
                f"flat one is bi.Shape(lambda {', '.join(first) or 'x'}: 1, over=simulated)"
            )


def simulation_error(intensity: Intensity, events: Rows, what: str) -> list[Expression]:
    """What each sample of simulated events adds to the log likelihood."""
    found = (_term(intensity, users, events, what) for users in simulations(intensity))
    return [term for term in found if term is not None]


def _term(
    intensity: Intensity, users: Sequence[tuple[Term, Simulated]], events: Rows, what: str
) -> Expression | None:
    first = users[0][1]
    count, inside = len(events[first.columns[0]]), intensity.region.holds(first.sample)
    if not count:
        return None
    both = {c: np.append(events[c], values) for c, values in first.sample.items()}
    functions = _functions([factor for _, factor in users], both, count)
    simulated = functions[:, count:]
    functions = (functions - simulated[:, inside].mean(1)[:, None]) / np.maximum(
        np.abs(functions).max(1), 1e-300
    )[:, None]
    real, simulated = functions[:, :count], functions[:, count:] * inside
    size, centred = inside.sum(), real - real.mean(1)[:, None]
    # Whitened by both samples, a function that only the real events see vary is not lost.
    variances, axes = np.linalg.eigh(simulated @ simulated.T + centred @ centred.T)
    if not (varies := variances > _DEGENERATE * max(variances.max(), 1)).any():
        return None
    rotation = (axes[:, varies] / np.sqrt(variances[varies])).T
    shares, axes = np.linalg.eigh((rotation @ centred) @ (rotation @ centred).T)
    # Each share is that of C in M + C, and in these axes M + C is 1.
    ratio, rotation = shares.max() / max(1 - shares.max(), _DEGENERATE), axes.T @ rotation
    if ratio > _TOO_LARGE:
        raise SpecError(
            f"{what}: the {size:,} simulated events of over= are too few for {count:,} real ones, "
            f"in {listed(first.columns)}. Their statistical error would be {np.sqrt(ratio):.2g} "
            f"times that of the data. Simulate at least {2 * size * ratio / _TOO_LARGE:,.0f}, "
            "over all the region that the data fill"
        )
    if ratio < _NEGLIGIBLE:
        return None
    table = rotation @ (simulated - real.mean(1)[:, None]) * inside
    return (_chi_squared(intensity, users, events, table, 1 - shares) + np.log1p(-shares).sum()) / 2


def _chi_squared(
    intensity: Intensity,
    users: Sequence[tuple[Term, Simulated]],
    events: Rows,
    table: Array,
    sizes: Array,
) -> Expression:
    """s (M + C)**-1 s, in axes in which M is the diagonal of `sizes` and M + C is 1 at the fit.

    `table` is g at the simulated events, less its mean at the real ones. Far from the fit, C must
    be the scatter that the parameters predict, or the term could outgrow the likelihood's own
    fall. So it is taken from them, along s.
    """
    factors, matrix, weights = [factor for _, factor in users], Constant(table), []
    count, inside = len(events[factors[0].columns[0]]), intensity.region.holds(factors[0].sample)
    for term, factor in users:
        own = count if len(users) == 1 else total(at_each(intensity.share([term.place]), events))
        weights.append(own / factor.summed(factor.formula, lambda f: total(f * inside)))
    pairs = list(zip(factors, weights, strict=True))
    s: Any = sum(w * f.summed(f.formula, lambda y: apply("matvec", matrix, y)) for f, w in pairs)
    spread = total(sizes * s**2)
    for factor, weight in pairs:
        if factor.terms(factor.formula) is None:
            along = apply("matvec", Constant(table.T), s) ** 2
            scatter = factor.summed(factor.formula, lambda y, along=along: total(y * along))
        else:
            moments = factor.summed(factor.formula, lambda y: Constant(table * y.value @ table.T))
            scatter = total(moments * s * s[:, None])
        spread = spread + weight * scatter
    return total(s**2) ** 2 / (abs(spread) + _DEGENERATE)


def _functions(factors: Sequence[Simulated], rows: Rows, count: int) -> Array:
    """Functions that span all the ways in which the shapes can change, one a row.

    The first `count` of the rows are the real events.
    """
    size, terms = event_count(rows), [f.terms(f.formula) for f in factors]
    basis = [function for factor in factors for function in factor.basis]
    basis += [term.function for own in terms for term in own or ()]
    found = [numbers_at(function, rows, size) for function in {f.digest: f for f in basis}.values()]
    if not all(np.isfinite(values).all() for values in found):
        raise SpecError(
            f"the Shape in {listed(rows)} is not finite at some real or simulated event"
        )
    if None in terms:
        cell, columns = np.zeros(size, int), list(rows.values())
        for depth in range(min(_HALVINGS, int(np.log2(max(count / _IN_A_CELL, 2))))):
            values = columns[depth % len(columns)]
            real = [values[:count][cell[:count] == i] for i in range(2**depth)]
            medians = np.array([np.median(part) if len(part) else 0.0 for part in real])
            cell = 2 * cell + (values > medians[cell])
        found += [cell == i for i in np.unique(cell)]
    return np.array(found, float)
