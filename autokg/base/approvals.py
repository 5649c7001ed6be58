"""The loop's one open question to the user, and then its answer, kept in .autokg/approval.json."""

from contextlib import suppress

from autokg.base import statefile
from autokg.base.errors import UserError
from autokg.base.statefile import Json
from autokg.base.workspace import Workspace


def pending(workspace: Workspace, round: int, phase: str) -> Json:
    """The question that was asked in this round and phase, with its `verdict` and `reason` once it is answered."""
    with suppress(UserError, OSError):
        question = statefile.read_direct(workspace.approval)
        if (question.get("round"), question.get("phase")) == (round, phase) and "subject" in question:
            return {name: question.get(name) for name in ("what", "round", "phase", "subject", "verdict", "reason")}
    return {}


def ask(workspace: Workspace, round: int, phase: str, what: str, subject: str) -> Json:
    """Open a question, or return the same one if it is open already. An answer counts only for its own question."""
    question = {"what": what, "round": round, "phase": phase, "subject": subject}
    with statefile.locked(workspace.lock("approval")):
        if question.items() <= (asked := pending(workspace, round, phase)).items():
            return asked
        statefile.write(workspace.approval, question)
    return question


def answer(workspace: Workspace, verdict: str, reason: str) -> str:
    """Record the user's verdict, and return the question's subject."""
    with statefile.locked(workspace.lock("approval")):
        progress = workspace.progress()
        question = pending(workspace, progress["round"], progress["phase"])
        if not question:
            remedy = 'A run asks where approval.plan is true or kaggle.submit is "ask". See autokg status.'
            raise UserError("nothing waits for approval.", remedy)
        if question.get("verdict"):
            remedy = "The run has yet to act on it. See autokg status."
            raise UserError(f"this is {question['verdict']} already: {question['subject']}", remedy)
        statefile.write(workspace.approval, question | {"verdict": verdict, "reason": reason})
    return question["subject"]
