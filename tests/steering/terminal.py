"""A program on a pseudo-terminal."""

import os
import select
import subprocess
import sys
import time

# Makes the terminal the program's own, so that Ctrl-C and job control work.
ADOPT = "import os, sys; os.login_tty(0); os.execvp(sys.argv[1], sys.argv[1:])"


class Terminal:
    def __init__(self, box, command, **env):
        self._keyboard, screen = os.openpty()
        self._unread = ""
        self.process = subprocess.Popen(
            [sys.executable, "-I", "-S", "-c", ADOPT, *map(str, command)],
            stdin=screen, cwd=box.workspace, env={**box.env, "TERM": "xterm", **env},
        )  # fmt: skip
        os.close(screen)

    def type(self, keys):
        os.write(self._keyboard, keys.encode())

    def until(self, text, seconds=90):
        """What it has printed since the last time, up to and with this text."""
        give_up = time.monotonic() + seconds
        while text not in self._unread:
            assert time.monotonic() < give_up, self._unread
            if select.select([self._keyboard], [], [], 0.1)[0]:
                try:
                    self._unread += os.read(self._keyboard, 1 << 16).decode(errors="replace")
                except OSError:
                    raise AssertionError(f"it ended without {text!r}:\n{self._unread}") from None
        before, _, self._unread = self._unread.partition(text)
        return before + text

    def __enter__(self):
        return self

    def __exit__(self, *_):
        self.process.kill()
        self.process.wait()
        os.close(self._keyboard)
