"""Units of astropy, pint and unyt, as plain data. None of these libraries is imported."""

from dataclasses import dataclass
from math import isclose
from typing import Any

import numpy as np

from bayesinf.errors import SpecError

#: astropy's two scales of temperature that do not start at absolute zero: the scale and the zero.
_TEMPERATURES = {"deg_C": (1.0, 273.15), "deg_F": (5 / 9, 459.67 * 5 / 9)}
_PREFIXES = set("afpnumcdhkMGTPE")
_SI_NAMES = {
    "meter": "m",
    "second": "s",
    "kilogram": "kg",
    "ampere": "A",
    "kelvin": "K",
    "mole": "mol",
    "candela": "cd",
    "radian": "rad",
    "count": "ct",
}


@dataclass(frozen=True)
class Unit:
    """A value v in this unit is `zero + scale * v` in SI.

    Attributes:
        text: As its library prints it.
        dimension: The SI base units and their powers, as text. It is "" for a pure number.
        scale: The size of one step.
        zero: It is 0 but for a temperature, and None for a logarithmic unit, such as mag(AB).
        method: The method that turns a quantity of its library into numbers, for advice.
    """

    text: str
    dimension: str
    scale: float
    zero: float | None = 0.0
    method: str = "to_value"

    def __str__(self) -> str:
        return self.text

    def is_same(self, other: "Unit") -> bool:
        if self.zero is None or other.zero is None:
            return self.text == other.text
        alike = isclose(self.scale, other.scale) and isclose(self.zero, other.zero)
        return alike and self.dimension == other.dimension

    def differs_by_prefix(self, text: str) -> bool:
        """Whether a unit that is known only as text is a multiple of this one, as V is of mV."""
        ours, theirs = (name.replace("µ", "u").replace("μ", "u") for name in (self.text, text))
        stems = [{name, name[1:] if name[:1] in _PREFIXES else name} for name in (ours, theirs)]
        return ours != theirs and bool((stems[0] & stems[1]) - {""})

    def line(self, to: "Unit | None" = None) -> str:
        """The call that gives plain numbers in another unit, or in this one."""
        return f'.{self.method}("{to or self}")'

    def squared(self) -> "Unit":
        powers = [part.split("^") for part in self.dimension.split()]
        dimension = _dimension({base: 2 * float(power) for base, power in powers})
        return Unit(f"({self})**2", dimension, self.scale**2, method=self.method)


def convert(values: Any, given: Unit, wanted: Unit, what: str, spread: bool = False) -> Any:
    """Values in another unit. A `spread`, such as an error, does not depend on where zero is."""
    if given.is_same(wanted):
        return values
    if given.dimension == wanted.dimension:
        if spread:
            return values * (given.scale / wanted.scale)
        if given.zero is not None and wanted.zero is not None:
            return values * (given.scale / wanted.scale) + (given.zero - wanted.zero) / wanted.scale
    advice = (
        "Multiply a relative error by the values"
        if spread and not given.dimension
        else f"Give it in {wanted}, or as plain numbers in that unit"
    )
    raise SpecError(f"{what} is in {given}, which cannot be converted to {wanted}. {advice}")


def split(quantity: Any) -> tuple[Any, Unit | None]:
    """The numbers and the unit of anything. It is asked by type, since a Series has any label."""
    kind = type(quantity)
    if hasattr(kind, "magnitude") and hasattr(kind, "to_base_units"):
        return quantity.magnitude, _of_pint(quantity)
    if hasattr(kind, "in_mks"):
        return quantity.value, _of_unyt(quantity.units)
    if hasattr(kind, "unit") and hasattr(quantity.unit, "decompose"):
        # A column of a table has `value` too. It keeps a mask, as that of a quantity does.
        return getattr(quantity, "value", None), _of_astropy(quantity.unit)
    return quantity, None


def _dimension(powers: dict[str, Any]) -> str:
    named = {_SI_NAMES.get(base, base): float(power) for base, power in powers.items() if power}
    return " ".join(f"{base}^{power:g}" for base, power in sorted(named.items()))


def _unless_one(unit: Unit) -> Unit | None:
    return unit if unit.dimension or unit.scale != 1 else None


def _of_astropy(unit: Any) -> Unit | None:
    text = str(unit)
    if text in _TEMPERATURES:
        return Unit(text, _dimension({"K": 1}), *_TEMPERATURES[text])
    is_logarithmic = hasattr(unit, "function_unit")
    base = (unit.function_unit if is_logarithmic else unit).decompose()
    powers = {
        str(part).replace(" ", "_"): n for part, n in zip(base.bases, base.powers, strict=True)
    }
    zero = None if is_logarithmic else 0.0
    return _unless_one(Unit(text, _dimension(powers), float(base.scale), zero))


def _of_pint(quantity: Any) -> Unit | None:
    text = f"{quantity.units:~D}"
    steps = type(quantity)(np.arange(3.0), quantity.units).to_base_units()
    zero, one, two = steps.magnitude.tolist()
    if not isclose(two - one, one - zero):
        return Unit(text, _dimension({text.replace(" ", "_"): 1}), 1.0, None, "m_as")
    return _unless_one(Unit(text, _dimension(dict(steps.unit_items())), one - zero, zero, "m_as"))


def _of_unyt(unit: Any) -> Unit | None:
    base = unit.get_mks_equivalent()
    zero, one = (float((step * unit).to_value(base)) for step in (0.0, 1.0))
    powers = {} if unit.is_dimensionless else base.expr.as_powers_dict()
    dimension = _dimension({str(name): power for name, power in powers.items()})
    return _unless_one(Unit(str(unit), dimension, one - zero, zero))
