"""Packs what is too big for a script: saved models with their artifacts, and files of data/external."""

import hashlib
import zipfile
from contextlib import suppress
from pathlib import Path

from autokg.base import statefile
from autokg.export.contents import Contents

FOLDER = "saved_models"

# One file, since Kaggle's client leaves folders out of a dataset; and no .zip, since Kaggle unpacks those.
_NAME = "autokg-{}.bin"


def write(contents: Contents, folder: Path) -> Path | None:
    """Writes the archive. Its name is a digest of its files, so that a script never loads another entry's models."""
    files = {f"data/external/{name}": path for name, path in contents.external.items()}
    for member in contents.members:
        files |= {f"saved/{member.id}/{fold}.pkl": path for fold, path in member.models.items()}
        files |= {f"models/{member.id}/artifacts/{name}": path for name, path in member.artifacts.items()}
    stamps = [(name, path.stat().st_size, path.stat().st_mtime_ns) for name, path in files.items()]
    folds = contents.packed_folds if contents.competition.validation.file and not contents.folds_fit else b""
    target = folder / _NAME.format(hashlib.sha256(repr(stamps).encode() + folds).hexdigest()[:12])
    if files or folds:
        with statefile.replacing(target) as draft, zipfile.ZipFile(draft, "w", strict_timestamps=False) as archive:
            for name, path in files.items():
                archive.write(path, name)
            if folds:
                archive.writestr("folds.xz", folds)
    for earlier in set(folder.glob(_NAME.format("[0-9a-f]" * 12))) - {target}:
        earlier.unlink()
    with suppress(OSError):
        folder.rmdir()
    return target if files or folds else None
