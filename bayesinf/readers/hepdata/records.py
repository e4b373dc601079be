"""Finding one table in a HEPData record: a single file, a folder, or an archive of one."""

import os
import posixpath
import re
import tarfile
import zipfile
from collections.abc import Iterator
from contextlib import contextmanager
from functools import partial
from itertools import islice
from pathlib import Path, PurePosixPath
from typing import Any

from bayesinf.errors import SpecError
from bayesinf.readers import files
from bayesinf.readers.documents import (
    MOST_JSON_BYTES,
    MOST_YAML_BYTES,
    brief,
    entry,
    parse_json,
    parse_yaml,
)

MOST_FILES = 50_000
#: A tar file has no index, so all of it is unpacked to list it.
MOST_TAR_BYTES = 2 << 30
_INDEX = "submission.yaml"
_DATA_FORMATS = (".yaml", ".yml", ".json")

#: By its path within a record, the function that opens each file.
type Members = dict[str, Any]


def find_table(path: Any, table: Any) -> tuple[Any, str]:
    """The document of the table that is named, and the words that point at it in a message."""
    if not isinstance(table, str | None):
        raise SpecError(f"table must be a name, such as 'Table 1', not {brief(table)}")
    file, form = files.as_path(path), files.format_of(path)
    # zipfile raises RuntimeError for an encrypted file and for an unknown compression.
    with files.reading(path, zipfile.BadZipFile, tarfile.TarError, RuntimeError):
        if file.is_dir() or form in (".zip", ".tar", ".tgz"):
            with _members(file) as members:
                return _in_record(members, table, str(path))
        documents = _documents(partial(files.opened, file), file.name, str(path))
        if any(isinstance(item, dict) and "data_file" in item for item in documents):
            return _in_index(documents, _folder(file.parent), "", table, str(path))
    if not documents:
        raise SpecError(f"{path} is empty")
    if len(documents) == 1 and table is None:
        return documents[0], str(path)
    tables = [
        d for d in documents if isinstance(d, dict) and d.keys() & {"values", "dependent_variables"}
    ]
    names = [
        entry(item, "name", str, str(path), file.stem if len(documents) == 1 else f"Table {i}")
        for i, item in enumerate(tables, 1)
    ]
    chosen = _choose(names, table, str(path))
    return tables[chosen], f"{path}, table {names[chosen]!r}"


def _documents(opener: Any, name: str, where: str) -> list[Any]:
    is_json = files.format_of(name) == ".json"
    with opener() as file:
        content = files.at_most(file, MOST_JSON_BYTES if is_json else MOST_YAML_BYTES, where)
    return [parse_json(content, where)] if is_json else parse_yaml(content, where)


@contextmanager
def _members(path: Path) -> Iterator[Members]:
    if path.is_dir():
        yield _folder(path)
    elif files.format_of(path) == ".zip":
        with zipfile.ZipFile(path) as zipped:
            yield _listed(((n, partial(zipped.open, n)) for n in zipped.namelist()), path)
    else:
        with tarfile.open(path) as tarred:
            yield _listed(_tar_members(tarred, path), path)


def _tar_members(tarred: tarfile.TarFile, path: Path) -> Iterator[tuple[str, Any]]:
    for member in tarred:
        if member.offset_data + member.size > MOST_TAR_BYTES:
            raise SpecError(f"{path} unpacks to over {MOST_TAR_BYTES >> 30} GB; unpack it first")
        yield member.name if member.isfile() else "", partial(tarred.extractfile, member)


def _folder(path: Path) -> Members:
    found = (Path(folder, name) for folder, _, names in os.walk(path) for name in names)
    return _listed(((f.relative_to(path).as_posix(), partial(f.open, "rb")) for f in found), path)


def _listed(found: Iterator[tuple[str, Any]], where: Path) -> Members:
    """The data files, without the hidden copies that macOS and editors leave beside them."""
    if len(pairs := list(islice(found, MOST_FILES + 1))) > MOST_FILES:
        raise SpecError(f"{where} holds more than {MOST_FILES:,} files")
    members = {posixpath.normpath(name): opener for name, opener in pairs}
    return {n: members[n] for n in sorted(members) if not re.search(r"(^|/)\.", n)}


def _in_record(members: Members, table: str | None, where: str) -> tuple[Any, str]:
    indices = [name for name in members if PurePosixPath(name).name == _INDEX]
    if len(indices) > 1 and _INDEX not in indices:
        raise SpecError(f"{where} holds several records, {brief(indices)}; give the folder of one")
    if indices:
        index = min(indices, key=len)
        documents = _documents(members[index], index, f"{where}/{index}")
        return _in_index(documents, members, posixpath.dirname(index), table, where)
    listed = [
        {"name": PurePosixPath(name).stem, "data_file": name}
        for name in members
        if name.lower().endswith(_DATA_FORMATS)
    ]
    return _in_index(listed, members, "", table, where)


def _in_index(
    index: list[Any], members: Members, folder: str, table: str | None, where: str
) -> tuple[Any, str]:
    listed = [item for item in index if isinstance(item, dict) and "data_file" in item]
    names = [entry(item, "name", str, f"{where}: a table") for item in listed]
    chosen = _choose(names, table, where)
    where = f"{where}, table {names[chosen]!r}"
    name = posixpath.normpath(
        posixpath.join(folder, entry(listed[chosen], "data_file", str, where))
    )
    if name not in members:
        raise SpecError(f"{where}: its data file {name!r} is not in the record")
    if len(documents := _documents(members[name], name, where)) != 1:
        raise SpecError(f"{where}: {name!r} holds {len(documents)} documents, and one is needed")
    return documents[0], where


def _choose(names: list[str], wanted: str | None, where: str) -> int:
    """HEPData itself writes "Table 1" as Table1 and table_1, so those are the same name."""

    def plain(name: str) -> str:
        return re.sub(r"[\s_]", "", name).casefold()

    if not names:
        raise SpecError(f"{where} holds no HEPData table")
    if wanted is None and len(names) > 1:
        raise SpecError(f"{where} holds {len(names)} tables; name one with table=: {brief(names)}")
    if wanted is None:
        return 0
    found = [i for i, name in enumerate(names) if name == wanted]
    found = found or [i for i, name in enumerate(names) if plain(name) == plain(wanted)]
    if len(found) != 1:
        count = f"{len(found)} tables" if found else "no table"
        raise SpecError(f"{where} has {count} named {brief(wanted)}; it has {brief(names)}")
    return found[0]
