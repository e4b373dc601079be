"""What the fit did to the sources, and what each costs."""

from typing import Any

import numpy as np

from bayesinf.errors import SpecError
from bayesinf.report.figures import rows
from bayesinf.report.figures.canvas import with_unit
from bayesinf.results.checks import budget as sources
from bayesinf.results.checks import impacts as ranking
from bayesinf.results.solution import Solution
from bayesinf.results.summaries import means, roles
from bayesinf.results.summaries.quantity import quantity_of


def _check_most(most: Any) -> int:
    if not isinstance(most, int | np.integer) or most < 1:
        raise SpecError(f"most is {most!r}, but it must be a whole number from 1 up")
    return int(most)


def _labels(solution: Solution, names: Any) -> list[str]:
    return [
        getattr(solution.model.parameters.get(name), "label", "") or str(name) for name in names
    ]


def pulls(solution: Solution, most: int = 30, ax: Any = None) -> Any:
    table = sources.pulls(solution)
    if table.empty:
        raise SpecError("the model has no source, nor any other parameter whose prior peaks")
    moved = roles.divergence(table["pull"], table["constraint"])
    table = table[moved.rank(ascending=False, method="first") <= _check_most(most)]
    columns = table["pull"].to_numpy(), table["constraint"].to_numpy()
    return rows.pulls(_labels(solution, table.index), *columns, ax)


def budget(
    solution: Solution, wanted: Any, groups: Any = None, most: int = 15, ax: Any = None
) -> Any:
    quantity, errors = (
        quantity_of(solution, wanted),
        sources.error_budget(solution, wanted, groups)["error"],
    )
    shown, rest = np.split(errors.to_numpy()[:-1], [_check_most(most)])
    names = _labels(solution, errors.index[: len(shown)])
    if len(rest):
        names, shown = [*names, f"{len(rest)} others"], np.append(shown, np.linalg.norm(rest))
    values = np.append(shown, [errors.iloc[-1], means.std(quantity)])
    label = with_unit(f"Error on {quantity.label}", quantity.unit)
    return rows.budget([*names, "statistical", "total"], values, label, ax)


def impacts(solution: Solution, wanted: Any, most: int = 20, ax: Any = None) -> Any:
    most, quantity = _check_most(most), quantity_of(solution, wanted)
    table = ranking.impacts(solution, wanted)[:most]
    if table.empty:
        raise SpecError(f"the model has no parameter but {quantity.name} that could move it")
    shifts, pulls = (table[keys].to_numpy().T for keys in (["up", "down"], ["pull", "constraint"]))
    label = with_unit(f"Shift of {quantity.label}", quantity.unit)
    return rows.impacts(_labels(solution, table.index), shifts, pulls, label, ax)
