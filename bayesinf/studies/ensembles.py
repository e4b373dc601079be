"""Ensemble tests: a statistic over toys, over resampled data, or over a grid of models.

Each takes these options.

- `seed`: the same seed gives the same table, wherever the fits run.
- `executor`: any `concurrent.futures.Executor`. By default, the local cores.
- `checkpoint`: a file in which finished fits are kept, so that the study can be resumed.
- `progress`: True or False to decide; by default a bar appears on long work.
"""

import os
from collections.abc import Mapping
from functools import lru_cache
from numbers import Integral
from typing import Any

import numpy as np
import pandas as pd
from scipy.special import ndtr

from bayesinf.arguments import check_choice
from bayesinf.compiler.plan import require_model
from bayesinf.errors import ConvergenceError, SpecError
from bayesinf.results.estimate import ONE_SIGMA, check_level
from bayesinf.results.fit import fit
from bayesinf.spec.arrays import Array, as_array
from bayesinf.spec.expressions.expression import Expression
from bayesinf.spec.model import Model, require_known
from bayesinf.spec.parameter import Parameter
from bayesinf.studies.arguments import SIGMAS, attributes, band_of, scalar_name
from bayesinf.studies.asimov_band import asimov_band
from bayesinf.studies.fingerprint import fingerprint
from bayesinf.studies.jobs import Case, Misuse, Statistic
from bayesinf.studies.runner import Options, Study, run
from bayesinf.studies.sharing import BLOCK, Pilots, can_share
from bayesinf.studies.toys import Truth

MOST_TOYS = 10_000_000
# If more than this share of the toys fail, leaving them out could bias a band.
_MOST_FAILED = 0.002


def _check_count(n: Any) -> int:
    if not isinstance(n, Integral) or not 1 <= int(n) <= MOST_TOYS:
        raise SpecError(f"n is {n!r}, but it must be a whole number from 1 to {MOST_TOYS}")
    return int(n)


def _element(model: Model, wanted: Any) -> tuple[str, tuple[int, ...]]:
    """The name of a parameter, and the index of the one element of it that is wanted."""
    if not (isinstance(wanted, Expression) and wanted.op == "take" and not wanted.shape):
        return scalar_name(model, wanted), ()
    whole, place = wanted.children
    whole = whole.children[0] if whole.op == "flatten" else whole
    if not isinstance(whole, Parameter):
        return scalar_name(model, wanted), ()
    require_known([whole.name], require_model(model, "a study").parameters, "parameter")
    return whole.name, tuple(map(int, np.unravel_index(int(np.asarray(place)), whole.shape)))


def _varied(model: Model, truth: Any, name: str, element: tuple[int, ...], values: Array) -> Array:
    """The true parameter at each value of one element. A fit gives the others their medians."""
    if not element:
        return values
    source = Truth(model, truth)
    if name not in {*source.given, *source.draws}:
        raise SpecError(f"to vary one element of {name!r}, give all of it in the truth")
    wholes = np.array([source.centre()[name]] * len(values))
    wholes[:, *element] = values
    return wholes


def _toys(
    model: Model, truths: list[Truth], n: int, statistic: Statistic, options: Options
) -> pd.DataFrame:
    """n toys of each of some truths, which differ only in the value that the study itself sets."""
    for truth in truths:
        truth.require_proper(truth.left)
    # What can never be simulated is an error of the study, and not of each toy.
    for observation in model.observations.values():
        observation.require_simulable()

    may_share = can_share(model)

    @lru_cache(64)  # A pilot is a toy too.
    def drawn(seed: int, which: int, toy: int) -> Model:
        return truths[which].toy(np.random.default_rng([seed, which, toy]))

    @lru_cache(1)
    def pilots(seed: int, which: int, first: int) -> Pilots | None:
        return Pilots.of(lambda i: drawn(seed, which, first + i)) if may_share else None

    def make(seed: int, index: int) -> Case:
        which, toy = divmod(index, n)
        return Case(drawn(seed, which, toy), pilots(seed, which, toy - toy % BLOCK))

    def label(index: int) -> str:
        which, toy = divmod(index, n)
        return f"{which} {toy} {varied[which]}"

    varied = [fingerprint(truth.varied).rounded()[:16] for truth in truths]
    about = {"model": model, "truth": truths[0].source}
    return run(Study(statistic, n * len(truths), make, label, about), options)


def ensemble(
    model: Model,
    statistic: Statistic,
    truth: Any,
    n: int,
    seed: int | None = None,
    executor: Any = None,
    checkpoint: Any = None,
    progress: bool | None = None,
) -> pd.DataFrame:
    """`statistic(fit)` for each of n toys, one a row.

    A number gives the column `value`, and a dict its keys; a sampled number brings a column
    `<key>_mc_error`. A toy that cannot be fitted has `failed` set, and the `reason`.
    """
    options = {"seed": seed, "executor": executor, "checkpoint": checkpoint, "progress": progress}
    toys = _toys(model, [Truth(model, truth)], _check_count(n), statistic, Options.of(options))
    return toys.rename_axis("toy")


def expected_limits(
    model: Model | Mapping[Any, Model],
    name: str,
    truth: Any = None,
    level: float = 0.95,
    n: int = 1000,
    method: str = "toys",
    **options: Any,
) -> Any:
    """The upper limits that toys give, at -2 to 2 sigma of their distribution.

    The default truth is the fit with `name` fixed at 0. `.attrs["mc_error"]` holds the errors.
    A dict of models, such as one for each mass, gives a dict of bands.

    With `method="asimov"`, five fits of expected data stand in for the toys. That band is
    approximate, as its printed index says, and is refused where the counts are too low for it.
    """
    check_choice(method, "method", ("toys", "asimov"))
    if isinstance(model, Mapping):
        return {
            key: expected_limits(own, name, truth, level, n, method, **_options_of(i, options))
            for i, (key, own) in enumerate(model.items())
        }
    name, level, n = scalar_name(model, name), check_level(level), _check_count(n)
    checked = Options.of(options)
    if truth is None:
        truth = fit(model.fix({name: 0}), seed=checked.seed or 0)
    if method == "asimov":
        return asimov_band(model, name, Truth(model, truth), level, checked.seed or 0)
    table = _toys(model, [Truth(model, truth)], n, lambda f: f[name].upper_limit(level), checked)
    if table.failed.mean() > _MOST_FAILED:
        raise ConvergenceError(
            f"{table.failed.sum()} of {n} toys gave no limit, which would bias the band. "
            f"The first: {table.reason[table.failed].iloc[0]}"
        )
    sigmas, limits = np.array(SIGMAS), table.value[~table.failed]
    levels = ndtr(sigmas) + np.array([[0], [-1], [1]]) * np.sqrt(ndtr(sigmas) * ndtr(-sigmas) / n)
    band, low, high = np.quantile(limits, levels.clip(0, 1), method="inverted_cdf")
    series = band_of(model, name, level, band)
    series.attrs["mc_error"] = np.hypot((high - low) / 2, table.value_mc_error.median()).tolist()
    return series


def _options_of(index: int, options: dict[str, Any]) -> dict[str, Any]:
    """A checkpoint holds one study, so each of several models has a numbered one."""
    if isinstance(path := options.get("checkpoint"), str | os.PathLike):
        return options | {"checkpoint": f"{os.fspath(path)}.{index}"}
    return options


def coverage(
    model: Model,
    name: str,
    values: Any,
    truth: Any = None,
    level: float = ONE_SIGMA,
    n: int = 1000,
    kind: str = "central",
    **options: Any,
) -> pd.DataFrame:
    """How often the credible interval holds the truth, at each true value of `name`.

    The columns are `coverage`, its `error`, and the number of toys that `failed`, which count as
    not covering. `kind` is "central", "shortest", or "upper" for an upper limit.
    `name` may be one element of a vector, as in `spectrum[2]`, whose others the truth gives.
    """
    (name, element), level, n = _element(model, name), check_level(level), _check_count(n)
    values, circle = as_array(values, "values").ravel(), model.parameters[name].prior.circle
    check_choice(kind, "kind", ("central", "shortest", "upper"))
    if not len(values):
        raise SpecError(f"coverage needs at least one true value of {name!r}")

    def ends(found: Any) -> dict[str, float]:
        marginal = found[name][element] if element else found[name]
        # The limit of an angle is the end of the arc that begins at its cut.
        start = marginal.quantity.cuts[0].place if circle else -np.inf
        pair = (
            (start, marginal.upper_limit(level))
            if kind == "upper"
            else marginal.interval(level, kind)
        )
        return {"lower": pair[0], "upper": pair[1]}

    truths = [Truth(model, truth, {name: v}) for v in _varied(model, truth, name, element, values)]
    table = _toys(model, truths, n, ends, Options.of(options))
    lower, upper = (
        table.reindex(columns=["lower", "upper"]).to_numpy(float).T.reshape(2, len(values), n)
    )
    true = lower + (values[:, None] - lower) % circle.period if circle else values[:, None]
    covered = ((lower <= true) & (true <= upper)).sum(1)
    # Half a toy either way keeps the error from vanishing when all or none cover.
    share = (covered + 0.5) / (n + 1)
    columns = {"coverage": covered / n, "error": np.sqrt(share * (1 - share) / n)}
    failed = table.failed.to_numpy().reshape(len(values), n).sum(1)
    title = f"{name}{list(element) or ''}"
    result = pd.DataFrame(columns | {"failed": failed}, pd.Index(values, name=title))
    result.attrs = attributes(model, name, level)
    return result


def bootstrap(model: Model, statistic: Statistic, n: int, **options: Any) -> pd.DataFrame:
    """As `ensemble`, over data sets whose points are drawn from the real ones with replacement.

    (Prosper, Probability and Statistical Inference, 2005, lecture 3.)
    """
    observations = require_model(model, "bootstrap").observations.values()

    def make(seed: int, index: int) -> Case:
        rng = np.random.default_rng([seed, index])
        return Case(model.with_observations(o.resampled(rng) for o in observations))

    make(0, 0)  # What cannot be resampled is an error of the study.
    study = Study(statistic, _check_count(n), make, str, {"model": model, "truth": "bootstrap"})
    return run(study, Options.of(options)).rename_axis("toy")


def scan(models: Mapping[Any, Model], statistic: Statistic, **options: Any) -> pd.DataFrame:
    """As `ensemble`, over a mapping of models, each fitted at full precision.

    The grid coordinates of a patchset become columns.
    """
    if not isinstance(models, Mapping) or not models:
        raise SpecError("scan takes a mapping of names to models")
    names = list(models)

    @lru_cache(1)  # A patchset builds a model each time that it is asked for one.
    def model_at(index: int) -> Model:
        if not isinstance(model := models[names[index]], Model):
            raise Misuse(f"scan takes models, but {names[index]!r} is a {type(model).__name__}")
        return model

    def label(index: int) -> str:
        return fingerprint([names[index], model_at(index)]).rounded()

    about = {"truth": "scan"}
    study = Study(
        statistic, len(names), lambda _, i: Case(model_at(i)), label, about, of_toys=False
    )
    table = run(study, Options.of(options))
    coordinates = getattr(models, "coordinates", {})
    table = pd.concat([pd.DataFrame([coordinates.get(name, {}) for name in names]), table], axis=1)
    return table.set_axis(pd.Index(names, name="model"))
