import os
import shutil
import subprocess
import sys
from pathlib import Path
from typing import Annotated

import typer

from autokg.base.errors import UserError, describe
from autokg.base.text import one_line, printable
from autokg.base.workspace import Workspace
from autokg.cli import options
from autokg.contest.competition import Competition
from autokg.referee import exploration
from autokg.referee.lab import stored
from autokg.views import report

# An opener that is still running after this long is the browser itself.
_OPENING_SECONDS = 2
_ANALYSIS_SECONDS = 60


def command(
    open_it: Annotated[bool, typer.Option("--open", help="Open the page in a browser.")] = False,
    output: Annotated[Path | None, typer.Option(metavar="FILE", help="Default: report.html in the workspace.")] = None,
    everything: Annotated[bool, typer.Option("--all", help="Keep all code and notes, however large.")] = False,
) -> None:
    """Write one self-contained HTML page: scores, experiments, the data, each round's notes, and the cost.

    A run refreshes report.html after each round by itself.

    \b
      autokg report --open
      autokg report --output ~/titanic.html
    """
    workspace = Workspace.find()
    path = _checked(output) if output else workspace.report
    competition = Competition.load(workspace)
    if competition.is_known and not exploration.is_complete(workspace, competition):
        try:
            with options.busy("Exploring the data, once"):
                exploration.complete(workspace, competition)
        except Exception as error:
            _warn(f"the data could not be explored: {one_line(describe(error), 400)}")
    with options.busy("Analysing the entry's errors"):
        stored.refresh(workspace, _ANALYSIS_SECONDS)
    try:
        problems = report.write(workspace, path, everything=everything)
    except OSError as error:
        raise UserError(f"{path} cannot be written: {error.strerror}.", "Name another file with --output.") from None
    for problem in problems:
        _warn(f"left out of the report: {problem}")
    options.show(str(path))
    if open_it and not _opened(path):
        _warn("no browser could be opened here. Open that file yourself, or name a browser in BROWSER.")


def _checked(output: Path) -> Path:
    path = output.expanduser().resolve()
    if path.is_dir():
        return path / "report.html"
    if path.exists() and (path.suffix.lower() not in (".html", ".htm") or not path.is_file()):
        raise UserError(f"{output} exists and is no HTML file.", "Give --output a name that ends in .html.")
    return path


def _opened(path: Path) -> bool:
    """Open the page. `webbrowser` is avoided: without a display, it starts a text browser in the terminal."""
    has_display = os.environ.get("DISPLAY") or os.environ.get("WAYLAND_DISPLAY")
    system = ["open"] if sys.platform == "darwin" else ["wslview", "xdg-open" if has_display else ""]
    for browser in (*os.environ.get("BROWSER", "").split(os.pathsep), *system):
        program, *words = [browser] if shutil.which(browser) else browser.split() or [""]
        if not shutil.which(program):
            continue
        line, quiet = [program, *(word for word in words if word != "%s"), str(path)], subprocess.DEVNULL
        opener = subprocess.Popen(line, stdin=quiet, stdout=quiet, stderr=quiet, start_new_session=True)
        try:
            if opener.wait(_OPENING_SECONDS) == 0:
                return True
        except subprocess.TimeoutExpired:
            return True
    return False


def _warn(text: str) -> None:
    print(printable(f"autokg: {text}"), file=sys.stderr)
