"""A scripted model API on loopback, for the real SDKs and the real agent programs to talk to.

    def script(request):
        return request.shell("echo hi") if request.turn == 0 else Reply("Done.")

    with ModelServer(script) as server:
        ...  # point a client at server.url (OpenAI's clients want server.url + "/v1"), then look at server.requests

It speaks the four wire formats of model_wires.py. Any GET is answered 426, which sends Codex from WebSockets to HTTP.
"""

import json
import threading
from contextlib import suppress
from dataclasses import dataclass, field
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

from standins.model_wires import Chat, wire_for

# The shell tool of each client, and the name of its argument.
SHELL_TOOLS = {"Bash": "command", "exec_command": "cmd", "run_shell_command": "command", "shell": "command"}


@dataclass
class Reply:
    text: str = ""
    # Tool calls, each a name and its arguments. OpenAI's formats send arguments that are a string as they are.
    calls: list[tuple[str, dict | str]] = field(default_factory=list)
    thinking: str = ""
    # "stop", "length" (out of output tokens) or "refusal".
    finish: str = "stop"
    # What happens in place of the stream's end: "cut" (it ends cleanly), "drop" (the connection breaks),
    # "stall" (silence until the server closes) or "error" (an overload is reported inside the stream).
    fault: str | None = None
    # `input_tokens` leaves out `cached_tokens`.
    input_tokens: int = 100
    output_tokens: int = 20
    cached_tokens: int = 0


@dataclass
class HttpError:
    status: int
    message: str = "scripted failure"
    # Merged into the wire format's error object: {"type": ...}, {"code": ...}, {"details": [...]} and so on.
    error: dict = field(default_factory=dict)
    headers: dict[str, str] = field(default_factory=dict)
    # In place of the whole body.
    body: dict | str | None = None


@dataclass
class Request:
    # "anthropic", "gemini", "chat" or "responses".
    wire: str
    path: str
    model: str
    # The text of the user's messages, without the system prompt and the tool results.
    prompt: str
    # The text of each tool result so far.
    results: list[str]
    # The names of the tools on offer.
    tools: list[str]
    body: dict
    # With names in lower case.
    headers: dict[str, str]

    @property
    def turn(self):
        return len(self.results)

    def shell(self, command, **more):
        """A reply that runs a command, through whichever shell tool this client has."""
        name = next(name for name in SHELL_TOOLS if name in self.tools)
        return Reply(calls=[(name, {SHELL_TOOLS[name]: command, **more})])


def in_order(*replies):
    """A script that gives these replies one after another, and then the last again. A callable is given the request."""
    left = list(replies)

    def script(request):
        reply = left.pop(0) if len(left) > 1 else left[0]
        return reply(request) if callable(reply) else reply

    return script


class ModelServer(ThreadingHTTPServer):
    def __init__(self, script):
        super().__init__(("127.0.0.1", 0), _Handler)
        self.script = script
        self.url = f"http://127.0.0.1:{self.server_port}"
        self.requests = []
        self.closing = threading.Event()
        self.script_error = None

    def __enter__(self):
        threading.Thread(target=self.serve_forever, args=(0.01,), daemon=True).start()
        return self

    def __exit__(self, *_):
        self.closing.set()
        self.shutdown()
        self.server_close()
        if self.script_error:
            raise self.script_error


class _Handler(BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"
    disable_nagle_algorithm = True

    def log_message(self, *_):
        pass

    def handle(self):
        # A client may hang up at any point.
        with suppress(ConnectionError):
            super().handle()

    def do_GET(self):
        self._send(426, "only POST is served")

    def do_POST(self):
        raw = self.rfile.read(int(self.headers.get("content-length", 0)))
        wire = wire_for(self.path)
        if wire is None:
            return self._send(404, {"error": {"message": f"no route {self.path}"}})
        body, headers = json.loads(raw), {name.lower(): value for name, value in self.headers.items()}
        request = Request(wire.name, self.path, *wire.read(self.path, body), body, headers)
        self.server.requests.append(request)
        if wire is Chat and (objection := Chat.objection(body)):
            return self._send(400, wire.error(HttpError(400, objection, {"type": "invalid_request_error"})))
        try:
            reply = self.server.script(request)
        except Exception as error:
            self.server.script_error = error
            reply = HttpError(400, f"the script failed: {error!r}")
        if isinstance(reply, HttpError):
            return self._send(reply.status, wire.error(reply) if reply.body is None else reply.body, reply.headers)
        return self._stream(wire, request, reply)

    def _send(self, status, body, headers=None):
        data = (body if isinstance(body, str) else json.dumps(body)).encode()
        kind = "text/plain" if isinstance(body, str) else "application/json"
        self._head(status, {"content-type": kind, "content-length": len(data), **(headers or {})})
        self.wfile.write(data)

    def _head(self, status, headers):
        self.send_response(status)
        for name, value in {"connection": "close", **headers}.items():
            self.send_header(name, str(value))
        self.end_headers()

    def _stream(self, wire, request, reply):
        self._head(200, {"content-type": "text/event-stream", "transfer-encoding": "chunked"})
        content, ending = wire.events(request, reply, len(self.server.requests))
        if reply.fault:
            ending = [wire.stream_error] if reply.fault == "error" else []
        for event in (*content, *ending):
            name = f"event: {event['type']}\n" if "type" in event else ""
            self._chunk(f"{name}data: {event if isinstance(event, str) else json.dumps(event)}\n\n".encode())
        if reply.fault == "stall":
            self.server.closing.wait()
        elif reply.fault != "drop":
            self._chunk(b"")

    def _chunk(self, data):
        self.wfile.write(b"%x\r\n%s\r\n" % (len(data), data))
