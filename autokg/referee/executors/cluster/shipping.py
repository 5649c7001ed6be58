"""Copies files between a workspace and a node's mirror of it, in chunks, and only those that the other side lacks."""

import os
import re
from collections.abc import Iterable, Iterator
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple

from autokg.base.errors import UserError
from autokg.base.workspace import Workspace
from autokg.experiments import ledger
from autokg.experiments.folder import PREDICTIONS, REQUEST, RESULT, ExperimentFolder

_BATCH_BYTES = 16 << 20

# Each file's size and mtime, by its path from the root.
Manifest = dict[str, tuple[int, int]]


class Chunk(NamedTuple):
    name: str
    offset: int
    content: bytes
    # Set only on a file's last chunk.
    mtime_ns: int | None


def needed(workspace: Workspace, folder: ExperimentFolder, task_hash: str) -> Manifest:
    """All that a fold of this experiment may read."""
    places = [workspace.raw.parent, workspace.competition, workspace.state / "folds"]
    places += [folder.source, folder.request, folder.modules]
    # Which experiments it stacks on is only known when it runs.
    if any(re.search(rb"\.(oof|best)\b", source) for source in folder.sources()):
        places += [workspace.leaderboard, workspace.controls]
        with suppress(UserError):
            for row in ledger.rows(workspace):
                names = REQUEST, RESULT, *(PREDICTIONS if row.hash == task_hash else ())
                places += [workspace.models / row.id / name for name in names]
    return listed(workspace.root, places)


def listed(root: Path, places: Iterable[Path]) -> Manifest:
    found = {}
    for place in places:
        below = (Path(folder, name) for folder, _, names in os.walk(place, followlinks=True) for name in names)
        for path in below if place.is_dir() else [place]:
            if stamp := _stamp(path):
                found[path.relative_to(root).as_posix()] = stamp
    return found


def lacking(root: Path, manifest: Manifest) -> list[str]:
    return [place for place, stamp in manifest.items() if _stamp(root / place) != stamp]


def batches(root: Path, places: list[str]) -> Iterator[list[Chunk]]:
    batch, size = [], 0
    for place in places:
        with suppress(FileNotFoundError), (root / place).open("rb") as file:
            mtime_ns, is_last = os.fstat(file.fileno()).st_mtime_ns, False
            while not is_last:
                offset, content = file.tell(), file.read(_BATCH_BYTES)
                is_last = len(content) < _BATCH_BYTES
                batch.append(Chunk(place, offset, content, mtime_ns if is_last else None))
                if (size := size + len(content)) >= _BATCH_BYTES:
                    yield batch
                    batch, size = [], 0
    if batch:
        yield batch


def receive(root: Path, batch: list[Chunk]) -> None:
    """Writes each file atomically. Only one process may receive a file at a time."""
    for chunk in batch:
        path = root / chunk.name
        draft = path.with_name(f".part.{path.name}")
        path.parent.mkdir(parents=True, exist_ok=True)
        with draft.open("ab" if chunk.offset else "wb") as file:
            file.write(chunk.content)
            # A finished fold must outlast a power cut. A mirror's file that does not is only sent again.
            if chunk.mtime_ns is not None and "/folds/" in chunk.name:
                file.flush()
                os.fsync(file.fileno())
        if chunk.mtime_ns is not None:
            os.utime(draft, ns=(chunk.mtime_ns, chunk.mtime_ns))
            draft.replace(path)


def _stamp(path: Path) -> tuple[int, int] | None:
    with suppress(OSError):
        facts = path.stat()
        return facts.st_size, facts.st_mtime_ns
    return None
