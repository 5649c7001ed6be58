"""One agent call, from a written prompt to an outcome."""

import os
import shlex
import shutil
import sys
from contextlib import ExitStack
from pathlib import Path
from typing import Any

from autokg.agents import confinement
from autokg.agents.contract import Adapter, Launch, Outcome, search_path
from autokg.agents.supervisor import CallLimits, Supervisor
from autokg.agents.transcript import Transcript
from autokg.base.errors import UserError
from autokg.base.secrets import environment_without_secrets, redactor
from autokg.base.text import one_line, printable
from autokg.base.workspace import shipped
from autokg.referee import queue


def prepare(adapter: Adapter) -> Launch:
    """The adapter's command. Raises UserError if it could not start."""
    launch = adapter.launch()
    program = launch.argv[0]
    if not shutil.which(adapter.request.workspace.root / program if os.sep in program else program, path=search_path()):
        raise UserError(
            f"the agent program `{program}` was not found, or is not executable.",
            "Install it, or go on without it: autokg run --agent autopilot",
        )
    return launch


def call(
    adapter: Adapter, prompt: Path, transcript_path: Path, deadline: float | None = None, folder: Path | None = None,
    **more: Any,
) -> Outcome:  # fmt: skip
    """Run the agent on a prompt, and write its transcript.

    `folder` is the round's, in which a sandbox lets it write. `more` holds further fields of CallLimits.
    """
    workspace, settings = adapter.request.workspace, adapter.request.config.agent
    limits = CallLimits(
        settings.timeout_minutes * 60, settings.inactivity_minutes * 60, deadline, workspace.heartbeat, **more
    )
    transcript = Transcript(transcript_path, sys.stdout)
    try:
        launch = prepare(adapter)
        argv, env = launch.argv, environment(adapter, launch)
        with ExitStack() as stack:
            if sandbox := adapter.sandbox:
                confined = stack.enter_context(confinement.Confinement(sandbox, adapter.request, launch, folder))
                argv, limits.on_tick = confined.argv, [*limits.on_tick, confined.exchange_files]
            supervisor = Supervisor(adapter, limits, transcript.add, spared=lambda: queue.worker_pids(workspace))
            outcome = supervisor.run(argv, env, prompt)
    except (UserError, OSError) as error:
        outcome = Outcome("misconfigured" if isinstance(error, UserError) else "crashed", str(error))
    outcome.reason = printable(one_line(redactor()(outcome.reason), 400))
    transcript.close("" if outcome.kind == "ok" else f"{outcome.kind.replace('_', ' ')}: {outcome.reason}")
    return outcome


def environment(adapter: Adapter, launch: Launch) -> dict[str, str]:
    """The agent's environment: no secrets but its own, and this installation's `autokg` on the PATH."""
    request = adapter.request
    shim = request.scratch / "bin" / "autokg"
    shim.parent.mkdir(exist_ok=True)
    command = shlex.join([os.environ.get("AUTOKG_BASH", "bash"), str(shipped("autokg.sh"))])
    direct = f'#!/bin/sh\nAUTOKG_PYTHON={shlex.quote(sys.executable)} exec {command} "$@"\n'
    shim.write_text(confinement.SHIM if adapter.sandbox else direct)
    shim.chmod(0o755)
    env = environment_without_secrets(keep=(*launch.secrets, *request.config.agent.pass_env))
    env["PATH"] = os.pathsep.join([str(shim.parent), search_path()])
    return {**env, "AUTOKG_WORKSPACE": str(request.workspace.root), **launch.env}
