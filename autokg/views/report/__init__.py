"""One self-contained HTML page about a workspace. The loop imports this, so the page's code loads on first use."""

import math
from functools import cache
from pathlib import Path
from time import monotonic, process_time

from autokg.base.errors import describe
from autokg.base.text import one_line, printable
from autokg.base.workspace import Workspace
from autokg.views.report.fragments import Fragments

# In characters of HTML. A refresh makes little that is new, and the page fills up over the rounds that follow.
_CODE = Fragments(most=2_000_000, most_new=300_000)
_NOTES = Fragments(most=500_000, most_new=80_000)
_CODE_ON_REQUEST = 8_000_000
_NOTES_ON_REQUEST = 1_000_000
# Where thousands of experiments make a refresh dear, rounds of a few seconds share one.
_CHEAP_SECONDS = 0.1
_SHARE_OF_TIME = 0.02

_rests_until: dict[Path, float] = {}


def write(workspace: Workspace, path: Path, *, everything: bool = False) -> list[str]:
    """Returns what had to be left out, and why."""
    from autokg.views.report import page

    code, notes = (Fragments(math.inf if everything else most) for most in (_CODE_ON_REQUEST, _NOTES_ON_REQUEST))
    return page.write(workspace, path, code, notes)


def refresh(workspace: Workspace, ended: str | None = None) -> None:
    """For the loop, which a report must never stop. `ended` is why the run is ending, if it is."""
    if ended is None and monotonic() < _rests_until.get(workspace.root, 0):
        return
    try:
        from autokg.views.report import page

        began = process_time()
        page.write(workspace, workspace.report, _CODE, _NOTES, ended)
        if (cost := process_time() - began) > _CHEAP_SECONDS:
            _rests_until[workspace.root] = monotonic() + cost / _SHARE_OF_TIME
    except Exception as error:
        _complain(one_line(describe(error)))


@cache
def _complain(reason: str) -> None:
    """Once for each reason."""
    print(printable(f"    ! report.html was not refreshed: {reason}"))
