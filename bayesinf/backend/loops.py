"""The body of each loop over points, as one function that LLVM can vectorise.

PyTensor would compile a function for every scalar operation, allow the arithmetic to be reordered,
and call the C library for exp and erfc. `LoopBody` is a scalar operation of our own that stands for
a fused body, and `wrap_loop_bodies` is the rewrite that puts it in.
"""

import operator
from collections.abc import Callable, Sequence
from functools import reduce
from hashlib import sha256
from typing import Any, NamedTuple

import numba
import numpy as np
from pytensor import scalar
from pytensor.graph import Constant, node_rewriter
from pytensor.graph.traversal import toposort
from pytensor.link.numba.dispatch.basic import numba_funcify, register_funcify_and_cache_key
from pytensor.tensor.elemwise import Elemwise

from bayesinf.backend import elementary
from bayesinf.spec.expressions.log_ndtr import LogNdtr


class _Value(NamedTuple):
    """A value in LLVM, and its type in numba."""

    code: Any
    kind: Any


class _Writer:
    """Writes scalar operations straight into LLVM.

    From Python source, numba would take some milliseconds to infer the types of each operation,
    and the body of a loop with its gradient may have a thousand.
    """

    def __init__(self, context: Any, builder: Any) -> None:
        self.context, self.builder = context, builder

    def constant(self, number: Any, dtype: str = "float64") -> _Value:
        return _Value(self.context.get_constant(_kind(dtype), number), _kind(dtype))

    def cast(self, value: _Value, kind: Any) -> _Value:
        return _Value(self.context.cast(self.builder, value.code, value.kind, kind), kind)

    def pack(self, values: Sequence[_Value]) -> _Value:
        kind = numba.types.Tuple([value.kind for value in values])
        return _Value(self.context.make_tuple(self.builder, kind, [v.code for v in values]), kind)

    def members(self, packed: _Value) -> list[_Value]:
        code, kinds = packed
        return [_Value(self.builder.extract_value(code, i), kind) for i, kind in enumerate(kinds)]

    def call(self, function: Any, *values: _Value) -> _Value:
        """What numba makes of a call to an operator, or to a function that it knows."""
        typing = self.context.typing_context
        callee = typing.resolve_value_type(function)
        signature = typing.resolve_function_type(callee, tuple(v.kind for v in values), {})
        codes = [self.cast(v, kind).code for v, kind in zip(values, signature.args, strict=True)]
        code = self.context.get_function(callee, signature)(self.builder, codes)
        return _Value(code, signature.return_type)

    def select(self, condition: _Value, a: _Value, b: _Value) -> _Value:
        """`a if condition else b`, with no branch."""
        kind = self.context.typing_context.unify_types(a.kind, b.kind)
        parts = self.cast(condition, numba.boolean), self.cast(a, kind), self.cast(b, kind)
        return _Value(self.builder.select(*(part.code for part in parts)), kind)


def _kind(dtype: str) -> Any:
    return numba.from_dtype(np.dtype(dtype))


type _Formula = Callable[..., _Value]


def _calling(function: Any) -> _Formula:
    return lambda write, *parts: write.call(function, *parts)


def _unpacking(function: Any) -> _Formula:
    """A call by way of a tuple, which suits a function of any signature, such as f(n, *rest)."""
    unpack = elementary.inlined(lambda values: function(*values))
    return lambda write, *parts: write.call(unpack, write.pack(parts))


def _joining(function: Any) -> _Formula:
    return lambda write, *parts: reduce(lambda a, b: write.call(function, a, b), parts)


def _of_float(function: Any) -> _Formula:
    return lambda write, *parts: write.call(
        function, *(write.cast(x, numba.float64) for x in parts)
    )


def _extreme(is_beyond: Any) -> _Formula:
    """A maximum or a minimum, which passes on a NaN."""

    def formula(write: _Writer, a: _Value, b: _Value) -> _Value:
        tests = write.call(is_beyond, a, b), write.call(operator.ne, a, a)
        return write.select(write.call(operator.or_, *tests), a, b)

    return formula


def _clip(write: _Writer, x: _Value, lower: _Value, upper: _Value) -> _Value:
    capped = write.select(write.call(operator.gt, x, upper), upper, x)
    return write.select(write.call(operator.lt, x, lower), lower, capped)


# The processor does each of these to several numbers at once.
_FORMULAS: dict[Any, _Formula] = {
    scalar.Add: _joining(operator.add),
    scalar.Mul: _joining(operator.mul),
    scalar.AND: _joining(operator.and_),
    scalar.OR: _joining(operator.or_),
    scalar.Sub: _calling(operator.sub),
    scalar.TrueDiv: _calling(operator.truediv),
    scalar.Neg: _calling(operator.neg),
    scalar.Invert: _calling(operator.invert),
    scalar.Abs: _calling(abs),
    scalar.Sqrt: _calling(np.sqrt),
    scalar.Sign: _calling(np.sign),
    scalar.LT: _calling(operator.lt),
    scalar.LE: _calling(operator.le),
    scalar.GT: _calling(operator.gt),
    scalar.GE: _calling(operator.ge),
    scalar.EQ: _calling(operator.eq),
    scalar.NEQ: _calling(operator.ne),
    scalar.Maximum: _extreme(operator.gt),
    scalar.Minimum: _extreme(operator.lt),
    scalar.Clip: _clip,
    scalar.Switch: _Writer.select,
    scalar.Identity: lambda write, x: x,
    scalar.Cast: lambda write, x: x,
    scalar.Second: lambda write, first, second: second,
    scalar.Sqr: lambda write, x: write.call(operator.mul, x, x),
    scalar.Reciprocal: lambda write, x: write.call(operator.truediv, write.constant(1.0), x),
    scalar.IsNan: lambda write, x: write.call(operator.ne, x, x),
    scalar.IsInf: lambda write, x: write.call(
        operator.eq, write.call(abs, x), write.constant(np.inf)
    ),
    scalar.Exp: _of_float(elementary.exp),
    scalar.Log: _of_float(elementary.log),
    scalar.Log1p: _of_float(elementary.log1p),
    scalar.Expm1: _of_float(elementary.expm1),
    scalar.Log1mexp: _of_float(elementary.log1mexp),
    scalar.Softplus: _of_float(elementary.softplus),
    scalar.Sigmoid: _of_float(elementary.sigmoid),
    scalar.Sin: _of_float(elementary.sin),
    scalar.Cos: _of_float(elementary.cos),
    scalar.Sinh: _of_float(elementary.sinh),
    scalar.Cosh: _of_float(elementary.cosh),
    scalar.Tanh: _of_float(elementary.tanh),
    scalar.ArcTan: _of_float(elementary.arctan),
    scalar.ArcTan2: _of_float(elementary.arctan2),
    scalar.Erf: _of_float(elementary.erf),
    scalar.Erfc: _of_float(elementary.erfc),
    scalar.Erfcx: _of_float(elementary.erfcx),
    LogNdtr: _of_float(elementary.log_ndtr),
}
# One point at a time, the C library is faster than our own functions.
_ONE_AT_A_TIME = _FORMULAS | {
    scalar.Exp: _of_float(np.exp),
    scalar.Log: _of_float(np.log),
    scalar.Log1p: _of_float(np.log1p),
    scalar.Expm1: _of_float(np.expm1),
    scalar.Sin: _of_float(np.sin),
    scalar.Cos: _of_float(np.cos),
    scalar.Sinh: _of_float(np.sinh),
    scalar.Cosh: _of_float(np.cosh),
    scalar.Tanh: _of_float(np.tanh),
}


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
    is_vectorised = not scatters and all(type(step.op) in _FORMULAS for step in nodes)
    table = _FORMULAS if is_vectorised else _ONE_AT_A_TIME
    formulas = [table.get(type(step.op)) or _unpacking(_function_for(step)) for step in nodes]
    kinds = [_kind(part.dtype) for part in outputs]

    def write_body(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        write = _Writer(context, builder)

        def value_of(part: Any) -> _Value:
            is_number = isinstance(part, Constant)
            return write.constant(part.data.item(), part.dtype) if is_number else done[part]

        given = write.members(_Value(arguments[0], signature.args[0]))
        done = dict(zip(inputs, given, strict=True))
        for step, formula in zip(nodes, formulas, strict=True):
            found = formula(write, *map(value_of, step.inputs))
            values = write.members(found) if len(step.outputs) > 1 else [found]
            for part, value in zip(step.outputs, values, strict=True):
                done[part] = write.cast(value, _kind(part.dtype))
        results = list(map(value_of, outputs))
        return (write.pack(results) if len(results) > 1 else results[0]).code

    @numba.extending.intrinsic
    def steps(context: Any, values: Any) -> Any:
        return (numba.types.Tuple(kinds) if len(kinds) > 1 else kinds[0])(values), write_body

    # PyTensor needs a function with one argument for each input.
    names, scope = "".join(f"v{i}, " for i in range(len(inputs))), {"steps": steps}
    exec(f"def body({names}): return steps(({names}))", scope)
    return elementary.inlined(scope["body"]), _key(inputs, nodes, outputs, is_vectorised)


def _key(inputs: list[Any], nodes: list[Any], outputs: list[Any], is_vectorised: bool) -> str:
    """The same for bodies that do the same."""
    made = [*inputs, *(part for step in nodes for part in step.outputs)]
    places = {part: (i, part.dtype) for i, part in enumerate(made)}

    def named(parts: list[Any]) -> list[Any]:
        return [places.get(part) or (part.data.item(), part.dtype) for part in parts]

    steps = [(str(s.op), hash(s.op), named(s.inputs), named(s.outputs)) for s in nodes]
    return sha256(repr((named(inputs), steps, named(outputs), is_vectorised)).encode()).hexdigest()
