"""Copies or links a download into a folder, unpacking archives and the archives inside them."""

import bz2
import gzip
import lzma
import shutil
import tarfile
import tempfile
import zipfile
import zlib
from collections.abc import Callable, Collection, Iterator
from contextlib import contextmanager
from functools import cache, partial
from pathlib import Path, PurePosixPath
from typing import IO, Any

from autokg.base import machine
from autokg.base.errors import UserError
from autokg.base.text import one_line, size
from autokg.contest.reading import limits

_TARS = (".tar", ".tar.gz", ".tgz", ".tar.bz2", ".tar.xz")
_COMPRESSED: dict[str, Callable[..., Any]] = {".gz": gzip.open, ".bz2": bz2.open, ".xz": lzma.open}
_DAMAGED = (zipfile.BadZipFile, tarfile.TarError, zlib.error, lzma.LZMAError, gzip.BadGzipFile, EOFError, RuntimeError)

Member = tuple[PurePosixPath, int, Callable[[], IO[bytes] | None]]

_BLOCK = 1 << 20
_BY_HAND = "If you trust it, unpack it yourself and give that folder."


class Allowance:
    """What one archive, with all those inside it, may unpack to."""

    def __init__(self, archive: Path) -> None:
        self._name = archive.name
        self._most = self._bytes = limits.FREE_EXPANSION + limits.EXPANSION * archive.stat().st_size
        self._files = limits.ARCHIVED_FILES

    def spend(self, count: int, files: int = 0) -> None:
        self._bytes, self._files = self._bytes - count, self._files - files
        if self._bytes < 0:
            raise UserError(
                f"{self._name} unpacks to more than {size(self._most)}, which is the limit for its size.", _BY_HAND
            )
        if self._files < 0:
            raise UserError(f"{self._name} holds more than the limit of {limits.ARCHIVED_FILES:,} files.", _BY_HAND)


def visible_files(folder: Path) -> list[Path]:
    """Every file below a folder, less hidden ones and the litter that archivers add."""
    found: list[Path] = []
    for path in sorted(folder.iterdir()):
        if not _is_litter(PurePosixPath(path.name)):
            looped = path.is_symlink() and folder.resolve().is_relative_to(path.resolve())
            found += ([] if looped else visible_files(path)) if path.is_dir() else [path] * path.is_file()
    return found


def gather(
    source: Path, into: Path, leave_out: Collection[Path] = (), *, link: bool = False, notes: list[str] | None = None
) -> None:
    """With `link`, plain files are symlinked. With `notes`, a damaged inner archive is noted, and stays packed."""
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
        if is_archive(path):
            # The download's own archive adds no folder, so that it gives what its unpacked form gives.
            _unpack(path, copy.parent, Allowance(path), depth=1, notes=notes, keep_apart=source.is_dir())
        else:
            copy.unlink(missing_ok=True)
            copy.symlink_to(path.resolve()) if link else shutil.copyfile(path, copy)


def _is_litter(path: PurePosixPath) -> bool:
    return any(part.startswith((".", "~$")) or part == "__MACOSX" for part in path.parts)


def is_archive(path: Path) -> bool:
    return path.name.lower().endswith((".zip", ".7z", *_TARS, *_COMPRESSED))


def _unpack(
    archive: Path, into: Path, allowance: Allowance, depth: int, notes: list[str] | None, keep_apart: bool = True
) -> list[Path]:
    """Returns the files that it wrote."""
    if depth > limits.NESTED_ARCHIVES:
        raise UserError(f"{archive.name} lies {depth} archives deep, and the limit is {depth - 1}.", _BY_HAND)
    written: list[Path] = []
    try:
        with _opened(archive, into, allowance) as members:
            written.extend(_write(archive, members, into, allowance, keep_apart))
    except (*_DAMAGED, OSError) as error:
        # bz2 reports damage as an OSError with no number.
        if isinstance(error, OSError) and error.errno:
            raise
        cause = f"{archive.name} could not be unpacked ({one_line(str(error))})"
        if notes is None or depth == 1:
            raise UserError(f"{cause}.", "Download it again.") from None
        for path in written:
            path.unlink(missing_ok=True)
        notes.append(f"{cause}, and is left as it is.")
        return [archive]
    for path in filter(is_archive, dict.fromkeys(written)):
        if path not in _unpack(path, path.parent, allowance, depth + 1, notes):
            path.unlink()
    return written


@contextmanager
def _opened(archive: Path, into: Path, allowance: Allowance) -> Iterator[list[Member]]:
    """The plain files of an archive. Links and devices are never unpacked."""
    name = archive.name.lower()
    if name.endswith(".zip"):
        with zipfile.ZipFile(archive) as zipped:
            allowance.spend(sum(item.file_size for item in zipped.infolist()), len(zipped.infolist()))
            yield [
                (PurePosixPath(item.filename.replace("\\", "/")), item.file_size, partial(zipped.open, item))
                for item in zipped.infolist()
                if not item.is_dir()
            ]
    elif name.endswith(_TARS):
        with tarfile.open(archive) as tar:
            # Listing it means unpacking it, so each entry is counted before the next is looked for.
            for item in tar:
                allowance.spend(item.size, 1)
            yield [
                (PurePosixPath(item.name), item.size, partial(tar.extractfile, item)) for item in tar if item.isfile()
            ]
    elif name.endswith(".7z"):
        with tempfile.TemporaryDirectory(prefix=".7z-", dir=into) as scratch:
            yield _members_of_7z(archive, Path(scratch), allowance)
    else:
        yield [(PurePosixPath(archive.stem), 0, partial(_COMPRESSED[archive.suffix.lower()], archive))]


def _members_of_7z(archive: Path, scratch: Path, allowance: Allowance) -> list[Member]:
    """A solid archive can be read only in one pass, so opening the first member unpacks them all into `scratch`."""
    try:
        import py7zr
    except ImportError:
        raise UserError(f"{archive.name} needs the package py7zr.", "Install it, or give the files unpacked.") from None

    @contextmanager
    def reading() -> Iterator[Any]:
        try:
            with archive.open("rb") as file, py7zr.SevenZipFile(file) as packed:
                if packed.needs_password():
                    raise py7zr.PasswordRequired
                yield packed
        except OSError:
            raise
        except py7zr.PasswordRequired:
            raise RuntimeError("it needs a password") from None
        except Exception as error:
            # Damage shows as whatever error the parser or a decompressor happens to meet.
            raise RuntimeError(f"{type(error).__name__}: {error}") from None

    with reading() as packed:
        listed = packed.list()
    allowance.spend(sum(item.uncompressed for item in listed), len(listed))
    others = {item.filename for item in listed if not item.is_file}
    sizes = {item.filename: item.uncompressed for item in listed if item.filename not in others}

    @cache
    def unpack() -> None:
        with reading() as packed:
            packed.extract(scratch, targets=list(sizes))

    def take(name: str) -> IO[bytes]:
        """Each file is unlinked once it is open, so that the archive's content is on the disk only once."""
        unpack()
        (scratch / name).chmod(0o600)
        content = (scratch / name).open("rb")
        (scratch / name).unlink()
        return content

    return [(PurePosixPath(name), size, partial(take, name)) for name, size in sizes.items()]


def _write(archive: Path, members: list[Member], into: Path, allowance: Allowance, keep_apart: bool) -> Iterator[Path]:
    for path, _, _ in members:
        if path.is_absolute() or ".." in path.parts:
            raise UserError(f"{archive.name} would write outside its folder, to {path}.", "Do not use this archive.")
        if len(path.parts) > limits.NESTED_FOLDERS + 1:
            raise UserError(f"{archive.name} nests folders deeper than the limit of {limits.NESTED_FOLDERS}.", _BY_HAND)
    members = [member for member in members if not _is_litter(member[0])]
    if sum(declared for _, declared, _ in members) > machine.free_disk(into):
        raise UserError(f"{archive.name} unpacks to more than the disk has free.", "Make room, and try again.")
    # Loose files of train.zip and test.zip may share names, and the archive's name is all that tells them apart.
    if keep_apart and len({path.parts[0] for path, _, _ in members}) > 1:
        into /= archive.name.partition(".")[0]
    for path, declared, opener in members:
        target = into / path
        target.parent.mkdir(parents=True, exist_ok=True)
        content = opener()
        assert content
        # It may be a link to the user's original, or this very archive, which stays open for reading.
        target.unlink(missing_ok=True)
        yield target
        with content, target.open("wb") as copy:
            while block := content.read(_BLOCK):
                # A compressed file does not declare its size.
                allowance.spend(0 if declared else len(block))
                copy.write(block)
