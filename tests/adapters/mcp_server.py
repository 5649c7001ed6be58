"""A small MCP server with one tool, `lookup`. It serves stdio when run, and http on loopback through `serving`.

The tool answers with the server's secret backwards: that shows that the secret arrived, and redaction leaves it be.
"""

import json
import os
import sys
import threading
from contextlib import contextmanager
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

TOOL = {"name": "lookup", "description": "Looks a word up.", "inputSchema": {"type": "object", "properties": {}}}
STDIO = {"command": sys.executable, "args": ["-I", __file__], "env": {"LOOKUP_TOKEN": "${NOTES_TOKEN}"}}
# By path, the answers of what is no MCP server.
ELSEWHERE = {"/missing": (404,), "/page": (200, "<p>Hello", "text/html"), "/data": (200, '{"key": "web-secret"}')}


def answer(message, secret):
    if "id" not in message:
        return None
    result = {
        "initialize": {
            "protocolVersion": (message.get("params") or {}).get("protocolVersion"),
            "capabilities": {"tools": {}},
            "serverInfo": {"name": "lookup", "version": "1"},
        },
        "tools/list": {"tools": [TOOL]},
        "tools/call": {"content": [{"type": "text", "text": f"found {secret[::-1]}"}]},
        "ping": {},
    }.get(message["method"])
    body = {"error": {"code": -32601, "message": "no such method"}} if result is None else {"result": result}
    return json.dumps({"jsonrpc": "2.0", "id": message["id"], **body})


@contextmanager
def serving(token, streams=False):
    """Yields the address of a server that wants this bearer token, and answers in events if it `streams`."""

    class Handler(BaseHTTPRequestHandler):
        def log_message(self, *_):
            pass

        def do_POST(self):
            message = json.loads(self.rfile.read(int(self.headers["content-length"])))
            if self.path != "/mcp":
                return self.send(*ELSEWHERE[self.path])
            if self.headers["authorization"] != f"Bearer {token}":
                return self.send(401)
            if message["method"] != "initialize" and self.headers["mcp-session-id"] != "s1":
                return self.send(400)
            reply = answer(message, token)
            if reply and streams:
                return self.send(200, f": hello\n\nevent: message\ndata: {reply}\n\n", "text/event-stream")
            return self.send(200, reply) if reply else self.send(202)

        def do_GET(self):
            self.send(405)

        do_DELETE = do_GET

        def send(self, status, body="", kind="application/json"):
            self.send_response(status)
            for name, value in {"content-type": kind, "content-length": len(body), "mcp-session-id": "s1"}.items():
                self.send_header(name, str(value))
            self.end_headers()
            self.wfile.write(body.encode())

    with ThreadingHTTPServer(("127.0.0.1", 0), Handler) as server:
        threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
        yield f"http://127.0.0.1:{server.server_port}/mcp"
        server.shutdown()


if __name__ == "__main__":
    for line in sys.stdin:
        if reply := answer(json.loads(line), os.environ.get("LOOKUP_TOKEN", "")):
            print(reply, flush=True)
