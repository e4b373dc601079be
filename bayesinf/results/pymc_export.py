"""The model in PyMC's hands."""

from typing import Any

from bayesinf.compiler.plan import Plan, require_model
from bayesinf.compiler.pymc_model import build
from bayesinf.results.fit import fit
from bayesinf.results.grids import has_grids
from bayesinf.spec.model import Model


def to_pymc(model: Model) -> Any:
    """The `pm.Model` whose density `bi.fit` samples.

    It is the model after the exact rewrites: what was integrated out is absent, and what was
    reparametrised is a `Deterministic`. If a grid stands in for an integral, the model is fitted
    first, to learn how fine that must be. A "/" in a name becomes "∕", which PyMC accepts.
    """
    plan = Plan(require_model(model, "to_pymc"))
    return build(fit(model, seed=0).plan if has_grids(plan) else plan)
