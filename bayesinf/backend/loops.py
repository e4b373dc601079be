"""The body of each loop over points, as one function that LLVM can vectorise.

PyTensor would compile a function for every scalar operation, allow the arithmetic to be reordered,
and call the C library for exp and log. `LoopBody` is a scalar operation of our own that stands for
a fused body, and `wrap_loop_bodies` is the rewrite that puts it in.
"""

from hashlib import sha256
from typing import Any

import numba
import numpy as np
from pytensor import scalar
from pytensor.graph import Constant, node_rewriter
from pytensor.graph.traversal import toposort
from pytensor.link.numba.dispatch.basic import numba_funcify, register_funcify_and_cache_key
from pytensor.tensor.elemwise import Elemwise

from bayesinf.backend import elementary

_JOINED = {scalar.Add: " + ", scalar.Mul: " * ", scalar.AND: " & ", scalar.OR: " | "}
# The processor does each of these to several numbers at once.
_FORMULAS = {
    scalar.Sub: "{} - {}", scalar.TrueDiv: "{} / {}", scalar.Neg: "-{}", scalar.Abs: "abs({})",
    scalar.Sqr: "{0} * {0}", scalar.Sqrt: "np.sqrt({})", scalar.Reciprocal: "1.0 / {}",
    scalar.Identity: "{}", scalar.Cast: "{}", scalar.Second: "{1}", scalar.Sign: "np.sign({})",
    scalar.LT: "{} < {}", scalar.LE: "{} <= {}", scalar.GT: "{} > {}", scalar.GE: "{} >= {}",
    scalar.EQ: "{} == {}", scalar.NEQ: "{} != {}", scalar.IsNan: "{0} != {0}",
    scalar.IsInf: "abs({}) == np.inf", scalar.Switch: "select({}, {}, {})",
    scalar.Maximum: "select(({0} > {1}) | ({0} != {0}), {0}, {1})",
    scalar.Minimum: "select(({0} < {1}) | ({0} != {0}), {0}, {1})",
}  # fmt: skip
_ELEMENTARY = {scalar.Exp: "exp", scalar.Log: "log", scalar.Log1p: "log1p"}


class LoopBody(scalar.ScalarOp):
    """Does what `inner` does."""

    __props__ = ("inner",)

    def __init__(self, inner: Any) -> None:
        super().__init__()
        self.inner, self.nin, self.nout = inner, inner.nin, inner.nout

    def resolve_dtypes(self, dtypes: Any) -> Any:
        return self.inner.resolve_dtypes(dtypes)

    def impl(self, *inputs: Any) -> Any:
        return self.inner.impl(*inputs)


@node_rewriter([Elemwise])
def wrap_loop_bodies(graph: Any, node: Any) -> Any:
    body = node.op.scalar_op
    if isinstance(body, LoopBody):
        return None
    return Elemwise(LoopBody(body), node.op.inplace_pattern).make_node(*node.inputs).outputs


@numba.extending.intrinsic
def _select(context: Any, condition: Any, a: Any, b: Any) -> Any:
    """`a if condition else b` with no branch, which numba types far faster."""
    kind = context.unify_types(a, b)
    return kind(numba.boolean, kind, kind), lambda _, builder, __, parts: builder.select(*parts)


def _written_out(op: Any, inputs: list[Any]) -> list[Any]:
    """The outputs of an operation, with each fused one within it taken apart."""
    if not isinstance(op, scalar.Composite):
        return op.make_node(*inputs).outputs
    done = dict(zip(op.fgraph.inputs, inputs, strict=True))
    for step in op.fgraph.toposort():
        parts = [done.get(part, part) for part in step.inputs]
        done.update(zip(step.outputs, _written_out(step.op, parts), strict=True))
    return [done.get(part, part) for part in op.fgraph.outputs]


def _function_for(step: Any) -> Any:
    """PyTensor's own function for a scalar operation, or a call back into Python if it has none."""
    op = step.op
    is_generic = numba_funcify.dispatch(type(op)) is numba_funcify.dispatch(scalar.ScalarOp)
    if not is_generic or getattr(op, "nfunc_spec", None):
        return numba_funcify(op, node=step)

    def in_python(*inputs: float) -> float:
        return float(op.impl(*inputs))

    def call(*inputs: float) -> float:
        with numba.objmode(value="float64"):
            value = in_python(*inputs)
        return value  # noqa: RET504  # numba allows no return within the block.

    return numba.njit(call)


@register_funcify_and_cache_key(LoopBody)
def _compiled(op: LoopBody, node: Any, scatters: bool = False, **_: Any) -> tuple[Any, str | None]:
    """`scatters` tells that the loop writes through an index, and so cannot be vectorised."""
    inputs = [part.type() for part in node.inputs]
    outputs = _written_out(op.inner, inputs)
    nodes = list(toposort(outputs, blockers=inputs))
    known = (*_JOINED, *_FORMULAS, *_ELEMENTARY)
    # One point at a time, the C library is faster than our exp and log.
    is_vectorised = not scatters and all(type(step.op) in known for step in nodes)
    scope = {"np": np, "select": _select, "elementary": elementary if is_vectorised else np}
    names = {part: f"v{i}" for i, part in enumerate(inputs)}

    def typed(text: str, part: Any) -> str:
        return f"np.{'bool_' if part.dtype == 'bool' else part.dtype}({text})"

    def name(part: Any) -> str:
        if isinstance(part, Constant):
            number = repr(np.asarray(part.data).item())
            return typed(number.replace("inf", "np.inf").replace("nan", "np.nan"), part)
        return names[part]

    lines, calls = [f"def body({', '.join(names.values())}):"], list[Any]()
    for step in nodes:
        kind, parts = type(step.op), [name(part) for part in step.inputs]
        if kind in _JOINED:
            value = typed(_JOINED[kind].join(parts), step.outputs[0])
        elif kind in _FORMULAS:
            value = typed(_FORMULAS[kind].format(*parts), step.outputs[0])
        elif kind in _ELEMENTARY:
            value = f"elementary.{_ELEMENTARY[kind]}(np.float64({parts[0]}))"
        else:
            scope[f"call{len(calls)}"] = _function_for(step)
            value = f"call{len(calls)}({', '.join(parts)})"
            calls.append(step.op)
        names |= {part: f"v{len(names) + i}" for i, part in enumerate(step.outputs)}
        lines.append(f"{', '.join(names[part] for part in step.outputs)} = {value}")
    source = "\n    ".join([*lines, f"return {', '.join(map(name, outputs))}"])
    exec(source, scope)  # The source holds only operators and numbers, never a user's text.
    key = sha256(repr((source, is_vectorised, list(map(hash, calls)))).encode()).hexdigest()
    return elementary.inlined(scope["body"]), key
