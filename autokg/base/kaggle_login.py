"""Finds the Kaggle logins on this machine, in the order in which Kaggle's own client prefers them."""

import json
import os
import sys
from contextlib import suppress
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, Literal

from autokg.base.text import decode

HOW_TO_LOG_IN = "Make a token at https://www.kaggle.com/settings/api, and export it as KAGGLE_API_TOKEN."


@dataclass
class Login:
    kind: Literal["token", "key", "oauth"]
    # Where it is, in words that give nothing away.
    source: str
    # The first is the one that is sent.
    secrets: list[str] = field(repr=False)
    username: str = ""


def logins() -> list[Login]:
    return [login for login in (_token(), _key(), _oauth()) if login]


def places() -> list[Path]:
    """The files and folders that may hold one."""
    named = os.environ.get("KAGGLE_API_TOKEN", "").strip()
    return [Path.home() / ".kaggle", _key_file(), *([Path(named)] if os.path.isfile(named) else [])]


def lack() -> str:
    """Why there is none."""
    if any(os.environ.get(name) for name in ("KAGGLE_USERNAME", "KAGGLE_KEY")):
        return "KAGGLE_USERNAME and KAGGLE_KEY work only together"
    if os.path.exists(_key_file()):
        return f"{_key_file()} does not hold a username and a key"
    return "none found"


def _token() -> Login | None:
    if given := os.environ.get("KAGGLE_API_TOKEN", "").strip():
        token = _text(Path(given)) if os.path.isfile(given) else given
        return Login("token", "the token in KAGGLE_API_TOKEN", [token]) if token else None
    for path in (Path.home() / ".kaggle" / name for name in ("access_token", "access_token.txt")):
        if token := _text(path):
            return Login("token", f"the token in {path}", [token])
    return None


def _key() -> Login | None:
    stored = _fields(_key_file())
    username = os.environ.get("KAGGLE_USERNAME", "").strip() or stored.get("username")
    key = os.environ.get("KAGGLE_KEY", "").strip() or stored.get("key")
    if not username or not key:
        return None
    return Login("key", f"the key in {'KAGGLE_KEY' if os.environ.get('KAGGLE_KEY') else _key_file()}", [key], username)


def _oauth() -> Login | None:
    path = Path.home() / ".kaggle" / "credentials.json"
    if not _text(path):
        return None
    stored = _fields(path)
    tokens = [stored.get(name, "") for name in ("access_token", "refresh_token")]
    return Login("oauth", f"the OAuth login in {path}", tokens, stored.get("username", ""))


def _key_file() -> Path:
    folder = Path.home() / ".kaggle"
    if sys.platform == "linux" and not os.path.exists(folder):
        folder = Path(os.environ.get("XDG_CONFIG_HOME") or Path.home() / ".config") / "kaggle"
    return Path(os.environ.get("KAGGLE_CONFIG_DIR") or folder) / "kaggle.json"


def _fields(path: Path) -> dict[str, str]:
    content: Any = None
    with suppress(ValueError):
        content = json.loads(_text(path))
    items = content.items() if isinstance(content, dict) else ()
    return {name: value for name, value in items if isinstance(value, str)}


def _text(path: Path) -> str:
    with suppress(OSError):
        return decode(path.read_bytes()).strip()
    return ""
