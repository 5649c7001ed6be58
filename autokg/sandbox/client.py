"""`autokg` inside an agent's sandbox. It hands its words and its output to `cli/serving.py`, and exits as that says.

It runs as a script, and imports nothing of autokg, so that it starts at once.
"""

import json
import os
import socket
import sys

SOCKET = "/run/autokg/requests"


def main() -> int:
    workspace = os.path.join(os.environ.get("AUTOKG_WORKSPACE", "/"), "")
    for word in sys.argv[1:]:
        if os.path.isfile(word) and not os.path.abspath(word).startswith(workspace):
            remedy = "Copy it into src/ or data/external/."
            print(f"autokg: {word} is outside the workspace, where commands cannot see it.\n{remedy}", file=sys.stderr)
            return 1
    with socket.socket(socket.AF_UNIX) as connection:
        try:
            connection.connect(SOCKET)
            socket.send_fds(connection, [b"."], [1, 2])
            connection.sendall(json.dumps({"words": sys.argv[1:], "folder": os.getcwd()}).encode() + b"\n")
            return connection.recv(1)[0]
        except KeyboardInterrupt:
            return 130
        except (OSError, IndexError):
            print("autokg: the run that serves this sandbox gave no answer.\nTry again.", file=sys.stderr)
            return 1


if __name__ == "__main__":
    sys.exit(main())
