"""A self-contained HTML report of a workspace. The rendering code is imported lazily, to keep the loop light."""

import math
from functools import cache
from pathlib import Path
from time import monotonic, process_time

from autokg.base.errors import describe
from autokg.base.text import one_line, printable
from autokg.base.workspace import Workspace
from autokg.views.report.fragments import Fragments

# Budgets in characters of HTML. A refresh renders few new fragments, so the page fills up over several rounds.
_CODE = Fragments(most=2_000_000, most_new=300_000)
_NOTES = Fragments(most=500_000, most_new=80_000)
_CODE_ON_REQUEST = 8_000_000
_NOTES_ON_REQUEST = 1_000_000
# A refresh that costs more CPU than this is throttled to the given share of the run's time.
_CHEAP_SECONDS = 0.1
_SHARE_OF_TIME = 0.02

_next_refresh: dict[Path, float] = {}


def write(workspace: Workspace, path: Path, *, everything: bool = False) -> list[str]:
    """Write the report. Returns the parts that had to be left out, with the reasons."""
    from autokg.views.report import page

    code, notes = (Fragments(math.inf if everything else most) for most in (_CODE_ON_REQUEST, _NOTES_ON_REQUEST))
    return page.write(workspace, path, code, notes)


def refresh(workspace: Workspace, ended: str | None = None) -> None:
    """Rewrite report.html for the loop. Never raises. `ended` is the reason why the run is ending, if it is."""
    if ended is None and monotonic() < _next_refresh.get(workspace.root, 0):
        return
    try:
        from autokg.views.report import page

        began = process_time()
        page.write(workspace, workspace.report, _CODE, _NOTES, ended)
        if (cost := process_time() - began) > _CHEAP_SECONDS:
            _next_refresh[workspace.root] = monotonic() + cost / _SHARE_OF_TIME
    except Exception as error:
        _warn_once(one_line(describe(error)))


@cache
def _warn_once(reason: str) -> None:
    print(printable(f"    ! report.html was not refreshed: {reason}"))
