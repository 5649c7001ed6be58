"""The cases on disk. cases/<id>.json and cases/<id>.py are authoritative; the index is repaired on every read.

own/<id> marks a case that ran in one of the user's workspaces. No archive carries those marks.

Callers hold `Store.locked()`.
"""

import hashlib
import json
import os
import re
import sqlite3
from collections.abc import Callable, Iterable
from contextlib import AbstractContextManager, suppress
from dataclasses import asdict
from pathlib import Path
from typing import NamedTuple

from cbr import database, files
from cbr.cases import Case, Problem
from cbr.errors import CbrError, Warn
from cbr.text import digest

_ID = re.compile("[0-9a-f]{12}")
# A relative path with no hidden part, and so none that leads upwards.
_MODULE = re.compile(r"(?:[^./\0][^/\0]*/)*[^./\0][^/\0]*\.py")


class Row(NamedTuple):
    """The indexed fields of a case, which suffice for ranking."""

    id: str
    problem: str
    name: str
    created: str
    outcome: str
    is_example: bool
    merit: float
    quality: float
    share: float
    program_digest: str
    description_digest: str

    @classmethod
    def of(cls, case: Case) -> "Row":
        return cls(
            case.id, case.problem.signature, case.solution.name, case.created, case.outcome, case.is_example,
            case.merit, case.quality, case.figures.share or 0, case.program_digest, digest(case.description),
        )  # fmt: skip


_COLUMNS = ", ".join(Row._fields)
# The first release's table `cases` has other columns. It makes that again if it needs it.
_SCHEMA = f"DROP TABLE IF EXISTS cases; CREATE TABLE IF NOT EXISTS rows ({_COLUMNS}, description, PRIMARY KEY (id))"


class Store:
    def __init__(self, root: Path, warn: Warn) -> None:
        self._root = root
        self._folder = root / "cases"
        self._retracted = root / "retracted"
        self._own = root / "own"
        self._warn = warn
        self._problems: dict[str, Problem] = {}

    def locked(self) -> AbstractContextManager[None]:
        return files.locked(self._root / "cases.lock")

    def rows(self) -> list[Row]:
        return self._index(self._repaired_rows)

    def problem(self, row: Row) -> Problem:
        return self._problems[row.problem]

    def descriptions(self) -> dict[str, str]:
        """The cases' descriptions, by digest. Call `rows` first."""
        return dict(self._index(lambda db: db.execute("SELECT description_digest, description FROM rows").fetchall()))

    def load(self, identity: str) -> tuple[Case, str] | None:
        """A case and its code, or None if it is missing or damaged."""
        record, source = self._folder / f"{identity}.json", self._folder / f"{identity}.py"
        if not _ID.fullmatch(identity) or not record.exists():
            return None
        try:
            case, code = decode(record.read_bytes(), source.read_bytes() if source.exists() else None, record)
            if case.id != identity:
                raise ValueError(f"it holds the case {case.id}")
        except ValueError as error:
            for path in filter(Path.exists, (record, source)):
                files.set_aside(path, error, self._warn)
            return None
        return case, code

    def readable(self, identities: Iterable[str]) -> list[tuple[Case, str]]:
        """Load many cases. One of a newer format is skipped with a warning."""
        found = []
        for identity in identities:
            try:
                found.append(self.load(identity))
            except CbrError as error:
                self._warn(f"{error.cause} It is left out.")
        return [one for one in found if one]

    def save(self, cases: Iterable[tuple[Case, str | None]]) -> None:
        """Save (case, code) pairs. The code is None where only the record has changed."""
        self._folder.mkdir(exist_ok=True)
        cases = list(cases)
        # Index rows are dropped first: after a crash a missing row is rebuilt, but a stale one would stay.
        self._drop_rows([case.id for case, code in cases if code is None])
        for case, code in cases:
            if code is not None:
                files.write(self._folder / f"{case.id}.py", code.encode())
            files.write(self._folder / f"{case.id}.json", files.encode(asdict(case)))

    def mark_own(self, case: Case, code: str) -> None:
        self._own.mkdir(exist_ok=True)
        (self._own / case.id).write_bytes(_fingerprint(case, code))

    def is_own(self, case: Case, code: str) -> bool:
        """Whether this very code, modules included, is what ran in the user's workspace."""
        with suppress(OSError):
            return (self._own / case.id).read_bytes() == _fingerprint(case, code)
        return False

    def remove(self, identity: str) -> None:
        self._drop_rows([identity])
        (self._own / identity).unlink(missing_ok=True)
        for suffix in ("json", "py"):
            (self._folder / f"{identity}.{suffix}").unlink(missing_ok=True)

    def retract(self, identities: Iterable[str]) -> int:
        """Move cases to retracted/. A record moves out first and back last, so that it never lacks its code."""
        present = [identity for identity in identities if (self._folder / f"{identity}.json").exists()]
        for identity in present:
            _move(identity, ("json", "py"), self._folder, self._retracted)
        return len(present)

    def restore(self, identities: Iterable[str]) -> None:
        for identity in identities:
            if (self._retracted / f"{identity}.json").exists() and not (self._folder / f"{identity}.json").exists():
                _move(identity, ("py", "json"), self._retracted, self._folder)

    def remove_retracted(self, competition: str) -> None:
        for path in list(self._retracted.glob("*.json")):
            with suppress(ValueError, KeyError, TypeError):
                if files.parse(path.read_bytes(), path)["problem"]["competition"] == competition:
                    path.unlink()
                    path.with_suffix(".py").unlink(missing_ok=True)
                    (self._own / path.stem).unlink(missing_ok=True)

    def _drop_rows(self, identities: list[str]) -> None:
        if identities:
            self._index(lambda db: db.executemany("DELETE FROM rows WHERE id = ?", zip(identities)).rowcount)

    def _index(self, work: Callable[[sqlite3.Connection], database.Result]) -> database.Result:
        return database.using(self._root / "index.sqlite", _SCHEMA, self._warn, work)

    def _repaired_rows(self, db: sqlite3.Connection) -> list[Row]:
        self._folder.mkdir(exist_ok=True)
        on_disk = {name[:-5] for name in os.listdir(self._folder) if name.endswith(".json")}
        rows = {found[0]: Row._make(found) for found in db.execute(f"SELECT {_COLUMNS} FROM rows")}
        for identity in rows.keys() - on_disk:
            db.execute("DELETE FROM rows WHERE id = ?", (identity,))
            del rows[identity]
        for case, _ in self.readable(sorted(on_disk - rows.keys())):
            rows[case.id] = row = Row.of(case)
            db.execute(f"INSERT OR REPLACE INTO rows VALUES ({'?, ' * len(row)}?)", (*row, case.description))
        for signature in {row.problem for row in rows.values()} - self._problems.keys():
            self._problems[signature] = Problem.from_signature(signature)
        return list(rows.values())


def _fingerprint(case: Case, code: str) -> bytes:
    # A whole digest: the short ones could be matched by trial.
    return hashlib.sha256(json.dumps([code, sorted(case.modules.items())]).encode()).hexdigest().encode()


def _move(identity: str, suffixes: tuple[str, str], source: Path, target: Path) -> None:
    target.mkdir(exist_ok=True)
    for suffix in suffixes:
        with suppress(FileNotFoundError):
            (source / f"{identity}.{suffix}").replace(target / f"{identity}.{suffix}")


def decode(record: bytes, source: bytes | None, name: object) -> tuple[Case, str]:
    """Parse and validate a case and its code. Raises ValueError."""
    content = files.parse(record, name)
    case: Case = files.build(Case, content)
    if not _ID.fullmatch(case.id):
        raise ValueError("its id is not 12 hexadecimal digits")
    if not all(0 <= (part or 0) <= 1 for part in (case.figures.standing, case.figures.share)):
        raise ValueError("its standing or its share is not from 0 to 1")
    if source is None or digest(source.decode()) != case.code_digest:
        raise ValueError("its code is missing or changed")
    if not all(map(_MODULE.fullmatch, case.modules)):
        raise ValueError("one of its modules has a path that is not a Python file's below its folder")
    if "settings" not in content["solution"]:
        # The first release stored none, and the code still shows them.
        from cbr import extraction, program

        case.solution.settings = extraction.solution(program.Program(source.decode()), "").settings
    return case, source.decode()
