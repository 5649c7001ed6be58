"""The screen and the keyboard, taken over for as long as the dashboard is open."""

import os
import select
import signal
import sys
import termios
from contextlib import suppress

from rich.color import ColorSystem
from rich.console import Console
from rich.text import Text

from autokg.views.monitor.keys import Keys

# The alternate screen, no wrapping at the right edge, and marks around what is pasted; then the reverse.
_ENTER = "\x1b[?1049h\x1b[?7l\x1b[?2004h"
_LEAVE = "\x1b[0m\x1b[?2004l\x1b[?7h\x1b[?25h\x1b[?1049l"


class Terminal:
    def __init__(self) -> None:
        self._keys = Keys()
        self._console = Console(color_system=None)
        self._has_colour = not os.environ.get("NO_COLOR")
        self._rows: list[Text] = []
        self._cursor: tuple[int, int] | None = None
        self._settings = termios.tcgetattr(0)
        self.is_spoiled = True

    def __enter__(self) -> "Terminal":
        raw = termios.tcgetattr(0)
        raw[0] &= ~(termios.IXON | termios.ICRNL)
        raw[3] &= ~(termios.ECHO | termios.ICANON | termios.ISIG | termios.IEXTEN)
        raw[6][termios.VMIN], raw[6][termios.VTIME] = 1, 0
        for number in (signal.SIGTERM, signal.SIGHUP):
            signal.signal(number, lambda *_: sys.exit(0))
        signal.signal(signal.SIGWINCH, lambda *_: setattr(self, "is_spoiled", True))
        termios.tcsetattr(0, termios.TCSANOW, raw)
        _write(_ENTER)
        return self

    def __exit__(self, *_: object) -> None:
        with suppress(OSError, termios.error):
            _write(_LEAVE)
            termios.tcsetattr(0, termios.TCSANOW, self._settings)

    def size(self) -> tuple[int, int]:
        columns, rows = os.get_terminal_size(1)
        return columns or 80, rows or 24

    def keys(self, seconds: float) -> list[str]:
        """Those that are pressed within that time. Raises EOFError when the terminal has been closed."""
        if not select.select([0], [], [], seconds)[0]:
            return self._keys.feed(b"")
        if data := os.read(0, 1 << 16):
            return self._keys.feed(data)
        raise EOFError

    def forget(self) -> None:
        """After a change of size, nothing is known of what the screen holds."""
        self._rows, self.is_spoiled = [], False

    def paint(self, lines: list[Text], cursor: tuple[int, int] | None) -> None:
        """Sends only the rows that have changed, so that a still screen costs tmux and the network nothing."""
        changed = [
            f"\x1b[{row + 1};1H\x1b[2K{self._escaped(text)}"
            for row, text in enumerate(lines)
            if self._rows[row : row + 1] != [text]
        ]
        if changed or cursor != self._cursor:
            place = f"\x1b[{cursor[1] + 1};{cursor[0] + 1}H\x1b[?25h" if cursor else ""
            _write("\x1b[?25l" + "".join(changed) + place)
        self._rows, self._cursor = lines, cursor

    def _escaped(self, text: Text) -> str:
        parts = []
        for piece, style, _ in text.render(self._console):
            look = style if not style or self._has_colour else style.without_color
            parts.append(look.render(piece, color_system=ColorSystem.STANDARD) if look else piece)
        return "".join(parts).rstrip(" ")


def _write(text: str) -> None:
    sys.stdout.buffer.write(text.encode(errors="replace"))
    sys.stdout.buffer.flush()
