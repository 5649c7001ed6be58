"""The embedding cache, keyed by embedder and text digest. It is repaired on every read."""

import sqlite3
import time
from collections.abc import Callable, Mapping, Sequence, Set
from pathlib import Path

import numpy as np

from cbr import database, files
from cbr.embedders import Embedder, Local, Unavailable
from cbr.errors import Warn
from cbr.text import digest

_BATCH = 100
_QUERIES_KEPT = 50
_OUTAGE_SECONDS = 600
_SCHEMA = """
CREATE TABLE IF NOT EXISTS vectors (embedder, digest, vector, PRIMARY KEY (embedder, digest));
CREATE TABLE IF NOT EXISTS queries (embedder, digest, vector, PRIMARY KEY (embedder, digest));
CREATE TABLE IF NOT EXISTS outages (embedder PRIMARY KEY, began);
"""


class Vectors:
    def __init__(self, root: Path, embedder: Embedder, warn: Warn) -> None:
        self._root = root
        self._embedder = embedder
        self._warn = warn

    def get(
        self, digests: Sequence[str], texts: Callable[[], Mapping[str, str]], query: str = ""
    ) -> tuple[np.ndarray, np.ndarray | None]:
        """Unit vectors for `digests` and for the query, all from one embedder. Other cached vectors are evicted."""
        name = self._embedder.name
        outage = self._use(lambda db: db.execute("SELECT began FROM outages WHERE embedder = ?", (name,)).fetchone())
        if not outage or not 0 <= time.time() - outage[0] < _OUTAGE_SECONDS:
            try:
                return self._get(self._embedder, digests, texts, query)
            except Unavailable as error:
                # On disk, so that the next process does not wait for the same timeout.
                self._put("outages", [(name, time.time())])
                self._warn(f"{name} gave no vectors ({error}). The local embedder stands in for ten minutes.")
        return self._get(Local(), digests, texts, query)

    def prune(self, digests: Set[str]) -> None:
        """Evict the vectors of all other texts, without calling a service."""
        self._use(lambda db: _pruned(db, self._embedder, digests))

    def _get(
        self, embedder: Embedder, digests: Sequence[str], texts: Callable[[], Mapping[str, str]], query: str
    ) -> tuple[np.ndarray, np.ndarray | None]:
        wanted = set(digests)
        known = self._use(lambda db: _pruned(db, embedder, wanted))
        if missing := sorted(wanted - known.keys()):
            described = texts()
            # Each batch is stored at once, so that an outage wastes nothing that was paid for.
            for start in range(0, len(missing), _BATCH):
                batch = missing[start : start + _BATCH]
                made = _embedded(embedder, [described.get(one, "forgotten") for one in batch])
                known.update(zip(batch, made, strict=True))
                self._put("vectors", [(embedder.name, one, known[one]) for one in batch if one in described])
        matrix = np.frombuffer(b"".join(known[one] for one in digests), "<f4").reshape(len(digests), embedder.size)
        return matrix, np.frombuffer(self._query(embedder, query), "<f4") if query.strip() else None

    def _query(self, embedder: Embedder, query: str) -> bytes:
        if isinstance(embedder, Local):
            return _embedded(embedder, [query])[0]
        key, find = (embedder.name, digest(query)), "SELECT vector FROM queries WHERE embedder = ? AND digest = ?"
        found = self._use(lambda db: db.execute(find, key).fetchone())
        if found and _fits(found[0], embedder):
            return found[0]
        (vector,) = _embedded(embedder, [query])
        self._put("queries", [(*key, vector)])
        trim = f"DELETE FROM queries WHERE rowid <= (SELECT max(rowid) FROM queries) - {_QUERIES_KEPT}"
        self._use(lambda db: db.execute(trim).rowcount)
        return vector

    def _put(self, table: str, rows: Sequence[tuple[object, ...]]) -> None:
        if rows:
            insert = f"INSERT OR REPLACE INTO {table} VALUES ({', '.join('?' * len(rows[0]))})"
            self._use(lambda db: db.executemany(insert, rows).rowcount)

    def _use(self, work: Callable[[sqlite3.Connection], database.Result]) -> database.Result:
        # The lock is never held during a request to the service.
        with files.locked(self._root / "vectors.lock"):
            return database.using(self._root / "vectors.sqlite", _SCHEMA, self._warn, work)


def _pruned(db: sqlite3.Connection, embedder: Embedder, wanted: Set[str]) -> dict[str, bytes]:
    known, orphans = {}, []
    for number, name, text, vector in db.execute("SELECT rowid, embedder, digest, vector FROM vectors"):
        if text not in wanted:
            orphans.append((number,))
        elif name == embedder.name and _fits(vector, embedder):
            known[text] = vector
    db.executemany("DELETE FROM vectors WHERE rowid = ?", orphans)
    return known


def _fits(vector: object, embedder: Embedder) -> bool:
    return isinstance(vector, bytes) and len(vector) == 4 * embedder.size


def _embedded(embedder: Embedder, texts: Sequence[str]) -> list[bytes]:
    vectors = embedder.embed(texts)
    if len(vectors) != len(texts) or any(len(vector) != embedder.size for vector in vectors):
        raise Unavailable(f"it did not answer with {len(texts)} vectors of {embedder.size} numbers")
    matrix = np.array(vectors, dtype=float)
    if not np.isfinite(matrix).all():
        raise Unavailable("its numbers are not finite")
    matrix /= np.maximum(np.linalg.norm(matrix, axis=1, keepdims=True), 1e-12)
    return [row.tobytes() for row in matrix.astype("<f4")]
