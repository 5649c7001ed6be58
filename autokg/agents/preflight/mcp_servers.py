"""Starts each MCP server and shakes hands with it. The agent programs go on without a dead one, and say little."""

import json
import os
import selectors
import subprocess
import tempfile
import time
import urllib.error
import urllib.request
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager, suppress
from http.client import HTTPException
from pathlib import Path
from typing import IO

from autokg.agents import mcp
from autokg.agents.adapters.contract import Finding
from autokg.agents.adapters.events import Event
from autokg.agents.preflight.programs import search_path
from autokg.base.config import Config
from autokg.base.errors import UserError
from autokg.base.processes import Descendants
from autokg.base.secrets import environment_without_secrets
from autokg.base.statefile import Json
from autokg.base.text import counted, decode, duration, one_line
from autokg.base.workspace import Workspace, shipped

_PROTOCOL = "2025-06-18"
_LONGEST_MESSAGE = 8 << 20

# Sends one message, and gives what the server sends from then on.
Send = Callable[[Json], Iterator[Event]]


def findings(workspace: Workspace, config: Config, seconds: float) -> list[Finding]:
    """A run goes on without a server, so nothing here is worse than a warning. Ends all children of this process."""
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
    started = Descendants()
    with ThreadPoolExecutor(max(len(servers.usable), 1)) as pool:
        try:
            found = list(pool.map(lambda one: _finding(one, workspace.root, env, seconds), servers.usable))
        finally:
            started.end()
    found += [Finding(name, "warn", f"left out: {why.cause}", why.remedy) for name, why in servers.left_out.items()]
    return found or [Finding("file", "ok", f"{path} names no server")]


def _finding(server: mcp.Server, folder: Path, env: dict[str, str], seconds: float) -> Finding:
    deadline = time.monotonic() + seconds
    try:
        with _stdio(server, folder, env, deadline) if server.transport == "stdio" else _http(server, deadline) as send:
            return Finding(server.name, "ok", f"answered, with {counted(_count_tools(send), 'tool')}")
    except TimeoutError:
        remedy = "A first start may download the server: check again, with a longer --mcp-timeout."
        return Finding(server.name, "warn", f"no answer within {duration(seconds)}", remedy)
    except UserError as error:
        return Finding(server.name, "warn", one_line(_without(server, error.cause), 300), error.remedy)


def _without(server: mcp.Server, text: str) -> str:
    """A server may repeat a secret that was written into the file, which no variable's name gives away."""
    for name, value in server.values.items():
        if len(value) >= 8:
            text = text.replace(value, f"[{name}]")
    return text


def _count_tools(send: Send) -> int:
    client = {"name": "autokg", "version": shipped("VERSION").read_text().strip()}
    hello = _request(send, 1, "initialize", {"protocolVersion": _PROTOCOL, "capabilities": {}, "clientInfo": client})
    send({"jsonrpc": "2.0", "method": "notifications/initialized"})
    if "tools" not in hello.part("capabilities").fields:
        return 0
    return len(_request(send, 2, "tools/list", {}).parts("tools"))


def _request(send: Send, number: int, method: str, parameters: Json) -> Event:
    for message in send({"jsonrpc": "2.0", "id": number, "method": method, "params": parameters}):
        if message.number("id") == number and not message.text("method"):
            if "result" in message.fields:
                return message.part("result")
            raise UserError(f"it refused {method}: {message.part('error').text('message')}", "See the server's manual.")
    raise UserError(f"it gave no MCP answer to {method}", "Check its entry in the file.")


@contextmanager
def _stdio(server: mcp.Server, folder: Path, env: dict[str, str], deadline: float) -> Iterator[Send]:
    with tempfile.TemporaryFile() as errors:
        try:
            process = subprocess.Popen(
                server.argv, stdin=subprocess.PIPE, stdout=subprocess.PIPE, stderr=errors, bufsize=0,
                cwd=folder, env=env | server.values, start_new_session=True,
            )  # fmt: skip
        except OSError as error:
            remedy = "Install it, or correct the server's `command`."
            raise UserError(f"`{server.argv[0]}` cannot be started: {error.strerror}", remedy) from None
        assert process.stdin and process.stdout
        requests, messages = process.stdin, map(Event.parse, _lines(process.stdout, deadline))

        def send(message: Json) -> Iterator[Event]:
            with suppress(BrokenPipeError):
                requests.write(json.dumps(message).encode() + b"\n")
            return messages

        with requests, process.stdout:
            try:
                yield send
            except UserError as error:
                errors.seek(max(errors.seek(0, os.SEEK_END) - 2000, 0))
                last = decode(errors.read()).strip().rpartition("\n")[2]
                raise UserError(f"{error.cause}. It said: {last}" if last else error.cause, error.remedy) from None


def _lines(pipe: IO[bytes], deadline: float) -> Iterator[str]:
    rest = b""
    with selectors.DefaultSelector() as waiting:
        waiting.register(pipe, selectors.EVENT_READ)
        while waiting.select(_left(deadline)):
            chunk = os.read(pipe.fileno(), 1 << 16)
            if not chunk or len(rest) > _LONGEST_MESSAGE:
                return
            *lines, rest = (rest + chunk).split(b"\n")
            yield from (line.decode(errors="replace") for line in lines)
    raise TimeoutError


@contextmanager
def _http(server: mcp.Server, deadline: float) -> Iterator[Send]:
    headers = {"Content-Type": "application/json", "Accept": "application/json, text/event-stream"}
    headers |= {"User-Agent": "autokg", **server.values}

    def open_with(method: str, body: bytes | None) -> IO[bytes]:
        request = urllib.request.Request(server.url, body, method=method)
        for name, value in headers.items():
            # A redirect to another host must not take the secret along.
            request.add_unredirected_header(name, value)
        response = urllib.request.urlopen(request, timeout=_left(deadline))
        if session := response.headers.get("Mcp-Session-Id"):
            headers["Mcp-Session-Id"] = session
        return response

    def send(message: Json) -> Iterator[Event]:
        with open_with("POST", json.dumps(message).encode()) as response:
            answer = _answer(response, deadline) if "id" in message else Event(None)
        if version := answer.part("result").text("protocolVersion"):
            headers["MCP-Protocol-Version"] = version
        return iter([answer])

    try:
        yield send
    except urllib.error.HTTPError as error:
        remedy = "Check the token in its `headers`." if error.code in (401, 403) else "Check its `url`."
        raise UserError(f"it answered HTTP {error.code}", remedy) from None
    except ValueError:
        raise UserError("its `url` or one of its `headers` is malformed", "Correct it.") from None
    except (OSError, HTTPException) as error:
        cause = getattr(error, "reason", error)
        if isinstance(cause, TimeoutError):
            raise TimeoutError from None
        raise UserError(f"it cannot be reached: {cause}", "Check its `url` and the network.") from None
    finally:
        if "Mcp-Session-Id" in headers:
            with suppress(OSError, HTTPException, ValueError):
                open_with("DELETE", None).close()


def _answer(response: IO[bytes], deadline: float) -> Event:
    """The body is one JSON message, or a stream of events that may stay open after the answer."""
    body = ""
    while len(body) < _LONGEST_MESSAGE and (line := response.readline(_LONGEST_MESSAGE).decode(errors="replace")):
        _left(deadline)
        message = Event.parse(line.removeprefix("data:"))
        if line.startswith("data:") and "id" in message.fields and not message.text("method"):
            return message
        body += line
    return Event.parse(body)


def _left(deadline: float) -> float:
    if (seconds := deadline - time.monotonic()) <= 0:
        raise TimeoutError
    return seconds
