"""Whether the evidences of several models can be compared."""

from collections import defaultdict
from collections.abc import Sequence
from typing import Any

import numpy as np

from bayesinf.errors import ImproperError, SpecError
from bayesinf.spec.model import Model


def require_comparable(models: Sequence[Model]) -> None:
    """They must be about the same data, and their improper priors and penalties must cancel."""
    for other in models[1:]:
        _require_same_data(models[0], other)
        _require_cancelling(models[0], other)
        _require_cancelling(other, models[0])
        _require_same_penalties(models[0], other)


def _points(model: Model) -> dict[str, Any]:
    """The data by kind, sorted, so that it does not matter how they are split or named."""
    kinds = defaultdict(list)
    for observation in model.observations.values():
        for kind, *columns in observation.points():
            kinds[kind].append(np.array(columns, float))
    joined = {kind: np.concatenate(parts, axis=1) for kind, parts in kinds.items()}
    return {kind: points[:, np.lexsort(points[::-1])] for kind, points in joined.items()}


def _require_same_data(a: Model, b: Model) -> None:
    mine, theirs = _points(a), _points(b)
    shared = [name for name in a.observations if name in b.observations]
    for kind in mine | theirs:
        if not np.array_equal(mine.get(kind, []), theirs.get(kind, [])):
            raise _different(f"their {kind} differ, in {_named(a, kind)} against {_named(b, kind)}")
    for name in shared:
        x, y = a.observations[name].data, b.observations[name].data
        if x.size == y.size and not np.array_equal(np.sort(x, None), np.sort(y, None)):
            raise _different(f"the values of {name!r} differ")
        if (
            x.size == y.size
            and a.observations[name].is_ordered
            and not np.array_equal(x.ravel(), y.ravel())
        ):
            raise _different(f"the values of {name!r} are in another order")


def _named(model: Model, kind: str) -> str:
    names = [
        name for name, o in model.observations.items() if any(p[0] == kind for p in o.points())
    ]
    return ", ".join(map(repr, names[:4])) or "none"


def _different(detail: str) -> SpecError:
    return SpecError(f"odds need both hypotheses to be about the same data, but {detail}")


def _require_same_penalties(a: Model, b: Model) -> None:
    """Their normaliser depends on them, and on the joint prior of the parameters in them."""

    def normaliser(model: Model) -> Any:
        alone = model.with_observations(model.penalties) if model.penalties else None
        return sorted(p.pointwise.digest for p in model.penalties), alone and alone.correlations

    if normaliser(a) != normaliser(b):
        raise ImproperError(
            f"there are no odds, because the Penalty {(a.penalties + b.penalties)[0].name!r} is "
            "not normalised, and does not cancel. Give both hypotheses the same penalties, on "
            "parameters with the same priors; or write it as a prior, such as bi.MultivariateNormal"
        )


def _require_cancelling(model: Model, other: Model) -> None:
    for name, parameter in model.parameters.items():
        prior, twin = parameter.prior, other.parameters.get(name)
        if not prior.is_proper and not (
            twin is not None
            and twin.shape == parameter.shape
            and twin.prior == prior
            and prior.is_numeric
        ):
            if advice := model.advice_on(name):
                raise ImproperError(f"there are no odds, because a prior is improper. {advice}")
            raise ImproperError(
                f"there are no odds, because the prior of {name!r}, {prior}, is improper and the "
                "other hypothesis does not share it. The odds depend on its range, so give it an "
                f"upper and a lower end: with_priors({{{name!r}: bi.Uniform(lower, upper)}})"
            )
