"""What a sandboxed process sees of the file system, and the bubblewrap command for that. All else is absent."""

import os
import subprocess
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any, NamedTuple

from autokg.sandbox import links

# Set inside a sandbox, where code needs no second one.
INSIDE = "AUTOKG_SANDBOXED"

_READ, _WRITE, _EMPTY = "--ro-bind", "--bind", "--tmpfs"
_GPUS = ("nvidia*", "dri", "kfd", "dxg")
_MAX_LINKS = 40


class _Mount(NamedTuple):
    flag: str
    source: Path | None = None


class View:
    def __init__(self, folder: Path, scratch: Path | None, *, network: bool = True, may_link: bool = False) -> None:
        """`folder` is the working directory. Private folders are kept in `scratch`, or else in memory."""
        self.folder, self.network, self.may_link = folder, network, may_link
        self._scratch = scratch
        # Both are keyed by paths with no link on the way. A later mount replaces an earlier one in its place.
        self._mounts: dict[Path, _Mount] = {}
        self._links: dict[Path, str] = {}

    def allow_reading(self, *paths: Path) -> None:
        self._bind(_READ, paths)

    def allow_writing(self, *paths: Path) -> None:
        self._bind(_WRITE, paths)

    def substitute(self, path: Path, source: Path, *, is_writable: bool) -> None:
        self._mounts[self._resolved(path)] = _Mount(_WRITE if is_writable else _READ, source)

    def make_private(self, path: Path) -> None:
        """An empty folder takes this one's place. What is written there never reaches the real one."""
        if path.is_dir() or not self.shows(path):
            mount = _Mount(_WRITE, stand_in(self._scratch, path)) if self._scratch else _Mount(_EMPTY)
            self._mounts[self._resolved(path)] = mount
            if mount.source:
                mount.source.mkdir(parents=True, exist_ok=True)

    def hide(self, *paths: Path) -> None:
        """Cover these, where they lie inside something that is shown. One that is itself allowed stays."""
        for path in (Path(os.path.realpath(one)) for one in paths):
            if path not in self._mounts and self.shows(path) and os.path.exists(path):
                self._mounts[path] = _Mount(_EMPTY) if path.is_dir() else _Mount(_READ, Path(os.devnull))

    def shows(self, path: Path) -> bool:
        """Whether this path, which has no link on the way, is the same file inside."""
        place = self._mount_point(path)
        return place is not None and self._mounts[place].source == place

    def wrap(self, command: Sequence[str], *options: str) -> list[str]:
        """The command, inside. Start it in a session with no terminal, into which it could type."""
        words = ["bwrap", "--die-with-parent", "--unshare-user", "--unshare-pid", "--unshare-ipc", "--cap-drop", "ALL"]
        words += ["--unshare-net"] * (not self.network)
        words += ["--proc", "/proc", "--dev", "/dev"]
        words += [str(word) for name in _GPUS for one in Path("/dev").glob(name) for word in ("--dev-bind", one, one)]
        for place, (flag, source) in sorted(self._mounts.items()):
            if not (flag == _READ and source == place and self._is_readable_through_parent(place)):
                words += [flag, *([str(source)] if source else []), str(place)]
        for link, target in self._links.items():
            words += [] if self._holds_link(link) else ["--symlink", target, str(link)]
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

    def _resolved(self, path: Path) -> Path:
        """The real path. The links that lead to it are made again inside."""
        self._links.update(_links_on_the_way(path.absolute()))
        return Path(os.path.realpath(path))

    def _mount_point(self, path: Path) -> Path | None:
        return next((place for place in (path, *path.parents) if place in self._mounts), None)

    def _is_readable_through_parent(self, place: Path) -> bool:
        above = self._mount_point(place.parent)
        return above is not None and above != place and self._mounts[above] == (_READ, above)

    def _holds_link(self, link: Path) -> bool:
        """Whether what is mounted around a link has one of that name already."""
        place = self._mount_point(link)
        source = place and self._mounts[place].source
        return bool(place and source and os.path.lexists(source / link.relative_to(place)))


def stand_in(scratch: Path, path: Path) -> Path:
    """Where a private folder really is."""
    return scratch / os.path.realpath(path).lstrip("/")


def _links_on_the_way(path: Path) -> Iterator[tuple[Path, str]]:
    here, left = Path("/"), list(path.parts[1:])
    for _ in range(_MAX_LINKS):
        while left and not os.path.islink(here / left[0]):
            name = left.pop(0)
            here = here.parent if name == ".." else here / name
        if not left:
            return
        link = here / left.pop(0)
        yield link, (target := os.readlink(link))
        here, left = Path("/"), [*(here / target).parts[1:], *left]
