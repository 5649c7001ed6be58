"""Checks that each MCP server answers. Agent programs carry on without a dead server, and report little."""

import shutil
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from pathlib import Path

from autokg.agents import confinement, mcp
from autokg.agents.contract import Finding, Launch, Request, search_path
from autokg.base.config import Config
from autokg.base.errors import UserError
from autokg.base.processes import Descendants
from autokg.base.secrets import environment_without_secrets
from autokg.base.text import counted, duration, one_line
from autokg.base.workspace import shipped


def findings(request: Request, seconds: float) -> list[Finding]:
    """A run goes on without a server, so nothing here is worse than a warning. Ends all children of this process."""
    workspace, config = request.workspace, request.config
    if config.agent.closed_book:
        return [Finding("file", "ok", "none, since agent.closed_book is set")]
    path = workspace.root / config.agent.mcp_config
    try:
        servers = mcp.load(path)
    except UserError as error:
        return [Finding("file", "warn", error.cause, error.remedy)]
    if not path.is_file():
        example = shipped("templates") / "mcp.example.json"
        if config.agent.mcp_config != Config().agent.mcp_config:
            return [Finding("file", "warn", f"{path} does not exist", "Correct agent.mcp_config.")]
        return [Finding("file", "ok", f"none. For some, copy {example} to .mcp.json in the workspace")]
    env = environment_without_secrets(keep=config.agent.pass_env) | {"PATH": search_path()}
    with suppress(UserError):
        _confine(servers.usable, request)
    started = Descendants()
    with ThreadPoolExecutor(max(len(servers.usable), 1)) as pool:
        try:
            found = list(pool.map(lambda one: _finding(one, workspace.root, env, seconds), servers.usable))
        finally:
            started.end()
    found += [Finding(name, "warn", f"left out: {why.cause}", why.remedy) for name, why in servers.left_out.items()]
    return found or [Finding("file", "ok", f"{path} names no server")]


def _confine(servers: list[mcp.Server], request: Request) -> None:
    """Each is tried in the sandbox, where an agent would start it. A missing program is left to fail as such."""
    for server in servers:
        if server.argv and (sandbox := request.sandbox) and shutil.which(server.argv[0], path=search_path()):
            server.argv = confinement.view_of(sandbox, request, Launch(server.argv), []).wrap(server.argv)


def _finding(server: mcp.Server, folder: Path, env: dict[str, str], seconds: float) -> Finding:
    from autokg.agents.preflight.mcp_client import count_tools

    try:
        tools = count_tools(server, folder, env, seconds)
        return Finding(server.name, "ok", f"answered, with {counted(tools, 'tool')}")
    except TimeoutError:
        remedy = "A first start may download the server: check again, with a longer --mcp-timeout."
        return Finding(server.name, "warn", f"no answer within {duration(seconds)}", remedy)
    except UserError as error:
        return Finding(server.name, "warn", one_line(_redact(server, error.cause), 300), error.remedy)


def _redact(server: mcp.Server, text: str) -> str:
    """A server may echo a secret that is written literally in the file, which redaction by variable name misses."""
    for name, value in server.values.items():
        if len(value) >= 8:
            text = text.replace(value, f"[{name}]")
    return text
