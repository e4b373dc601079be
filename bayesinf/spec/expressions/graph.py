"""Walks over expressions. None is recursive, so a graph may be of any depth."""

from collections import Counter
from collections.abc import Callable, Mapping, Sequence
from operator import attrgetter
from typing import Any

import numpy as np

from bayesinf.spec.arrays import Array
from bayesinf.spec.expressions.expression import Constant, Expression, apply, compute, missing_axes
from bayesinf.spec.expressions.node import is_named, postorder
from bayesinf.spec.expressions.operations import OPERATIONS
from bayesinf.spec.expressions.printing import numbers
from bayesinf.spec.expressions.shaping import broadcast_to, expand_dims, stack

type Rule = Callable[[Expression], Expression]

# Numbers that one node may hold at a time when it is evaluated for many draws.
_CHUNK = 1 << 21
# With more offsets than this in a sum, and more draws, one matrix product is the quicker way.
_MANY_OFFSETS = 16


class Opaque(Expression):
    """A node that works out its own value, since its children have none outside it."""

    __slots__ = ()

    @property
    def held(self) -> int:
        """About how many numbers it holds in memory for each draw."""
        raise NotImplementedError

    def evaluate(self, values: Mapping[str, Array]) -> Array:
        raise NotImplementedError


def outside(*roots: Expression) -> list[Expression]:
    """Like `walk`, but not into opaque nodes."""
    return postorder(
        roots, lambda node: () if isinstance(node, Opaque) else node.children, attrgetter("digest")
    )


def walk(*roots: Expression, priors: bool = False) -> list[Expression]:
    """Each distinct node, children first; with `priors`, on into the parameters' priors."""
    return postorder(roots, attrgetter("needs" if priors else "children"), attrgetter("digest"))


def transform(roots: Sequence[Expression], rule: Rule, priors: bool = False) -> list[Expression]:
    """Rebuild from the leaves up, passing each node, with its new children, through `rule`."""
    done: dict[bytes, Expression] = {}
    for node in walk(*roots, priors=priors):
        old = node.needs if priors else node.children
        new = [done[child.digest] for child in old]
        changed = any(a.digest != b.digest for a, b in zip(old, new, strict=True))
        done[node.digest] = rule(node.rebuild(new) if changed else node)
    return [done[root.digest] for root in roots]


def replacing(replacements: Mapping[str, Expression]) -> Rule:
    """The rule that replaces parameters and placeholders by name."""
    return lambda node: replacements.get(node.static[0], node) if is_named(node) else node


def swapping(old: Expression, new: Expression) -> Rule:
    return lambda node: new if node.digest == old.digest else node


def substitute(root: Expression, replacements: Mapping[str, Expression]) -> Expression:
    return transform([root], replacing(replacements))[0]


def names(*roots: Expression) -> dict[str, Expression]:
    """The parameters and placeholders that the values of `roots` depend on."""
    return {node.static[0]: node for node in walk(*roots) if is_named(node)}


def apply_batched(
    node: Expression, children: Sequence[Expression], batched: Sequence[bool]
) -> Expression:
    """The operation of `node`, on children of which some have gained a leading axis."""
    missing = missing_axes(node.op, [child.ndim for child in node.children], node.static)
    length = next(len(child) for child, has in zip(children, batched, strict=True) if has)
    aligned = []
    for child, has_axis, n in zip(children, batched, missing, strict=True):
        if has_axis:
            child = expand_dims(child, tuple(range(1, n + 1)))
        elif node.op == "concatenate":
            child = broadcast_to(child, (length, *child.shape))
        aligned.append(child)
    return node.rebuild(aligned)


def vectorise(root: Expression, replacements: Mapping[str, Expression]) -> Expression:
    """Replace names by expressions with one more leading axis, which the result gains too."""
    done: dict[bytes, Expression] = {}
    for node in walk(root):
        batched = [child.digest in done for child in node.children]
        if is_named(node) and node.static[0] in replacements:
            done[node.digest] = replacements[node.static[0]]
        elif any(batched):
            children = [done.get(child.digest, child) for child in node.children]
            done[node.digest] = apply_batched(node, children, batched)
    length = len(next(iter(replacements.values())))
    return broadcast_to(done.get(root.digest, root), (length, *root.shape))


def evaluate(root: Expression, values: Mapping[str, Array]) -> Array:
    """The value at each draw. Each of `values`, and the result, leads with the axis of draws."""
    nodes = outside(root)
    is_plain = not any(isinstance(node, Opaque) for node in nodes)
    used = {
        n.static[0]: values[n.static[0]] for n in (nodes if is_plain else walk(root)) if is_named(n)
    }
    draws = max((len(value) for value in used.values()), default=1)
    if draws > _MANY_OFFSETS and sum(node.op == "offset" for node in nodes) > _MANY_OFFSETS:
        nodes = outside(*transform([root], _offsets_as_product))
    step = max(1, _CHUNK // max(map(_held, nodes)))
    parts = [
        _evaluate(nodes, {k: v[i : i + step] if len(v) > 1 else v for k, v in used.items()})
        for i in range(0, max(draws, 1), step)
    ]
    return parts[0] if len(parts) == 1 else np.concatenate(parts)


def _held(node: Expression) -> int:
    """The numbers in memory for each draw while a node is computed. A sum holds all its terms."""
    if isinstance(node, Opaque):
        return node.held
    terms = sum(child.size for child in node.children if child.op != "constant")
    return 1 if node.op == "constant" else max(node.size, terms // 8, 1)


def _offsets_as_product(node: Expression) -> Expression:
    """The rule that turns a long sum of fixed shifts into a matrix times their pulls.

    The compiler merges them for its own code. This serves NumPy, where it is some ten times faster.
    """
    fixed, others = list[Expression](), list[Expression]()
    for term in node.children if node.op == "add" and node.ndim == 1 else ():
        is_offset = term.op == "offset" and term.shape == node.shape and not term.children[0].shape
        (fixed if is_offset and term.children[1].op == "constant" else others).append(term)
    if len(fixed) <= _MANY_OFFSETS:
        return node
    pulls, shifts = zip(*(term.children for term in fixed), strict=True)
    return apply("add", *others, apply("matvec", Constant(np.transpose(shifts)), stack(pulls)))


def evaluate_at(root: Expression, point: Mapping[str, Any]) -> Array:
    """The value at one point."""
    return evaluate(root, {name: np.asarray(point[name], float)[None] for name in names(root)})[0]


def _evaluate(nodes: list[Expression], values: Mapping[str, Array]) -> Array:
    uses = Counter(child.digest for node in nodes for child in node.children)
    done: dict[bytes, Array] = {}
    for node in nodes:
        if isinstance(node, Constant):
            done[node.digest] = node.value[None]
        elif is_named(node):
            done[node.digest] = values[node.static[0]]
        elif isinstance(node, Opaque):
            done[node.digest] = node.evaluate(values)
        else:
            arrays = [done[child.digest] for child in node.children]
            done[node.digest] = (
                _called(node, arrays, values)
                if node.op == "external"
                else compute(node.op, arrays, node.static)
            )
            for child in node.children:
                uses[child.digest] -= 1
                if not uses[child.digest]:
                    del done[child.digest]
    return done[nodes[-1].digest]


def _called(node: Expression, arrays: list[Array], values: Mapping[str, Array]) -> Array:
    """An outside function, once for each distinct draw. What it raises gains the parameters."""
    found = np.empty((*np.broadcast_shapes(*(array.shape[:1] for array in arrays)), *node.shape))
    first: dict[bytes, int] = {}
    for i in range(len(found)):
        own = [array[i % len(array), None] for array in arrays]
        key = b"".join(a.tobytes() for a, whole in zip(own, arrays, strict=True) if len(whole) > 1)
        try:
            same = first.setdefault(key, i)
            found[i] = found[same] if same < i else compute(node.op, own, node.static)[0]
        except Exception as error:
            shown = (f"{k} = {numbers(values[k][i % len(values[k])])}" for k in names(node))
            error.add_note(f"The parameters were {', '.join(shown)}.")
            raise
    return found


_LINEAR = set("add negative sum cumsum take expand flatten concatenate".split())


def known_entries(root: Expression) -> Array:
    """The entries whose value no parameter can change, and NaN for all the others."""
    done: dict[bytes, Array] = {}
    for node in walk(root):
        arrays = [done[child.digest] for child in node.children]
        if isinstance(node, Constant):
            value = node.value[None]
        elif node.op in _LINEAR:
            value = compute(node.op, arrays, node.static)
        elif node.op in ("multiply", "offset", "matvec", "divide", "offset_two_sided"):
            value = np.where(_can_differ_from_zero(node.op, arrays), np.nan, 0.0)
            value = np.broadcast_to(value, (1, *node.shape))
        else:
            value = np.full((1, *node.shape), np.nan)
        done[node.digest] = value
    return done[root.digest][0]


def _can_differ_from_zero(op: str, arrays: list[Array]) -> Array:
    flags = [(array != 0).astype(float) for array in arrays]
    if op == "divide":
        return compute("multiply", [flags[0], np.ones_like(flags[1])])
    if op == "offset_two_sided":
        return compute("multiply", [flags[0], compute("add", flags[1:])])
    return compute(op, flags)


def drop_zeros(node: Expression) -> Expression:
    """The rule that forgets what is multiplied by 0, or what a fixed condition never selects."""
    zero = [is_zero(child) for child in node.children]
    if (node.op in ("multiply", "matvec", "offset") and any(zero)) or (
        node.op == "divide" and zero[0]
    ):
        return Constant(np.zeros(node.shape))
    if node.op == "where" and node.children[0].op == "constant":
        condition = np.asarray(node.children[0])
        if zero[0] or condition.all():
            return broadcast_to(node.children[2 if zero[0] else 1], node.shape)
    return node


def is_pointwise(root: Expression, name: str, trusting: bool = False) -> bool:
    """Whether each element of `root` depends on the named vector through its own element alone.

    If `trusting`, an outside function that gives a value for each element is taken to do so.
    """
    axes: dict[bytes, int] = {}
    for node in walk(root):
        found = {axes[child.digest] for child in node.children if child.digest in axes}
        if is_named(node) and node.static[0] == name:
            axes[node.digest] = -1
        elif found:
            axis = _axis_after(node, found.pop(), [child.digest in axes for child in node.children])
            if trusting and node.op == "external" and min(lengths := node.static[2], default=0) < 0:
                axis = lengths.index(min(lengths)) - len(lengths)
            if found or axis is None:
                return False
            axes[node.digest] = axis
    return axes.get(root.digest, -1) == -1


def _axis_after(node: Expression, axis: int, through: list[bool]) -> int | None:
    """Where an axis of the children ends up, or None if the operation mixes along it."""
    operation = OPERATIONS[node.op]
    if operation.elementwise:
        return axis
    if (ranks := operation.cores(node.static)) is not None:
        cores = list(zip(node.children, ranks, through, strict=True))
        consumed, *others = {core for _, core, reached in cores if reached}
        made = node.ndim - max(child.ndim - core for child, core, _ in cores)
        return None if others or axis >= -consumed else axis + consumed - made
    if node.op == "flatten" and axis < -node.static[0]:
        return axis + node.static[0] - 1
    if node.op == "expand":
        return [i for i in range(-node.ndim, 0) if i not in node.static[0]][axis]
    if node.op in ("sum", "prod", "max", "min", "logsumexp") and axis not in node.static[0]:
        return axis + sum(other > axis for other in node.static[0])
    if node.op in ("cumsum", "sort", "concatenate") and axis != node.static[0]:
        return axis
    if node.op == "take" and axis < -1:
        return axis + 1 - node.children[1].ndim
    return None


def is_zero(value: Expression) -> bool:
    return isinstance(value, Constant) and not value.value.any()


def is_one(value: Expression) -> bool:
    """Whether it is the single number 1."""
    return isinstance(value, Constant) and not value.shape and float(value) == 1


_NEVER_NEGATIVE = set("exp exp2 exp10 square absolute sqrt hypot normalisation".split())
_KEEP_SIGN = set("add multiply divide sum prod take expand flatten concatenate".split())


def is_never_negative(root: Expression) -> bool:
    """Whether its form and the bounds of its priors keep a quantity from going below 0."""
    safe: set[bytes] = set()
    for node in walk(root):
        lowest = node.prior.support[0] if hasattr(node, "prior") else node
        if (
            (isinstance(lowest, Constant) and (lowest.value >= 0).all())
            or node.op in _NEVER_NEGATIVE
            or (node.op in _KEEP_SIGN and all(child.digest in safe for child in node.children))
        ):
            safe.add(node.digest)
    return root.digest in safe
