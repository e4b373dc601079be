"""A log density and its gradient as one C function, whose numbers are inputs.

    status = kernel(x, gradient, log_density, table)

The table holds the length of x, and then the address and the lengths of each input.
"""

import ast
import warnings
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from tempfile import TemporaryDirectory
from typing import Any

import numpy as np

from bayesinf.compiler.cache import native
from bayesinf.compiler.lowering import Program, Step, lower
from bayesinf.errors import SpecError
from bayesinf.spec.arrays import Array
from bayesinf.spec.expressions.expression import Expression

#: The most operations that a model may have once alike terms are merged.
MOST_STEPS = 4000
_LARGE_GRID = 150_000


@dataclass(frozen=True)
class Kernel:
    """Compiled code, with the numbers of one model."""

    address: int
    table: Array
    program: Program

    @classmethod
    def of(cls, density: Expression, size: int) -> "Kernel":
        program = Program.of(density)
        if len(program.steps) > MOST_STEPS:
            raise SpecError(
                f"the model has {len(program.steps)} distinct operations, and {MOST_STEPS} is the "
                "most that compile in reasonable time; replace Python loops by arrays"
            )
        table = [size]
        for value in program.numbers:
            table += [value.ctypes.data, *value.shape]
        # A loop that also sums along one axis of a grid is not vectorised. Separate loops are
        # three times as fast, but take two seconds longer to compile.
        fused = program.work < _LARGE_GRID or all(s.op != "logsumexp" for s in program.steps)
        code = native(repr((program.steps, fused)), lambda: _source(program.steps, fused))
        return cls(code.address, np.array(table, np.int64), program)


@contextmanager
def _source(steps: Sequence[Step], fused: bool) -> Iterator[tuple[Any, Any]]:
    from bayesinf.compiler import dispatch

    # numba generates the loops only when it compiles the function, so this must last until then.
    with dispatch.changed():
        yield _build(steps, fused)


def _build(steps: Sequence[Step], fused: bool) -> tuple[Any, Any]:
    import numba
    import pytensor
    import pytensor.tensor as pt

    with (
        TemporaryDirectory() as sources,
        pytensor.config.change_flags(
            generated_src_dir=sources,
            # Reordered arithmetic would undo the care taken over large cancellations.
            numba__fastmath=False,
            numba__cache=False,
            floatX="float64",
            cxx="",
        ),
        warnings.catch_warnings(action="ignore"),
    ):
        x = pt.dvector()
        inputs = [
            pt.tensor(
                dtype="int64" if step.static[0] else "float64",
                shape=[1 if one else None for one in step.broadcasts],
            )
            for step in steps
            if step.op == "constant"
        ]
        density = _walls_for_checks(lower(steps, {"": x}, inputs))
        gradient = pytensor.grad(density, x, disconnected_inputs="ignore")
        # Lengths were checked when the expression was built.
        mode = pytensor.compile.get_mode("NUMBA").including("local_remove_all_assert")
        mode = mode if fused else mode.excluding("fuse_elemwise")
        function = pytensor.function(
            [x, *inputs], [density, gradient], mode=mode, on_unused_input="ignore"
        )
    floats, integers = numba.types.CPointer(numba.float64), numba.types.CPointer(numba.int64)
    return _entry(function.vm.jit_fn.py_func, inputs), numba.int64(floats, floats, floats, integers)


def _walls_for_checks(density: Any) -> Any:
    """PyMC's densities raise for an invalid argument, where we want zero density."""
    from pymc.logprob.utils import CheckParameterValue, local_check_parameter_to_ninf_switch
    from pytensor.graph import FunctionGraph
    from pytensor.graph.rewriting.basic import in2out

    graph = FunctionGraph(outputs=[density], clone=False)
    if any(isinstance(node.op, CheckParameterValue) for node in graph.apply_nodes):
        in2out(local_check_parameter_to_ninf_switch).rewrite(graph)
    return graph.outputs[0]


def as_pointer() -> Any:
    """A numba function that turns an address into a pointer."""
    from numba import types
    from numba.extending import intrinsic

    def typer(context: Any, address: Any) -> Any:
        def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
            return builder.inttoptr(arguments[0], context.get_value_type(types.voidptr))

        return types.voidptr(address), generate

    return intrinsic(typer)


def _entry(graph: Any, inputs: Sequence[Any]) -> Callable[..., int]:
    """PyTensor's generated function, with its arguments read from the table.

    A wrapper around it would have LLVM optimise the whole graph a second time. The source holds
    only counts and types, never a user's text.
    """
    from numba import carray

    arrays, at = ["carray(_x, (_table[0],))"], 1
    for tensor in inputs:
        shape = "".join(f"_table[{at + 1 + axis}], " for axis in range(tensor.ndim))
        arrays.append(f"carray(_pointer(_table[{at}]), ({shape}), _np.{tensor.dtype})")
        at += 1 + tensor.ndim
    definition: Any = ast.parse(graph.__source__).body[0]
    *body, last = definition.body
    lines = [
        *(f"{a.arg} = {array}" for a, array in zip(definition.args.args, arrays, strict=True)),
        *map(ast.unparse, body),
        f"_value, _slope = {ast.unparse(last.value)}",
        "_log_density[0] = _value[()]",
        "for _i in range(_table[0]): _gradient[_i] = _slope[_i]",
        "return 1",
    ]
    scope = graph.__globals__ | {"_np": np, "carray": carray, "_pointer": as_pointer()}
    scope["__name__"] = __name__
    exec("\n    ".join(["def kernel(_x, _gradient, _log_density, _table):", *lines]), scope)
    return scope["kernel"]
