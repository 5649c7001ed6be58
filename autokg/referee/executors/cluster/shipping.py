"""Copies files between a workspace and a node's mirror of it, in pieces, and only those that the other side lacks."""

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

# Each file's size and time of change, by its path from the root.
Manifest = dict[str, tuple[int, int]]


class Piece(NamedTuple):
    place: str
    offset: int
    content: bytes
    # The file's time of change, on its last piece.
    changed: int | None


def needed(workspace: Workspace, folder: ExperimentFolder, task_hash: str) -> Manifest:
    """All that a fold of this experiment may read."""
    places = [workspace.raw.parent, workspace.competition, workspace.state / "folds"]
    places += [folder.source, folder.request, folder.modules]
    # Which experiments it stacks on is only known when it runs.
    if any(re.search(rb"\.oof\b", source) for source in folder.sources()):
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


def batches(root: Path, places: list[str]) -> Iterator[list[Piece]]:
    batch, size = [], 0
    for place in places:
        with suppress(FileNotFoundError), (root / place).open("rb") as file:
            changed, is_last = os.fstat(file.fileno()).st_mtime_ns, False
            while not is_last:
                offset, content = file.tell(), file.read(_BATCH_BYTES)
                is_last = len(content) < _BATCH_BYTES
                batch.append(Piece(place, offset, content, changed if is_last else None))
                if (size := size + len(content)) >= _BATCH_BYTES:
                    yield batch
                    batch, size = [], 0
    if batch:
        yield batch


def receive(root: Path, batch: list[Piece]) -> None:
    """A file takes its place whole, or not at all. Only one may receive it at a time."""
    for piece in batch:
        path = root / piece.place
        draft = path.with_name(f".part.{path.name}")
        path.parent.mkdir(parents=True, exist_ok=True)
        with draft.open("ab" if piece.offset else "wb") as file:
            file.write(piece.content)
            # A finished fold must outlast a power cut. A mirror's file that does not is only sent again.
            if piece.changed is not None and "/folds/" in piece.place:
                file.flush()
                os.fsync(file.fileno())
        if piece.changed is not None:
            os.utime(draft, ns=(piece.changed, piece.changed))
            draft.replace(path)


def _stamp(path: Path) -> tuple[int, int] | None:
    with suppress(OSError):
        facts = path.stat()
        return facts.st_size, facts.st_mtime_ns
    return None
