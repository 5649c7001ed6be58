"""The commands that the worker runs besides experiments, each in a fork. `queue.ask` is the other end."""

import time
from collections.abc import Callable
from contextlib import suppress
from functools import partial
from pathlib import Path
from typing import Any

from autokg.base import statefile
from autokg.base.errors import describe
from autokg.base.statefile import Json
from autokg.base.workspace import Workspace
from autokg.contest import checks, submission
from autokg.contest.exploring import profile
from autokg.experiments.folder import ExperimentFolder
from autokg.referee import entry, exploration
from autokg.referee.audit import auditor
from autokg.referee.blending import selection
from autokg.referee.scorer import Scorer

# Replays are waited for this long, even in a run that has been told to stop.
_GRACE_SECONDS = 5
# Kept back for blending before a deadline.
_BLEND_SECONDS = 0.6


def run(request: Path, workspace: Workspace, scorer: Scorer) -> None:
    commands: dict[str, Callable[..., Json]] = {
        "settle": partial(_audit_and_blend, request),
        "explore": _explore,
        # The worker has loaded the task before it runs any command.
        "load": lambda *_: {},
        "study": _study,
        "lab": _lab,
        "write_submission": _write_submission,
    }
    try:
        asked = statefile.read(request)
        _reply(request, {"value": commands[asked["command"]](workspace, scorer, **asked["arguments"])})
    except Exception as error:
        refuse(request, describe(error))
    # After the reply, so that nobody waits for it. If it fails, `autokg report` tries again and says why.
    with suppress(Exception):
        exploration.sketch(workspace, scorer.data)


def refuse(request: Path, reason: str) -> None:
    with suppress(OSError):
        _reply(request, {"error": reason})


def _reply(request: Path, answer: Json) -> None:
    if request.exists():
        statefile.write(request.with_suffix(".reply"), answer)
        request.unlink(missing_ok=True)


def _explore(workspace: Workspace, scorer: Scorer) -> Json:
    checked = checks.run(scorer.data)
    statefile.write_text(workspace.profile, profile.page(scorer.data))
    return {"checks": checked}


def _audit_and_blend(
    request: Path, workspace: Workspace, scorer: Scorer, deadline: float | None = None, afresh: bool = False,
    decided: Json | None = None,
) -> Json:  # fmt: skip
    """The entry, with the audit's messages under `news`."""
    began = time.monotonic()

    def may_wait() -> bool:
        is_stopped = time.monotonic() - began > _GRACE_SECONDS and workspace.kill.exists() and workspace.is_running()
        return request.exists() and not is_stopped and not (deadline and time.time() > deadline - _BLEND_SECONDS)

    news = auditor.audit(workspace, scorer, may_wait)
    known = None if afresh or decided else entry.current(workspace, scorer.competition)
    return {**(known or selection.choose(workspace, scorer, afresh, decided)), "news": news}


def _study(workspace: Workspace, scorer: Scorer) -> Json:
    exploration.study(workspace, scorer.data)
    return {}


def _lab(workspace: Workspace, scorer: Scorer, **arguments: Any) -> Json:
    from autokg.referee.lab import steps

    return steps.run(workspace, scorer, **arguments)


def _write_submission(workspace: Workspace, scorer: Scorer, identity: str, path: str) -> Json:
    answers, rule = scorer.test_answers(*ExperimentFolder.of(workspace, identity).predictions())
    submission.write(scorer.data, answers, Path(path), rule.knobs)
    return {}
