"""Backs up and restores experiments, submitted files, the round's pages and the knowledge base.

Only deleted and unreadable files are restored. The audit catches a result that has been edited.
"""

import json
import os
from contextlib import suppress
from pathlib import Path

from autokg.base import backup, statefile
from autokg.base.backup import Backup
from autokg.base.errors import UserError
from autokg.base.statefile import Json
from autokg.base.workspace import Workspace
from autokg.board import leaderboard
from autokg.contest.competition import Competition
from autokg.contest.external import added_tables
from autokg.experiments import ledger
from autokg.experiments.folder import FOLDS, LOG, PREDICTIONS, REQUEST, RESULT
from autokg.loop.recovery import files
from autokg.referee import entry
from autokg.runtime.spec import ARTIFACTS

_RECORDS = (REQUEST, RESULT)
_BULK = (ARTIFACTS, FOLDS, LOG)
_LARGEST_SOURCE = 1 << 20
# Besides the entry's members, these keep their predictions. `autokg clean` leaves them too, so the links cost no space.
_BEST, _NEWEST = 20, 10
_PAGES = ("plan.md", "dev_log.md", "review.md", "summary.md")

Signature = tuple[object, ...]


class Results:
    def __init__(self, workspace: Workspace, store: Backup) -> None:
        self._workspace = workspace
        self._models, self._predictions, self._loose = (
            store.folder / name for name in ("models", "predictions", "loose")
        )
        self._signatures: dict[str, Signature] = {}
        self._weights: Json | None = None

    def back_up(self, round_number: int) -> None:
        signatures = {one: self._signature(one, self._signatures.get(one)) for one in _listed(self._workspace.models)}
        weights = self._members()
        if signatures != self._signatures or weights != self._weights:
            for identity in set(_listed(self._models)) - signatures.keys():
                files.remove(self._models / identity)
            for identity, signature in signatures.items():
                if signature != self._signatures.get(identity):
                    self._back_up_experiment(identity)
            self._back_up_predictions(weights)
            self._signatures, self._weights = signatures, weights
        self._back_up_loose(round_number)

    def restore(self) -> list[str]:
        """Returns the names of what it restored."""
        restored = []
        for identity in sorted({*_listed(self._models), *_listed(self._workspace.models)}):
            if self._signature(identity) != self._signatures.get(identity) and self._restore_experiment(identity):
                restored.append(f"models/{identity}")
        if restored:
            self._workspace.ledger.unlink(missing_ok=True)
        return restored + self._restore_loose()

    def _signature(self, identity: str, known: Signature | None = None) -> Signature:
        """A signature of an experiment's folder: its mtime, and the stamps of its records.

        Between calls files are only ever replaced, so the `known` one holds while the folder itself is unchanged.
        """
        folder = f"{self._workspace.models}/{identity}"
        with suppress(OSError):
            changed = os.stat(folder).st_mtime_ns
            if known and known[0] == changed:
                return known
            return changed, *(files.stamp(f"{folder}/{name}") for name in _RECORDS)
        return ()

    def _members(self) -> Json:
        return (entry.read(self._workspace, Competition.load(self._workspace)) or {}).get("weights", {})

    def _back_up_experiment(self, identity: str) -> None:
        folder, kept = self._workspace.models / identity, self._models / identity
        present, before = files.walk(folder, _BULK), files.walk(kept)
        for name in before.keys() - present.keys():
            (kept / name).unlink()
        for name, stamp in present.items():
            is_wanted = _is_record(folder / name) if name in _RECORDS else stamp[0] <= _LARGEST_SOURCE
            if stamp != before.get(name) and is_wanted and not name.endswith(".npy") and name[0] != ".":
                with suppress(FileNotFoundError):
                    backup.copy(folder / name, kept / name, durably=False)

    def _back_up_predictions(self, members: Json) -> None:
        rows = ledger.rows(self._workspace)
        best = ledger.contenders(self._workspace, rows, Competition.load(self._workspace))[:_BEST]
        wanted = {*members, *(row.id for row in (*best, *rows[-_NEWEST:]))}
        for identity in set(_listed(self._predictions)) - wanted:
            files.remove(self._predictions / identity)
        for identity in wanted:
            for name in PREDICTIONS:
                files.link(self._workspace.models / identity / name, self._predictions / identity / name)

    def _restore_experiment(self, identity: str) -> bool:
        folder, kept = self._workspace.models / identity, self._models / identity
        if not os.path.lexists(folder) and _record(kept / RESULT).get("status") == "cancelled":
            # As `autokg clean` does.
            return False
        was_whole, is_restored = (folder / RESULT).exists(), False
        # The result comes last, as it does when it is first written.
        for name in sorted({*files.walk(kept), *_RECORDS}, key=lambda name: name == RESULT):
            path, is_there = folder / name, os.path.lexists(folder / name)
            if is_there and (name not in _RECORDS or _is_record(path)):
                continue
            if (kept / name).exists():
                files.restore(self._workspace, kept / name, path)
            elif is_there:
                # Without its result, it is run again.
                files.discard(self._workspace, path)
            else:
                continue
            is_restored = True
        if not was_whole or identity in (self._weights or {}):
            for name in files.walk(self._predictions / identity):
                if not (folder / name).exists():
                    files.link(self._predictions / identity / name, folder / name)
                    is_restored = True
        return is_restored

    def _back_up_loose(self, round_number: int) -> None:
        root = self._workspace.root
        pages = [self._workspace.round(n) / name for n in (round_number - 1, round_number) for name in _PAGES]
        edited = [self._workspace.knowledge, root / ".mcp.json"]
        folders = (root / "prompts", root / "data" / "folds", self._workspace.external / added_tables.FOLDER)
        paths = [*pages, *edited, *(folder / name for folder in folders for name in files.walk(folder))]
        stamps = {str(path.relative_to(root)): files.stamp(path) for path in paths}
        stamps |= {name: files.stamp(f"{root}/{name}") for name in self._sent()}
        before = files.walk(self._loose)
        for name in before:
            if not stamps.get(name):
                (self._loose / name).unlink()
        for name, stamp in stamps.items():
            if stamp and stamp != before.get(name):
                if not name.endswith(".json"):
                    files.link(root / name, self._loose / name)
                elif _record(root / name):
                    backup.copy(root / name, self._loose / name, durably=False)

    def _restore_loose(self) -> list[str]:
        restored, root, sent = [], self._workspace.root, self._sent()
        # The list of added tables comes before its files.
        for name, stamp in sorted(files.walk(self._loose).items(), key=lambda item: not item[0].endswith(".json")):
            path, copy = root / name, self._loose / name
            if files.stamp(path) == stamp or (name.startswith("submissions/") and name not in sent):
                continue
            if path.suffix == ".parquet" and path not in self._added():
                continue
            if not path.is_file() or (name.endswith(".json") and not _record(path)):
                files.restore(self._workspace, copy, path)
                restored.append(name)
            elif path == self._workspace.knowledge and self._restore_findings(copy, path):
                restored.append(name)
        return restored

    def _restore_findings(self, copy: Path, path: Path) -> bool:
        """Restore dropped findings. Agents add them through a command, which never drops one."""
        before, now, is_restored = _record(copy), _record(path), False
        for category, findings in before.items():
            if isinstance(findings, list):
                found = now.get(category)
                present = (
                    {str(one.get("text")): one for one in found if isinstance(one, dict)}
                    if isinstance(found, list)
                    else {}
                )
                if lost := [one for one in findings if isinstance(one, dict) and one.get("text") not in present]:
                    now[category], is_restored = [*lost, *present.values()], True
        if is_restored or now.get("version") != before.get("version"):
            files.quarantine(self._workspace, path)
            statefile.write_text(path, json.dumps(now | {"version": before.get("version")}, indent=1) + "\n")
            return True
        return False

    def _added(self) -> list[Path]:
        return [added_tables.path(self._workspace.external, table) for table in added_tables.listed(self._workspace)]

    def _sent(self) -> set[str]:
        return {row["file"] for row in leaderboard.everything(self._workspace) if row.get("file")}


def _listed(folder: Path) -> list[str]:
    with suppress(OSError):
        return [name for name in os.listdir(folder) if name[:4].isdecimal()]
    return []


def _is_record(path: Path) -> bool:
    with suppress(UserError):
        return bool(files.stamp(path)) and "id" in statefile.read_direct(path)
    return False


def _record(path: Path) -> Json:
    with suppress(OSError, ValueError, RecursionError):
        content = json.loads(path.read_bytes()) if files.stamp(path) else {}
        return content if isinstance(content, dict) else {}
    return {}
