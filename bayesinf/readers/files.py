"""The bytes of a file, plain or compressed, within a limit of size."""

import bz2
import gzip
import lzma
import os
import zlib
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import IO, Any

from bayesinf.errors import SpecError

LONGEST_NAME = 400
_COMPRESSIONS: dict[str, Any] = {".gz": gzip.open, ".bz2": bz2.open, ".xz": lzma.open}


def as_path(path: Any) -> Path:
    if not isinstance(path, str | os.PathLike) or not isinstance(os.fspath(path), str):
        raise SpecError(f"expected the path of a file, not a {type(path).__name__}")
    return Path(os.path.expanduser(path))


def format_of(path: Any) -> str:
    """The suffix that says what a file holds: ".json" for both w.JSON and w.json.gz."""
    name = Path(as_path(path).name.lower())
    return Path(name.stem).suffix if name.suffix in _COMPRESSIONS else name.suffix


@contextmanager
def reading(path: Any, *others: type[Exception]) -> Iterator[None]:
    """Put the failures of the system and of decompression, and any `others`, in our words."""
    failures: Any = (OSError, ValueError, EOFError, zlib.error, lzma.LZMAError, *others)
    try:
        yield
    except SpecError:
        raise
    except failures as error:
        reason = getattr(error, "strerror", None) or error
        raise SpecError(f"cannot read {path!s:.{LONGEST_NAME}}: {reason!s:.300}") from None


def at_most(file: IO[bytes], most: int, where: Any) -> bytes:
    if len(content := file.read(most + 1)) > most:
        raise SpecError(f"{where} is larger than the limit of {most >> 20} MB")
    return content


def opened(path: Any) -> IO[bytes]:
    """A file for reading, which is decompressed if its name ends in .gz, .bz2 or .xz."""
    file = as_path(path)
    return _COMPRESSIONS.get(file.suffix.lower(), open)(file, "rb")


def content_of(path: Any, most: int) -> bytes:
    with reading(path), opened(path) as file:
        return at_most(file, most, path)
