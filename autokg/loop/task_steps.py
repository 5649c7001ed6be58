"""The clerk's steps for a change of the task. `lib/changes.sh` is the other end."""

import json
import subprocess
import sys
from dataclasses import asdict

from autokg.base import statefile
from autokg.base.errors import UserError
from autokg.base.secrets import environment_without_secrets
from autokg.base.statefile import Json
from autokg.base.workspace import Workspace
from autokg.views import files

# For reading the data and trying a metric file, which may never return.
_TIMEOUT_SECONDS = 1800


def propose(workspace: Workspace) -> None:
    """Request the planner's src/task.py, unless a task file that has passed its trials is requested already."""
    from autokg.lifecycle.task_changes import changes

    if not changes.requested(workspace) and (source := files.read(workspace.src / "task.py")):
        edit = changes.Edit({"task_name": "task.py", "task_source": source + "\n"}, "planner")
        statefile.write(changes.request_path(workspace), {**asdict(edit), "what": "the task file to task.py"})


def apply(workspace: Workspace) -> Json:
    """Apply or refuse a requested change of the task, and finish an earlier change's reruns."""
    from autokg.lifecycle.task_changes import changes, reruns

    if reruns.only_waits(workspace) and not changes.request_path(workspace).exists():
        with statefile.locked(workspace.lock("task")):
            return {"headline": "", "news": "\n".join(reruns.follow_up(workspace))}
    # In a process of its own, since it holds all the data, and may run a metric file that an agent wrote.
    env = {name: value for name, value in environment_without_secrets().items() if name != "AUTOKG_ROLE"}
    try:
        done = subprocess.run(
            [sys.executable, "-P", "-m", changes.__name__], cwd=workspace.root, env=env, check=True,
            stdin=subprocess.DEVNULL, stdout=subprocess.PIPE, timeout=_TIMEOUT_SECONDS,
        )  # fmt: skip
        reply = json.loads(done.stdout.splitlines()[-1])
    except (subprocess.SubprocessError, ValueError, IndexError):
        changes.request_path(workspace).unlink(missing_ok=True)
        raise UserError("the process that was to make it died, or took too long.") from None
    return {"headline": reply["headline"], "news": "\n".join(reply["lines"])}
