"""The runner pane: the end of the run's output, with the agent's transcript as it is written."""

import re
from contextlib import suppress
from pathlib import Path

from rich.text import Text

from autokg.base import statefile
from autokg.base.errors import UserError
from autokg.base.statefile import Json, stamp
from autokg.base.workspace import Workspace
from autokg.views import files
from autokg.views.monitor.file_cache import FileCache
from autokg.views.monitor.lines import line, wrap

_TAIL_BYTES = 256_000
_LONGEST_LINE = 1000
_MOST_TRANSCRIPTS = 4
_PROGRESS = re.compile(r"(\d+:\d\d:\d\d  )(.*)")
# How agents/transcript.py marks a command, its output and a note.
_STYLES = {"$ ": "cyan", "| ": "dim", "! ": "yellow"}


def detached(workspace: Workspace) -> Json:
    """The record that cli/detach.py wrote for the latest run. Empty if that run has its own terminal."""
    with suppress(UserError):
        note = statefile.read(workspace.state / "detached.json")
        if note.get("pid") == workspace.progress().get("pid"):
            return note
    return {}


class RunnerPane:
    def __init__(self, workspace: Workspace) -> None:
        self._workspace = workspace
        self._folder = workspace.round(0)
        self._sources = FileCache(self._find_sources)
        self._stamps: object = None
        self._text: list[str] = []
        # Screen rows scrolled up from the end. New output is followed only at 0.
        self._offset = 0
        self._height = 1
        self._drawn: tuple[object, list[Text]] = None, []

    def scroll(self, rows: int = 0, pages: int = 0) -> None:
        self._offset = max(0, self._offset + rows + pages * max(1, self._height - 2))

    def follow(self) -> None:
        self._offset = 0

    def draw(self, width: int, height: int) -> list[Text]:
        self._height = height
        if not self._offset:
            self._read()
        if self._drawn[0] != (self._stamps, self._offset, width, height):
            rows = self._rows(width, height)
            self._drawn = (self._stamps, self._offset, width, height), rows
        return self._drawn[1]

    def _rows(self, width: int, height: int) -> list[Text]:
        rows: list[Text] = []
        for text in reversed(self._text):
            if len(rows) >= height + self._offset:
                break
            rows += reversed(_styled(text, width))
        self._offset = min(self._offset, max(0, len(rows) - height))
        shown = rows[self._offset : self._offset + height][::-1]
        if self._offset and shown:
            shown[-1] = line((f" ↓ {self._offset} more · PgDn, or Esc to follow ", "reverse"))
        return shown or [line(("Nothing has been written yet.", "dim"))]

    def _read(self) -> None:
        workspace = self._workspace
        sources = self._sources.get([workspace.state, workspace.round_state, self._folder])
        stamps = [stamp(path) for path in sources]
        if stamps != self._stamps:
            self._stamps, self._text = stamps, []
            for path in sources:
                if path == workspace.log:
                    self._text += _tail(path)
                else:
                    self._text += [f"{path.parent.name}/{path.name}", *(f"    {text}" for text in _tail(path))]

    def _find_sources(self) -> list[Path]:
        """A run in a terminal of its own keeps no log, so its latest transcripts are shown instead."""
        workspace = self._workspace
        if detached(workspace) and workspace.log.exists():
            return [workspace.log]
        number = workspace.progress()["round"]
        self._folder = workspace.round(number)
        found = [path for one in (number - 1, number) for path in workspace.round(one).glob("*.transcript.md")]
        return sorted(found, key=lambda path: (stamp(path) or (0, 0))[1])[-_MOST_TRANSCRIPTS:]


def _tail(path: Path) -> list[str]:
    text = files.tail(path, _TAIL_BYTES)
    lines = text.rstrip("\n").split("\n") if text else []
    is_cut = (stamp(path) or (0, 0, 0))[2] > _TAIL_BYTES
    return lines[1:] if is_cut and len(lines) > 1 else lines


def _styled(text: str, width: int) -> list[Text]:
    """One line of output as screen rows, wrapped with a hanging indent."""
    text = text[:_LONGEST_LINE]
    body = text.lstrip(" ")
    if found := _PROGRESS.fullmatch(text):
        prefix, content = line((found[1], "dim")), line((found[2], "bold"))
    elif body != text:
        prefix, content = line(" " * min(len(text) - len(body), width // 2)), line((body, _STYLES.get(body[:2], "")))
    else:
        style = "bold red" if text.startswith("autokg: ") else "bold" * text.startswith(("The run has", "round_"))
        prefix, content = line(), line((text, style))
    rows = wrap(content, width - prefix.cell_len)
    return [line(" " * prefix.cell_len if index else prefix, row) for index, row in enumerate(rows)]
