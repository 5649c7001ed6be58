"""The MCP handshake, through the official SDK. Import this module lazily: the SDK is slow to load."""

import logging
import os
import tempfile
from contextlib import AsyncExitStack
from pathlib import Path
from typing import TextIO

import anyio
import httpx2
from mcp import ClientSession, MCPError, StdioServerParameters, stdio_client, types
from mcp.client.streamable_http import streamable_http_client

from autokg.agents.mcp import Server
from autokg.base.errors import UserError
from autokg.base.workspace import shipped

# The SDK's own codes for a missing or unparsable response. Their messages may quote part of a secret.
_NO_ANSWER = (types.CONNECTION_CLOSED, types.PARSE_ERROR, types.INVALID_REQUEST)

# So may the tracebacks that it logs.
for _logger in ("mcp", "client"):
    logging.getLogger(_logger).setLevel(logging.CRITICAL)


def count_tools(server: Server, folder: Path, env: dict[str, str], seconds: float) -> int:
    """Connect, initialize and list the tools. Raises TimeoutError, or a UserError that may quote the server."""
    tools: int | None = None
    method = "initialize"

    async def handshake(stderr: TextIO) -> None:
        nonlocal tools, method
        with anyio.move_on_after(seconds):
            async with AsyncExitStack() as stack:
                if server.transport == "stdio":
                    program, *args = server.argv
                    launch = StdioServerParameters(command=program, args=args, env=env | server.values, cwd=folder)
                    transport = stdio_client(launch, stderr)
                else:
                    headers = {"User-Agent": "autokg"} | {key: text.strip(" ") for key, text in server.values.items()}
                    http = httpx2.AsyncClient(headers=headers, timeout=None, event_hooks={"response": [_check_status]})
                    transport = streamable_http_client(server.url, http_client=await stack.enter_async_context(http))
                streams = await stack.enter_async_context(transport)
                client = types.Implementation(name="autokg", version=shipped("VERSION").read_text().strip())
                session = await stack.enter_async_context(ClientSession(*streams, client_info=client))
                capabilities = (await session.initialize()).capabilities
                method = "tools/list"
                tools = len((await session.list_tools()).tools) if capabilities.tools else 0

    with tempfile.TemporaryFile("w+", encoding="utf-8", errors="replace") as stderr:
        try:
            anyio.run(handshake, stderr)
        except Exception as error:
            cause, remedy = _explain(error, server, method)
            stderr.seek(max(stderr.seek(0, os.SEEK_END) - 2000, 0))
            last = stderr.read().strip().rpartition("\n")[2]
            raise UserError(f"{cause}. It said: {last}" if last else cause, remedy) from None
    if tools is None:
        raise TimeoutError
    return tools


async def _check_status(response: httpx2.Response) -> None:
    """The SDK would hide the status. Only a POST must succeed: a server need not offer GET and DELETE."""
    if response.request.method == "POST" and response.is_error:
        response.raise_for_status()


def _explain(error: BaseException, server: Server, method: str) -> tuple[str, str]:
    """The cause and the remedy."""
    match error:
        case BaseExceptionGroup():
            return _explain(error.exceptions[0], server, method)
        case httpx2.HTTPStatusError():
            status = error.response.status_code
            remedy = "Check the token in its `headers`." if status in (401, 403) else "Check its `url`."
            return f"it answered HTTP {status}", remedy
        case httpx2.InvalidURL() | httpx2.LocalProtocolError() | httpx2.UnsupportedProtocol() | UnicodeError():
            return "its `url` or one of its `headers` is malformed", "Correct it."
        case httpx2.RequestError():
            return f"it cannot be reached: {str(error) or 'connection lost'}", "Check its `url` and the network."
        case OSError() if server.argv:
            remedy = "Install it, or correct the server's `command`."
            return f"`{server.argv[0]}` cannot be started: {error.strerror}", remedy
        case MCPError() if error.code not in _NO_ANSWER:
            return f"it refused {method}: {error.message}", "See the server's manual."
    return f"it gave no MCP answer to {method}", "Check its entry in the file."
