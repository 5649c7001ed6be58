"""Shows one pane, or all three, with the input line. It only reads files: the run is a separate process."""

import asyncio
import os
import time
from contextlib import suppress
from typing import Protocol

from prompt_toolkit import ANSI, Application
from prompt_toolkit.filters import Condition
from prompt_toolkit.key_binding import KeyBindings, KeyPressEvent
from prompt_toolkit.layout import BufferControl, ConditionalContainer, FormattedTextControl, HSplit, Layout, VSplit
from prompt_toolkit.layout import Window as Area
from prompt_toolkit.layout.processors import AfterInput
from rich.text import Text

from autokg.base.errors import UserError, describe
from autokg.base.statefile import stamp
from autokg.base.workspace import Workspace
from autokg.views.monitor import terminal
from autokg.views.monitor.file_cache import FileCache
from autokg.views.monitor.lines import beside, block, line, wrap
from autokg.views.monitor.prompt import Prompt
from autokg.views.monitor.runner_pane import RunnerPane, detached
from autokg.views.monitor.scores_pane import ScoresPane
from autokg.views.monitor.status_pane import StatusPane, asks_approval
from autokg.views.monitor.window import Window, status_size

# The polling interval of the log. The other files are polled once a second.
_TICK_SECONDS = 0.25
_NARROWEST_FOR_TWO = 70
_SCROLLING = {"up": (1, 0), "down": (-1, 0), "pageup": (0, 1), "pagedown": (0, -1)}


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
        # By pane: its last lines and size, and those lines with margins.
        self._framed: dict[str, tuple[object, list[Text]]] = {}
        self._hint = FileCache(self._find_hint)
        self._has_runner = part in ("runner", "all")
        self._canvas = terminal.Canvas(self._has_input)
        self._size = (0, 0)

    def show(self) -> None:
        """Run until the user leaves, which closes all three panes, or the terminal is closed."""
        hint = AfterInput(lambda: "" if self._prompt.buffer.text else ANSI(terminal.ansi(self._current_hint())))
        text_area = Area(BufferControl(self._prompt.buffer, [hint]))
        editor = VSplit([Area(FormattedTextControl([("bold ansimagenta", "› ")]), width=2), text_area], height=1)
        app: Application[None] = Application(
            Layout(HSplit([Area(), ConditionalContainer(editor, Condition(self._has_input))]), text_area),
            key_bindings=self._key_bindings(), full_screen=True, terminal_size_polling_interval=None,
            before_render=self._canvas.before_render, after_render=self._paint,
        )  # fmt: skip
        app.ttimeoutlen = _TICK_SECONDS
        terminal.run(app, lambda: self._poll(app))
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

    async def _poll(self, app: Application[None]) -> None:
        seen: object = None
        hint = self._current_hint()
        while True:
            await asyncio.sleep(_TICK_SECONDS)
            if (stamps := (int(time.time()), self._has_runner and stamp(self._workspace.log))) != seen:
                seen, previous, hint = stamps, hint, self._current_hint()
                self._paint(app)
                if hint != previous:
                    app.invalidate()

    def _key_bindings(self) -> KeyBindings:
        """Other keys edit the line, as in Readline."""
        keys, prompt = KeyBindings(), self._prompt
        for key in _SCROLLING:
            keys.add(key)(lambda event: self._runner.scroll(*_SCROLLING[event.key_sequence[0].key]))
        keys.add("<bracketed-paste>")(lambda event: prompt.paste(event.data))
        # By default Ctrl-Z would insert a control character.
        keys.add("c-z")(lambda _: None)

        @keys.add("escape", eager=True)
        def cancel(_: KeyPressEvent) -> None:
            self._runner.follow()
            prompt.clear()

        @keys.add("enter")
        def submit(event: KeyPressEvent) -> None:
            self._runner.follow()
            prompt.buffer.validate_and_handle()
            if prompt.wants_to_leave:
                terminal.leave(event.app)

        @keys.add("c-d", filter=Condition(lambda: not prompt.buffer.text))
        def leave(event: KeyPressEvent) -> None:
            prompt.wants_to_leave = True
            terminal.leave(event.app)

        @keys.add("c-c")
        def interrupt(event: KeyPressEvent) -> None:
            if prompt.buffer.text:
                prompt.clear()
            elif self._is_own_run():
                prompt.autokg("--kill", "--now")
            else:
                leave(event)

        return keys

    def _paint(self, app: Application[None]) -> None:
        """The panes, and below them the reply to the last command."""
        if app.is_done:
            return
        height, width = size = app.output.get_size()
        if self._window and self._part == "status" and self._size != size:
            self._size = size
            self._window.arrange()
        height -= self._has_input()
        reply = self._prompt.reply(width)[:height]
        rows = height - len(reply)
        # With all three panes, a reply covers rows: resizing the panes would make them jump.
        panes = self.frame(width, height if self._part == "all" else rows)[:rows]
        self._canvas.paint(app, [*panes, *reply])

    def _has_input(self) -> bool:
        """In tmux, a pane other than the runner's shows the input line only once it holds text."""
        return self._has_runner or bool(self._prompt.buffer.text)

    def _pane(self, name: str, width: int, height: int) -> list[Text]:
        """A read error is shown in the pane, and the next poll tries again."""
        margin = int(name != "runner" and width > 2)
        inner_width = max(1, width - 2 * margin)
        try:
            lines = self._panes[name].draw(inner_width, height)
        except Exception as error:
            if os.environ.get("AUTOKG_DEBUG") == "1":
                raise
            # The workspace's path would fill a small pane, and leave no room for the cause.
            lines = wrap(line((describe(error).replace(f"{self._workspace.root}/", ""), "red")), inner_width)
        if name not in self._framed or self._framed[name][0] != (lines, width, height):
            framed = block([line(" " * margin, text) for text in block(lines, inner_width, height)], width, height)
            self._framed[name] = (lines, width, height), framed
        return list(self._framed[name][1])

    def _is_own_run(self) -> bool:
        """Whether the dashboard started the run. If so Ctrl-C stops the run, and otherwise it closes the dashboard."""
        return self._workspace.is_running() and bool(detached(self._workspace).get("monitor"))

    def _current_hint(self) -> Text:
        return self._hint.get([self._workspace.state, self._workspace.round_state], self._workspace.is_running())

    def _find_hint(self) -> Text:
        with suppress(UserError):
            if self._workspace.is_running() and asks_approval(self._workspace.progress().get("waiting")):
                return line(("The run waits for you: type /approve, or /reject and a reason", "bold magenta"))
        if not self._workspace.is_running():
            return line(("Type a comment for the next run · /help · Ctrl-D closes", "dim"))
        stop = " · Ctrl-C stops the run" if self._is_own_run() else " the run going"
        return line((f"Type a comment · /help · Ctrl-D leaves{stop}", "dim"))
