"""Our changes to how PyTensor hands operations to numba. They last for one compilation."""

from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any
from unittest.mock import patch

from pytensor import scalar
from pytensor.link.numba.dispatch import basic, elemwise, vectorize_codegen

from bayesinf.compiler import elementary

_ELEMENTARY = {
    scalar.Exp: elementary.exp,
    scalar.Log: elementary.log,
    scalar.Log1p: elementary.log1p,
}
# The processor does each of these to several numbers at once.
_ARITHMETIC = (
    scalar.Abs, scalar.Add, scalar.AND, scalar.Cast, scalar.Identity, scalar.IsInf,
    scalar.LogicalComparison, scalar.Maximum, scalar.Minimum, scalar.Mul, scalar.Neg, scalar.OR,
    scalar.Reciprocal, scalar.Second, scalar.Sign, scalar.Sqr, scalar.Sqrt, scalar.Sub,
    scalar.Switch, scalar.TrueDiv,
)  # fmt: skip

_compiled: dict[str, Any] = {}
_combine, _njit = vectorize_codegen._combine_scalar_reduction, basic.numba_njit


@contextmanager
def changed() -> Iterator[None]:
    with (
        patch.object(basic, "numba_funcify_ensure_cache", _reused),
        patch.object(basic, "numba_njit", _inlining),
        patch.object(elemwise, "numba_funcify_and_cache_key", _loop_body),
        patch.object(vectorize_codegen, "_combine_scalar_reduction", _in_any_order),
    ):
        yield


def _reused(op: Any, node: Any = None, **options: Any) -> tuple[Any, str | None]:
    """Compile each kind of operation once a process, where PyTensor would do so for each use."""
    if options.get("vectorised") and type(op) in _ELEMENTARY and node.inputs[0].dtype == "float64":
        return _ELEMENTARY[type(op)], f"vectorised {op}"
    # A loop that scatters its results is not vectorised, and one at a time the C library wins.
    if any(getattr(op, "indexed_outputs", None) or ()):
        options["scatters"] = True
    function, key = basic.numba_funcify_and_cache_key(op, node=node, **options)
    if key is None or node is None:
        return function, key
    key += str([variable.type for variable in (*node.inputs, *node.outputs)])
    return _compiled.setdefault(key, function), key


def _loop_body(op: Any, node: Any = None, **options: Any) -> tuple[Any, str | None]:
    """What a loop does to each point. If nothing in it calls a library, it can be vectorised."""
    parts = [n.op for n in op.fgraph.apply_nodes] if isinstance(op, scalar.Composite) else [op]
    is_plain = all(isinstance(part, (*_ARITHMETIC, *_ELEMENTARY)) for part in parts)
    if options.get("scatters") or not is_plain:
        return basic.numba_funcify_and_cache_key(op, node=node, **options)
    return _reused(op, node, **options | {"vectorised": True})


def _inlining(*arguments: Any, **options: Any) -> Any:
    """LLVM would leave a long loop body as a call, and a loop with a call is not vectorised."""
    if arguments and getattr(arguments[0], "__name__", "") in ("numba_composite", "scalar_core"):
        options["forceinline"] = True
    return _njit(*arguments, **options)


def _in_any_order(builder: Any, *arguments: Any) -> Any:
    """A sum over points may be reordered, as vectorising needs. No other arithmetic may."""
    result = _combine(builder, *arguments)
    if getattr(result, "opname", "") == "fadd":
        result.flags.append("reassoc")
    return result
