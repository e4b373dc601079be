"""The formula of a rateParam, in ROOT's notation. It is parsed, and never run as code."""

import re
from collections.abc import Mapping, Sequence
from typing import Any, NoReturn

import numpy as np

from bayesinf.errors import SpecError
from bayesinf.readers.datacard.card import NUMBER, number
from bayesinf.readers.documents import DEEPEST, brief
from bayesinf.spec.expressions.expression import Constant, Expression, apply, as_expression

_TOKEN = re.compile(
    rf"{NUMBER}|@\d{{1,4}}|x\[\d{{1,4}}\]|[a-z_]\w*(?:::\w+)?|\*\*|[<>=!]=|&&|\|\||.",
    re.ASCII | re.IGNORECASE,
)


def _truth(condition: Any) -> Expression:
    """In C, a comparison is the number 0 or 1."""
    return apply("where", condition, 1.0, 0.0)


#: Binary operators by rising precedence, as in C. Powers bind tighter than signs, and come later.
_LEVELS: list[dict[str, Any]] = [
    {"||": lambda a, b: _truth((a != 0) | (b != 0))},
    {"&&": lambda a, b: _truth((a != 0) & (b != 0))},
    {"==": lambda a, b: _truth(a == b), "!=": lambda a, b: _truth(a != b)},
    {
        "<": lambda a, b: _truth(a < b),
        ">": lambda a, b: _truth(a > b),
        "<=": lambda a, b: _truth(a <= b),
        ">=": lambda a, b: _truth(a >= b),
    },
    {"+": np.add, "-": np.subtract},
    {"*": np.multiply, "/": np.divide},
]
#: By its name in lower case and without "TMath::", each function and its number of arguments.
_FUNCTIONS: dict[str, tuple[Any, int]] = {
    **{n: (getattr(np, n), 1) for n in "exp log log10 sqrt abs sin cos tan sinh cosh tanh".split()},
    **{f"a{name}": (getattr(np, f"arc{name}"), 1) for name in ("sin", "cos", "tan")},
    "fabs": (np.abs, 1),
    "sq": (np.square, 1),
    "pow": (np.power, 2),
    "power": (np.power, 2),
    "max": (np.maximum, 2),
    "min": (np.minimum, 2),
    "atan2": (np.arctan2, 2),
    "pi": (lambda: np.pi, 0),
}


def parse_formula(text: str, names: Sequence[str], values: Mapping[str, Expression]) -> Expression:
    """The formula's value. Its arguments are `names`, which it calls by name or as @0, @1, ..."""
    arguments = {name: values[name] for name in names}
    for i, name in enumerate(names):
        arguments[f"@{i}"] = arguments[f"x[{i}]"] = values[name]
    parser = _Parser(text, arguments)
    value = parser.choice(0)
    parser.expect("")
    return value


class _Parser:
    """Recursive descent, with one method for each kind of term."""

    def __init__(self, text: str, arguments: Mapping[str, Expression]) -> None:
        self.text, self.arguments = text, arguments
        self.tokens, self.place = [*_TOKEN.findall(text), ""], 0

    def fail(self, reason: str) -> NoReturn:
        raise SpecError(f"the formula {brief(self.text)} {reason}")

    def accept(self, *tokens: str) -> str | None:
        if (token := self.tokens[self.place]) not in tokens:
            return None
        self.place += bool(token)
        return token

    def expect(self, token: str) -> None:
        if self.accept(token) is None:
            found, wanted = (brief(t) if t else "its end" for t in (self.tokens[self.place], token))
            self.fail(f"has {found} where {wanted} should be")

    def choice(self, depth: int) -> Expression:
        value = self.binary(0, depth)
        if not self.accept("?"):
            return value
        chosen = self.choice(depth + 1)
        self.expect(":")
        return apply("where", value != 0, chosen, self.choice(depth + 1))

    def binary(self, level: int, depth: int) -> Expression:
        if level == len(_LEVELS):
            return self.signed(depth)
        start, value = self.place, self.binary(level + 1, depth)
        while operator := self.accept(*_LEVELS[level]):
            value = as_expression(_LEVELS[level][operator](value, self.binary(level + 1, depth)))
            is_fraction = operator == "/" and isinstance(value, Constant) and float(value) % 1
            part = "".join(self.tokens[start : self.place]) if is_fraction else ""
            if re.fullmatch(r"[-+*/()\d]+", part):
                self.fail(f"has {brief(part)}, which C rounds down; write a decimal point")
        return value

    def signed(self, depth: int) -> Expression:
        if depth > DEEPEST:
            self.fail(f"is nested more than {DEEPEST} levels deep")
        if sign := self.accept("+", "-", "!"):
            value = self.signed(depth + 1)
            return value if sign == "+" else -value if sign == "-" else _truth(value == 0)
        value = self.atom(depth)
        return value ** self.signed(depth + 1) if self.accept("^", "**") else value

    def atom(self, depth: int) -> Expression:
        if self.accept("("):
            value = self.choice(depth + 1)
            self.expect(")")
            return value
        if not (token := self.accept(self.tokens[self.place])):
            self.fail("ends too early")
        if re.fullmatch(NUMBER, token):
            return Constant(number(token, "a number of the formula"))
        if token in self.arguments:
            return self.arguments[token]
        if token == "pi" and self.tokens[self.place] != "(":
            return Constant(np.pi)
        if (name := re.sub("^(tmath|std)::", "", token.lower())) not in _FUNCTIONS:
            self.fail(
                f"has {brief(token)}, which is none of its arguments, and none of the functions "
                f"{', '.join(_FUNCTIONS)}"
            )
        function, count = _FUNCTIONS[name]
        self.expect("(")
        given = []
        for i in range(count):
            if i:
                self.expect(",")
            given.append(self.choice(depth + 1))
        self.expect(")")
        return as_expression(function(*given))
