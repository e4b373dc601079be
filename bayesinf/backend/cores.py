"""How many cores a fit may use."""

from contextvars import ContextVar
from functools import cache

#: Set to 1 by the workers of a study, which already fill the cores between them.
core_limit: ContextVar[int | None] = ContextVar("core_limit", default=None)


@cache
def _available() -> int:
    """loky heeds the affinity of the process, and the quota of a container or a batch system."""
    from loky import cpu_count

    return cpu_count()


def cores() -> int:
    return core_limit.get() or _available()
