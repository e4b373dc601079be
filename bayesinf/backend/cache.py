"""Compiled C functions, kept in the process and on disk.

A file is named by everything that its machine code depends on, begins with the hash of its
contents, and appears by an atomic rename. So a file is either right or ignored, and a folder
that cannot be written only costs time. This file holds all our calls into numba's internals.
"""

import hashlib
import os
import pickle
import sys
import threading
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass
from functools import cache
from importlib.metadata import version
from pathlib import Path
from typing import Any, NamedTuple

from bayesinf.report import files

_LIBRARIES = ("numba", "llvmlite", "numpy", "scipy", "pytensor", "pymc")
_SOURCES = (
    *(
        f"spec/expressions/{name}.py"
        for name in "operations forms fixed_matvec bessel_order log_ndtr".split()
    ),
    "compiler/lowering.py",
    "compiler/pymc_model.py",
    *(f"backend/{name}.py" for name in "cache driver elementary graph kernel loops".split()),
    *(f"backend/{name}.py" for name in "indexing pointers preparation transform".split()),
)
_MOST_FILES = 2000

_lock = threading.RLock()
_loaded: dict[str, "Native"] = {}


class Source(NamedTuple):
    """A function for numba, its signature, and an object to be cached along with it."""

    function: Any
    signature: Any
    attached: Any = None


type Builder = Callable[[], Source]


@dataclass(frozen=True)
class Native:
    """A C function. `owner` keeps its machine code alive."""

    address: int
    owner: Any
    attached: Any


def directory() -> Path:
    from platformdirs import user_cache_path

    return Path(os.environ.get("BAYESINF_CACHE") or user_cache_path("bayesinf"))


def native(structure: str, build: Builder) -> Native:
    """The function with this structure, which is built only if it is in neither cache."""
    with _lock:
        if structure not in _loaded:
            name = hashlib.sha256(f"{_environment()}{structure}".encode()).hexdigest()
            path = directory() / f"{name}.kernel"
            _loaded[structure] = _read(path) or _compile(path, build)
        return _loaded[structure]


@cache
def _environment() -> str:
    from llvmlite import binding

    package = Path(__file__).parent.parent
    sources = hashlib.sha256(b"".join((package / name).read_bytes() for name in _SOURCES))
    processor = binding.get_host_cpu_name(), binding.get_host_cpu_features().flatten()
    options = sorted(item for item in os.environ.items() if item[0].startswith("NUMBA_"))
    versions = [version(name) for name in _LIBRARIES]
    return repr((sys.version, versions, sources.digest(), processor, options))


def _seal(path: Path, payload: bytes) -> bytes:
    return hashlib.sha256(path.name.encode() + payload).digest()


def _read(path: Path) -> Native | None:
    try:
        content = path.read_bytes()
    except OSError:
        return None
    return _link(*pickle.loads(content[32:])) if content[:32] == _seal(path, content[32:]) else None


def _link(code: Any, symbol: str, environments: Any, attached: Any) -> Native:
    from numba.core.codegen import JITCPUCodegen
    from numba.core.environment import Environment
    from numba.core.registry import cpu_target
    from numba.core.runtime import rtsys

    rtsys.initialize(cpu_target.target_context)
    # An engine of its own: numba numbers its symbols afresh in each process, so code from two
    # processes could otherwise be linked to each other's functions.
    engine = JITCPUCodegen("bayesinf")
    library = engine.unserialize_library(code)
    address = library.get_pointer_to_function(symbol)
    kept: list[Any] = [engine, library]
    for name, constants in environments.items():
        kept.append(Environment({}))
        kept[-1].consts.extend(constants)
        engine.set_env(name, kept[-1])
    return Native(address, kept, attached)


def _compile(path: Path, build: Builder) -> Native:
    from numba.core import serialize
    from numba.core.ccallback import CFunc
    from numba.core.compiler_lock import global_compiler_lock

    options = {"error_model": "numpy"}
    function, signature, attached = build()
    with global_compiler_lock:
        compiler = CFunc(function, (signature.args, signature.return_type), {}, options)
        result = compiler._compile_uncached()
        symbol = result.fndesc.llvm_cfunc_wrapper_name
        address = result.library.get_pointer_to_function(symbol)
    if result.library.has_dynamic_globals:  # It holds addresses of this process.
        return Native(address, result, attached)
    parts = result.library.serialize_using_object_code(), symbol, _environments(result.library)
    # A folder that is read-only or full, or code that holds a Python object, is not cached.
    with suppress(OSError, pickle.PicklingError):
        _write(path, serialize.dumps((*parts, attached)))
    # Linked as a later process will link it, or the last digits of the two could differ.
    return _link(*parts, attached)


def _environments(library: Any) -> dict[str, list[Any]]:
    """The Python objects that the code refers to. Their modules would import all of PyTensor."""
    from numba.core.environment import lookup_environment

    found = {v.name: lookup_environment(v.name) for v in library._final_module.global_variables}
    return {name: list(env.consts) for name, env in found.items() if env is not None}


def _write(path: Path, payload: bytes) -> None:
    path.parent.mkdir(mode=0o700, parents=True, exist_ok=True)
    files.write_atomically(path, _seal(path, payload) + payload)
    cached = list(path.parent.glob("*.kernel"))
    if len(cached) > _MOST_FILES:
        for old in sorted(cached, key=os.path.getatime)[: _MOST_FILES // 4]:
            old.unlink()
