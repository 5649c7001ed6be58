"""The runner pane: the end of the run's output, with the agent's transcript as it is written."""

import re
from contextlib import suppress
from pathlib import Path

from rich.text import Text

from autokg.base import statefile
from autokg.base.errors import UserError
from autokg.base.statefile import Json
from autokg.base.workspace import Workspace
from autokg.views.monitor.lines import line, wrap
from autokg.views.monitor.watched import Watched, stamp

_TAIL_BYTES = 256_000
_LONGEST_LINE = 1000
_MOST_TRANSCRIPTS = 4
_PROGRESS = re.compile(r"(\d+:\d\d:\d\d  )(.*)")
# How agents/transcript.py marks a command, its output and a note.
_STYLES = {"$ ": "cyan", "| ": "dim", "! ": "yellow"}


def detached(workspace: Workspace) -> Json:
    """What cli/detach.py noted of the latest run. Empty if that one has a terminal of its own."""
    with suppress(UserError):
        note = statefile.read(workspace.state / "detached.json")
        if note.get("pid") == workspace.progress().get("pid"):
            return note
    return {}


class RunnerPane:
    def __init__(self, workspace: Workspace) -> None:
        self._workspace = workspace
        self._folder = workspace.round(0)
        self._sources = Watched(self._find_sources)
        self._stamps: object = None
        self._text: list[str] = []
        # How many rows of the screen the view lies above the end. It stands still while that is not 0.
        self._back = 0
        self._height = 1
        self._drawn: tuple[object, list[Text]] = None, []

    def scroll(self, rows: int = 0, pages: int = 0) -> None:
        self._back = max(0, self._back + rows + pages * max(1, self._height - 2))

    def follow(self) -> None:
        self._back = 0

    def draw(self, width: int, height: int) -> list[Text]:
        self._height = height
        if not self._back:
            self._read()
        if self._drawn[0] != (self._stamps, self._back, width, height):
            rows = self._rows(width, height)
            self._drawn = (self._stamps, self._back, width, height), rows
        return self._drawn[1]

    def _rows(self, width: int, height: int) -> list[Text]:
        rows: list[Text] = []
        for text in reversed(self._text):
            if len(rows) >= height + self._back:
                break
            rows += reversed(_styled(text, width))
        self._back = min(self._back, max(0, len(rows) - height))
        shown = rows[self._back : self._back + height][::-1]
        if self._back and shown:
            shown[-1] = line((f" ↓ {self._back} more · PgDn, or Esc to follow ", "reverse"))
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
    with suppress(OSError), path.open("rb") as file:
        start = file.seek(max(0, file.seek(0, 2) - _TAIL_BYTES))
        lines = file.read(_TAIL_BYTES).decode(errors="replace").rstrip("\n").split("\n")
        return lines[1:] if start and len(lines) > 1 else lines
    return []


def _styled(text: str, width: int) -> list[Text]:
    """One line of output as rows of the screen. A long one goes on under its own start."""
    text = text[:_LONGEST_LINE]
    body = text.lstrip(" ")
    if found := _PROGRESS.fullmatch(text):
        lead, content = line((found[1], "dim")), line((found[2], "bold"))
    elif body != text:
        lead, content = line(" " * min(len(text) - len(body), width // 2)), line((body, _STYLES.get(body[:2], "")))
    else:
        style = "bold red" if text.startswith("autokg: ") else "bold" * text.startswith(("The run has", "round_"))
        lead, content = line(), line((text, style))
    rows = wrap(content, width - lead.cell_len)
    return [line(" " * lead.cell_len if place else lead, row) for place, row in enumerate(rows)]
