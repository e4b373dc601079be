"""Writing a file so that it is either whole or as it was."""

import os
import shutil
from contextlib import suppress
from pathlib import Path
from typing import Any

from bayesinf.errors import SpecError


def writable(path: Any) -> Path:
    """The file that a path leads to, if there is a folder to hold it."""
    if not isinstance(path, str | os.PathLike):
        raise SpecError(f"expected the path of a file, not a {type(path).__name__}")
    target = Path(path).expanduser().resolve()
    if target.exists() and not target.is_file():
        raise SpecError(f"cannot write {path}: it is a folder or a device")
    if not target.parent.is_dir():
        raise SpecError(f"cannot write {path}: there is no folder {target.parent}")
    return target


def write(path: Any, content: Any) -> None:
    """Write bytes beside the target, and rename them onto it once they are on the disk."""
    target = writable(path)
    draft = target.with_name(f".{target.name[:40]}.{os.urandom(4).hex()}.part")
    try:
        with draft.open("xb") as file:
            with suppress(FileNotFoundError):
                shutil.copymode(target, draft)
            file.write(content)
            file.flush()
            os.fsync(file.fileno())
        draft.replace(target)
    except OSError as error:
        raise SpecError(f"cannot write {path}: {error.strerror}") from None
    finally:
        with suppress(OSError):
            draft.unlink()
