"""A fit as one self-contained page."""

from collections.abc import Callable, Iterator
from contextlib import suppress
from functools import partial
from typing import Any

import matplotlib.pyplot as plt
import pandas as pd

from bayesinf.errors import BayesinfError, SpecError
from bayesinf.report import html, rounding
from bayesinf.results.checks import budget, goodness, impacts, yields
from bayesinf.results.comparison.odds import Odds
from bayesinf.results.estimate import ONE_SIGMA
from bayesinf.results.plots import marginals, observations, pairs, sources
from bayesinf.results.plots.observations import MOST_PANELS, drawable
from bayesinf.results.plots.pairs import MOST_IN_CORNER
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
        "Yields": list(_yields(solution)),
        "Posterior": list(_posterior(solution)),
        "Sources": list(_sources(solution)),
        "Impacts": list(_impacts(solution)),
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
    draw = partial(observations.figure, solution)
    has_stacks = bool(yields.with_processes(solution))
    return [
        *(_image(partial(draw, prefit=True), "The data before the fit") if has_stacks else []),
        *_image(draw, "The data and the fit"),
        *[note] * (count > MOST_PANELS),
    ]


def _yields(solution: Solution) -> Iterator[html.Html]:
    channels = [observation.name for observation in yields.with_processes(solution)]
    choices: dict[str, Any] = {"All channels": None} if len(channels) > 1 else {}
    for title, chosen in [*choices.items(), *zip(channels, channels[:MOST_PANELS], strict=False)]:
        yield html.tag("h3", title)
        try:
            before, after = (yields.yields(solution, chosen, prefit) for prefit in (True, False))
        except BayesinfError as error:
            yield html.tag("p", str(error))
            continue
        rows = [[name, *(_yield(t.loc[name]) for t in (before, after))] for name in after.index]
        yield html.table(["process", "before the fit", "after the fit"], rows)


def _yield(row: Any) -> str:
    mean, std = row["mean"], row["std"]
    return str(rounding.Rounded.of(mean, std, std)) if std > 0 else f"{mean:.6g}"


def _impacts(solution: Solution) -> Iterator[html.Html]:
    if len(solution.model.parameters) < 2 or (first := verdict.leading(solution)[0]).shape:
        return
    yield from _image(partial(sources.impacts, solution, first.name), f"Impacts on {first.name}")
    with suppress(BayesinfError):
        yield _table(impacts.impacts(solution, first.name)[:_MOST_ROWS])


def _posterior(solution: Solution) -> Iterator[html.Html]:
    parameters = [p for p in verdict.leading(solution) if p.size <= _MOST_ROWS][:_MOST_ROWS]
    for parameter in parameters[:_MOST_MARGINALS]:
        draw = partial(marginals.figure, quantity_of(solution, parameter.name))
        yield from _image(draw, f"The posterior of {parameter.name}")
    if sum(parameter.size for parameter in parameters if parameter.size <= MOST_IN_CORNER) > 1:
        yield from _image(partial(pairs.figure, solution), "Corner plot")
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
