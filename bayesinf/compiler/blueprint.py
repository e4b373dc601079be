"""All that a PyMC model is built from, with its structure held apart from its numbers.

Models of one structure share their machine code, so most fits never have to import PyMC.
"""

from collections.abc import Sequence
from dataclasses import dataclass

from bayesinf.compiler.lowering import Program
from bayesinf.compiler.merging.simplify import simplify
from bayesinf.compiler.plan import Plan
from bayesinf.compiler.variables import (
    CUSTOM,
    POTENTIAL,
    Free,
    Observed,
    free_variables,
    observed_variables,
)
from bayesinf.errors import SpecError
from bayesinf.spec.arrays import Array
from bayesinf.spec.expressions.expression import Expression
from bayesinf.spec.expressions.graph import transform
from bayesinf.spec.expressions.quadrature import at_level

#: The most operations that a model may have once alike terms are merged.
MOST_STEPS = 4000
# About how many operations one of PyMC's densities takes for each element.
_WORK_OF_A_DENSITY = 8


@dataclass(frozen=True)
class Blueprint:
    """The variables of a plan, and the programs that compute their arguments.

    Attributes:
        plan: The rewritten model.
        free: The variables that are sampled, each after those that it depends on.
        observed: The variables that hold the data.
        programs: One for each free variable, and a last one that all observed variables share.
    """

    plan: Plan
    free: list[Free]
    observed: list[Observed]
    programs: list[Program]

    @classmethod
    def of(cls, plan: Plan) -> "Blueprint":
        def program(variables: Sequence[Free | Observed]) -> Program:
            roots: list[Expression] = [a for v in variables for a in v.arguments.values()]
            settled = transform(roots, at_level(plan.choices.integral_rule))
            return Program.of(simplify(settled, plan.layout))

        free, observed = free_variables(plan.layout), observed_variables(plan)
        programs = [*(program([variable]) for variable in free), program(observed)]
        if (steps := sum(len(program.steps) for program in programs)) > MOST_STEPS:
            raise SpecError(
                f"the model has {steps} distinct operations, and {MOST_STEPS} is the most that "
                "compile in reasonable time; replace Python loops by arrays"
            )
        return cls(plan, free, observed, programs)

    @property
    def with_data(self) -> list[Observed]:
        """The observed variables whose data are inputs. The others hold theirs in their terms."""
        return [v for v in self.observed if v.family not in (CUSTOM, POTENTIAL)]

    @property
    def numbers(self) -> list[Array]:
        """The value of each `pm.Data`, in the order in which the model gains them."""
        arguments = [value for program in self.programs for value in program.numbers]
        return [*arguments, *(variable.data for variable in self.with_data)]

    @property
    def structure(self) -> str:
        """All that the graph depends on. It holds no names, no numbers and no lengths but 1."""
        everything: list[Free | Observed] = [*self.free, *self.observed]
        variables = [(v.family, *v.arguments) for v in everything]
        shapes = [v.positions.shape for v in self.free] + [v.data.shape for v in self.with_data]
        axes = [[length == 1 for length in shape] for shape in shapes]
        return repr((variables, axes, [(p.steps, p.roots) for p in self.programs]))

    @property
    def work(self) -> int:
        """About how many numbers one evaluation computes, as a measure of its cost."""
        elements = self.plan.layout.size + sum(v.data.size for v in self.with_data)
        return sum(program.work for program in self.programs) + _WORK_OF_A_DENSITY * elements

    def uses(self, op: str) -> bool:
        return any(step.op == op for program in self.programs for step in program.steps)
