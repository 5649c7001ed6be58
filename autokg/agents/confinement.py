"""Puts an agent's call in the sandbox: what it sees, its login, its answer, and the server of its `autokg` commands."""

import json
import os
import shlex
import socket
import subprocess
import sys
from contextlib import ExitStack, suppress
from pathlib import Path

from autokg.agents.contract import Launch, Request, search_path
from autokg.base import processes, statefile
from autokg.base.secrets import environment_without_secrets
from autokg.base.text import listing
from autokg.base.workspace import Workspace
from autokg.sandbox import client, links, places
from autokg.sandbox.policy import Policy
from autokg.sandbox.view import View, stand_in

SHIM = f'#!/bin/sh\nexec {shlex.join([sys.executable, "-I", "-S", client.__file__])} "$@"\n'

# Exists from a call's start until its links are removed, and names the round's folder.
_UNSWEPT = ".unswept"
_MAX_COPY_BYTES = 16 << 20


class Confinement(ExitStack):
    """Lasts for one call. `argv` is the agent's command in its sandbox."""

    def __init__(self, sandbox: Policy, request: Request, launch: Launch, folder: Path | None) -> None:
        """`folder` is the round's. With none, the agent may write nothing and gets no commands."""
        super().__init__()
        self._copies: list[_Copy] = []
        with ExitStack() as stack:
            workspace = request.workspace
            workspace.state.mkdir(exist_ok=True)
            workspace.heartbeat.touch()
            view = view_of(sandbox, request, launch, _writable(workspace, folder) if folder else [])
            for path in (*launch.files.copied, *launch.files.logins, workspace.answer):
                copy = _Copy(path, stand_in(request.private, path.parent))
                stack.callback(copy.close)
                self._copies += [] if path in launch.files.copied else [copy]
            stack.callback(self.exchange_files)
            if folder:
                (workspace.state / _UNSWEPT).write_bytes(os.fsencode(folder.relative_to(workspace.root)))
                stack.callback(processes.kill, _start_server(request, view))
            self.argv = view.wrap(launch.argv)
            self.push(stack.pop_all())

    def exchange_files(self) -> None:
        """A login that is renewed on one side makes the other's void, so the supervisor calls this often."""
        for copy in self._copies:
            with suppress(OSError):
                copy.exchange()


def view_of(sandbox: Policy, request: Request, launch: Launch, writable: list[Path]) -> View:
    files, root = launch.files, request.workspace.root
    shown = [request.scratch, *files.settings]
    for program, *words in (launch.argv, *files.commands, [os.environ.get("AUTOKG_BASH", "bash")]):
        shown += places.installation(str(root / program) if os.sep in program else program, search_path())
        shown += [root / word for word in words if os.path.isfile(root / word)]
    # Such as GOOGLE_APPLICATION_CREDENTIALS.
    named = (os.environ.get(name, "") for name in launch.secrets)
    shown += [Path(value) for value in named if os.path.isabs(value) and os.path.isfile(value)]
    private = [path.parent for path in (*files.copied, *files.logins)]
    return sandbox.for_agent(request.private, private=private, shown=shown, writable=[*writable, *files.writable])


def remove_links(workspace: Workspace) -> list[str]:
    """After a call, before anything outside reads what the agent wrote. Returns what to tell the user."""
    note = workspace.state / _UNSWEPT
    if not note.exists():
        return []
    folders = _writable(workspace, workspace.root / os.fsdecode(note.read_bytes()))
    removed = [os.path.relpath(path, workspace.root) for path in links.remove_new(folders, note.stat().st_mtime_ns)]
    note.unlink()
    finding = f"links and pipes may not be left in the workspace, so these are removed: {listing(removed, 5)}."
    return [finding] if removed else []


def _writable(workspace: Workspace, folder: Path) -> list[Path]:
    """As prompts/rules.md says."""
    for path in (found := [workspace.new_src, workspace.external, workspace.research, folder]):
        path.mkdir(parents=True, exist_ok=True)
    return found


def _start_server(request: Request, view: View) -> "subprocess.Popen[bytes]":
    """The socket listens at once, so the agent need not wait for the server to start."""
    folder = os.open(request.scratch, os.O_RDONLY)
    with socket.socket(socket.AF_UNIX) as listener:
        # A socket's path may have only 107 bytes.
        listener.bind(f"/proc/self/fd/{folder}/requests")
        os.close(folder)
        listener.listen()
        view.substitute(Path(client.SOCKET), request.scratch / "requests", is_writable=False)
        return subprocess.Popen(
            [sys.executable, "-P", "-m", "autokg.cli.serving", str(listener.fileno())], pass_fds=[listener.fileno()],
            stdin=subprocess.PIPE, stdout=subprocess.DEVNULL, cwd=request.workspace.root,
            env=environment_without_secrets(), start_new_session=True,
        )  # fmt: skip


class _Copy:
    """A JSON file with a copy in one of the sandbox's private folders. A mounted file could not be replaced."""

    def __init__(self, path: Path, folder: Path) -> None:
        folder.mkdir(parents=True, exist_ok=True)
        # The agent could put a link in the place of the folder or of the file, so neither is looked up by path.
        self._path, self._folder = path, os.open(folder, os.O_RDONLY)
        self._agreed: bytes | None = None
        self._seen: object = None
        self.exchange()

    def exchange(self) -> None:
        if (inner := self._read()) is not None and inner != self._agreed:
            with statefile.replacing(self._path.resolve()) as draft:
                draft.touch(0o600)
                draft.write_bytes(inner)
            self._agreed = inner
        elif (now := statefile.stamp(self._path)) not in (None, self._seen):
            self._seen = now
            if (outer := self._path.read_bytes()) != self._agreed:
                self._write(outer)

    def close(self) -> None:
        os.close(self._folder)

    def _read(self) -> bytes | None:
        """None unless it is whole."""
        with suppress(OSError, ValueError, RecursionError), open(self._path.name, "rb", opener=self._open) as file:
            if isinstance(json.loads(content := file.read(_MAX_COPY_BYTES) or b""), dict):
                return content
        return None

    def _write(self, content: bytes) -> None:
        with open(".autokg-draft", "wb", opener=self._open) as file:
            file.write(content)
        os.replace(".autokg-draft", self._path.name, src_dir_fd=self._folder, dst_dir_fd=self._folder)
        self._agreed = content

    def _open(self, name: str, flags: int) -> int:
        return os.open(name, flags | os.O_NOFOLLOW | os.O_NONBLOCK, 0o600, dir_fd=self._folder)
