"""Finds the competition's files and the shipped models."""

import os
from collections.abc import Iterator
from pathlib import Path, PurePosixPath

from autokg.base.errors import UserError


def data(given: Path | None, slug: str, landmarks: list[str]) -> Path | None:
    """The folder is known by its name, or by one of the files that it should hold. None where it need hold none."""
    if given:
        if not given.exists():
            raise UserError(f"{given} does not exist.", "Give the folder or archive of the competition's files.")
        return given
    for folder in (_inputs() / slug, _inputs() / "competitions" / slug):
        if folder.is_dir():
            return folder
    # A workspace that was made from a download need not bear the competition's name.
    for name in (PurePosixPath(landmark).name for landmark in landmarks):
        holders = [folder for folder in _attached() if (folder / name).exists() or (folder / f"{name}.zip").exists()]
        if len(holders) == 1:
            return holders[0]
    if not landmarks:
        return None
    raise UserError(
        f"the competition's files are in neither {_inputs() / slug} nor {_inputs() / 'competitions' / slug}.",
        "Attach the competition to the notebook, or give their folder: python submission.py DATA",
    )


def shipments(given: Path | None, beside: Path, names: list[str]) -> list[Path]:
    """Those of the archives that are there."""
    if given and (missing := [name for name in names if not (given / name).is_file()]):
        cause = f"{given} does not hold {missing[0]}."
        raise UserError(cause, "Give --models the folder that was exported with this file.")
    folders = [given] if given else [beside / "saved_models", beside, *_attached()]
    found = (next((folder / name for folder in folders if (folder / name).is_file()), None) for name in names)
    return [path for path in found if path]


def _inputs() -> Path:
    return Path(os.environ.get("AUTOKG_INPUT") or "/kaggle/input").absolute()


def _attached() -> Iterator[Path]:
    """Kaggle mounts what is attached either by its name alone, or under its kind and its owner."""
    for pattern in ("*", "competitions/*", "datasets/*/*"):
        yield from (path for path in sorted(_inputs().glob(pattern)) if path.is_dir())
