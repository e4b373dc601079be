"""HistFactory workspaces in pyhf's JSON (schema 1.0.0), and their patches."""

import hashlib
import json
from collections.abc import Iterator, Mapping
from typing import Any

from bayesinf.errors import SpecError
from bayesinf.readers.documents import as_json, brief, entry, read_json, size_of
from bayesinf.readers.histfactory.workspace import build_model
from bayesinf.spec.model import Model

_MOST_OPERATIONS, _MOST_COPIED_VALUES = 100_000, 1_000_000


def _document(source: Any, what: str) -> Any:
    """A document of our own, which a patch may change in place."""
    return as_json(source, what) if isinstance(source, dict | list) else read_json(source)


def _patched(workspace: Any, patch: Any) -> Any:
    import jsonpatch
    import jsonpointer

    if isinstance(patch, dict) and "patches" in patch:
        raise SpecError("this is a patchset; read it with bi.read_patchset, or give --patchset")
    operations = entry(patch, "patch", list, "the patch") if isinstance(patch, dict) else patch
    if not isinstance(operations, list) or len(operations) > _MOST_OPERATIONS:
        raise SpecError(f"a patch is a list of at most {_MOST_OPERATIONS} operations")
    copied = 0
    for i, operation in enumerate(operations):
        where = f"operation {i} of the patch"
        kind, path = (entry(operation, key, str, where) for key in ("op", "path"))
        source = entry(operation, "from", str, where) if kind in ("copy", "move") else ""
        try:
            if kind == "copy":  # Each copy can double the workspace.
                copied += size_of(jsonpointer.resolve_pointer(workspace, source), where)
                if copied > _MOST_COPIED_VALUES:
                    raise SpecError(f"by {where}, it copies over {_MOST_COPIED_VALUES:,} values")
            workspace = jsonpatch.apply_patch(workspace, [operation], in_place=True)
        except SpecError:
            raise
        except (
            jsonpatch.JsonPatchException,
            jsonpointer.JsonPointerException,
            TypeError,
            LookupError,
            ValueError,
            RecursionError,
        ) as error:
            raise SpecError(
                f"{where} ({kind} at {path!r}) does not fit this workspace: {str(error)[:120]}"
            ) from None
    size_of(workspace, "the patched workspace")
    return workspace


def read_histfactory(workspace: Any, patch: Any = None, measurement: str | None = None) -> Model:
    """The model of a workspace. Its `.poi` is None if the workspace has only backgrounds.

    Constraint terms become priors, within the bounds that the file gives. Free factors are
    otherwise flat from 0, and the parameter of interest has no upper end unless that is 1.

    Args:
        workspace: A path, or the dict that the file holds.
        patch: A JSON patch that adds a signal: a path, or its list of operations.
        measurement: The name of the measurement to use. By default, the first.
    """
    document = _document(workspace, "the workspace")
    if patch is not None:
        document = _patched(document, _document(patch, "the patch"))
    return build_model(document, measurement, needs_poi=patch is not None)


class Patchset(Mapping[str, Model]):
    """The signal points of a search, by name. Each model is built when it is asked for.

    Attributes:
        labels: The names of the grid's axes.
        coordinates: For each patch, its value on each axis.
    """

    def __init__(self, workspace: Any, patchset: Any, measurement: str | None) -> None:
        self._workspace, self._measurement = workspace, measurement
        metadata = entry(patchset, "metadata", dict, "the patchset")
        _verify(workspace, entry(metadata, "digests", dict, "the patchset's metadata"))
        self.labels = tuple(map(str, entry(metadata, "labels", list, "the patchset's metadata")))
        if len(set(self.labels)) < len(self.labels):
            raise SpecError(f"the patchset repeats one of its labels, {brief(self.labels)}")
        self.coordinates: dict[str, dict[str, Any]] = {}
        self._patches: dict[str, Any] = {}
        for i, patch in enumerate(entry(patchset, "patches", list, "the patchset")):
            about = entry(patch, "metadata", dict, f"patch {i}")
            name, values = (
                entry(about, "name", str, f"patch {i}"),
                entry(about, "values", list, f"patch {i}"),
            )
            if name in self._patches:
                raise SpecError(f"the patchset has two patches named {name!r}")
            if len(values) != len(self.labels) or any(isinstance(v, dict | list) for v in values):
                raise SpecError(
                    f"patch {name!r} needs one number or text for each of the labels "
                    f"{brief(self.labels)}, and has {brief(values)}"
                )
            self._patches[name] = entry(patch, "patch", list, f"patch {name!r}")
            self.coordinates[name] = dict(zip(self.labels, values, strict=True))

    def __getitem__(self, name: str) -> Model:
        if name not in self:
            raise _NoSuchPatch(f"there is no patch {brief(name)}; the first are {list(self)[:4]}")
        try:
            return read_histfactory(self._workspace, self._patches[name], self._measurement)
        except SpecError as error:
            raise type(error)(f"patch {name!r}: {error}") from None

    def __contains__(self, name: object) -> bool:
        return isinstance(name, str) and name in self._patches

    def __iter__(self) -> Iterator[str]:
        return iter(self._patches)

    def __len__(self) -> int:
        return len(self._patches)

    def __repr__(self) -> str:
        return f"Patchset({len(self)} patches over {', '.join(self.labels)})"


class _NoSuchPatch(SpecError, KeyError):
    __str__ = SpecError.__str__


def _verify(workspace: Any, digests: dict[str, Any]) -> None:
    text = json.dumps(workspace, sort_keys=True, ensure_ascii=False).encode(errors="replace")
    if not digests or not digests.keys() <= {"md5", "sha256"}:
        raise SpecError(
            f"the patchset needs an md5 or a sha256 digest, and has {brief(list(digests))}"
        )
    for algorithm, expected in digests.items():
        if hashlib.new(algorithm, text, usedforsecurity=False).hexdigest() != str(expected).lower():
            raise SpecError(
                f"the patchset is for another workspace: its {algorithm} digest does not match"
            )


def read_patchset(workspace: Any, patchset: Any, measurement: str | None = None) -> Patchset:
    """A lazy mapping of the names of signal points to their models. Both may be paths or dicts."""
    documents = _document(workspace, "the workspace"), _document(patchset, "the patchset")
    return Patchset(*documents, measurement)
