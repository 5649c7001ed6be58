"""Checks what a run needs of this machine: other programs, and a Kaggle login."""

import os
import re
import shutil
import sys

from autokg.agents.adapters.login import ask
from autokg.agents.contract import Finding, search_path
from autokg.base import kaggle_login
from autokg.base.config import Audit
from autokg.base.kaggle_login import HOW_TO_LOG_IN
from autokg.base.text import one_line
from autokg.referee.audit import sandbox

_VERSION = re.compile(r"(\d+)\.(\d+)[\w.]*")


def dependencies() -> list[Finding]:
    return [
        _needed("Bash", os.environ.get("AUTOKG_BASH", "bash"), (4, 0)),
        _needed("jq", "jq", (1, 6)),
        _lightgbm(),
        _optional("uv", "--version", "experiments cannot ask for extra packages", "Install it: pip install uv"),
        _optional("tmux", "-V", "the dashboard has no panes (autokg --monitor)", _install("tmux")),
    ]


def audits(settings: Audit, is_sandboxed: bool) -> Finding:
    if is_sandboxed or not (obstacle := sandbox.obstacle(settings)):
        return Finding("audits", "ok", "replays run in bubblewrap")
    detail = f"replays have only the weaker portable guard, since {obstacle}"
    if "not installed" in obstacle:
        return Finding("audits", "warn", detail, _install("bubblewrap"))
    return Finding("audits", "ok", detail)


def _version(program: str, flag: str) -> re.Match[str] | None:
    path = shutil.which(program, path=search_path())
    answer = ask([path, flag]) if path else None
    return _VERSION.search(answer.stdout) if answer else None


def _needed(name: str, program: str, oldest: tuple[int, int]) -> Finding:
    found = _version(program, "--version")
    if found and (int(found[1]), int(found[2])) >= oldest:
        return Finding(name, "ok", found[0])
    state = f"version {found[0]} is too old" if found else "not found"
    return Finding(name, "fail", f"{state}: autokg needs {oldest[0]}.{oldest[1]} or newer", _install(name.lower()))


def _optional(name: str, flag: str, loss: str, remedy: str) -> Finding:
    found = _version(name, flag)
    return Finding(name, "ok", found[0]) if found else Finding(name, "warn", f"not found, so {loss}", remedy)


def _lightgbm() -> Finding:
    # In a subprocess, since a broken native library can crash its importer.
    answer = ask([sys.executable, "-P", "-c", "import lightgbm; print(lightgbm.__version__)"], seconds=120)
    if answer and not answer.returncode:
        return Finding("LightGBM", "ok", f"{one_line(answer.stdout)}, with OpenMP")
    stderr = answer.stderr.strip() if answer else ""
    if re.search(r"libg?omp", stderr):
        package = "libomp" if sys.platform == "darwin" else "libgomp1"
        return Finding("LightGBM", "fail", "its OpenMP library is missing", _install(package))
    last = one_line(stderr.rpartition("\n")[2]) or "it gave no reason"
    return Finding("LightGBM", "fail", f"it cannot be imported: {last}", "Install autokg again.")


def _install(package: str) -> str:
    return f"Install it: {'brew install' if sys.platform == 'darwin' else 'sudo apt install'} {package}"


def kaggle() -> Finding:
    """Which Kaggle login would be used. Nothing is sent, and a missing login is only a warning."""
    found = kaggle_login.logins()
    if not found:
        return Finding("login", "warn", f"{kaggle_login.lack()}. A run from --data needs none", HOW_TO_LOG_IN)
    if [login.kind for login in found[:2]] == ["token", "key"]:
        detail = f"{found[0].source}. It wins over {found[1].source}, which is tried if Kaggle refuses it"
        return Finding("login", "warn", detail, "If they belong to different accounts, remove one.")
    return Finding("login", "ok", f"{found[0].source} (not tried)")
