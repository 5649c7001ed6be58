"""Digests that show whether an experiment's source, predictions or result have changed since the referee wrote them."""

import hashlib
import json
from contextlib import suppress
from pathlib import Path

from autokg.base.statefile import Json

SOURCE = "experiment.py"
PREDICTIONS = ("oof.npy", "test.npy")
_FIELDS = ("id", "status", "hash", "cv", "se", "fold_scores", "left_out", "gain", "gain_se", "author", "source",
           "stacked_on", "audit")  # fmt: skip


def of_file(path: Path) -> str | None:
    with suppress(FileNotFoundError), path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()
    return None


def of_source(folder: Path) -> str:
    """Covers the modules that were frozen with it."""
    paths = [folder / SOURCE, *sorted((folder / "modules").rglob("*.py"))]
    return _digest([(path.relative_to(folder).as_posix(), of_file(path)) for path in paths])


def of_result(result: Json) -> str:
    return _digest([result.get(name) for name in _FIELDS])


def source_is_intact(folder: Path, record: Json) -> bool:
    return record.get("source") == of_source(folder)


def sealed(folder: Path, result: Json) -> Json:
    return {**result, "seal": {"result": of_result(result), **{name: of_file(folder / name) for name in PREDICTIONS}}}


def _digest(values: object) -> str:
    return hashlib.sha256(json.dumps(values).encode()).hexdigest()[:32]
