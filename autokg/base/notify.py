"""Tells the user of an event, through their `notify.command`.

`send` hands the command to a messenger (this module, run as a program) and returns. The messenger outlives its sender,
ends a command that hangs, and notes a failure in .autokg/notify.json, from where the next `send` reports it.
"""

import os
import select
import shutil
import subprocess
import sys
import tempfile
from contextlib import suppress
from pathlib import Path
from typing import TYPE_CHECKING

from autokg.base import processes, statefile
from autokg.base.errors import UserError, describe
from autokg.base.secrets import OF_A_CALL, environment_without_secrets, redactor
from autokg.base.text import one_line, printable
from autokg.base.workspace import Workspace

if TYPE_CHECKING:
    from autokg.base.config import Notify

_LONGEST_MESSAGE = 1000
_PATIENCE_SECONDS = 60
# What follows a run may be the machine's shutdown, so the last message gets a head start.
_LAST_WORD_SECONDS = 0.5


def send(workspace: Workspace, settings: "Notify", event: str, message: str) -> None:
    """Never raises, and does not wait for the command. `event` is best, board, task, needs_you or end."""
    if not settings.command:
        return
    with suppress(UserError, OSError):
        try:
            _dispatch(workspace, settings, event, message)
        except (UserError, OSError, ValueError) as error:
            _note(workspace, "it holds a NUL character" if isinstance(error, ValueError) else describe(error))
        _report(workspace)


def _dispatch(workspace: Workspace, settings: "Notify", event: str, message: str) -> None:
    program, *arguments = settings.command or []
    program = os.path.expanduser(program)
    if not shutil.which(workspace.root / program if os.sep in program else program):
        raise UserError(f"`{one_line(program, 80)}` was not found, or is not executable")
    # The name tells workspaces apart, and keeps a message from being taken for an option.
    name = statefile.read(workspace.competition, {}).get("name", workspace.root.name)
    text = printable(one_line(redactor()(f"[{name}] {message}"), _LONGEST_MESSAGE))
    env = environment_without_secrets(keep=settings.pass_env)
    env = {name: value for name, value in env.items() if name not in OF_A_CALL}
    env |= {"AUTOKG_EVENT": event, "AUTOKG_WORKSPACE": str(workspace.root)}
    # An agent call has this process adopt orphans and kill them at its end. The messenger must not be among them.
    processes.adopt_orphans(False)
    ended, held = os.pipe()
    with open(ended, "rb"):
        with open(held, "wb"):
            subprocess.run(
                ["/bin/sh", "-c", '"$@" &', "sh", sys.executable, "-P", "-m", __name__, program, *arguments, text],
                stdin=subprocess.DEVNULL, stdout=held, stderr=subprocess.DEVNULL,
                cwd=workspace.root, env=env, start_new_session=True, check=False,
            )  # fmt: skip
        if event == "end":
            select.select([ended], [], [], _LAST_WORD_SECONDS)


def deliver(workspace: Workspace, command: list[str], patience: float = _PATIENCE_SECONDS) -> None:
    """The messenger's work."""
    with tempfile.TemporaryFile() as output:
        try:
            process = subprocess.Popen(command, stdout=output, stderr=output, start_new_session=True)
            code = process.wait(patience)
        except OSError as error:
            return _note(workspace, describe(error))
        except subprocess.TimeoutExpired:
            processes.kill(process)
            return _note(workspace, f"it was ended after {patience:g}s")
        if code:
            output.seek(max(0, output.tell() - 4096))
            last = redactor()(output.read().decode(errors="replace")).strip().rpartition("\n")[2]
            _note(workspace, f"it exited with {code}" + (f" ({one_line(last)})" if last else ""))
    return None


def _note(workspace: Workspace, problem: str) -> None:
    with statefile.locked(workspace.lock("notify")):
        if _read(workspace).get("reported_in") != _run(workspace):
            statefile.write(workspace.state / "notify.json", {"problem": problem, "reported_in": None})


def _report(workspace: Workspace) -> None:
    """Once a run."""
    with statefile.locked(workspace.lock("notify")):
        noted = _read(workspace)
        if noted.get("problem") and not noted.get("reported_in"):
            statefile.write(workspace.state / "notify.json", {**noted, "reported_in": _run(workspace)})
            print(printable(f"    ! notify.command failed: {noted['problem']}. This is said once."), file=sys.stderr)


def _read(workspace: Workspace) -> statefile.Json:
    with suppress(UserError):
        return statefile.read(workspace.state / "notify.json")
    return {}


def _run(workspace: Workspace) -> str:
    progress = workspace.progress()
    return f"{progress.get('pid')} at {progress.get('started')}"


if __name__ == "__main__":
    deliver(Workspace(Path.cwd()), sys.argv[1:])
