"""The HTTP side of the Kaggle stand-in: the API's calls, its storage, and the faults that a test has scripted."""

import base64
import hashlib
import json
from datetime import UTC, datetime
from http.server import BaseHTTPRequestHandler
from urllib.parse import urlsplit


def stamp(seconds):
    return f"{datetime.fromtimestamp(seconds, UTC):%Y-%m-%dT%H:%M:%S.%f}Z"


class Refusal(Exception):
    def __init__(self, code, message, headers=None):
        self.code, self.message, self.headers = code, message, headers or {}


class Handler(BaseHTTPRequestHandler):
    def log_message(self, *arguments):
        pass

    def do_POST(self):
        method, body = urlsplit(self.path).path.rpartition("/")[2], json.loads(self._body())
        self.server.kaggle.logins.append(login := self.headers.get("Authorization"))
        self._serve(method, lambda kaggle: (200, kaggle.answer(method, body, login), {}))

    def do_PUT(self):
        content = self._body()

        def store(kaggle):
            if self.headers.get("Authorization"):
                raise Refusal(400, "A signed address takes no login")
            kaggle.blobs[urlsplit(self.path).path.rpartition("/")[2]] = content
            return 200, {}, {}

        self._serve("upload", store)

    def do_GET(self):
        def send(kaggle):
            if (token := urlsplit(self.path).path.rpartition("/")[2]) in kaggle.blobs:
                return 200, kaggle.blobs[token], {}
            md5 = hashlib.md5(kaggle.archive)
            headers = {"ETag": f'"{md5.hexdigest()}"', "Accept-Ranges": "bytes"}
            if kaggle.gives_md5:
                headers["x-goog-hash"] = f"crc32c=AAAAAA==, md5={base64.b64encode(md5.digest()).decode()}"
            if self.headers.get("Range") and self.headers.get("If-Range") == headers["ETag"]:
                kaggle.ranges.append(start := int(self.headers["Range"].removeprefix("bytes=").rstrip("-")))
                return 206, kaggle.archive[start:], headers
            return 200, kaggle.archive, headers

        self._serve("download", send)

    def _body(self):
        return self.rfile.read(int(self.headers.get("Content-Length", 0)))

    def _serve(self, method, act):
        kaggle = self.server.kaggle
        with kaggle.lock:
            kaggle.calls.append(method)
            fault, after = kaggle.faults[method].popleft() if kaggle.faults[method] else (None, False)
            fault = Refusal(503, "Service unavailable") if kaggle.is_down else fault
            try:
                reply = act(kaggle) if fault is None or after or isinstance(fault, int) or fault == "garble" else None
            except Refusal as refusal:
                fault = refusal
        if isinstance(fault, Refusal):
            error = {"error": {"code": fault.code, "message": fault.message, "status": "FAILED_PRECONDITION"}}
            self._reply(fault.code, error, fault.headers)
        elif fault is None or isinstance(fault, int):
            self._reply(*reply, cut=fault)
        elif fault == "garble":
            self._reply(reply[0], reply[1][:200] + b"?" + reply[1][201:], reply[2])
        elif fault == "html":
            self._reply(200, b"<html>Checking your browser</html>", {"Content-Type": "text/html"})
        elif isinstance(fault, dict):
            self._reply(200, fault, {})
        elif fault == "hang":
            kaggle.closing.wait(60)
        elif callable(fault):
            fault()

    def _reply(self, code, body, headers, cut=None):
        kind = "application/zip" if isinstance(body, bytes) else "application/json"
        content = body if isinstance(body, bytes) else json.dumps(body).encode()
        try:
            self.send_response(code)
            for name, value in {"Content-Type": kind, "Content-Length": str(len(content)), **headers}.items():
                self.send_header(name, value)
            self.end_headers()
            self.wfile.write(content[:cut])
        except OSError:
            pass
