"""Digests that show whether an experiment's source, predictions or result have changed since the referee wrote them."""

import hashlib
import json
from contextlib import suppress
from pathlib import Path

from autokg.experiments.folder import PREDICTIONS, ExperimentFolder
from autokg.experiments.record import Record

# Stored results are checked against these, in this order, so the list can never change.
_SEALED = ("id", "status", "hash", "cv", "se", "fold_scores", "left_out", "gain", "gain_se", "author", "source",
           "stacked_on", "audit")  # fmt: skip


def of_file(path: Path) -> str | None:
    with suppress(FileNotFoundError), path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()
    return None


def of_source(folder: ExperimentFolder) -> str:
    return _digest([(path.relative_to(folder.path).as_posix(), of_file(path)) for path in folder.source_files()])


def of_predictions(folder: ExperimentFolder) -> dict[str, str | None]:
    return {name: of_file(folder.path / name) for name in PREDICTIONS}


def of_result(record: Record) -> str:
    return _digest([getattr(record, name) for name in _SEALED])


def source_is_intact(folder: ExperimentFolder, record: Record) -> bool:
    return record.source == of_source(folder)


def _digest(values: object) -> str:
    return hashlib.sha256(json.dumps(values).encode()).hexdigest()[:32]
