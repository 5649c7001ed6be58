"""Keeps symbolic links from leading autokg, which runs outside, to a file that the sandbox hides.

Experiments and task files cannot make any: a seccomp filter refuses the system calls. Agents need them for npx and uvx,
so theirs are removed from the workspace after each call, and are not followed out of sight until then.
"""

import errno
import os
import stat
import struct
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

# By machine: its AUDIT_ARCH, and its numbers for symlink, symlinkat, mknod, mknodat and io_uring_setup.
SYSTEM_CALLS = {"x86_64": (0xC000003E, (88, 266, 133, 259, 425)), "aarch64": (0xC00000B7, (36, 33, 425))}

_LOAD, _IF_EQUAL, _IF_AT_LEAST, _RETURN = 0x20, 0x15, 0x35, 0x06
_ALLOW, _REFUSE = 0x7FFF0000, 0x00050000 | errno.EPERM
_NUMBER_AT, _ARCH_AT, _FIRST_X32_CALL = 0, 4, 0x40000000


def seccomp_filter() -> bytes:
    """A BPF program. It refuses other architectures' calls too, which have other numbers."""
    arch, numbers = SYSTEM_CALLS[os.uname().machine]
    tests = [(_IF_AT_LEAST, _FIRST_X32_CALL), *((_IF_EQUAL, number) for number in numbers)]
    program = [(_LOAD, 0, 0, _ARCH_AT), (_IF_EQUAL, 0, len(tests) + 2, arch), (_LOAD, 0, 0, _NUMBER_AT)]
    program += [(test, len(tests) - at, 0, value) for at, (test, value) in enumerate(tests)]
    program += [(_RETURN, 0, 0, _ALLOW), (_RETURN, 0, 0, _REFUSE)]
    return b"".join(struct.pack("HBBI", *instruction) for instruction in program)


@contextmanager
def filter_file() -> Iterator[int]:
    """A descriptor from which bubblewrap reads the filter."""
    reading, writing = os.pipe()
    os.write(writing, seccomp_filter())
    os.close(writing)
    try:
        yield reading
    finally:
        os.close(reading)


def remove_new(folders: Iterable[Path], since_ns: int) -> list[Path]:
    """Remove the links, pipes and sockets that were made below these folders since then. Returns them."""
    waiting, removed = [str(folder) for folder in folders], []
    while waiting:
        folder = waiting.pop()
        with suppress(OSError):
            # A folder that cannot be listed could hide a link, and one that cannot be written would keep it.
            if (found := os.stat(folder)).st_ctime_ns >= since_ns and ~found.st_mode & stat.S_IRWXU:
                os.chmod(folder, found.st_mode | stat.S_IRWXU)
            for entry in list(os.scandir(folder)):
                if entry.is_dir(follow_symlinks=False):
                    waiting.append(entry.path)
                elif not entry.is_file(follow_symlinks=False) and os.lstat(entry).st_ctime_ns >= since_ns:
                    os.unlink(entry)
                    removed.append(Path(entry))
    return sorted(removed)


@contextmanager
def pinned(path: Path, is_shown: Callable[[Path], bool]) -> Iterator[Path]:
    """A name for this very file, whatever becomes of the links to it. One that is out of sight counts as missing."""
    descriptor = os.open(path, os.O_PATH)
    try:
        name = Path(f"/proc/{os.getpid()}/fd/{descriptor}")
        if not name.is_file() or not is_shown(name.readlink()):
            raise FileNotFoundError(errno.ENOENT, os.strerror(errno.ENOENT), str(path))
        yield name
    finally:
        os.close(descriptor)
