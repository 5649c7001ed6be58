"""Writes a call's transcript as it happens: in full to a file, and in short to the terminal."""

from contextlib import suppress
from pathlib import Path
from typing import TextIO

from autokg.agents.adapters.contract import Entry
from autokg.base.secrets import redactor
from autokg.base.text import clip, printable

_PREFIX = {"text": "", "tool": "$ ", "output": "  | ", "note": "! "}
_ENTRY_LIMIT = 20_000
_FILE_LIMIT = 20_000_000
_LIVE_LINES = {"text": 40, "tool": 3, "output": 4, "note": 6}
_LIVE_WIDTH = 400


class Transcript:
    def __init__(self, path: Path, live: TextIO) -> None:
        self._file = path.open("w", encoding="utf-8")
        self._live = live
        self._redact = redactor()
        self._room = _FILE_LIMIT

    def add(self, entry: Entry) -> None:
        if self._room <= 0 or not entry.text.strip():
            return
        text = printable(clip(self._redact(entry.text).rstrip(), _ENTRY_LIMIT))
        lines = [_PREFIX[entry.kind] + line for line in text.split("\n")]
        self._room -= sum(len(line) + 1 for line in lines)
        if self._room <= 0:
            lines = ["! The transcript has reached its size limit. The call goes on."]
        print(*lines, sep="\n", file=self._file, flush=True)
        most = _LIVE_LINES[entry.kind]
        if len(lines) > most + 1:
            lines = [*lines[:most], f"{_PREFIX[entry.kind]}… {len(lines) - most} more lines"]
        # A closed terminal must not cost the call.
        with suppress(OSError):
            print(*(f"    {line[:_LIVE_WIDTH]}" for line in lines), sep="\n", file=self._live, flush=True)

    def close(self) -> None:
        self._file.close()
