"""The finished fits of a study, in a file that survives being killed at any moment."""

import json
import sqlite3
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from bayesinf.errors import SpecError

type Row = dict[str, Any]


class Checkpoint:
    """Rows by the digest of the model that was fitted. With no path, they stay in memory."""

    def __init__(self, path: Any) -> None:
        self.path = ":memory:" if path is None else str(Path(path))
        with self._errors():
            self._database = sqlite3.connect(self.path)
            tables = {name for (name,) in self._database.execute("SELECT name FROM sqlite_master")}
        if tables and "bayesinf_study" not in tables:
            self.close()
            raise SpecError(f"{self.path} is not a checkpoint of bayesinf; choose another name")

    @contextmanager
    def _errors(self) -> Iterator[None]:
        try:
            yield
        except sqlite3.Error as error:
            if hasattr(self, "_database"):
                self.close()
            raise SpecError(f"cannot use {self.path} as a checkpoint: {error}") from None

    def claim(self, identity: str, seed: int, any_seed: bool) -> int:
        """Mark the file as this study's, or check that it is. Returns the study's seed."""
        with self._errors(), self._database as database:
            database.execute("CREATE TABLE IF NOT EXISTS bayesinf_study (identity, seed)")
            database.execute("CREATE TABLE IF NOT EXISTS fits (key PRIMARY KEY, row)")
            found = database.execute("SELECT identity, seed FROM bayesinf_study").fetchone()
            if found is None:
                found = identity, str(seed)
                database.execute("INSERT INTO bayesinf_study VALUES (?, ?)", found)
        if found[0] != identity or not (any_seed or int(found[1]) == seed):
            raise self.foreign()
        return int(found[1])

    def foreign(self) -> SpecError:
        return SpecError(
            f"{self.path} is the checkpoint of a different study: its model, truth, statistic "
            "or seed differs. Give another name, or delete it"
        )

    def get(self, key: bytes) -> Row | None:
        with self._errors():
            found = self._database.execute("SELECT row FROM fits WHERE key = ?", [key]).fetchone()
        return None if found is None else json.loads(found[0])

    def add(self, rows: Mapping[bytes, Row]) -> None:
        with self._errors(), self._database as database:
            pairs = [(key, json.dumps(row)) for key, row in rows.items()]
            database.executemany("INSERT OR IGNORE INTO fits VALUES (?, ?)", pairs)

    def close(self) -> None:
        self._database.close()
