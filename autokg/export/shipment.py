"""Packs what is too big for a script: saved models with their artifacts, files of data/external, and attachments.

An archive is named by a digest of its content. So a script never loads another entry's models, and Kaggle is sent each
archive once. Whatever is large has an archive to itself, which later entries share.
"""

import hashlib
import json
import zipfile
from collections.abc import Iterable
from contextlib import suppress
from pathlib import Path

from autokg.base import statefile
from autokg.experiments import seal
from autokg.export.attachments import Attachments
from autokg.export.contents import Contents

FOLDER = "saved_models"

# No folders, since Kaggle's client leaves them out of a dataset; and no .zip, since Kaggle unpacks those.
_NAME = "autokg-{}.bin"
_ANY_NAME = _NAME.format("[0-9a-f]" * 12)
_LARGE_BYTES = 10_000_000

# Each file, or its content, by its path in the unpacked export.
_Files = dict[str, Path | bytes]
# For each archive's name, what it holds that cannot be made again: data, but no saved model.
Shipments = dict[str, list[str]]


def write(contents: Contents, attachments: Attachments, folder: Path) -> Shipments:
    """Writes the archives, and removes those of an earlier export."""
    shipments = {}
    for files, data in _archives(contents, attachments):
        digests = [(name, seal.of_file(one) if isinstance(one, Path) else one.hex()) for name, one in files.items()]
        target = folder / _NAME.format(hashlib.sha256(json.dumps(digests).encode()).hexdigest()[:12])
        if not _reuse(target):
            with statefile.replacing(target) as draft, zipfile.ZipFile(draft, "w", strict_timestamps=False) as archive:
                for name, one in files.items():
                    archive.write(one, name) if isinstance(one, Path) else archive.writestr(name, one)
        shipments[target.name] = data
    for earlier in folder.glob(_ANY_NAME):
        if earlier.name not in shipments:
            earlier.unlink()
    with suppress(OSError):
        folder.rmdir()
    return shipments


def _archives(contents: Contents, attachments: Attachments) -> list[tuple[_Files, list[str]]]:
    groups: list[tuple[_Files, list[str]]] = []
    for top in sorted({name.partition("/")[0] for name in contents.external}):
        names = sorted(name for name in contents.external if name.partition("/")[0] == top)
        groups.append(({f"data/external/{name}": contents.external[name] for name in names}, names))
    for member in contents.members:
        files: _Files = {f"saved/{member.id}/{fold}.pkl": path for fold, path in member.models.items()}
        files |= {f"models/{member.id}/artifacts/{name}": path for name, path in member.artifacts.items()}
        groups.append((files, []))
    small: _Files = {}
    if contents.competition.validation.file and not contents.folds_fit:
        small["folds.xz"] = contents.packed_folds
    archives, data = [(_Files(files), list[str]()) for files in attachments.groups.values()], []
    for files, names in groups:
        if _size(files.values()) >= _LARGE_BYTES:
            archives.append((files, names))
        else:
            small |= files
            data += names
    return [(files, names) for files, names in [(small, data), *archives] if files]


def _size(files: Iterable[Path | bytes]) -> int:
    return sum(one.stat().st_size if isinstance(one, Path) else len(one) for one in files)


def _reuse(target: Path) -> bool:
    """Links to the copy that an export beside this one has, as the submissions of a run do."""
    for other in [target, *target.parent.parent.parent.glob(f"*/{FOLDER}/{target.name}")]:
        with suppress(OSError):
            if zipfile.is_zipfile(other):
                target.parent.mkdir(parents=True, exist_ok=True)
                if other != target:
                    target.hardlink_to(other)
                return True
    return False
