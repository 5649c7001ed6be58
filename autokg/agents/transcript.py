"""Streams a call's transcript: in full to a file, and abridged to the terminal."""

from contextlib import suppress
from pathlib import Path
from typing import TextIO

from autokg.agents.contract import LogEntry
from autokg.base.secrets import redactor
from autokg.base.text import clip, printable

_PREFIX = {"text": "", "tool": "$ ", "output": "  | ", "note": "! "}
_ENTRY_LIMIT = 20_000
_FILE_LIMIT = 5_000_000
_LIVE_LIMIT = 1_000_000
_LIVE_LINES = {"text": 40, "tool": 3, "output": 4, "note": 6}
_LIVE_WIDTH = 400


class Transcript:
    def __init__(self, path: Path, live: TextIO) -> None:
        self._file = path.open("w", encoding="utf-8")
        self._live = live
        self._redact = redactor()
        self._budget, self._live_budget = _FILE_LIMIT, _LIVE_LIMIT

    def add(self, entry: LogEntry) -> None:
        if self._budget <= 0 or not entry.text.strip():
            return
        text = printable(clip(self._redact(entry.text).rstrip(), _ENTRY_LIMIT))
        lines = [_PREFIX[entry.kind] + line for line in text.split("\n")]
        self._budget -= sum(len(line) + 1 for line in lines)
        if self._budget <= 0:
            lines = ["! The transcript has reached its size limit. The call goes on."]
        # A full disk or a closed terminal must not fail the call.
        with suppress(OSError):
            print("\n".join(lines), file=self._file, flush=True)
        if self._live_budget > 0:
            with suppress(OSError):
                print(self._abridged(entry, lines), file=self._live, flush=True)

    def close(self, final_note: str = "") -> None:
        """The final note is written even past the size limits."""
        self._budget = self._live_budget = _ENTRY_LIMIT
        self.add(LogEntry("note", final_note))
        with suppress(OSError):
            self._file.close()

    def _abridged(self, entry: LogEntry, lines: list[str]) -> str:
        most = _LIVE_LINES[entry.kind]
        if len(lines) > most + 1:
            lines = [*lines[:most], f"{_PREFIX[entry.kind]}… {len(lines) - most} more lines"]
        text = "\n".join(f"    {line[:_LIVE_WIDTH]}" for line in lines)
        self._live_budget -= len(text) + 1
        return text if self._live_budget > 0 else "    ! The rest of this call is only in its transcript."
