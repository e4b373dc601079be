"""Numbers rounded as the Particle Data Group does (Review of Particle Physics, Introduction)."""

import re
from dataclasses import dataclass
from math import floor, isfinite, log10


def last_place(error: float) -> int:
    """The power of ten of the last digit to keep.

    If the error's three leading digits are 100 to 354 it keeps two, and if 355 to 949, one. From
    950 it is rounded up to 1000, and keeps two.
    """
    mantissa, exponent = f"{error:.2e}".split("e")
    return int(exponent) - (float(mantissa) < 3.55)


@dataclass(frozen=True)
class Rounded:
    """A value and its errors as strings, to be multiplied by 10**exponent."""

    value: str
    plus: str
    minus: str
    exponent: int

    @classmethod
    def of(cls, value: float, plus: float, minus: float) -> "Rounded":
        errors = [error for error in (plus, minus) if error > 0 and isfinite(error)]
        if not errors:
            return cls(f"{value:.10g}", "0", "0", 0)
        place = max(last_place(min(errors)), last_place(max(errors)) - 4)
        largest = max(abs(value), *errors)
        exponent = floor(log10(largest)) if place > 2 or largest < 1e-3 else 0
        centre, above, below = (_digits(x, place, exponent) for x in (value, plus, minus))
        return cls(centre, above, below, exponent)

    def _written(self, symmetric: str, asymmetric: str, scaled: str) -> str:
        if self.plus == self.minus == "0":
            return self.value
        text = (symmetric if self.plus == self.minus else asymmetric).format(
            self.value, self.plus, self.minus
        )
        return scaled.format(text, self.exponent) if self.exponent else text

    def __str__(self) -> str:
        return self._written("{} ± {}", "{} +{} -{}", "({})e{}")

    def latex(self) -> str:
        """For math mode."""
        return in_math(self._written(r"{} \pm {}", "{}^{{+{}}}_{{-{}}}", "({})e{}"))

    def html(self) -> str:
        # Smaller, and stacked, as in print.
        style = "display:inline-block;vertical-align:middle;font-size:75%;line-height:1.1"
        stacked = f'{{}} <span style="{style}">+{{}}<br>&minus;{{}}</span>'
        text = self._written("{} ± {}", stacked, "({}) × 10<sup>{}</sup>")
        return re.sub(r"-(?=\d)", "&minus;", text)


def in_math(number: str) -> str:
    """A number such as 1.2e-05, for LaTeX's math mode."""
    return re.sub(r"e([-+]?\d+)", lambda match: rf" \times 10^{{{int(match[1])}}}", number)


def _digits(number: float, place: int, exponent: int) -> str:
    rounded = round(number / 10.0**exponent, exponent - place)
    return f"{rounded + 0.0:.{max(exponent - place, 0)}f}"


def limit(value: float, width: float) -> str:
    """A limit to three digits, or to more if it is far from 0 compared with `width`."""
    if value == 0 or not width > 0:
        return f"{value:.3g}"
    digits = max(3, floor(log10(abs(value))) - last_place(width) + 1)
    text = f"{value:#.{digits}g}"
    return f"{float(text):.0f}" if 100 <= abs(value) < 1e6 and "e" in text else text.rstrip(".")
