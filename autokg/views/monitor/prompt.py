"""The line at the foot of the dashboard. What is typed there is a comment, unless it names a /command."""

import os
import re
import subprocess
import sys
import time

from rich.cells import cell_len
from rich.text import Text

from autokg.base.text import one_line
from autokg.base.workspace import Workspace, shipped
from autokg.views.monitor.lines import fit, line, wrap

_MARK = "› "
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
        self.text = ""
        self.wants_to_leave = False
        self._cursor = 0
        self._reply, self._replied_at = line(), 0.0

    def press(self, key: str) -> None:
        before, after = self.text[: self._cursor], self.text[self._cursor :]
        match key:
            case "enter":
                # What could not be done stays on the line, to be mended and sent again.
                if not self.text.strip() or self._obey(self.text.strip()):
                    before = after = ""
            case "escape" | "interrupt":
                before = after = ""
                self._reply = line()
            case "backspace":
                before = before[:-1]
            case "delete":
                after = after[1:]
            case "erase line":
                before = ""
            case "erase word":
                before = before[: before.rstrip().rfind(" ") + 1]
            case "left":
                before, after = before[:-1], before[-1:] + after
            case "right":
                before, after = before + after[:1], after[1:]
            case "home":
                before, after = "", self.text
            case "end":
                before, after = self.text, ""
            case _ if len(key) == 1:
                before += key
        self.text, self._cursor = before + after, len(before)

    def reply(self, width: int) -> list[Text]:
        is_fresh = time.monotonic() - self._replied_at < _REPLY_SECONDS
        return wrap(self._reply, width, 3) if self._reply.plain and is_fresh else []

    def draw(self, width: int, hint: Text) -> tuple[Text, int]:
        """The line, moved sideways to keep the cursor in sight, and the cursor's column."""
        before = line(self.text[: self._cursor][-width:]).plain
        while before and cell_len(before) > width - len(_MARK) - 2:
            before = before[1:]
        typed = line(before, self.text[self._cursor :][:width]) if self.text else hint
        return fit(line((_MARK, "bold magenta"), typed), width), len(_MARK) + cell_len(before)

    def autokg(self, *arguments: str) -> bool:
        """Run a command as the person could have, and show what it answers."""
        command = [os.environ.get("AUTOKG_BASH", "bash"), str(shipped("autokg.sh")), *arguments]
        try:
            done = subprocess.run(
                command, cwd=self._workspace.root, env={**os.environ, "AUTOKG_PYTHON": sys.executable},
                stdin=subprocess.DEVNULL, stdout=subprocess.PIPE, stderr=subprocess.STDOUT, timeout=_COMMAND_SECONDS,
            )  # fmt: skip
        except subprocess.TimeoutExpired:
            return self._answer(f"autokg {arguments[0]} did not answer in {_COMMAND_SECONDS} seconds.", False)
        except OSError as error:
            return self._answer(f"autokg {arguments[0]} could not be started: {error.strerror}.", False)
        return self._answer(done.stdout.decode(errors="replace"), done.returncode == 0)

    def _obey(self, text: str) -> bool:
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
                return self._answer(_HELP, True)
        return self._answer(f"{one_line(text, 30)} is no command. Try: {_HELP}", False)

    def _answer(self, text: str, is_done: bool) -> bool:
        self._reply, self._replied_at = line((one_line(text, 600), "green" if is_done else "red")), time.monotonic()
        return is_done
