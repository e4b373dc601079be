"""The stage that describes a plan with outside functions to the inference that saves calls."""

from collections.abc import Iterator

import numpy as np

from bayesinf.backend.compiling import compile_density
from bayesinf.compiler.blueprint import Blueprint
from bayesinf.compiler.plan import Plan
from bayesinf.compiler.rewrites.opening import Opened, measured_x, opened
from bayesinf.fitting.target import target_of
from bayesinf.inference.outside.target import DearTarget
from bayesinf.inference.settings import DENSE
from bayesinf.report.progress import Progress
from bayesinf.spec.arrays import Array
from bayesinf.spec.expressions import functions
from bayesinf.spec.expressions.expression import Expression
from bayesinf.spec.expressions.external import functions_in
from bayesinf.spec.expressions.graph import evaluate, names, outside
from bayesinf.spec.model import Model

#: In more dear coordinates than this no mixture fits, so the ordinary stages make the calls.
MOST_DEAR = 40


def saves_calls(plan: Plan) -> bool:
    """Whether a plan has outside functions, and suits the method that is made for them."""
    if not plan.model.functions or not 0 < plan.layout.size <= DENSE:
        return False
    in_priors = functions_in(*(e for p in plan.layout.parameters.values() for e in p.needs))
    calls = [node for node in plan.model.nodes if node.op == "external"]
    dear = [plan.layout.parameters[k].size for k in names(*calls) if k in plan.layout.parameters]
    return not in_priors and 0 < sum(dear) <= MOST_DEAR


def dear_target(
    plan: Plan, bar: Progress | None = None, analysed: Model | None = None
) -> DearTarget:
    whole = opened(plan)
    has_gradients = all(function.gradient for function in plan.model.functions)
    is_checked = not has_gradients

    def call(x: Array) -> Array:
        values = plan.layout.split(x)
        for name, node in whole.calls.items():
            values[name] = evaluate(node, values)
        return _joined(whole, values, len(x))

    def linearised(x: Array, y: Array) -> Array:
        nonlocal is_checked
        if not is_checked:  # A wrong gradient would waste the whole search.
            check_gradients(plan, x[:1])
            is_checked = True
        values = whole.plan.layout.split(np.hstack([x, np.tile(y, (len(x), 1))]))
        for name, node in whole.calls.items():
            values[name] = values[name] + _changes(node, values, len(x))
        return _joined(whole, values, len(x))[1:]

    measured = np.full((2, plan.layout.size), np.nan)
    for name, pair in measured_x(plan.plain).items():
        if name in plan.layout.positions:
            measured[:, plan.layout.positions[name]] = pair
    target = target_of(plan, bar, compile_density(Blueprint.of(whole.plan)), analysed)
    return DearTarget(target, whole.dear, call, linearised if has_gradients else None, measured)


def _joined(whole: Opened, values: dict[str, Array], count: int) -> Array:
    return np.hstack([values[name].reshape(count, -1) for name in whole.calls])


def _varying(node: Expression) -> list[int]:
    return [i for i, child in enumerate(node.children) if names(child)]


def _arguments(
    node: Expression, values: dict[str, Array], count: int
) -> Iterator[list[list[Array]]]:
    """At each of some points, the arguments of each call that a node makes there."""
    arrays = [evaluate(child, values) for child in node.children]
    for i in range(count):
        yield functions.each_call([a[i % len(a), ...] for a in arrays], node.static[1])[1]


def _changes(node: Expression, values: dict[str, Array], count: int) -> Array:
    """How far the user's gradient says that a node moves from the first point to each."""
    (function, _, lengths), wanted = node.static, _varying(node)
    first, *_ = points = list(_arguments(node, values, count))
    shape, found = node.shape[node.ndim - len(lengths) :], []
    for j, origin in enumerate(first):
        steps = [np.array([np.ravel(p[j][i] - origin[i]) for p in points]) for i in wanted]
        jacobians = function.jacobians(origin, shape, wanted)
        found.append(sum(step @ each.T for step, each in zip(steps, jacobians, strict=True)))
    return np.stack(found, 1).reshape(count, *node.shape)


def check_gradients(plan: Plan, x: Array) -> None:
    """Hold each gradient that the user gave to differences of its function, at some points."""
    if not any(function.gradient for function in plan.model.functions):
        return
    values = plan.layout.split(x)
    for node in outside(*(o.pointwise for o in plan.model.observations.values())):
        if node.op == "external" and node.static[0].gradient:
            shape = node.shape[node.ndim - len(node.static[2]) :]
            for calls in _arguments(node, values, len(x)):
                node.static[0].check_gradient(calls[0], shape, _varying(node))
