"""Checks what a run needs of this machine: other programs, and a Kaggle login."""

import os
import re
import shutil
import sys
from contextlib import suppress
from pathlib import Path

from autokg.agents.adapters.contract import Finding
from autokg.agents.adapters.events import Event
from autokg.agents.adapters.login import ask
from autokg.base.text import decode, one_line

_VERSION = re.compile(r"(\d+)\.(\d+)[\w.]*")
_NEW_TOKEN = "Make a token at https://www.kaggle.com/settings, and export it as KAGGLE_API_TOKEN."


def search_path() -> str:
    """The PATH that agents get, which has the programs that were installed with autokg."""
    return os.pathsep.join([str(Path(sys.executable).parent), os.environ.get("PATH", os.defpath)])


def dependencies() -> list[Finding]:
    return [
        _needed("Bash", os.environ.get("AUTOKG_BASH", "bash"), (4, 0)),
        _needed("jq", "jq", (1, 6)),
        _lightgbm(),
        _optional("uv", "--version", "experiments cannot ask for extra packages", "Install it: pip install uv"),
        _optional("tmux", "-V", "you need another way to keep a run going after you log out", _install("tmux")),
    ]


def _version(program: str, flag: str) -> re.Match[str] | None:
    path = shutil.which(program, path=search_path())
    answer = ask([path, flag]) if path else None
    return _VERSION.search(answer.out) if answer else None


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
    # In a process of its own, since a broken native library can take its importer down.
    answer = ask([sys.executable, "-P", "-c", "import lightgbm; print(lightgbm.__version__)"], seconds=120)
    if answer and not answer.code:
        return Finding("LightGBM", "ok", f"{one_line(answer.out)}, with OpenMP")
    said = answer.err.strip() if answer else ""
    if re.search(r"libg?omp", said):
        package = "libomp" if sys.platform == "darwin" else "libgomp1"
        return Finding("LightGBM", "fail", "its OpenMP library is missing", _install(package))
    last = one_line(said.rpartition("\n")[2]) or "it gave no reason"
    return Finding("LightGBM", "fail", f"it cannot be imported: {last}", "Install autokg again.")


def _install(package: str) -> str:
    return f"Install it: {'brew install' if sys.platform == 'darwin' else 'sudo apt install'} {package}"


def kaggle() -> Finding:
    """Which login Kaggle's precedence picks. Nothing is sent, and no run needs one, so a lack is only a warning."""
    token, key = _token_source(), _key_source()
    if token and key:
        detail = f"{token}. It wins over {key}, even if it is stale"
        return Finding("login", "warn", detail, "If Kaggle refuses the login, remove one of the two.")
    oauth = Path.home() / ".kaggle" / "credentials.json"
    if found := token or key or (_has_text(oauth) and f"the OAuth login in {oauth}"):
        return Finding("login", "ok", f"{found} (not tried)")
    lack = "none found"
    if any(os.environ.get(name) for name in ("KAGGLE_USERNAME", "KAGGLE_KEY")):
        lack = "KAGGLE_USERNAME and KAGGLE_KEY work only together"
    elif _key_file().exists():
        lack = f"{_key_file()} does not hold a username and a key"
    return Finding("login", "warn", f"{lack}. A run from --data needs none", _NEW_TOKEN)


def _token_source() -> str | None:
    if os.environ.get("KAGGLE_API_TOKEN"):
        return "the token in KAGGLE_API_TOKEN"
    files = (Path.home() / ".kaggle" / name for name in ("access_token", "access_token.txt"))
    return next((f"the token in {path}" for path in files if _has_text(path)), None)


def _key_source() -> str | None:
    stored = Event.parse(_text(_key_file()))
    if not (os.environ.get("KAGGLE_USERNAME") or stored.text("username")):
        return None
    if os.environ.get("KAGGLE_KEY"):
        return "the key in KAGGLE_KEY"
    return f"the key in {_key_file()}" if stored.text("key") else None


def _key_file() -> Path:
    folder = Path.home() / ".kaggle"
    if sys.platform == "linux" and not folder.exists():
        folder = Path(os.environ.get("XDG_CONFIG_HOME") or Path.home() / ".config") / "kaggle"
    return Path(os.environ.get("KAGGLE_CONFIG_DIR") or folder) / "kaggle.json"


def _has_text(path: Path) -> bool:
    return bool(_text(path).strip())


def _text(path: Path) -> str:
    with suppress(OSError):
        return decode(path.read_bytes())
    return ""
