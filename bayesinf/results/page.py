"""A fit as one self-contained page."""

from collections.abc import Callable, Iterator
from contextlib import suppress
from functools import partial
from typing import Any

import matplotlib.pyplot as plt
import pandas as pd

from bayesinf.errors import BayesinfError, SpecError
from bayesinf.report import html
from bayesinf.results import display, tables, verdict
from bayesinf.results.estimate import ONE_SIGMA
from bayesinf.results.fit import Fit
from bayesinf.results.odds import Odds
from bayesinf.results.plots.marginals import MOST_IN_CORNER
from bayesinf.results.plots.observations import MOST_PANELS, drawable
from bayesinf.spec import description

_MOST_ROWS, _MOST_MARGINALS = 300, 4


def page(fit: Fit, odds: Any) -> str:
    sides = [side.model.digest for side in odds.fits] if isinstance(odds, Odds) else []
    if odds is not None and fit.model.digest not in sides:
        raise SpecError("odds must be a result of bi.odds that has this fit on one side")
    sections = {
        "Result": [display.fit_html(fit), *_evidence(fit, odds)],
        "Model": [description.as_html(fit.model), *_image(fit.model.diagram, "Bayesian network")],
        "Data": _data(fit),
        "Posterior": list(_posterior(fit)),
        "Sources": list(_sources(fit)),
        "Reproducing it": [html.table([], [("seed", fit.seed), *fit.versions.items()])],
    }
    parts = [part for k, own in sections.items() if own for part in (html.tag("h2", k), *own)]
    return html.page(verdict.title(fit), *parts)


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


def _evidence(fit: Fit, odds: Any) -> Iterator[html.Html]:
    with suppress(BayesinfError):
        yield html.tag("p", f"Evidence: {fit.evidence()}")
    with suppress(BayesinfError):
        yield html.tag("p", f"{fit.goodness_of_fit()}, from the posterior predictive")
    if odds is not None:
        yield html.Html(odds._repr_html_())


def _data(fit: Fit) -> list[html.Html]:
    if not (count := len(drawable(fit))):
        return []
    note = html.tag("p", f"The first {MOST_PANELS} of {count} observations.")
    return [*_image(fit.plot, "The data and the fit"), *[note] * (count > MOST_PANELS)]


def _posterior(fit: Fit) -> Iterator[html.Html]:
    parameters = [p for p in verdict.leading(fit) if p.size <= _MOST_ROWS][:_MOST_ROWS]
    for parameter in parameters[:_MOST_MARGINALS]:
        yield from _image(fit[parameter.name].plot, f"The posterior of {parameter.name}")
    if sum(parameter.size for parameter in parameters if parameter.size <= MOST_IN_CORNER) > 1:
        yield from _image(fit.plot_corner, "Corner plot")
    if parameters:
        yield _table(tables.summary(fit, ONE_SIGMA, [p.name for p in parameters]))


def _sources(fit: Fit) -> Iterator[html.Html]:
    if (pulls := fit.pulls()).empty:
        return
    yield from _image(fit.plot_pulls, "Pulls")
    first = verdict.leading(fit)[0]
    if not first.shape and list(pulls.index) != [first.name]:
        yield from _image(partial(fit.plot_error_budget, first.name), "Error budget")
    yield _table(pulls[:_MOST_ROWS])
