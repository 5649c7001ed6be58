"""The tmux window that holds the panes, as seen from inside one of them. cli/tmux.py makes it."""

import os
import subprocess
from contextlib import suppress


def status_size(width: int, height: int) -> tuple[int, int]:
    """The status pane's width and height. The scores pane is to its right, and the runner pane below both."""
    return min(60, max(39, width * 36 // 100), width // 2), min(24, max(12, height // 2), height * 2 // 3)


class Window:
    def __init__(self, tmux: str) -> None:
        self._tmux = tmux
        self._shape: list[str] = []

    def arrange(self) -> None:
        """Resize the status pane, which tmux would squeeze to nothing when a smaller terminal attaches.

        Borders that the user has moved stay until the window's own size changes.
        """
        shape = self._run("display-message", "-p", "#{window_width} #{window_height} #{window_panes}").split()
        if shape and shape != self._shape and self._run("display-message", "-p", "#{window_zoomed_flag}") == "0":
            self._shape = shape
            width, height = status_size(int(shape[0]), int(shape[1]))
            self._run("resize-pane", "-x", str(width), "-y", str(height))

    def close(self) -> None:
        self._run("kill-window")

    def _run(self, command: str, *arguments: str) -> str:
        with suppress(OSError, subprocess.TimeoutExpired):
            words = [self._tmux, command, "-t", os.environ["TMUX_PANE"], *arguments]
            return subprocess.run(words, capture_output=True, text=True, timeout=10).stdout.strip()
        return ""
