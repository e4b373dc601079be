"""The histograms that a datacard's shapes lines point at."""

import re
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from bayesinf.errors import SpecError
from bayesinf.readers.datacard.card import Card, Column, Shapes
from bayesinf.spec.arrays import Array

#: The bytes of one histogram when unpacked, which is about a million bins with their errors.
MOST_HISTOGRAM_BYTES = 16 << 20
#: Edges that were stored in single precision agree to this part of the axis.
_SAME_EDGES = 1e-6


class Histogram(NamedTuple):
    """The bins within the axis. As in Combine, underflow and overflow are no part of it."""

    contents: Array
    errors: Array
    edges: Array
    where: str

    def require_like(self, other: "Histogram") -> None:
        if self.edges.shape != other.edges.shape or not np.allclose(
            self.edges, other.edges, rtol=0, atol=_SAME_EDGES * np.ptp(other.edges)
        ):
            raise SpecError(f"{self.where} has other bins than {other.where}")


class Histograms:
    """Finds histograms by column. Files stay open until `stack` is closed."""

    def __init__(self, card: Card, folder: Path, mass: str | None, stack: ExitStack) -> None:
        self._card, self._folder, self._mass, self._stack = card, folder, mass, stack
        self._files: dict[str, Any] = {}

    def shapes_of(self, column: Column) -> Shapes | None:
        """The most specific line for a column, or None if it is a plain count."""
        channel, process = column
        for key in column, (channel, "*"), ("*", process), ("*", "*"):
            if shapes := self._card.shapes.get(key):
                return shapes if shapes.nominal else None
        if self._card.shapes:
            with self._card.at(self._card.lines["shapes"]):
                raise SpecError(
                    f"no shapes line is for {process!r} in {channel!r}. If that channel is a plain "
                    f"count, add: shapes * {channel} FAKE"
                )
        return None

    def get(self, shapes: Shapes, column: Column, variation: str = "") -> Histogram:
        if (found := self.find(shapes, column, variation)) is None:
            if variation and not shapes.varied:
                raise SpecError(f"the shapes in line {shapes.line} have no pattern for systematics")
            file, name = self._names(shapes, column, variation)
            raise SpecError(f"{file} has no histogram {name!r}")
        return found

    def find(self, shapes: Shapes, column: Column, variation: str) -> Histogram | None:
        if variation and not shapes.varied:
            return None
        with self._card.at(shapes.line):
            file, name = self._names(shapes, column, variation)
            directory, where = self._open(file), f"{name!r} in {file}"
        with _reading(where):
            try:
                key = directory.key(name)
            except KeyError:
                return None
            if not re.fullmatch("TH1[CSILFD]", key.fClassName):
                raise SpecError(f"{where} is a {key.fClassName}, and only a TH1 can be read")
            if key.data_uncompressed_bytes > MOST_HISTOGRAM_BYTES:
                raise SpecError(f"{where} is over the limit of {MOST_HISTOGRAM_BYTES >> 20} MB")
            stored = key.get()
            contents = np.asarray(stored.values(), float)
            self._card.spend(len(contents))
            if stored.axis().member("fNbins") != len(contents) or not len(contents):
                raise SpecError(f"{where} is damaged: its axis does not fit its bins")
            errors, edges = np.asarray(stored.errors(), float), stored.axis().edges()
        if not all(np.isfinite(part).all() for part in (contents, errors, edges)):
            raise SpecError(f"{where} has a content or an error that is not finite")
        return Histogram(contents, errors, edges, where)

    def _names(self, shapes: Shapes, column: Column, variation: str) -> tuple[str, str]:
        words = {"CHANNEL": column[0], "PROCESS": column[1], "SYSTEMATIC": variation}

        def word(match: re.Match[str]) -> str:
            if match[1] in words:
                return words[match[1]]
            if match[1] != "MASS":
                raise SpecError(f"{match[0]} is no keyword; write its value into the card")
            if self._mass is None:
                raise SpecError("the shapes depend on $MASS; give mass=, or --mass")
            return self._mass

        file, name = (
            re.sub(r"\$(CHANNEL|PROCESS|SYSTEMATIC|MASS|\w+)", word, str(pattern))
            for pattern in (shapes.file, shapes.varied if variation else shapes.nominal)
        )
        return file, name

    def _open(self, file: str) -> Any:
        import uproot

        if file not in self._files:
            with _reading(file):
                places = (folder / Path(file).expanduser() for folder in (self._folder, Path()))
                if (path := next(filter(Path.is_file, places), None)) is None:
                    raise SpecError(f"there is no file {file} beside the card, or in this folder")
                # Given a name, uproot would also fetch a URL.
                handle = self._stack.enter_context(path.open("rb"))
                self._files[file] = self._stack.enter_context(uproot.open(handle))
        return self._files[file]


@contextmanager
def _reading(where: str) -> Iterator[None]:
    try:
        yield
    except SpecError:
        raise
    # A damaged file can fail anywhere in uproot, and in any way.
    except Exception as error:
        reason = " ".join(str(error).split())
        raise SpecError(f"cannot read {where:.400} as ROOT histograms: {reason:.200}") from None
