"""Reads the workspace's MCP servers into a form that any agent program can be given.

The values of `env` and `headers` may be secrets, so they are passed in environment variables of their own, and never
in a file or on a command line.
"""

import os
import re
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, Literal

from autokg.base import schema
from autokg.base.errors import UserError
from autokg.base.secrets import environment_without_secrets
from autokg.base.statefile import Json

_REFERENCE = re.compile(r"\$\{(?:env:)?([A-Za-z_]\w*)(?::-([^}]*))?\}")
_SERVER_NAME = re.compile(r"[A-Za-z0-9_-]+")
_VARIABLE_NAME = re.compile(r"[A-Za-z_][A-Za-z0-9_]*")
_HEADER_NAME = re.compile(r"[A-Za-z0-9_-]+")
_TRANSPORTS = {"stdio": "stdio", "http": "http", "streamable-http": "http"}


@dataclass
class Server:
    name: str
    transport: Literal["stdio", "http"]
    argv: list[str] = field(default_factory=list)
    url: str = ""
    # A stdio server's environment or an http server's headers, with references filled in.
    values: dict[str, str] = field(default_factory=dict)
    # For each of `values`, the variable that carries it into the agent program.
    carriers: dict[str, str] = field(default_factory=dict)

    def entry(self, form: str) -> Json:
        """The server's entry in most programs' config files. `form` is their syntax for a variable, such as "${%s}"."""
        references = {key: form % carrier for key, carrier in self.carriers.items()}
        if self.transport == "http":
            return {"type": "http", "url": self.url, "headers": references}
        return {"command": self.argv[0], "args": self.argv[1:], "env": references}


@dataclass
class Servers:
    usable: list[Server] = field(default_factory=list)
    # Why each unusable server was left out. One bad server does not stop a run.
    left_out: dict[str, UserError] = field(default_factory=dict)

    def environment(self) -> dict[str, str]:
        return {carrier: server.values[key] for server in self.usable for key, carrier in server.carriers.items()}


def load(path: Path) -> Servers:
    """Raises UserError if the file as a whole is unreadable. A missing file has no servers."""
    servers = Servers()
    if not path.is_file():
        return servers
    entries = schema.read_edited(path).get("mcpServers")
    if not isinstance(entries, dict):
        raise UserError(f"{path} has no `mcpServers` object.", 'Write it as {"mcpServers": {"NAME": {...}}}.')
    for position, (name, entry) in enumerate(entries.items()):
        if isinstance(entry, dict) and entry.get("disabled") is True:
            continue
        try:
            server = _server(name, entry)
        except UserError as error:
            servers.left_out[name] = error
        else:
            server.carriers = {key: f"AUTOKG_MCP_SECRET_{position}_{at}" for at, key in enumerate(server.values)}
            servers.usable.append(server)
    return servers


def _server(name: str, entry: Any) -> Server:
    if not _SERVER_NAME.fullmatch(name):
        raise UserError("its name may hold only letters, digits, - and _.", "Rename it.")
    if not isinstance(entry, dict) or not (entry.get("command") or entry.get("url")):
        raise UserError("it has neither a `command` nor a `url`.", "Give it one of them.")
    kind = schema.convert(str, entry.get("type", "stdio" if "command" in entry else "http"), "type")
    if kind not in _TRANSPORTS:
        raise UserError(f"its type is {kind}, and autokg passes on stdio and http.", "Use the server's http address.")
    if _TRANSPORTS[kind] == "stdio":
        program = schema.convert(str, entry.get("command"), "command")
        words = [_expand_public(word) for word in (program, *schema.convert(list[str], entry.get("args", []), "args"))]
        return Server(name, "stdio", argv=words, values=_values(entry, "env", _VARIABLE_NAME))
    url = _expand_public(schema.convert(str, entry.get("url"), "url"))
    if not url.startswith(("http://", "https://")):
        raise UserError("its `url` starts with neither http:// nor https://.", "Correct it.")
    return Server(name, "http", url=url, values=_values(entry, "headers", _HEADER_NAME))


def _values(entry: Json, key: str, names: re.Pattern[str]) -> dict[str, str]:
    given = entry.get(key, {})
    # The message repeats no value, since one may be a secret.
    if not isinstance(given, dict) or not all(names.fullmatch(n) and isinstance(v, str) for n, v in given.items()):
        raise UserError(f"its `{key}` should map plain names to text in quotes.", "Correct it.")
    return {name: _expand(value) for name, value in given.items()}


def _expand_public(text: str) -> str:
    """Expand variables in text for a command line, which other users can read. Secrets are refused."""
    expanded, plain = _expand(text), environment_without_secrets()
    for name, _ in _REFERENCE.findall(text):
        if name in os.environ and name not in plain:
            raise UserError(f"the secret {name} would stand on a command line.", "Pass it in `env` or `headers`.")
    return expanded


def _expand(text: str) -> str:
    def value(found: re.Match[str]) -> str:
        name, default = found.groups()
        if name.startswith("KAGGLE_"):
            raise UserError(f"it asks for {name}, and agents get no Kaggle login.", "Remove that reference.")
        if not os.environ.get(name) and default is None:
            raise UserError(f"the variable {name} is not set.", f"Export {name}, or remove the server.")
        return os.environ.get(name) or default

    if not text.replace("\n", "").replace("\t", "").isprintable():
        raise UserError("it holds a control character.", "Remove it.")
    return _REFERENCE.sub(value, text)
