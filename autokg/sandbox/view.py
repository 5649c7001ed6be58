"""What a sandboxed process sees of the file system, and the bubblewrap command for that. All else is absent."""

import os
import subprocess
from collections.abc import Sequence
from functools import cache
from pathlib import Path
from typing import Any, NamedTuple

from autokg.sandbox import links, places

# Set inside a sandbox, where code needs no second one.
INSIDE = "AUTOKG_SANDBOXED"

_READ, _WRITE, _EMPTY = "--ro-bind", "--bind", "--tmpfs"
_GPUS = ("nvidia", "dri", "kfd", "dxg")
# Ends a loop of links.
_MAX_STEPS = 1000


class _Mount(NamedTuple):
    flag: str
    source: str | None = None


class View:
    def __init__(self, folder: Path, scratch: Path | None, *, network: bool = True, may_link: bool = False) -> None:
        """It starts as the system. `folder` is the working directory. With no `scratch`, private folders use memory."""
        self.folder, self.network, self.may_link = folder, network, may_link
        self._scratch = scratch
        # Both are keyed by paths with no link on the way, as text, which is several times quicker in each fold.
        # A later mount replaces an earlier one in its place.
        self._mounts: dict[str, _Mount] = {place: _Mount(_READ, place) for place, _ in _system()}
        self._links: dict[str, str] = {link: target for _, found in _system() for link, target in found.items()}

    def allow_reading(self, *paths: Path) -> None:
        self._bind(_READ, paths)

    def allow_writing(self, *paths: Path) -> None:
        self._bind(_WRITE, paths)

    def substitute(self, path: Path, source: Path, *, is_writable: bool) -> None:
        self._mounts[self._resolved(path)] = _Mount(_WRITE if is_writable else _READ, str(source))

    def make_private(self, path: Path) -> None:
        """An empty folder takes this one's place. What is written there never reaches the real one."""
        if not path.is_dir() and self.shows(path):
            return
        if self._scratch:
            (source := stand_in(self._scratch, path)).mkdir(parents=True, exist_ok=True)
            self.substitute(path, source, is_writable=True)
        else:
            self._mounts[self._resolved(path)] = _Mount(_EMPTY)

    def hide(self, *paths: Path) -> None:
        """Cover these, where they lie inside something that is shown. One that is itself allowed stays."""
        for path in map(os.path.realpath, filter(os.path.exists, paths)):
            if path not in self._mounts and self.shows(path):
                self._mounts[path] = _Mount(_EMPTY) if os.path.isdir(path) else _Mount(_READ, os.devnull)

    def shows(self, path: Path | str) -> bool:
        """Whether this path, which has no link on the way, is the same file inside."""
        place = self._mount_point(str(path))
        return place is not None and self._mounts[place].source == place

    def wrap(self, command: Sequence[str], *options: str) -> list[str]:
        """The command, inside. Start it in a session with no terminal, into which it could type."""
        words = ["bwrap", "--die-with-parent", "--unshare-user", "--unshare-pid", "--unshare-ipc", "--cap-drop", "ALL"]
        words += ["--unshare-net"] * (not self.network)
        words += ["--proc", "/proc", "--dev", "/dev"]
        for name in os.listdir("/dev"):
            words += ["--dev-bind", f"/dev/{name}", f"/dev/{name}"] if name.startswith(_GPUS) else []
        for place, (flag, source) in sorted(self._mounts.items()):
            if not (flag == _READ and source == place and self._is_readable_through_parent(place)):
                words += [flag, *([source] if source else []), place]
        for link, target in self._links.items():
            words += [] if self._holds_link(link) else ["--symlink", target, link]
        words += ["--remount-ro", "/", "--chdir", str(self.folder), "--setenv", INSIDE, "1"]
        return [*words, *options, "--", *command]

    def start(
        self, command: Sequence[str], *options: str, pass_fds: Sequence[int] = (), **arguments: Any
    ) -> "subprocess.Popen[Any]":
        """As `Popen`, inside. Unlike `wrap`, it also keeps the command from making links."""
        if self.may_link:
            return subprocess.Popen(self.wrap(command, *options), pass_fds=pass_fds, **arguments)
        with links.filter_file() as rules:
            command = self.wrap(command, "--seccomp", str(rules), *options)
            return subprocess.Popen(command, pass_fds=[rules, *pass_fds], **arguments)

    def _bind(self, flag: str, paths: Sequence[Path]) -> None:
        for path in filter(os.path.exists, paths):
            place = self._resolved(path)
            self._mounts[place] = _Mount(flag, place)

    def _resolved(self, path: Path) -> str:
        """The real path. The links that lead to it are made again inside."""
        place, found = _resolve(path)
        self._links |= found
        return place

    def _mount_point(self, path: str) -> str | None:
        while path and path not in self._mounts:
            path = path.rpartition("/")[0]
        return path or None

    def _is_readable_through_parent(self, place: str) -> bool:
        above = self._mount_point(os.path.dirname(place))
        return above is not None and self._mounts[above] == (_READ, above)

    def _holds_link(self, link: str) -> bool:
        """Whether what is mounted around a link has one of that name already."""
        place = self._mount_point(link)
        source = place and self._mounts[place].source
        return bool(place and source and os.path.lexists(source + link.removeprefix(place)))


def stand_in(scratch: Path, path: Path) -> Path:
    """Where a private folder really is."""
    return scratch / os.path.realpath(path).lstrip("/")


@cache
def _system() -> list[tuple[str, dict[str, str]]]:
    return [_resolve(path) for path in places.system() if os.path.exists(path)]


def _resolve(path: Path) -> tuple[str, dict[str, str]]:
    """The real path, and each link on the way with its target."""
    here, left, found = "", str(path.absolute()).split("/")[::-1], {}
    for _ in range(_MAX_STEPS):
        if not left:
            break
        if (name := left.pop()) == "..":
            here = here.rpartition("/")[0]
        elif os.path.islink(step := f"{here}/{name}") and name not in ("", "."):
            target = found[step] = os.readlink(step)
            here, left = "" if os.path.isabs(target) else here, left + target.split("/")[::-1]
        elif name not in ("", "."):
            here = step
    return here or "/", found
