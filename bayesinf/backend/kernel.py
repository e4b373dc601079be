"""A graph as one C function, whose numbers are inputs.

    status = kernel(x, gradient, log_density, table)

The table holds the length of x, and then the address and the lengths of each input.
"""

import ast
from collections.abc import Callable, Sequence
from typing import Any

import numba
import numpy as np
import pytensor
from pytensor.compile.aliasing import add_supervisor_to_fgraph
from pytensor.compile.mode import Mode, get_mode
from pytensor.graph import FunctionGraph
from pytensor.graph.rewriting.basic import dfs_rewriter
from pytensor.link.numba.dispatch import numba_funcify, numba_typify
from pytensor.link.numba.dispatch.basic import numba_funcify_and_cache_key, numba_njit
from pytensor.link.utils import fgraph_to_python
from pytensor.tensor.shape import SpecifyShape

from bayesinf.backend.cache import Source
from bayesinf.backend.density import NeedsPython
from bayesinf.backend.graph import Graph
from bayesinf.backend.indexing import fill_with_number, separate_indexing, writing_to_slice
from bayesinf.backend.loops import wrap_loop_bodies
from bayesinf.backend.pointers import as_pointer

# Places in PyTensor's order of rewrites. The first is before anything is made to work in place. The
# second is after loops are fused with each other, and before sums and indexing are fused into them.
_INDEXING_POSITION, _LOOP_BODIES_POSITION = 49.4, 99

# Each kind of operation is compiled once in a process, where PyTensor would do so for each use.
_compiled: dict[str, Any] = {}


def source_of(graph: Graph, fuse_sums: bool) -> Source:
    # Lengths were checked when the expression was built. Scalars passed into a loop would put its
    # body behind a call, and a loop with a call is not vectorised.
    rewrites = get_mode("NUMBA").provided_optimizer.including("local_remove_all_assert")
    rewrites = rewrites.excluding("scalarize", *(() if fuse_sums else ["fuse_elemwise"]))
    rewrites = rewrites.register(
        (dfs_rewriter(separate_indexing, fill_with_number), _INDEXING_POSITION),
        (dfs_rewriter(wrap_loop_bodies), _LOOP_BODIES_POSITION),
    )
    # Not through `pytensor.function`, which changes a setting of the process while it works.
    inputs = [graph.x, *graph.inputs]
    rewritten = FunctionGraph(inputs, graph.outputs)
    add_supervisor_to_fgraph(rewritten, [pytensor.In(tensor) for tensor in inputs])
    Mode("numba", rewrites).optimizer.rewrite(rewritten)
    function = fgraph_to_python(rewritten, _function_for, type_conversion_fn=numba_typify)
    floats, integers = numba.types.CPointer(numba.float64), numba.types.CPointer(numba.int64)
    signature = numba.int64(floats, floats, floats, integers)
    return Source(_entry(function, graph.inputs), signature, graph.preparation)


def _function_for(op: Any, node: Any, **options: Any) -> Any:
    if numba_funcify.dispatch(type(op)) is numba_funcify.dispatch(object):
        raise NeedsPython(op)
    if isinstance(op, SpecifyShape):  # Its check is slow to compile, and was made long before.
        return numba_njit(lambda array, *lengths: array)
    if loop := writing_to_slice(node):
        return loop
    scatters = any(getattr(op, "indexed_outputs", None) or ())
    function, key = numba_funcify_and_cache_key(op, node=node, scatters=scatters, **options)
    if key is None:
        return function
    types = [variable.type for variable in (*node.inputs, *node.outputs)]
    return _compiled.setdefault(f"{key}{types}", function)


def _entry(function: Any, inputs: Sequence[Any]) -> Callable[..., int]:
    """PyTensor's generated function, with its arguments read from the table.

    A wrapper around it would have LLVM optimise the whole graph a second time. The source holds
    only counts and types, never a user's text.
    """
    arrays, at = ["carray(_x, (_table[0],))"], 1
    for tensor in inputs:
        shape = "".join(f"_table[{at + 1 + axis}], " for axis in range(tensor.ndim))
        dtype = "bool_" if tensor.dtype == "bool" else tensor.dtype
        arrays.append(f"carray(_pointer(_table[{at}]), ({shape}), _np.{dtype})")
        at += 1 + tensor.ndim
    definition: Any = ast.parse(function.__source__).body[0]
    *body, last = definition.body
    lines = [
        *(f"{a.arg} = {array}" for a, array in zip(definition.args.args, arrays, strict=True)),
        *map(ast.unparse, body),
        f"_value, _slope = {ast.unparse(last.value)}",
        "_log_density[0] = _value[()]",
        "for _i in range(_table[0]): _gradient[_i] = _slope[_i]",
        "return 1",
    ]
    scope = function.__globals__ | {"_np": np, "carray": numba.carray, "_pointer": as_pointer}
    scope["__name__"] = __name__
    exec("\n    ".join(["def kernel(_x, _gradient, _log_density, _table):", *lines]), scope)
    return scope["kernel"]
