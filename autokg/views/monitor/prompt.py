"""The dashboard's input line. Its text is a comment, unless it names a /command."""

import os
import re
import subprocess
import sys
import time

from prompt_toolkit.buffer import Buffer
from rich.text import Text

from autokg.base.text import one_line
from autokg.base.workspace import Workspace, shipped
from autokg.views.monitor.lines import line, wrap

# Stands for a pasted line break, so that the input stays on one row.
_NEWLINE = "␤"
_REPLY_SECONDS = 15
_COMMAND_SECONDS = 60
_COMMAND = re.compile(r"/([a-z]*|\?)(?:\s+(.*))?", re.DOTALL)
_HELP = (
    "/approve · /reject REASON · /withdraw ID · /stop after this agent call · /stop now · /quit or Ctrl-D to leave "
    "the run going · PgUp and PgDn to scroll. Anything else is a comment."
)


class Prompt:
    def __init__(self, workspace: Workspace) -> None:
        self._workspace = workspace
        self.buffer = Buffer(multiline=False, accept_handler=self._submit)
        self.wants_to_leave = False
        self._reply, self._replied_at = line(), 0.0

    def clear(self) -> None:
        self.buffer.reset()
        self._reply = line()

    def paste(self, text: str) -> None:
        self.buffer.insert_text(re.sub(r"\r\n?|\n", _NEWLINE, text))

    def reply(self, width: int) -> list[Text]:
        is_fresh = time.monotonic() - self._replied_at < _REPLY_SECONDS
        return wrap(self._reply, width, 3) if self._reply.plain and is_fresh else []

    def autokg(self, *arguments: str) -> bool:
        """Run an autokg command and show its output. Returns whether it succeeded."""
        command = [os.environ.get("AUTOKG_BASH", "bash"), str(shipped("autokg.sh")), *arguments]
        try:
            done = subprocess.run(
                command, cwd=self._workspace.root, env={**os.environ, "AUTOKG_PYTHON": sys.executable},
                stdin=subprocess.DEVNULL, stdout=subprocess.PIPE, stderr=subprocess.STDOUT, timeout=_COMMAND_SECONDS,
            )  # fmt: skip
        except subprocess.TimeoutExpired:
            return self._show(f"autokg {arguments[0]} did not answer in {_COMMAND_SECONDS} seconds.", False)
        except OSError as error:
            return self._show(f"autokg {arguments[0]} could not be started: {error.strerror}.", False)
        return self._show(done.stdout.decode(errors="replace"), done.returncode == 0)

    def _submit(self, buffer: Buffer) -> bool:
        """Returns whether to keep the text: a failed command stays on the line, to be corrected."""
        # A paste may hold NULs and invalid bytes, which no argument can carry.
        text = buffer.text.replace(_NEWLINE, "\n").replace("\0", "").encode(errors="replace").decode().strip()
        return bool(text) and not self._execute(text)

    def _execute(self, text: str) -> bool:
        found = _COMMAND.fullmatch(text)
        if not found:
            return self.autokg("comment", "--", text)
        match found[1], found[2] or "":
            case "approve", "":
                return self.autokg("approve")
            case "reject", reason:
                return self.autokg("reject", *(("--", reason) if reason else ()))
            case "withdraw", identity if identity:
                return self.autokg("comments", "withdraw", identity)
            case "stop", "":
                return self.autokg("--kill")
            case "stop", "now":
                return self.autokg("--kill", "--now")
            case "quit", "":
                self.wants_to_leave = True
                return True
            case "help" | "?" | "", _:
                return self._show(_HELP, True)
        return self._show(f"{one_line(text, 30)} is no command. Try: {_HELP}", False)

    def _show(self, text: str, succeeded: bool) -> bool:
        self._reply, self._replied_at = line((one_line(text, 600), "green" if succeeded else "red")), time.monotonic()
        return succeeded
