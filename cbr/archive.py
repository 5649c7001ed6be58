"""Exports and imports cases and failures, as a zip file of the same JSON and .py files."""

import io
import zipfile
import zlib
from dataclasses import asdict, dataclass, field
from pathlib import Path

from cbr import files, store
from cbr.cases import Case
from cbr.errors import CbrError
from cbr.failures import Failure
from cbr.memory import Memory

_MANIFEST = "memory.json"
_LARGEST_MEMBER = 32 * 2**20
_UNREADABLE = (ValueError, KeyError, zipfile.BadZipFile, zlib.error, EOFError, RuntimeError)


@dataclass
class Imported:
    cases: int = 0
    duplicates: int = 0
    failures: int = 0
    # The archive members that were skipped, each with the reason.
    damaged: list[str] = field(default_factory=list)


def export(memory: Memory, path: Path, competition: str | None = None) -> int:
    """Write the archive, and return the number of cases."""
    if not path.parent.is_dir() or path.is_dir():
        raise CbrError(f"{path} cannot be written.", "Name a file in a folder that exists.")
    with memory.store.locked():
        rows = [row for row in memory.store.rows() if competition in (None, memory.store.problem(row).competition)]
        cases = memory.store.readable(row.id for row in rows)
    failures = [asdict(one) for one in memory.failures.all() if competition in (None, one.problem.competition)]
    buffer = io.BytesIO()
    with zipfile.ZipFile(buffer, "w", zipfile.ZIP_DEFLATED) as archive:
        archive.writestr(_MANIFEST, files.encode({"failures": failures}))
        for case, code in cases:
            archive.writestr(f"cases/{case.id}.json", files.encode(asdict(case)))
            archive.writestr(f"cases/{case.id}.py", code)
    files.write(path, buffer.getvalue())
    return len(cases)


def load(memory: Memory, path: Path) -> Imported:
    """Import an archive. Each case is validated and saved under its own id, so no member's name is used as a path."""
    result = Imported()
    try:
        with zipfile.ZipFile(path) as archive:
            manifest = files.parse(_member(archive, _MANIFEST), path)
            failures = files.build(list[Failure], manifest.get("failures", []))
            cases = _cases(archive, result)
    except _UNREADABLE as error:
        raise CbrError(f"{path} is not an archive of cases ({error}).", "Make one with `export`.") from None
    with memory.store.locked():
        rows = memory.store.rows()
        identities, contents = {row.id for row in rows}, {(row.problem, row.program_digest) for row in rows}
        new = []
        for case, code in cases:
            content = (case.problem.signature, case.program_digest)
            if case.id not in identities and content not in contents:
                identities.add(case.id)
                contents.add(content)
                new.append((case, code))
        memory.store.save(new)
    result.cases, result.duplicates = len(new), len(cases) - len(new)
    result.failures = memory.failures.merge(failures)
    memory.repair()
    return result


def _cases(archive: zipfile.ZipFile, result: Imported) -> list[tuple[Case, str]]:
    cases = []
    for name in archive.namelist():
        if name.endswith(".json") and name != _MANIFEST:
            try:
                cases.append(store.decode(_member(archive, name), _member(archive, f"{name[:-5]}.py"), name))
            except _UNREADABLE as error:
                result.damaged.append(f"{name}: {error}")
    return cases


def _member(archive: zipfile.ZipFile, name: str) -> bytes:
    if archive.getinfo(name).file_size > _LARGEST_MEMBER:
        raise ValueError(f"{name} is larger than {_LARGEST_MEMBER // 2**20} MB")
    return archive.read(name)
