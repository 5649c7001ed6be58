"""The model's three tools. An error in a call is returned as its result, for the model to correct."""

import json
from collections.abc import Collection
from contextlib import suppress
from pathlib import Path
from typing import Any

from autokg.agents.api.contract import Call, Tool
from autokg.agents.api.events import Events
from autokg.agents.api.shell import Shell
from autokg.agents.api.templates import Templates
from autokg.base.config import Agent
from autokg.base.secrets import environment_without_secrets
from autokg.base.statefile import Json
from autokg.base.text import counted
from autokg.base.workspace import Workspace

# Each tool's arguments. Text is required, and numbers are optional.
ARGUMENTS = {
    "shell": {"command": "string", "minutes": "number"},
    "read": {"path": "string", "line": "integer"},
    "write": {"path": "string", "content": "string"},
}


class Tools:
    def __init__(
        self, workspace: Workspace, settings: Agent, keys: Collection[str], events: Events, templates: Templates
    ) -> None:
        """`keys` are the variables that hold the models' keys."""
        self._root = workspace.root
        self._minutes = settings.inactivity_minutes
        self._templates = templates
        env = environment_without_secrets(keep=settings.pass_env)
        env = {name: value for name, value in env.items() if name not in keys or name in settings.pass_env}
        self._shell = Shell(workspace, env, events.alive, patience=self._minutes * 60)
        self.offered = [
            Tool(name, templates(f"tools/{name}", minutes=f"{self._minutes:g}"), _schema(kinds))
            for name, kinds in ARGUMENTS.items()
        ]

    def run(self, call: Call, limit: int) -> str:
        """The call's result, in about `limit` characters at most."""
        if call.arguments is None:
            return self._templates("remarks/malformed")
        try:
            given = _checked(call.name, call.arguments)
            if call.name == "shell":
                return self._shell.run(given["command"], given.get("minutes", self._minutes) * 60, limit)
            path = self._root / Path(given["path"]).expanduser()
            # Opening a pipe or a device could block for ever.
            if path.exists() and not path.is_file():
                raise ValueError(f"{given['path']} is not a regular file")
            if call.name == "read":
                return _read(path, int(given.get("line", 1)), limit)
            return _write(path, given["content"])
        except OSError as error:
            return f"[error: {error.strerror}]"
        except (ValueError, RuntimeError) as error:
            return f"[error: {error}]"


def summary(call: Call) -> str:
    """A call in one line, for the transcript."""
    given = call.arguments or {}
    if call.name == "shell" and "command" in given:
        return str(given["command"])
    return f"{call.name} {given.get('path') or json.dumps(given, ensure_ascii=False)}"


def _schema(kinds: dict[str, str]) -> Json:
    required = [name for name, kind in kinds.items() if kind == "string"]
    return {"type": "object", "properties": {name: {"type": kinds[name]} for name in kinds}, "required": required}


def _checked(tool: str, given: Json) -> Json:
    if tool not in ARGUMENTS:
        raise ValueError(f"there is no tool `{tool}`, only {', '.join(ARGUMENTS)}")
    kinds = ARGUMENTS[tool]
    # A stray argument is often the rest of a string whose quotes were not escaped.
    if unknown := given.keys() - kinds.keys():
        raise ValueError(f"{tool} takes {' and '.join(kinds)}, not `{min(unknown)[:40]}`")
    checked: Json = {}
    for name, kind in kinds.items():
        value = given.get(name)
        if kind != "string":
            checked |= {name: _number(name, value)} if value else {}
        elif isinstance(value, str):
            checked[name] = value
        elif name == "content" and isinstance(value, dict | list) and checked["path"].endswith(".json"):
            checked[name] = json.dumps(value, ensure_ascii=False)
        else:
            raise ValueError(f"{tool} needs `{name}`, as a string")
    return checked


def _number(name: str, value: Any) -> float:
    with suppress(TypeError, ValueError, OverflowError):
        if 0 < float(value) < 1e12:
            return float(value)
    raise ValueError(f"`{name}` should be a number above 0")


def _read(path: Path, first: int, limit: int) -> str:
    """Read from line `first`, holding at most `limit` characters, since the file may be many gigabytes."""
    shown, number = "", 1
    with path.open(encoding="utf-8-sig", errors="replace") as file:
        while line := file.readline(limit):
            if "\0" in line:
                raise ValueError("it is not a text file")
            if number >= first:
                if len(shown) + len(line) > limit:
                    rest = f"more from line {number}" if shown.endswith("\n") else f"line {number} is cut here"
                    return f"{shown.rstrip()}\n[{rest}]"
                shown += line
            number += line.endswith("\n")
    return shown or ("[the file is empty]" if first <= 1 else f"[the file ends before line {first}]")


def _write(path: Path, content: str) -> str:
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text(content, encoding="utf-8", errors="replace")
    return f"[wrote {counted(len(content.splitlines()), 'line')}]"
