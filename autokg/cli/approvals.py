"""Usage: autokg approve [settings]
       autokg reject ["REASON" | settings]

Answers a run that waits for you: after a plan (approval.plan), or before a submission (kaggle.submit: ask).
Edit plan.md before you approve, and the developer gets your version. A rejected plan goes back to the planner
with the reason, and a rejected submission is not sent. If the run has stopped meanwhile, the next one takes
the answer.

With `settings`, it answers for an edit of .autokg/config.json that was made during an agent's call, and is held.

Examples:
  autokg approve
  autokg approve settings
  autokg reject settings
  autokg reject "No more tuning: work on features"
"""

from contextlib import suppress

from autokg.base import approvals, pending_settings, statefile
from autokg.base.backup import Backup
from autokg.base.errors import UserError
from autokg.base.text import printable
from autokg.base.workspace import Workspace
from autokg.cli import comments, grammar


def main(given: grammar.Arguments) -> None:
    grammar.refuse_agents(given.command)
    verdict = "approved" if given.command == "approve" else "rejected"
    if given.words == ["settings"]:
        return _answer_settings(Workspace.find(), verdict)
    if given.words and verdict == "approved":
        raise grammar.unexpected("approve", given.words[0])
    subject = approvals.answer(workspace := Workspace.find(), verdict, comments.free_text(given.words))
    note = "" if workspace.is_running() else "\nNo run is going. The next one acts on this: autokg run"
    return print(printable(f"{verdict.title()}: {subject}{note}"))


def _answer_settings(workspace: Workspace, verdict: str) -> None:
    store, values = Backup.of(workspace.root), pending_settings.read(workspace)
    in_force = Workspace(store.state) if store and store.open.exists() else workspace
    settings = pending_settings.written(in_force)
    # The run may not have seen the latest edit yet.
    with suppress(UserError):
        if in_force is not workspace and workspace.config.exists():
            free, to_hold = pending_settings.changes(in_force, workspace)
            settings, values = pending_settings.merged(settings, free), values | to_hold
    if not values:
        raise UserError("no change of the settings is held.", "Those in .autokg/config.json are in force.")
    if verdict == "approved" or in_force is not workspace:
        statefile.write(workspace.config, pending_settings.merged(settings, values if verdict == "approved" else {}))
    pending_settings.write(workspace, {})
    print(printable(f"{verdict.title()}: {pending_settings.words(values)}"))
