"""Models: observations that share parameters by name."""

from collections.abc import Collection, Iterable, Mapping
from functools import cached_property
from hashlib import sha256
from types import MappingProxyType
from typing import Any, NoReturn

import numpy as np

from bayesinf.errors import SpecError
from bayesinf.report import html
from bayesinf.spec import correlations as correlating
from bayesinf.spec import description
from bayesinf.spec.annotations import Annotations
from bayesinf.spec.arrays import check_name, require
from bayesinf.spec.axes import Axes, meet
from bayesinf.spec.correlations import Correlated, Pairs
from bayesinf.spec.distributions.base import Distribution
from bayesinf.spec.distributions.continuous import Normal
from bayesinf.spec.expressions.expression import Constant, Expression, as_expression
from bayesinf.spec.expressions.external import nameless
from bayesinf.spec.expressions.functions import Function
from bayesinf.spec.expressions.graph import (
    Rule,
    drop_zeros,
    is_zero,
    replacing,
    substitute,
    transform,
    walk,
)
from bayesinf.spec.expressions.shaping import broadcast_to
from bayesinf.spec.network import network
from bayesinf.spec.observations.base import Observation
from bayesinf.spec.observations.shared_units import require_one_unit
from bayesinf.spec.parameter import Parameter, parameters_of
from bayesinf.spec.spectrum import as_distribution

type Changes = Mapping[Any, Any] | None


class Model:
    """One or more observations, and the priors of the parameters in them.

    A model never changes. Its methods take keywords or a dict, and return a new model.
    `a + b` combines two experiments, which share parameters by name.

    Args:
        observations: `Counts`, `Measurements` and so on, and any `Penalty`, each with its own name.
        correlations: Partial correlations of sources, as `{("jes_a", "jes_b"): 0.5}`.
        poi: The name of the parameter of interest, which reports put first.

    Attributes:
        observations: The observations by name.
        parameters: The free parameters by name.
        fixed: The values that `fix` has given, by name.
        annotations: The `starts`, `fit_ranges` and `groups` of parameters that a file gave.
    """

    observations: Mapping[str, Observation]
    parameters: Mapping[str, Parameter]
    correlations: Pairs
    correlated: Correlated
    fixed: Mapping[str, Expression]
    poi: str | None
    annotations: Annotations

    def __init__(
        self, *observations: Observation, correlations: Any = None, poi: str | None = None
    ) -> None:
        self._fill(observations, correlations, poi)
        _check_together(self)

    def _fill(
        self, observations: Collection[Observation], correlations: Any, poi: str | None
    ) -> None:
        by_name: dict[str, Observation] = {}
        for observation in observations:
            if not isinstance(observation, Observation):
                raise SpecError(
                    "Model takes observations, such as bi.Counts(...), and finds the parameters "
                    f"in them by itself; it was given a {type(observation).__name__}"
                )
            if observation.name in by_name:
                raise SpecError(
                    f"two observations are named {observation.name!r}; "
                    "rename one, if they are indeed different data"
                )
            by_name[observation.name] = observation
        if not by_name:
            raise SpecError("a Model needs at least one observation")
        require_one_unit(observations)
        parameters = parameters_of(*(e for o in observations for e in o.expressions))
        if shared := by_name.keys() & parameters.keys():
            raise SpecError(f"{shared.pop()!r} names both an observation and a parameter")
        pairs = correlating.normalise({} if correlations is None else correlations)
        require_known([name for pair in pairs for name in pair], parameters, "parameter")
        require_known([] if poi is None else [poi], parameters, "parameter")
        pairs = {pair: value for pair, value in pairs.items() if value}
        vars(self).update(
            observations=MappingProxyType(by_name),
            parameters=MappingProxyType(parameters),
            correlations=MappingProxyType(pairs),
            correlated=Correlated.of(pairs, parameters),
            fixed=MappingProxyType({}),
            poi=poi,
            annotations=Annotations(),
        )

    def __setattr__(self, name: str, value: Any) -> NoReturn:
        raise AttributeError("a model cannot be changed; its methods return a new one")

    def __reduce__(self) -> tuple[Any, ...]:
        observations = tuple(self.observations.values())
        pairs, fixed = dict(self.correlations), dict(self.fixed)
        return assemble, (observations, pairs, self.poi, fixed, self.annotations)

    def __add__(self, other: "Model") -> "Model":
        other = Model(other) if isinstance(other, Observation) else other
        if not isinstance(other, Model):
            return NotImplemented
        for a, b in (self, other), (other, self):
            for name, value in a.fixed.items():
                if name in b.parameters or b.fixed.get(name, value).digest != value.digest:
                    raise SpecError(
                        f"{name!r} is fixed at {value} in only one of the two models; "
                        "fix it in the sum, or rename it in one"
                    )
        pois = {self.poi, other.poi} - {None}
        both = assemble(
            [*self.observations.values(), *other.observations.values()],
            correlating.normalise(self.correlations, other.correlations),
            pois.pop() if len(pois) == 1 else None,
            {**self.fixed, **other.fixed},
            self.annotations | other.annotations,
        )
        return _check_together(both)

    def __radd__(self, other: Any) -> "Model":
        return self if isinstance(other, int) and other == 0 else NotImplemented

    def transformed(self, rule: Rule, correlations: Pairs | None = None) -> "Model":
        """The model with `rule` applied to every node of every expression, priors included."""
        old = [e for observation in self.observations.values() for e in observation.expressions]
        new = dict(zip((e.digest for e in old), transform(old, rule, priors=True), strict=True))
        observations = [
            observation
            if all(new[e.digest].digest == e.digest for e in observation.expressions)
            else observation.map(lambda e: new[e.digest])
            for observation in self.observations.values()
        ]
        return self.with_observations(observations, correlations)

    def with_observations(
        self, observations: Iterable[Observation], correlations: Pairs | None = None
    ) -> "Model":
        pairs = self.correlations if correlations is None else correlations
        return assemble(observations, pairs, self.poi, self.fixed, self.annotations)

    def fix(self, values: Changes = None, /, **named: Any) -> "Model":
        """Set parameters to values, and drop the parameters that then no longer matter.

        A source is fixed in sigmas. Sources that are correlated with it follow, as their joint
        prior says.
        """
        fixed = {}
        for name, value in changes(values, named, self.parameters, "parameter").items():
            value = as_expression(value, f"the value of {name!r}")
            self.require_same_labels(name, "the value", value.axes)
            value = value.with_axes(())
            if isinstance(value, Constant):
                require(np.isfinite(value.value), value.value, name, "it must be finite")
            fixed[name] = broadcast_to(value, self.parameters[name].shape)
        model = self
        if known := {name: float(fixed[name]) for name in self.correlated.names if name in fixed}:
            outcome, pairs = self.correlated.given(known)
            priors = {k: v for k, v in outcome.items() if isinstance(v, Distribution)}
            fixed |= {k: Constant(v) for k, v in outcome.items() if k not in priors}
            model = self.with_observations(self.observations.values(), pairs).with_priors(priors)
        if collapsed := _collapsed(model, fixed):
            left = model.fix(collapsed)
            return left.fix(
                {name: value for name, value in fixed.items() if name in left.parameters}
            )
        replace = replacing(fixed)
        untouched = {node.digest for node in model.nodes}
        model = model.transformed(
            lambda node: replace(node) if node.digest in untouched else drop_zeros(node)
        )
        observations, fixed = model.observations.values(), {**self.fixed, **fixed}
        return assemble(observations, model.correlations, model.poi, fixed, model.annotations)

    def require_same_labels(self, name: str, what: str, axes: Axes) -> None:
        """What is given for a vector is paired by position, so it must have the prior's labels."""
        meet({what: axes, "its prior": self.parameters[name].prior.axes}, f"parameter {name!r}: ")

    def with_priors(self, priors: Changes = None, /, **named: Distribution) -> "Model":
        """Give parameters new priors."""
        new = changes(priors, named, self.parameters, "parameter")
        new = {name: as_distribution(prior) for name, prior in new.items()}

        def rule(node: Expression) -> Expression:
            if isinstance(node, Parameter) and node.name in new:
                return node.replace(prior=new[node.name])
            return node

        # A new prior may mention a parameter whose own prior is being changed too.
        for name, prior in new.items():
            if not isinstance(prior, Distribution):
                raise SpecError(
                    f"the prior of {name!r} must be a distribution, such as bi.Uniform(0, 10), "
                    f"not a {type(prior).__name__}; .fix gives a parameter a value"
                )
            self.require_same_labels(name, "the new prior", prior.axes)
            if not prior.is_numeric:
                if name in parameters_of(*prior.expressions):
                    raise SpecError(f"the prior of {name!r} cannot depend on {name!r} itself")
                new[name] = prior.map(lambda e: transform([e], rule, priors=True)[0])
        return self.transformed(rule)

    def with_data(self, data: Changes = None, /, **named: Any) -> "Model":
        """Give observations new data. A dict sets other arguments too: `{"trials": 20}`."""
        new = changes(data, named, self.observations, "observation")
        observations = (
            o.with_data(new[k]) if k in new else o for k, o in self.observations.items()
        )
        return _check_together(self.with_observations(observations))

    def with_correlations(self, correlations: Any) -> "Model":
        """Set the correlations of these pairs of sources. 0 removes one."""
        pairs = correlating.normalise(correlations)
        require_known([name for pair in pairs for name in pair], self.parameters, "parameter")
        return self.with_observations(self.observations.values(), {**self.correlations, **pairs})

    def rename(self, names: Changes = None, /, **named: str) -> "Model":
        """Rename parameters and observations. Parameters that get one name become one."""
        new = changes(names, named, {*self.parameters, *self.observations}, "name")
        for old, name in list(new.items()):
            check_name(name, f"the new name of {old!r}")
            if old in self.observations:
                owned = self.observations[old].own_parameters
                new = {own: name + own.removeprefix(old) for own in owned} | new

        def rule(node: Expression) -> Expression:
            if isinstance(node, Parameter) and node.name in new:
                return node.replace(name=new[node.name])
            return node

        observations = [
            observation.replace(name=new.get(name, name))
            for name, observation in self.transformed(rule, {}).observations.items()
        ]
        pairs = [{(new.get(a, a), new.get(b, b)): r} for (a, b), r in self.correlations.items()]
        poi = self.poi and new.get(self.poi, self.poi)
        annotations = self.annotations.renamed(new)
        return assemble(observations, correlating.normalise(*pairs), poi, self.fixed, annotations)

    @property
    def penalties(self) -> list[Observation]:
        """Those of its observations that are factors of the prior."""
        return [o for o in self.observations.values() if o.is_prior]

    @property
    def has_evidence(self) -> bool:
        """Whether its prior is normalised."""
        return not self.penalties and all(p.prior.is_proper for p in self.parameters.values())

    def advice_on(self, *parameters: str) -> str | None:
        """The remedy for an improper prior, if an observation made one of these parameters."""
        found = (o.advice_on(name) for o in self.observations.values() for name in parameters)
        return next(filter(None, found), None)

    @cached_property
    def digest(self) -> bytes:
        """A hash of all that the posterior depends on."""
        parts = [observation.digest for observation in self.observations.values()]
        return sha256(b"".join(parts) + repr(sorted(self.correlations.items())).encode()).digest()

    @cached_property
    def nodes(self) -> list[Expression]:
        return walk(*(e for o in self.observations.values() for e in o.expressions), priors=True)

    @cached_property
    def functions(self) -> list[Function]:
        """The outside functions that it calls."""
        return list(dict.fromkeys(node.static[0] for node in self.nodes if node.op == "external"))

    @cached_property
    def lasting_digest(self) -> bytes:
        """Like `digest`, but the same in every process: outside functions count by name alone."""
        return (self.transformed(nameless) if self.functions else self).digest

    def diagram(self, ax: Any = None) -> Any:
        """The Bayesian network, as a matplotlib figure.

        Rounded boxes are parameters and shaded ones are data. Full arrows are probabilistic
        relations, and dashed ones functional. In a large model, alike parameters share a box.
        """
        from bayesinf.report.figures.network import figure

        return figure(*network(self), ax)

    def _repr_html_(self) -> str:
        return html.block(description.as_html(self, most=20))

    def __str__(self) -> str:
        return description.as_text(self)

    __repr__ = __str__


def _collapsed(model: Model, fixed: Mapping[str, Expression]) -> dict[str, Expression]:
    """The parameters whose normal prior has a sigma of 0 at these values, each with its mean."""
    found = {}
    for name, parameter in model.parameters.items():
        prior: Any = parameter.prior
        is_hierarchical = isinstance(prior, Normal) and not prior.is_numeric
        if is_hierarchical and name not in fixed and is_zero(substitute(prior.sigma, fixed)):
            found[name] = prior.mean
    return found


def _check_together(model: Model) -> Model:
    """Refuse observations that clash. `assemble` skips this, so that an old fit still loads."""
    for kind in dict.fromkeys(type(o) for o in model.observations.values()):
        kind.check_together([o for o in model.observations.values() if type(o) is kind])
    return model


def assemble(
    observations: Iterable[Observation],
    correlations: Pairs,
    poi: str | None,
    fixed: Mapping[str, Expression],
    annotations: Annotations | None = None,
) -> Model:
    """A model from the parts of another, less what refers to parameters that have gone."""
    observations = list(observations)
    model = object.__new__(Model)
    model._fill(observations, None, None)
    pairs = {pair: r for pair, r in correlations.items() if set(pair) <= model.parameters.keys()}
    if pairs:
        model._fill(observations, pairs, None)
    vars(model).update(
        poi=poi if poi in model.parameters else None,
        fixed=MappingProxyType({k: v for k, v in fixed.items() if k not in model.parameters}),
        annotations=(annotations or model.annotations).only(model.parameters),
    )
    return model


def changes(given: Changes, named: Mapping[str, Any], known: Collection[str], kind: str) -> Any:
    """A dict and keywords as one dict by name, with every name checked."""
    if given is not None and not callable(getattr(given, "items", None)):
        raise SpecError(f"give keywords or a dict of names, not a {type(given).__name__}")
    items = [] if given is None else list(given.items())
    merged = {getattr(key, "name", key): value for key, value in items} | dict(named)
    require_known(merged, known, kind)
    return merged


def require_known(names: Iterable[Any], known: Collection[str], kind: str) -> None:
    for name in names:
        if not isinstance(name, str) or name not in known:
            from difflib import get_close_matches

            close = get_close_matches(str(name), list(known), n=3)
            listed = ", ".join(map(repr, close or sorted(known)[:12])) or "none"
            hint = f"did you mean {listed}?" if close else f"it has {listed}"
            raise SpecError(f"the model has no {kind} {name!r}; {hint}")
