"""The check that the observations of one model agree on their units."""

from collections.abc import Iterable

from bayesinf.errors import SpecError
from bayesinf.spec.observations.base import Observation
from bayesinf.spec.units import Unit


def require_one_unit(observations: Iterable[Observation]) -> None:
    """Parameters carry no units, so one that two observations share would be read in both."""
    # By dimension: earlier observations, each with its units by whether they are the data's.
    seen: dict[str, list[tuple[str, dict[bool, Unit]]]] = {}
    for observation in observations:
        for key, unit in observation.units.items():
            # The x and the y of one curve may be in different units of one dimension. So data are
            # compared with data and x with x, wherever the other observation has both.
            own = {
                name == observation.data_field: other
                for name, other in observation.units.items()
                if other.dimension == unit.dimension
            }
            earlier = seen.setdefault(unit.dimension, [])
            for name, units in earlier:
                like = units.get(key == observation.data_field)
                if like is None and len(own) == 1:
                    (like,) = units.values()
                if like and name != observation.name and not unit.is_same(like):
                    raise SpecError(
                        f"{observation.name!r} has its {key} in {unit}, but {name!r} is in {like}, "
                        f'and parameters carry no units. Convert them, as with {key}.to("{like}")'
                    )
            if all(own.keys() != units.keys() for _, units in earlier):
                earlier.append((observation.name, own))
