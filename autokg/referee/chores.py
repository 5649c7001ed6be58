"""What the worker does for others besides experiments. `queue.ask` is the other end."""

from collections.abc import Callable
from contextlib import suppress
from pathlib import Path

from autokg.base import statefile
from autokg.base.errors import describe
from autokg.base.statefile import Json
from autokg.base.workspace import Workspace
from autokg.contest import checks, profile, submission
from autokg.referee import exploration, selection
from autokg.referee.scorer import Scorer


def do(request: Path, workspace: Workspace, scorer: Scorer) -> None:
    try:
        asked = statefile.read(request)
        _reply(request, {"value": _CHORES[asked["chore"]](workspace, scorer, **asked["arguments"])})
    except Exception as error:
        refuse(request, describe(error))
    # After the reply, so that nobody waits for it. If it fails, `autokg report` tries again and says why.
    with suppress(Exception):
        exploration.sketch(workspace, scorer.data)


def refuse(request: Path, reason: str) -> None:
    _reply(request, {"error": reason})


def _reply(request: Path, answer: Json) -> None:
    if request.exists():
        statefile.write(request.with_suffix(".reply"), answer)
        request.unlink(missing_ok=True)


def _explore(workspace: Workspace, scorer: Scorer) -> Json:
    checked = checks.run(scorer.data)
    statefile.write_text(workspace.research / "data.md", profile.page(scorer.data))
    return {"checks": checked}


def _study(workspace: Workspace, scorer: Scorer) -> Json:
    exploration.study(workspace, scorer.data)
    return {}


def _write_submission(workspace: Workspace, scorer: Scorer, identity: str, path: str) -> Json:
    submission.write(scorer.data, scorer.test_answers(*selection.stored(workspace, identity)), Path(path))
    return {}


_CHORES: dict[str, Callable[..., Json]] = {
    "explore": _explore,
    "settle": selection.settle,
    "study": _study,
    "write_submission": _write_submission,
}
