"""A model as a Bayesian network: what depends on what."""

from collections import defaultdict
from collections.abc import Hashable
from typing import Any

from bayesinf.spec.description import Parts
from bayesinf.spec.expressions.expression import Expression
from bayesinf.spec.expressions.graph import names
from bayesinf.spec.observations.base import Likelihood, Observation
from bayesinf.spec.observations.curve import Curve
from bayesinf.spec.observations.measured import Measured

#: Past these numbers, parameters and observations begin to share their boxes.
MOST_PARAMETERS, MOST_OBSERVATIONS = 12, 6

type _Nodes = dict[Hashable, tuple[list[str], str]]
type _Arrows = dict[tuple[Any, Any], str]


def network(model: Parts) -> tuple[_Nodes, _Arrows]:
    """The text and the kind of each node, and the kind of each arrow."""
    nodes: _Nodes = {}
    arrows: _Arrows = {}

    def link(kind: str, end: Hashable, *expressions: Expression | None) -> None:
        used = names(*(expression for expression in expressions if expression is not None))
        arrows.update({(name, end): kind for name in used if name in model.parameters})

    for name, parameter in model.parameters.items():
        prior = parameter.prior.brief(26)
        nodes[name] = [_sized(parameter.label or name, parameter.size), prior], "parameter"
        link("probabilistic", name, *parameter.needs)
    for i, (name, observation) in enumerate(model.observations.items()):
        text = [_sized(name, observation.data.size), type(observation).__name__]
        if i >= MOST_OBSERVATIONS - 1 and len(model.observations) > MOST_OBSERVATIONS:
            name, text = "", [f"{i - MOST_OBSERVATIONS + 2} other observations"]
        data, mean = (name, "data"), (name, "expected")
        nodes[data] = text, "data"
        expected, others = _parts(observation)
        link("functional", mean, *expected)
        link("probabilistic", data, *others)
        if any(end == mean for _, end in arrows):
            nodes[mean], arrows[mean, data] = (["expected"], "function"), "probabilistic"
        for p in (
            observation.uncertain_predictors if isinstance(observation, Curve) and name else ()
        ):
            box = name, p.key.removeprefix(" ")
            nodes[box] = [_sized(f"{name}: measured {p.name}", p.latent.size)], "data"
            link("probabilistic", box, p.latent, *p.errors.expressions)
    arrows |= dict.fromkeys(model.correlations, "correlated")
    return _grouped(model, nodes, arrows)


def _sized(name: str, size: int) -> str:
    return f"{name} [{size}]" if size > 1 else name


def _parts(observation: Observation) -> tuple[list[Any], list[Any]]:
    """What makes up the expectation, and what else the density of the data depends on."""
    if isinstance(observation, Measured):
        errors, expected = observation.residual_model
        return [expected], list(errors.expressions)
    if isinstance(observation, Likelihood):
        return [], list(observation.expressions)
    return list(observation.expressions), []


def _grouped(model: Parts, nodes: _Nodes, arrows: _Arrows) -> tuple[_Nodes, _Arrows]:
    """Parameters with no parents share a box if they have the same children; then the rest do."""
    if len(model.parameters) <= MOST_PARAMETERS:
        return nodes, arrows
    directed = [pair for pair, kind in arrows.items() if kind != "correlated"]
    children, apart = defaultdict(set), {model.poi, *(end for _, end in directed)}
    for start, end in directed:
        children[start].add(end)
    alike = defaultdict(list)
    for name in model.parameters:
        if name not in apart:
            alike[frozenset(children[name])].append(name)
    groups = sorted(alike.values(), key=len, reverse=True)
    kept = MOST_PARAMETERS - 2
    box, rest = dict[Hashable, Hashable](), [name for group in groups[kept:] for name in group]
    for group in [*groups[:kept], rest]:
        if len(group) > 1:
            box |= dict.fromkeys(group, group[0])
            listed = ", ".join(group)
            listed = listed if len(listed) <= 30 else f"{listed[:27]}..."
            nodes[group[0]] = [f"{len(group)} parameters", listed], "parameter"
    moved = {(box.get(a, a), box.get(b, b)): kind for (a, b), kind in arrows.items()}
    nodes = {key: node for key, node in nodes.items() if box.get(key, key) == key}
    return nodes, {(a, b): kind for (a, b), kind in moved.items() if a != b}
