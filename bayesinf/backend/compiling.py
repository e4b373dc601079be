"""The choice between the two ways to a `Density`."""

import os

from bayesinf.backend.density import Density, NeedsPython
from bayesinf.backend.machine_code import MachineCode
from bayesinf.compiler.blueprint import Blueprint


def compile_density(blueprint: Blueprint) -> Density:
    """Machine code, unless the graph needs Python or BAYESINF_BACKEND is "portable"."""
    if os.environ.get("BAYESINF_BACKEND") != "portable" and not blueprint.uses("external"):
        try:
            return MachineCode(blueprint)
        except NeedsPython:
            pass
    from bayesinf.backend.portable import Portable

    return Portable(blueprint)
