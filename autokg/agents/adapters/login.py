"""Decides whether an agent program's calls are billed to its own login or to an API key."""

import os
import subprocess
import tempfile
from collections.abc import Callable, Collection

from autokg.agents.contract import Request
from autokg.base import processes
from autokg.base.secrets import environment_without_secrets
from autokg.base.text import decode

# The account that a program's login bills. None if it is logged out, and empty if that could not be determined.
Payer = str | None


def ask(argv: list[str], secrets: Collection[str] = (), seconds: float = 20) -> subprocess.CompletedProcess[str] | None:
    """Run a program's status command. Returns None if it cannot start or times out."""
    # Files rather than pipes, which an orphaned child would hold open.
    with tempfile.TemporaryFile() as out, tempfile.TemporaryFile() as err:
        try:
            process = subprocess.Popen(
                argv, stdin=subprocess.DEVNULL, stdout=out, stderr=err,
                env=environment_without_secrets(keep=secrets), start_new_session=True,
            )  # fmt: skip
        except OSError:
            return None
        try:
            process.wait(seconds)
        except subprocess.TimeoutExpired:
            return None
        finally:
            processes.kill(process)
        out.seek(0)
        err.seek(0)
        stdout, stderr = decode(out.read(1 << 20)), decode(err.read(1 << 20))
        return subprocess.CompletedProcess(argv, process.returncode, stdout, stderr)


def key_to_bill(request: Request, program: str, keys: Collection[str], own: Callable[[], Payer]) -> str | None:
    """The variable of the API key that calls should use, if any. `own` finds the payer without that key.

    The programs prefer a key to a subscription, which turns a forgotten `export` into a bill. So a key is used only
    if agent.pass_env names it, or if the program has never had another login in this workspace: a subscription that
    lapses in mid-run must cause a wait, not a bill.
    """
    present = [key for key in keys if os.environ.get(key)]
    named = [key for key in present if key in request.config.agent.pass_env]
    if named or not present:
        return next(iter(named), None)
    had_login = request.workspace.state / f".{program}-login"
    payer = own()
    if payer and had_login.parent.is_dir():
        had_login.touch()
    return present[0] if payer is None and not had_login.exists() else None
