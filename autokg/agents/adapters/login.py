"""Who pays for an agent program's calls, and which secrets it needs for that."""

import os
import subprocess
import tempfile
from collections.abc import Callable, Collection
from dataclasses import dataclass

from autokg.agents.contract import Request
from autokg.base import processes
from autokg.base.secrets import environment_without_secrets
from autokg.base.text import decode

_PATIENCE_SECONDS = 20


@dataclass
class Answer:
    code: int
    out: str
    err: str


@dataclass
class Login:
    # Who is billed. None where the program has no login, and empty where that could not be found out.
    payer: str | None


def ask(argv: list[str], secrets: Collection[str] = (), seconds: float = _PATIENCE_SECONDS) -> Answer | None:
    """Run a program's own status command. None if it cannot start or does not end."""
    # Files and not pipes, which a child that the program leaves behind would hold open.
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
        return Answer(process.returncode, decode(out.read(1 << 20)), decode(err.read(1 << 20)))


def key_to_bill(request: Request, program: str, keys: Collection[str], own: Callable[[], Login]) -> str | None:
    """The API key in the environment that calls are to use, if any. `own` finds the login that holds without it.

    The programs prefer such a key to a subscription, which turns a forgotten `export` into a bill. So a key is used
    only if agent.pass_env names it, or if the program has had no other login in this workspace: a subscription
    that lapses in mid-run must bring a wait, and no bill.
    """
    present = [key for key in keys if os.environ.get(key)]
    named = [key for key in present if key in request.config.agent.pass_env]
    if named or not present:
        return next(iter(named), None)
    had_login = request.workspace.state / f".{program}-login"
    payer = own().payer
    if payer and had_login.parent.is_dir():
        had_login.touch()
    return present[0] if payer is None and not had_login.exists() else None
