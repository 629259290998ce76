"""Vectors on disk, by a hash of the model and the text."""

import hashlib
import logging
import sqlite3
from collections.abc import Iterable, Iterator, Mapping
from contextlib import closing, contextmanager
from pathlib import Path

import numpy as np

from kota_embeddings._model import Model, Vector

log = logging.getLogger("kota.embeddings")


class VectorCache:
    """Shared by every gateway of one home. A cache that cannot be used only costs time."""

    def __init__(self, path: Path, model: Model) -> None:
        self._path = path
        self._fingerprint = model.fingerprint
        self._size = model.embed("").nbytes
        self._warned = False

    def load(self, texts: Iterable[str]) -> dict[str, Vector]:
        found = {}
        try:
            with self._database() as database:
                for text in texts:
                    row = database.execute("SELECT vector FROM vectors WHERE key=?", [self._key(text)]).fetchone()
                    if row and len(row[0]) == self._size:
                        found[text] = np.frombuffer(row[0], dtype="<f4")
        except (OSError, ValueError, sqlite3.Error) as error:
            self._warn(error)
        return found

    def save(self, vectors: Mapping[str, Vector]) -> None:
        rows = [(self._key(text), vector.astype("<f4").tobytes()) for text, vector in vectors.items()]
        try:
            with self._database() as database:
                database.executemany("INSERT OR REPLACE INTO vectors VALUES (?, ?)", rows)
        except (OSError, sqlite3.Error) as error:
            self._warn(error)

    @contextmanager
    def _database(self) -> Iterator[sqlite3.Connection]:
        self._path.parent.mkdir(parents=True, exist_ok=True)
        with closing(sqlite3.connect(self._path)) as database, database:
            database.execute("CREATE TABLE IF NOT EXISTS vectors (key BLOB PRIMARY KEY, vector BLOB NOT NULL)")
            yield database

    def _key(self, text: str) -> bytes:
        return hashlib.sha256(self._fingerprint + text.encode(errors="replace")).digest()

    def _warn(self, error: Exception) -> None:
        if not self._warned:
            log.warning("%s: %s. Vectors are not being cached; delete the file to start afresh.", self._path, error)
        self._warned = True
