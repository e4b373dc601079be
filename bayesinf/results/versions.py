"""The software that a number depends on."""

import platform
from functools import cache
from importlib.metadata import version

from bayesinf.release import __version__

_LIBRARIES = ("pymc", "pytensor", "nutpie", "numba", "arviz-stats", "numpy", "scipy")


@cache
def installed() -> dict[str, str]:
    own = {"bayesinf": __version__, "python": platform.python_version()}
    return own | {name: version(name) for name in _LIBRARIES}
