"""Copies a download into a folder, unpacking archives and the archives inside them."""

import bz2
import gzip
import lzma
import shutil
import tarfile
import zipfile
import zlib
from collections.abc import Callable, Collection, Iterator
from functools import partial
from pathlib import Path, PurePosixPath
from typing import IO, Any

from autokg.base.errors import UserError

_DEEPEST_NESTING = 5
_TARS = (".tar", ".tar.gz", ".tgz", ".tar.bz2", ".tar.xz")
_COMPRESSED: dict[str, Callable[..., Any]] = {".gz": gzip.open, ".bz2": bz2.open, ".xz": lzma.open}
_DAMAGED = (zipfile.BadZipFile, tarfile.TarError, zlib.error, lzma.LZMAError, gzip.BadGzipFile, EOFError, RuntimeError)

Member = tuple[PurePosixPath, int, Callable[[], IO[bytes] | None]]


def visible_files(folder: Path) -> list[Path]:
    """Every file below a folder, less hidden ones and the litter that archivers add."""
    found: list[Path] = []
    for path in sorted(folder.iterdir()):
        if not _is_litter(PurePosixPath(path.name)):
            looped = path.is_symlink() and folder.resolve().is_relative_to(path.resolve())
            found += ([] if looped else visible_files(path)) if path.is_dir() else [path] * path.is_file()
    return found


def gather(source: Path, into: Path, leave_out: Collection[Path] = ()) -> None:
    if not source.exists():
        raise UserError(f"{source} does not exist.", "Give --data the folder or archive of the competition's files.")
    base = source if source.is_dir() else source.parent
    skipped = {path.resolve() for path in leave_out}
    into.mkdir(parents=True, exist_ok=True)
    for path in visible_files(source) if source.is_dir() else [source]:
        if path.resolve() in skipped:
            continue
        copy = into / path.relative_to(base)
        copy.parent.mkdir(parents=True, exist_ok=True)
        if _is_archive(path):
            # The download's own archive adds no folder, so that it gives what its unpacked form gives.
            _unpack(path, copy.parent, depth=1, keep_apart=source.is_dir())
        else:
            shutil.copyfile(path, copy)


def _is_litter(path: PurePosixPath) -> bool:
    return any(part.startswith(".") or part == "__MACOSX" for part in path.parts)


def _is_archive(path: Path) -> bool:
    return path.name.lower().endswith((".zip", *_TARS, *_COMPRESSED))


def _unpack(archive: Path, into: Path, depth: int, keep_apart: bool = True) -> None:
    if depth > _DEEPEST_NESTING:
        raise UserError(f"{archive.name} lies {depth} archives deep.", "Unpack it yourself, and give that folder.")
    try:
        written = [path for members in _opened(archive) for path in _write(archive, members, into, keep_apart)]
    except _DAMAGED as error:
        raise UserError(f"{archive.name} could not be unpacked ({error}).", "Download it again.") from None
    for path in filter(_is_archive, written):
        _unpack(path, path.parent, depth + 1)
        path.unlink()


def _opened(archive: Path) -> Iterator[list[Member]]:
    """Yield the plain files of an archive once, while it is open. Links and devices are never unpacked."""
    name = archive.name.lower()
    if name.endswith(".zip"):
        with zipfile.ZipFile(archive) as zipped:
            yield [
                (PurePosixPath(item.filename.replace("\\", "/")), item.file_size, partial(zipped.open, item))
                for item in zipped.infolist()
                if not item.is_dir()
            ]
    elif name.endswith(_TARS):
        with tarfile.open(archive) as tar:
            yield [
                (PurePosixPath(item.name), item.size, partial(tar.extractfile, item)) for item in tar if item.isfile()
            ]
    else:
        yield [(PurePosixPath(archive.stem), 0, partial(_COMPRESSED[archive.suffix.lower()], archive))]


def _write(archive: Path, members: list[Member], into: Path, keep_apart: bool) -> Iterator[Path]:
    for path, _, _ in members:
        if path.is_absolute() or ".." in path.parts:
            raise UserError(f"{archive.name} would write outside its folder, to {path}.", "Do not use this archive.")
    members = [member for member in members if not _is_litter(member[0])]
    if sum(size for _, size, _ in members) > shutil.disk_usage(into).free:
        raise UserError(f"{archive.name} unpacks to more than the disk has free.", "Make room, and try again.")
    # Loose files of train.zip and test.zip may share names, and the archive's name is all that tells them apart.
    if keep_apart and len({path.parts[0] for path, _, _ in members}) > 1:
        into /= archive.name.partition(".")[0]
    for path, _, opener in members:
        target = into / path
        target.parent.mkdir(parents=True, exist_ok=True)
        content = opener()
        assert content
        with content, target.open("wb") as copy:
            shutil.copyfileobj(content, copy)
        yield target
