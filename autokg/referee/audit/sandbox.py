"""Puts a replay inside bubblewrap where that works. Elsewhere `file_guard` alone guards it."""

import os
import shutil
import subprocess
import sys
import tempfile
from collections.abc import Iterable
from functools import cache
from pathlib import Path

from autokg.base.config import Audit
from autokg.base.text import one_line
from autokg.base.workspace import Workspace, home
from autokg.experiments.folder import ExperimentFolder
from autokg.referee.executors import fold_sandbox
from autokg.sandbox import policy
from autokg.sandbox.view import View

_WHOLE_MACHINE = ("--die-with-parent", "--dev-bind", "/", "/")


def obstacle(settings: Audit) -> str | None:
    """Why bubblewrap is not used, or None if it is."""
    return "audit.guard asks for it" if settings.guard == "portable" else _probe()


def view(workspace: Workspace, mirror: Workspace, identity: str) -> View | None:
    """Where the workspace has a sandbox: a fold's, with the mirror in the workspace's place."""
    if not (sandbox := policy.of(workspace)):
        return None
    written = [mirror.state, *fold_sandbox.outputs(ExperimentFolder.of(mirror, identity))]
    seen = sandbox.for_experiment(mirror.root / ".scratch", workspace.cache, copy=mirror)
    # The mirror's other files are hard links to the real ones.
    for path in filter(Path.exists, (*written, mirror.state / "folds")):
        seen.substitute(workspace.root / path.relative_to(mirror.root), path, is_writable=path in written)
    return seen


def wrapped(command: list[str], workspace: Path, mirror: Path, named: Iterable[str]) -> list[str]:
    """For a workspace with no sandbox: the mirror takes its place, and folders that could hold the labels are empty.

    The folders in them that `named` points into exist, since the experiment may write there.
    """
    shown = (_needed() - {workspace}) | {Workspace(workspace).cache}
    mounts = [(path, ["--tmpfs"]) for path in _hidden() - {workspace} if path.is_dir()]
    mounts.append((workspace, ["--bind", str(mirror)]))
    covered = [path for path, _ in mounts]
    mounts += [(path, ["--bind-try", str(path)]) for path in shown if any(map(path.is_relative_to, covered))]
    places = [workspace / text for text in named if "/" in text and len(text) < 1000 and "\0" not in text]
    for folder in {Path(os.path.normpath(one)) for place in places for one in (place, place.parent)}:
        if os.path.isdir(folder) and hides(folder) and not folder.is_relative_to(workspace):
            mounts.append((folder, ["--dir"]))
    mounts.sort(key=lambda mount: len(mount[0].parts))
    arguments = [word for path, how in mounts for word in (*how, str(path))]
    return ["bwrap", *_WHOLE_MACHINE, *arguments, "--chdir", str(workspace), *command]


def hides(path: Path) -> bool:
    """Whether bubblewrap keeps this file outside the workspace from a replay."""
    return next((folder in _hidden() for folder in path.parents if folder in _hidden() | _needed()), False)


def _hidden() -> set[Path]:
    return {path.resolve() for path in (Path("/tmp"), Path("/var/tmp"), Path(tempfile.gettempdir()), home())}


def _needed() -> set[Path]:
    """Python, autokg, an experiment's packages and downloaded models, any of which may lie in a hidden folder."""
    named = [Path(path) for path in (sys.prefix, sys.base_prefix, *sys.path, os.environ.get("HF_HOME")) if path]
    usual = [Path(__file__).parents[2], home() / "packages", Path.home(), Path.home() / ".cache"]
    return {path.resolve() for path in named + usual} - _hidden()


@cache
def _probe() -> str | None:
    if not shutil.which("bwrap"):
        return "bubblewrap is not installed" if sys.platform == "linux" else "bubblewrap needs Linux"
    command = ["bwrap", *_WHOLE_MACHINE, "--tmpfs", "/tmp", "/bin/sh", "-c", ":"]
    try:
        tried = subprocess.run(command, stdin=subprocess.DEVNULL, capture_output=True, timeout=20, check=False)
    except (OSError, subprocess.SubprocessError) as error:
        return f"bubblewrap does not work here ({one_line(str(error))})"
    stderr = one_line(tried.stderr.decode(errors="replace"))
    return f"bubblewrap does not work here ({stderr})" if tried.returncode else None
