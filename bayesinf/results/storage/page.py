"""A fit as one self-contained page."""

from collections.abc import Callable, Iterator
from contextlib import suppress
from functools import partial
from typing import Any

import matplotlib.pyplot as plt
import pandas as pd

from bayesinf.errors import BayesinfError, SpecError
from bayesinf.report import html
from bayesinf.results.checks import budget, goodness
from bayesinf.results.comparison.odds import Odds
from bayesinf.results.estimate import ONE_SIGMA
from bayesinf.results.plots import marginals, observations, sources
from bayesinf.results.plots.marginals import MOST_IN_CORNER
from bayesinf.results.plots.observations import MOST_PANELS, drawable
from bayesinf.results.solution import Solution
from bayesinf.results.summaries import display, tables, verdict
from bayesinf.results.summaries.evidence import evidence
from bayesinf.results.summaries.quantity import quantity_of
from bayesinf.spec import description

_MOST_ROWS, _MOST_MARGINALS = 300, 4


def page(solution: Solution, odds: Any) -> str:
    sides = [side.solution.model.digest for side in odds.fits] if isinstance(odds, Odds) else []
    if odds is not None and solution.model.digest not in sides:
        raise SpecError("odds must be a result of bi.odds that has this fit on one side")
    sections = {
        "Result": [display.fit_html(solution), *_evidence(solution, odds)],
        "Model": [
            description.as_html(solution.model),
            *_image(solution.model.diagram, "Bayesian network"),
        ],
        "Data": _data(solution),
        "Posterior": list(_posterior(solution)),
        "Sources": list(_sources(solution)),
        "Reproducing it": [html.table([], [("seed", solution.seed), *solution.versions.items()])],
    }
    parts = [part for k, own in sections.items() if own for part in (html.tag("h2", k), *own)]
    return html.page(verdict.title(solution), *parts)


def _image(draw: Callable[[], Any], words: str) -> list[html.Html]:
    """A figure; or, where the quantity does not exist, the reason."""
    with plt.ioff():
        try:
            figure = draw()
        except BayesinfError as error:
            return [html.tag("p", f"{words}: {error}")]
        try:
            return [html.image(figure, words)]
        finally:
            plt.close(figure)


def _table(frame: pd.DataFrame) -> html.Html:
    rows = [
        [name, *(f"{v:.6g}" if v == v else "none" for v in row)] for name, row in frame.iterrows()
    ]
    return html.table([frame.index.name, *frame.columns], rows)


def _evidence(solution: Solution, odds: Any) -> Iterator[html.Html]:
    with suppress(BayesinfError):
        yield html.tag("p", f"Evidence: {evidence(solution)}")
    with suppress(BayesinfError):
        yield html.tag(
            "p", f"{goodness.goodness_of_fit(solution, None)}, from the posterior predictive"
        )
    if odds is not None:
        yield html.Html(odds._repr_html_())


def _data(solution: Solution) -> list[html.Html]:
    if not (count := len(drawable(solution))):
        return []
    note = html.tag("p", f"The first {MOST_PANELS} of {count} observations.")
    return [
        *_image(partial(observations.figure, solution), "The data and the fit"),
        *[note] * (count > MOST_PANELS),
    ]


def _posterior(solution: Solution) -> Iterator[html.Html]:
    parameters = [p for p in verdict.leading(solution) if p.size <= _MOST_ROWS][:_MOST_ROWS]
    for parameter in parameters[:_MOST_MARGINALS]:
        draw = partial(marginals.figure, quantity_of(solution, parameter.name))
        yield from _image(draw, f"The posterior of {parameter.name}")
    if sum(parameter.size for parameter in parameters if parameter.size <= MOST_IN_CORNER) > 1:
        yield from _image(partial(marginals.pairs, solution, None), "Corner plot")
    if parameters:
        yield _table(tables.summary(solution, ONE_SIGMA, [p.name for p in parameters]))


def _sources(solution: Solution) -> Iterator[html.Html]:
    if (pulls := budget.pulls(solution)).empty:
        return
    yield from _image(partial(sources.pulls, solution), "Pulls")
    first = verdict.leading(solution)[0]
    if not first.shape and list(pulls.index) != [first.name]:
        yield from _image(partial(sources.budget, solution, first.name), "Error budget")
    yield _table(pulls[:_MOST_ROWS])
