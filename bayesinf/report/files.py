"""Users' paths, and writing a file so that it is either whole or as it was."""

import os
import shutil
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any

from bayesinf.errors import SpecError


def write_atomically(target: Path, content: bytes) -> None:
    """Write beside the target, and rename onto it once the bytes are on the disk.

    A reader that has the old file open keeps the old contents.

    Raises:
        OSError: The target is then as it was, and nothing is left beside it.
    """
    draft = target.with_name(f".{target.name[:40]}.{os.urandom(4).hex()}.part")
    try:
        with draft.open("xb") as file:
            with suppress(FileNotFoundError):
                shutil.copymode(target, draft)
            file.write(content)
            file.flush()
            os.fsync(file.fileno())
        draft.replace(target)
    finally:
        with suppress(OSError):
            draft.unlink()


@contextmanager
def _as_our_error(verb: str, path: Any) -> Iterator[None]:
    if not isinstance(path, str | os.PathLike) or not isinstance(os.fspath(path), str):
        raise SpecError(f"expected the path of a file to {verb}, not a {type(path).__name__}")
    try:
        yield
    # pathlib raises ValueError for a null byte, and RuntimeError for a loop or an unknown home.
    except (OSError, ValueError, RuntimeError) as error:
        reason = getattr(error, "strerror", None) or error
        raise SpecError(f"cannot {verb} {path}: {reason}") from None


def readable(path: Any) -> Path:
    """The file that a path leads to, if it can be read."""
    with _as_our_error("load", path):
        if not (source := Path(path).expanduser()).is_file():
            raise OSError("there is no such file")
        source.open("rb").close()
    return source


def writable(path: Any) -> Path:
    """The file that a path leads to, if there is a folder to hold it."""
    with _as_our_error("write", path):
        target = Path(path).expanduser().resolve()
        if target.exists() and not target.is_file():
            raise OSError("it is a folder or a device")
        if not target.parent.is_dir():
            raise OSError(f"there is no folder {target.parent}")
    return target


def write(path: Any, content: bytes) -> None:
    """`write_atomically` to a user's path, with our error if that fails."""
    target = writable(path)
    with _as_our_error("write", path):
        write_atomically(target, content)
