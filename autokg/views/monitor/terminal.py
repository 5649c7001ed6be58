"""Runs a full-screen prompt_toolkit application, and paints Rich text above its input line."""

import asyncio
import errno
import os
import signal
from collections.abc import Callable, Coroutine
from contextlib import suppress

from prompt_toolkit import Application
from rich.color import ColorSystem
from rich.console import Console
from rich.text import Text

_CONSOLE = Console(color_system=None)


class Canvas:
    """Writes only the rows that changed. prompt_toolkit's renderer visits every cell, at five times the CPU time."""

    def __init__(self, has_input: Callable[[], bool]) -> None:
        self._has_input = has_input
        self._had_input = has_input()
        self._rows: list[Text] = []

    def before_render(self, app: Application[None]) -> None:
        if self._had_input != self._has_input():
            self._had_input = not self._had_input
            app.renderer.erase(leave_alternate_screen=False)
        # The renderer also erases the screen after a resize or Ctrl-L.
        if app.renderer.last_rendered_screen is None:
            self._rows = []

    def paint(self, app: Application[None], lines: list[Text]) -> None:
        old, self._rows = self._rows, lines
        changed = [(row, text) for row, text in enumerate(lines) if old[row : row + 1] != [text]]
        if changed:
            rows = "".join(f"\x1b[{row + 1};1H\x1b[2K{ansi(text).rstrip(' ')}" for row, text in changed)
            app.output.hide_cursor()
            # The cursor is saved and restored, because the renderer moves it by relative steps.
            app.output.write_raw(f"\x1b7{rows}\x1b8")
        app.output.show_cursor() if self._has_input() else app.output.hide_cursor()
        app.output.flush()


def ansi(text: Text) -> str:
    parts = []
    for piece, style, _ in text.render(_CONSOLE):
        style = style.without_color if style and os.environ.get("NO_COLOR") else style
        parts.append(style.render(piece, color_system=ColorSystem.STANDARD) if style else piece)
    return "".join(parts)


def run(app: Application[None], background: Callable[[], Coroutine[None, None, None]]) -> None:
    """Run until the application exits, a signal ends it or the terminal is closed."""

    def start() -> None:
        loop = asyncio.get_running_loop()
        loop.set_exception_handler(lambda _, context: leave(app, context.get("exception")))
        for number in (signal.SIGTERM, signal.SIGHUP):
            loop.add_signal_handler(number, leave, app)
        app.create_background_task(background())

    try:
        with suppress(EOFError):
            app.run(start, set_exception_handler=False, handle_sigint=False)
    except OSError as error:
        if error.errno != errno.EIO:
            raise


def leave(app: Application[None], error: BaseException | None = None) -> None:
    if app.is_running and not app.is_done:
        app.exit(exception=error) if error else app.exit()
