"""The model in PyMC's hands."""

from dataclasses import replace
from typing import Any

from bayesinf.compiler.blueprint import Blueprint
from bayesinf.compiler.plan import Plan, require_model
from bayesinf.compiler.pymc_model import build, name_parameters
from bayesinf.fitting.grids import has_grids
from bayesinf.results.fit import fit
from bayesinf.spec.model import Model


def to_pymc(model: Model) -> Any:
    """The `pm.Model` whose density `bi.fit` samples.

    It is the model after the exact rewrites, so what was integrated out is absent. Parameters of
    one family share a variable, whose coordinate names them. Each is also a `Deterministic`, as is
    one that was reparametrised. If a grid stands in for an integral, the model is fitted first, to
    learn how fine that must be. A "/" in a name becomes "∕", which PyMC accepts.
    """
    plan = Plan(require_model(model, "to_pymc"))
    if has_grids(plan):
        plan = Plan(model, replace(fit(model, seed=0).plan.choices, member_data={}))
    built = build(blueprint := Blueprint.of(plan))
    name_parameters(built, blueprint)
    return built.model
