"""Bayesian intervals, limits and odds for experimental physics."""

import lazy_loader as _lazy_loader

# The public names are those of __init__.pyi. Each is imported when it is first used, since the
# sampler's libraries take a second.
_load, __dir__, _names = _lazy_loader.attach_stub(__name__, __file__)
__all__ = [name for name in _names if not name.startswith("_")]


def __getattr__(name: str) -> object:
    return globals().setdefault(name, _load(name))
