"""A stand-in for MLE-bench's validation server, which answers 200 to a valid file and to an invalid one."""

import json
import threading
from contextlib import contextmanager
from email import message_from_bytes
from http.server import BaseHTTPRequestHandler, HTTPServer

_INVALID = "Submission invalid! The attempt to grade the submission has resulted in the following error message:\n"


@contextmanager
def serving(fault_of, port=0):
    """Yields its address. `fault_of` takes a file's bytes, and returns what is wrong with it, if anything."""

    class Handler(BaseHTTPRequestHandler):
        def do_POST(self):
            head = f"Content-Type: {self.headers['Content-Type']}\r\n\r\n".encode()
            (part,) = message_from_bytes(head + self.rfile.read(int(self.headers["Content-Length"]))).get_payload()
            assert self.path == "/validate" and part.get_param("name", header="Content-Disposition") == "file"
            try:
                fault = fault_of(part.get_payload(decode=True))
                status, answer = 200, {"result": _INVALID + fault if fault else "Submission is valid."}
            except LookupError as error:
                status, answer = 500, {"error": "An unexpected error occurred.", "details": str(error)}
            self.send_response(status)
            self.end_headers()
            self.wfile.write(json.dumps(answer).encode())

        def log_message(self, *_):
            pass

    with HTTPServer(("127.0.0.1", port), Handler) as server:
        threading.Thread(target=server.serve_forever, args=(0.02,), daemon=True).start()
        try:
            yield f"http://127.0.0.1:{server.server_port}/validate"
        finally:
            server.shutdown()
