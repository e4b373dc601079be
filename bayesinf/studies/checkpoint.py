"""The finished fits of a study, in a file that survives being killed at any moment.

A fit is found by the label of its toy or model, and not by the data. So a study resumes on
another kind of processor, where the last digits of the toys differ.
"""

import json
import sqlite3
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from typing import Any, NamedTuple

import numpy as np

from bayesinf.errors import SpecError
from bayesinf.report import files
from bayesinf.studies.fingerprint import Fingerprint

type Row = dict[str, Any]
#: The fingerprint of each thing that defines a study, by the words for it.
type Identity = Mapping[str, Fingerprint]

_TABLES = {
    "bayesinf_seed": "seed",
    "identities": "number, part, form, floats",
    "labels": "label PRIMARY KEY, key",
    "fits": "key PRIMARY KEY, row, sample",
}


class Outcome(NamedTuple):
    """The row of one fit, and a hash of its sample, which tells if a refit is the very same."""

    row: Row
    sample: str = ""


class Checkpoint:
    """Outcomes by key, and keys by label. Toys with equal data share a key."""

    def __init__(self, path: Any) -> None:
        self.path, file = path, files.writable(path)
        self._labels: dict[str, bytes] = {}
        with self._errors():
            self._database = sqlite3.connect(file)
            tables = {name for (name,) in self._database.execute("SELECT name FROM sqlite_master")}
        if tables and "bayesinf_seed" not in tables:
            self.close()
            raise SpecError(
                f"{path} is not a checkpoint of this release of bayesinf, and was left as it is; "
                "give checkpoint= another name"
            )

    @contextmanager
    def _errors(self) -> Iterator[None]:
        try:
            yield
        except sqlite3.Error as error:
            if hasattr(self, "_database"):
                self.close()
            raise SpecError(f"cannot use {self.path} as a checkpoint: {error}") from None

    def claim(self, identity: Identity, seed: int, any_seed: bool) -> int:
        """Mark the file as this study's, or check that it is. Returns the study's seed."""
        with self._errors(), self._database as database:
            database.execute("BEGIN IMMEDIATE")
            for table, columns in _TABLES.items():
                database.execute(f"CREATE TABLE IF NOT EXISTS {table} ({columns})")
            if (found := database.execute("SELECT seed FROM bayesinf_seed").fetchone()) is None:
                database.execute("INSERT INTO bayesinf_seed VALUES (?)", [str(seed)])
                self._insert(identity)
                return seed
            differing = self._differences(identity)
        if differing or not (any_seed or int(found[0]) == seed):
            raise self.foreign(differing[0] if differing else "seed")
        return int(found[0])

    def _differences(self, identity: Identity) -> list[str]:
        """The parts that differ from the nearest of the identities that the file knows."""
        known: dict[int, dict[str, Fingerprint]] = {}
        for number, part, form, floats in self._database.execute("SELECT * FROM identities"):
            known.setdefault(number, {})[part] = Fingerprint(form, np.frombuffer(floats, "<f8"))
        differences = (
            [
                part
                for part in {**identity, **old}
                if not (part in old and part in identity and old[part].matches(identity[part]))
            ]
            for old in known.values()
        )
        return min(differences, key=len)

    def _insert(self, identity: Identity) -> None:
        (number,) = self._database.execute("SELECT count(*) FROM identities").fetchone()
        rows = [(number, k, v.form, v.floats.astype("<f8").tobytes()) for k, v in identity.items()]
        self._database.executemany("INSERT INTO identities VALUES (?, ?, ?, ?)", rows)

    def also_known_as(self, identity: Identity) -> None:
        """Accept what the study has itself made of its variables, such as a count of its calls."""
        with self._errors(), self._database:
            if self._differences(identity):
                self._insert(identity)

    def foreign(self, part: str) -> SpecError:
        return SpecError(
            f"{self.path} is the checkpoint of a different study, which differs in its {part}. "
            "Its fits are kept: go back to that study to resume, or give checkpoint= another name"
        )

    def get(self, label: str) -> tuple[bytes, Outcome] | None:
        query = "SELECT key, row, sample FROM labels JOIN fits USING (key) WHERE label = ?"
        with self._errors():
            found = self._database.execute(query, [label]).fetchone()
        return found and (found[0], Outcome(json.loads(found[1]), found[2]))

    def label(self, label: str, key: bytes) -> None:
        """Note the key of a label. It is written along with the next outcomes."""
        self._labels[label] = key

    def add(self, outcomes: Mapping[bytes, Outcome]) -> None:
        fits = [(key, json.dumps(row), sample) for key, (row, sample) in outcomes.items()]
        with self._errors(), self._database as database:
            database.executemany("REPLACE INTO labels VALUES (?, ?)", self._labels.items())
            database.executemany("INSERT OR IGNORE INTO fits VALUES (?, ?, ?)", fits)
        self._labels.clear()

    def close(self) -> None:
        self._database.close()
