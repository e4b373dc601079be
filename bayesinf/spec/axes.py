"""The labels and bin edges along an array's axes, and what happens where two arrays meet.

Arrays are always paired by position. Their labels only tell whether that pairing is the right one.
"""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from bayesinf.errors import SpecError

#: Edges agree to this part of a bin's width, beside the rounding of a 32-bit float.
_EDGE_TOLERANCE, _SINGLE_PRECISION = 1e-4, 2e-7
_SHOWN = 4


@dataclass(frozen=True, eq=False)
class Axis:
    """What stands along one axis.

    Attributes:
        keys: A number or a text for each entry; or for each bin a row of its two edges.
        name: What the axis is called, if anything.
        moved: The entries were picked by position, so they may be meant to meet others, as in
            `y[1:] - y[:-1]`.
    """

    keys: Any
    name: str = ""
    moved: bool = False

    @property
    def is_binned(self) -> bool:
        return self.keys.ndim == 2

    @property
    def is_text(self) -> bool:
        return self.keys.dtype.kind == "U"

    @property
    def is_default(self) -> bool:
        """The labels are 0, 1, 2 and so on, which pandas gives to what has none."""
        return not self.is_text and np.array_equal(self.keys, np.arange(len(self.keys)))

    def __str__(self) -> str:
        if self.is_binned and (self.keys[1:, 0] == self.keys[:-1, 1]).all():
            return "the edges " + _listed(np.append(self.keys[:, 0], self.keys[-1, 1]))
        return ("the bins " if self.is_binned else "the labels ") + _listed(self.keys)


#: One entry for each of an array's last axes, as in broadcasting. With no labels it is empty.
type Axes = tuple[Axis | None, ...]


@dataclass(frozen=True, eq=False)
class _Flattened(Axis):
    """An array laid out in a row, which remembers its axes until it is indexed."""

    axes: Axes = ()
    shape: tuple[int, ...] = ()


def _listed(keys: Any) -> str:
    shown = ", ".join(map(repr, keys[:_SHOWN].tolist()))
    return f"[{shown}{', ...' * (len(keys) > _SHOWN)}]"


def binned(edges: Any, name: str = "") -> Axis:
    return Axis(np.column_stack([edges[:-1], edges[1:]]).astype(float), name)


def labelled(labels: Any, name: str = "") -> Axis:
    """The axis of a list of labels or a pandas index. Intervals, as from `pd.cut`, are bins."""
    keys = np.asarray(labels)
    if keys.dtype.kind in "Mm":
        keys = keys.astype(f"{keys.dtype.kind}8[ns]").astype(np.int64)
    elif keys.dtype.kind not in "biuf":
        items = keys.tolist()
        if items and all(
            isinstance(getattr(item, "left", None), float | int | np.number) for item in items
        ):
            return Axis(np.array([(item.left, item.right) for item in items], float), name)
        keys = np.array([str(item) for item in items], str)
    return Axis(keys, name)


def of_table(table: Any) -> Axes:
    """The axes of a Series, a DataFrame or a DataArray, and () for anything else."""
    kind = type(table)
    if hasattr(kind, "dims") and hasattr(kind, "indexes"):
        return tuple(
            labelled(table.indexes.get(dim, np.arange(length)), str(dim))
            for dim, length in table.sizes.items()
        )
    # A table of astropy has `iloc` too, but no labels.
    is_of_pandas = hasattr(kind, "iloc") and hasattr(kind, "axes")
    return tuple(map(labelled, table.axes)) if is_of_pandas else ()


def tidy(axes: Sequence[Axis | None]) -> Axes:
    return tuple(axes) if any(axes) else ()


def padded(axes: Axes, ndim: int) -> list[Axis | None]:
    return [None] * (ndim - len(axes)) + list(axes)


def fitted(axes: Axes, shape: tuple[int, ...]) -> Axes:
    """Those of the axes that have the lengths of this shape."""
    kept = padded(axes[max(len(axes) - len(shape), 0) :], len(shape))
    return tidy([a if a and len(a.keys) == n else None for a, n in zip(kept, shape, strict=True)])


def meet(arrays: Mapping[str, Axes], where: str = "", final: bool = True) -> Axes:
    """The axes that arrays share when they are broadcast together.

    Args:
        arrays: The axes of each array, by the words that name it in an error.
        where: The start of an error's message.
        final: They meet in an observation or a prior, where no shift by position can be meant.
    """
    ndim = max(map(len, arrays.values()), default=0)
    shared: list[Axis | None] = [None] * ndim
    owners = [""] * ndim
    for what, axes in arrays.items():
        names = [axis.name if axis else "" for axis in padded(axes, ndim)]
        earlier = [axis.name for axis in shared if axis]
        for i, axis in enumerate(padded(axes, ndim)):
            first = shared[i]
            if axis is None or isinstance(axis, _Flattened):
                continue
            if (
                first
                and first.name != axis.name
                and ((first.name and first.name in names) or (axis.name and axis.name in earlier))
            ):
                raise SpecError(
                    f"{where}{what} has its axes in the order {tuple(names)}, unlike "
                    f"{owners[i]}. Put them in one order: .project(...) does for a histogram, "
                    "and .transpose(...) for a DataArray. An axis that is missing must be the first"
                )
            shared[i] = _shared(first, axis, (where + owners[i], what), final) if first else axis
            owners[i] = what if shared[i] is axis else owners[i]
    return tidy(shared)


def _shared(a: Axis, b: Axis, words: tuple[str, str], final: bool) -> Axis | None:
    if len(a.keys) != len(b.keys):  # One is broadcast, or else the check of shapes objects.
        return a if len(a.keys) > len(b.keys) else b
    if a.is_binned != b.is_binned:
        return a if a.is_binned else b
    if _agree(a.keys, b.keys):
        return b if a.moved else a
    is_reordered = _is_reordered(a.keys, b.keys)
    if (a.moved or b.moved) and not (final and is_reordered):
        return None if a.moved and b.moved else b if a.moved else a
    if not is_reordered and (a.is_default or b.is_default):
        return b if a.is_default else a
    if is_reordered:
        remedy = (
            "Put them in one order: b.loc[a.index] does for pandas, and h[list(other.axes[0])] "
            "for a histogram's categories"
        )
    else:
        remedy = "Fill both with the same edges" if a.is_binned else "Select the same entries"
    raise SpecError(
        f"{words[0]} has {a}, but {words[1]} has {'them in another order, ' * is_reordered}{b}, "
        f"so they cannot be paired. {remedy}. To pair them by position all the same, give plain "
        "arrays, from .to_numpy() or a histogram's .values()"
    )


def _comparable(a: Any, b: Any) -> tuple[Any, Any]:
    # The header of a CSV file is text, where its first column is numbers.
    return (a.astype(str), b.astype(str)) if "U" in (a.dtype.kind, b.dtype.kind) else (a, b)


def _agree(a: Any, b: Any) -> bool:
    a, b = _comparable(a, b)
    if a.ndim == 2:
        widths = np.nan_to_num(np.diff(a), posinf=0)
        return bool(np.isclose(a, b, _SINGLE_PRECISION, _EDGE_TOLERANCE * widths).all())
    if "f" in (a.dtype.kind, b.dtype.kind):
        return bool(np.isclose(a, b, 8 * np.finfo(float).eps, 0, equal_nan=True).all())
    return bool((a == b).all())


def _is_reordered(a: Any, b: Any) -> bool:
    return _agree(*(np.sort(keys, axis=0) for keys in _comparable(a, b)))


def after(op: str, children: Sequence[Any], static: tuple[Any, ...], elementwise: bool) -> Axes:
    """The axes of an operation's result. An operation that is not known here leaves none."""
    if elementwise:
        return _in_expression([child.axes for child in children])
    first = padded(children[0].axes, children[0].ndim)
    match op:
        case "cumsum":
            return tidy(first)
        case "sum" | "prod" | "max" | "min" | "logsumexp":
            return tidy([a for i, a in enumerate(first, -len(first)) if i not in static[0]])
        case "expand":
            kept, ndim = iter(first), len(first) + len(static[0])
            return tidy([None if i in static[0] else next(kept) for i in range(-ndim, 0)])
        case "flatten":
            shape = children[0].shape[-static[0] :]
            keys, axes = np.empty(np.prod(shape), bool), tuple(first[-static[0] :])
            return (*first[: -static[0]], _Flattened(keys, axes=axes, shape=shape))
        case "take" if children[1].op == "constant":
            taken = _taken(first[-1], children[1].value) if first[-1] else ()
            return tidy([*first[:-1], *padded(taken, children[1].ndim)])
        case "solve":
            *stacked, rows, columns = first
            *shared, _, sides = padded(
                _in_expression([(*stacked, rows, None), children[1].axes]), 2
            )
            return tidy([*shared, columns, sides])
        case "lookup" | "searchsorted":
            return children[1].axes
        case "matvec":
            vector = padded(children[1].axes, children[1].ndim)
            return tidy(_in_expression([tuple(first), (*vector[:-1], None, vector[-1])])[:-1])
        case "concatenate":
            return _joined([padded(child.axes, child.ndim) for child in children], static[0])
    return ()


def indexed(source: Sequence[Axis | None], column: Any, found: Axes, ndim: int) -> Axes:
    """The axes of `array[column]`, given those that indexing by its bare values leaves."""
    own, rest = of_table(column), padded(found, ndim)
    if np.asarray(column).dtype == bool:
        _in_expression([tuple(source[: len(own)]), own])
        return found
    return tidy([*own, *rest[len(own) :]])


def _in_expression(operands: Sequence[Axes]) -> Axes:
    words = ["one operand", "another", *(f"operand {i + 1}" for i in range(2, len(operands)))]
    return meet(dict(zip(words, operands, strict=False)), "in an expression, ", final=False)


def _taken(source: Axis, index: Any) -> Axes:
    """An old axis survives along a new one if its position changes along that one alone."""
    is_flat = isinstance(source, _Flattened)
    axes = source.axes if isinstance(source, _Flattened) else (source,)
    shape = source.shape if isinstance(source, _Flattened) else (len(source.keys),)
    found: list[Axis | None] = [None] * index.ndim
    if not index.size:
        return ()
    for axis, places in zip(axes, np.unravel_index(index % len(source.keys), shape), strict=True):
        varying = [i for i in range(index.ndim) if np.ptp(places, axis=i).any()]
        if axis and len(varying) == 1 and (is_flat or index.ndim == 1):
            picked = np.moveaxis(places, varying[0], -1)[(0,) * (index.ndim - 1)]
            is_whole = np.array_equal(picked, np.arange(len(axis.keys)))
            found[varying[0]] = axis if is_whole else Axis(axis.keys[picked], axis.name, True)
    return tidy(found)


def _joined(parts: list[list[Axis | None]], along: int) -> Axes:
    joints = [part[along] for part in parts]
    for part in parts:
        part[along] = None
    shared = padded(_in_expression([tuple(part) for part in parts]), len(parts[0]))
    known = [axis for axis in joints if axis and not isinstance(axis, _Flattened)]
    if len(known) == len(joints) and len({(a.is_text, a.is_binned) for a in known}) == 1:
        shared[along] = replace(known[0], keys=np.concatenate([a.keys for a in known]), moved=True)
    return tidy(shared)
