"""Saved fits: netCDF files with ArviZ's groups, and one more that holds the fit itself.

The group "bayesinf" has three arrays of bytes. "state" is JSON, in which each array stands as
{"array": [type, shape, offset]}; "arrays" is what those offsets point into; and "sha256" is the
hash of the two. Loading reads nothing else but the number of the format.
"""

import json
from hashlib import sha256
from math import prod
from pathlib import Path
from typing import Any

import numpy as np

from bayesinf.errors import SpecError
from bayesinf.report import files
from bayesinf.results.solution import Solution
from bayesinf.results.storage import export, outside
from bayesinf.results.storage.migrations import FORMAT, migrated
from bayesinf.results.storage.state import solution_of, state_of
from bayesinf.spec.expressions.functions import Function
from bayesinf.spec.records import UnknownClass

#: What ArviZ's groups hold, in one variable and in all. A loaded fit still has everything.
MOST_NUMBERS, MOST_VARIABLES = 5_000_000, 400
#: A pointwise log likelihood is quickly computed again, so one of more numbers is not stored.
MOST_TERMS = 500_000
_GROUP, _FORMAT_KEY = "bayesinf", "bayesinf_format"
_PARTS = ("state", "arrays", "sha256")
_TYPES = {"f": "<f8", "i": "<i8", "u": "<i8", "b": "|b1", "small": "|i1"}
# Another program may have compressed the file, but sampled numbers do not shrink this far.
_MOST_COMPRESSION = 200


def packed(state: dict[str, Any]) -> dict[str, bytes]:
    arrays, offsets = bytearray(), dict[bytes, int]()

    def plain(value: Any) -> Any:
        if isinstance(value, np.generic):
            return value.item()
        is_small = value.dtype.kind in "iu" and np.abs(value).max(initial=0) < 128
        kind = _TYPES["small" if is_small else value.dtype.kind]
        content = value.astype(kind).tobytes()
        offset = offsets.setdefault(sha256(content).digest(), len(arrays))
        if offset == len(arrays):
            arrays.extend(content + bytes(-len(content) % 8))
        return {"array": [kind, value.shape, offset]}

    text = json.dumps(state, default=plain, separators=(",", ":")).encode()
    return dict(zip(_PARTS, (text, bytes(arrays), seal_of(text, arrays)), strict=True))


def seal_of(text: Any, arrays: Any) -> bytes:
    return sha256(sha256(text).digest() + sha256(arrays).digest()).digest()


def unpacked(parts: dict[str, bytes]) -> dict[str, Any]:
    text, arrays, seal = (parts[name] for name in _PARTS)
    if seal_of(text, arrays) != seal:
        raise SpecError("its contents do not match their checksum")

    def built(entry: dict[str, Any]) -> Any:
        if entry.keys() != {"array"} or not isinstance(entry["array"], list):
            return entry
        kind, shape, offset = entry["array"]
        if kind not in _TYPES.values():
            raise SpecError(f"it holds an array of the type {kind!r}")
        array = np.frombuffer(arrays, kind, prod(map(int, shape)), offset).reshape(shape)
        return array.astype(np.int64) if kind == _TYPES["small"] else array

    return json.loads(text, object_hook=built)


def save(solution: Solution, path: Any) -> None:
    import xarray as xr

    files.writable(path)
    tree = export.to_arviz(solution, MOST_NUMBERS, MOST_VARIABLES, MOST_TERMS, calls=False)
    parts = packed(state_of(solution) | outside.signature(solution)).items()
    tree[_GROUP] = xr.Dataset({k: (f"{k}_bytes", np.frombuffer(v, np.uint8)) for k, v in parts})
    tree.attrs = {_FORMAT_KEY: FORMAT, "model": export.storable(str(solution.model))}
    # The view that xarray returns must not outlive this call in the traceback of an error, since
    # Python can crash when it collects such a view together with its buffer.
    files.write(path, bytes(tree.to_netcdf(engine="h5netcdf")))


def load(path: Any, functions: Any = None) -> Solution:
    given = outside.check_functions(functions)
    solution, state = _loaded(path, given)
    outside.require_the_same(solution, state, given)
    return solution


def _loaded(path: Any, functions: dict[str, Function]) -> tuple[Solution, dict[str, Any]]:
    file = files.readable(path)
    try:
        found, parts = _read(file)
        if parts:
            state = migrated(unpacked(parts), found or 0)
            return solution_of(state, outside.stand_ins(state) | functions), state
    except UnknownClass as error:
        raise SpecError(f"cannot load {path}: {error}") from None
    # A damaged file can fail anywhere in HDF5 or in the checks of the model, and in any way.
    except Exception as error:
        raise SpecError(f"{path} is damaged, or is not a saved fit: {error}") from error
    if found is None:
        raise SpecError(f"{path} was not written by fit.save; ArviZ may be able to open it")
    raise SpecError(
        f"{path} is of format {found}, which is newer than this release reads ({FORMAT}); "
        "upgrade bayesinf"
    )


def _read(path: Path) -> tuple[int | None, dict[str, bytes]]:
    """The format, and the parts if it is one that we know."""
    import h5py

    # Given a name, HDF5 would share its handle and its locks with whoever else has the file open.
    with path.open("rb") as stream, h5py.File(stream, "r") as file:
        if _FORMAT_KEY not in file.attrs:
            return None, {}
        if (found := int(np.ravel(file.attrs[_FORMAT_KEY])[0])) > FORMAT:
            return found, {}
        parts = {name: file[_GROUP][name] for name in _PARTS}
        most = _MOST_COMPRESSION * path.stat().st_size
        if found < 1 or any(p.dtype != np.uint8 or p.size > most for p in parts.values()):
            raise SpecError("its layout is that of no format")
        return found, {name: part[...].tobytes() for name, part in parts.items()}
