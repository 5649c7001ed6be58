"""Puts one pane, or all three, on a screen with the prompt, and keeps it current. It only looks: the run is
another process, which goes on whatever becomes of this one.
"""

import errno
import os
import time
from contextlib import suppress
from typing import Protocol

from rich.text import Text

from autokg.base.errors import UserError, describe
from autokg.base.workspace import Workspace
from autokg.views.monitor.lines import beside, block, line, wrap
from autokg.views.monitor.prompt import Prompt
from autokg.views.monitor.runner_pane import RunnerPane, detached
from autokg.views.monitor.scores_pane import ScoresPane
from autokg.views.monitor.status_pane import StatusPane, asks_approval
from autokg.views.monitor.terminal import Terminal
from autokg.views.monitor.watched import Watched, stamp
from autokg.views.monitor.window import Window, status_size

# How often files are looked at. The screen is drawn when the log has grown or a key is pressed, else once a second.
_TICK_SECONDS = 0.25
_NARROWEST_FOR_TWO = 70
_SCROLLING = {"up": (1, 0), "down": (-1, 0), "page up": (0, 1), "page down": (0, -1)}


class Pane(Protocol):
    def draw(self, width: int, height: int) -> list[Text]: ...


class Dashboard:
    def __init__(self, workspace: Workspace, part: str, window: Window | None = None) -> None:
        """`part` is runner, status, scores or all."""
        self._workspace = workspace
        self._part = part
        self._window = window
        self._runner, self._prompt = RunnerPane(workspace), Prompt(workspace)
        self._panes: dict[str, Pane] = {
            "runner": self._runner,
            "status": StatusPane(workspace),
            "scores": ScoresPane(workspace),
        }
        # By pane: what it last drew, at what size, and that with its margins.
        self._framed: dict[str, tuple[object, list[Text]]] = {}
        self._hint = Watched(self._find_hint)
        self._has_runner = part in ("runner", "all")

    def show(self) -> None:
        """Until the person leaves, which closes all three panes, or the terminal is closed."""
        try:
            with suppress(EOFError), Terminal() as terminal:
                self._serve(terminal)
        except OSError as error:
            if error.errno != errno.EIO:
                raise
        if self._window and self._prompt.wants_to_leave:
            self._window.close()

    def frame(self, width: int, height: int) -> list[Text]:
        """The panes without the prompt."""
        if self._part != "all":
            return self._pane(self._part, width, height)
        left, top = status_size(width, height)
        if width < _NARROWEST_FOR_TWO:
            upper, rule = self._pane("status", width, top), "─" * width
        else:
            status, scores = self._pane("status", left, top), self._pane("scores", width - left - 1, top)
            upper, rule = beside(status, left, ("│", "dim"), scores), "─" * left + "┴" + "─" * (width - left - 1)
        return [*upper, line((rule, "dim")), *self._pane("runner", width, height - top - 1)][:height]

    def _serve(self, terminal: Terminal) -> None:
        seen: object = None
        keys: list[str] = []
        while not self._prompt.wants_to_leave:
            signs = int(time.time()), self._has_runner and stamp(self._workspace.log)
            if is_spoiled := terminal.is_spoiled:
                terminal.forget()
                if self._window and self._part == "status":
                    self._window.arrange()
            if keys or signs != seen or is_spoiled:
                seen = signs
                terminal.paint(*self._screen(*terminal.size()))
            keys = terminal.keys(_TICK_SECONDS)
            for key in keys:
                terminal.is_spoiled |= key == "redraw"
                self._press(key)

    def _press(self, key: str) -> None:
        prompt = self._prompt
        if key in _SCROLLING:
            self._runner.scroll(*_SCROLLING[key])
        elif key == "interrupt" and not prompt.text and self._is_own_run():
            prompt.autokg("--kill", "--now")
        elif key in ("interrupt", "leave") and not prompt.text:
            prompt.wants_to_leave = True
        else:
            if key in ("escape", "enter"):
                self._runner.follow()
            prompt.press(key)

    def _screen(self, width: int, height: int) -> tuple[list[Text], tuple[int, int] | None]:
        """In tmux, a pane other than the runner's shows the prompt only once someone types in it."""
        foot, cursor = self._prompt.reply(width), None
        if self._has_runner or self._prompt.text:
            hint = self._hint.get([self._workspace.state, self._workspace.round_state], self._workspace.is_running())
            typed, column = self._prompt.draw(width, hint)
            foot, cursor = [*foot, typed], (column, height - 1)
        if self._part == "all":
            # A reply covers rows rather than take them from the panes, which would make them jump.
            body = self.frame(width, height - 1)
            del body[len(body) - len(foot) + 1 :]
        else:
            body = self.frame(width, max(0, height - len(foot)))
        return [*body, *foot][-height:], cursor

    def _pane(self, name: str, width: int, height: int) -> list[Text]:
        """A file that cannot be read just now is named in its pane, and looked at again a moment later."""
        margin = int(name != "runner" and width > 2)
        room = max(1, width - 2 * margin)
        try:
            lines = self._panes[name].draw(room, height)
        except Exception as error:
            if os.environ.get("AUTOKG_DEBUG") == "1":
                raise
            # The workspace's path would fill a small pane, and leave no room for the cause.
            lines = wrap(line((describe(error).replace(f"{self._workspace.root}/", ""), "red")), room)
        if name not in self._framed or self._framed[name][0] != (lines, width, height):
            framed = block([line(" " * margin, text) for text in block(lines, room, height)], width, height)
            self._framed[name] = (lines, width, height), framed
        return list(self._framed[name][1])

    def _is_own_run(self) -> bool:
        """Ctrl-C stops a run that was started in the dashboard. Where it only watches, Ctrl-C closes it."""
        return self._workspace.is_running() and bool(detached(self._workspace).get("monitor"))

    def _find_hint(self) -> Text:
        with suppress(UserError):
            if self._workspace.is_running() and asks_approval(self._workspace.progress().get("waiting")):
                return line(("The run waits for you: type /approve, or /reject and a reason", "bold magenta"))
        if not self._workspace.is_running():
            return line(("Type a comment for the next run · /help · Ctrl-D closes", "dim"))
        stop = " · Ctrl-C stops the run" if self._is_own_run() else " the run going"
        return line((f"Type a comment · /help · Ctrl-D leaves{stop}", "dim"))
