"""The clerk's steps that call an agent, and restore what it or a crash has damaged."""

import os
import tempfile
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from dataclasses import asdict
from functools import cached_property
from itertools import count
from pathlib import Path

from autokg.agents import call as calls
from autokg.agents import confinement, logs
from autokg.agents.adapters import adapter_class, adapter_for
from autokg.agents.contract import Adapter, Request, Usage
from autokg.agents.supervisor import INTERRUPTED
from autokg.base import damage, hourly_calls, notify, pending_settings, statefile, usage
from autokg.base.config import Config, Role, Tool
from autokg.base.errors import UserError, describe, is_disk_full
from autokg.base.statefile import Json
from autokg.base.text import listing, one_line, printable
from autokg.base.workspace import Workspace
from autokg.contest.competition import Competition
from autokg.experiments import ledger
from autokg.loop.anchor import Anchor
from autokg.loop.protocol import Moment, milliseconds
from autokg.loop.recovery import Recovery
from autokg.referee import entry, queue
from autokg.views import brief, lab_brief, reviews

# How long past its deadline an agent may take to save its work.
_GRACE_SECONDS = 0.4


class CallSteps:
    def __init__(self, workspace: Workspace, settings: Callable[[], Config], anchor: Anchor) -> None:
        self._workspace = workspace
        self._anchor = anchor
        self._settings = settings
        self._notified = ""
        # The last call's usage, until it is recorded. On a full disk, that is only after the wait.
        self._used: list[Usage] = []

    @cached_property
    def recovery(self) -> Recovery | None:
        """None if no backup can be made. Use it only while holding the run's lock."""
        try:
            recovery = Recovery(self._workspace)
            self._anchor.store = recovery.store
            return recovery
        except OSError as error:
            if is_disk_full(error):
                raise
            print(printable(f"    ! There is no backup, so agents' damage cannot be undone: {describe(error)}"))
            return None

    def recover(self, at_start: bool = False) -> None:
        """Close an interrupted call and restore the state files, at the start of a run or after a failed step."""
        if recovery := self.recovery:
            if (call := recovery.open_call) is not None:
                ended, findings = recovery.end_orphans()
                findings += confinement.remove_links(self._workspace)
                self._report(findings + recovery.restore(ended), "In a call that was cut off, ")
                recovery.end_call()
                if call.get("is_metered"):
                    self._record_usage(call["round"], call["phase"], call["tool"])
            else:
                self._report(recovery.end_orphans()[1])
            self._report(recovery.before_run() if at_start else recovery.between_calls())
        self._report(confinement.remove_links(self._workspace))
        if not at_start:
            self._workspace.ledger.unlink(missing_ok=True)

    def call(
        self, role: Role, phase: str, tool: Tool, model: str, feedback: str, round: int, deadline: Moment,
        closes: Moment, max_cost: float | None,
    ) -> Json:  # fmt: skip
        """Run one agent call. `deadline` comes from the run's time limit, and `closes` from the competition's."""
        workspace, traits = self._workspace, adapter_class(tool)
        if self.recovery:
            self._report(self.recovery.between_calls())
        logs.rotate(workspace)
        comments = workspace.unread_comments()
        prompt = next(path for n in count(1) if not (path := workspace.round(round) / f"{role}_{n}.prompt.md").exists())
        if traits.reads_prompt and (unreported := damage.take_unreported(workspace)):
            feedback = "\n".join([feedback, *unreported[-5:]]).strip()
        if traits.reads_prompt and round:
            lab_brief.prepare(workspace, deadline)
        situation = brief.Situation(role, phase, round, comments, feedback, deadline)
        if role == "reviewer":
            reviews.note(workspace, ledger.rows(workspace), round, entry.read(workspace, Competition.load(workspace)))
        statefile.write_text(prompt, brief.render(workspace, self._settings(), situation))
        os.environ.update(
            AUTOKG_ROLE=role, AUTOKG_ROUND=str(round), AUTOKG_PHASE=phase, AUTOKG_DEADLINE=str(deadline or "")
        )
        queue.start_worker(workspace)
        cost_left = None if max_cost is None else max_cost - usage.spend(workspace).known_cost
        if traits.metered:
            hourly_calls.update(workspace, add_call=True)
        # Whatever changes during a trusted agent's call is the user's doing.
        recovery = None if traits.trusted else self.recovery
        with self.adapter(tool, model or None, cost_left) as adapter:
            if recovery:
                facts = {"round": round, "phase": phase, "tool": tool, "is_metered": adapter.metered}
                recovery.begin_call(prompt, facts, is_sandboxed=adapter.sandbox is not None)
            outcome = calls.call(
                adapter, prompt, prompt.with_name(prompt.name.replace(".prompt.", ".transcript.")),
                deadline and deadline + _GRACE_SECONDS, prompt.parent, closes=closes and closes + _GRACE_SECONDS,
                pid_files=self.recovery and self.recovery.rosters, on_tick=[recovery.poll] if recovery else [],
            )  # fmt: skip
            self._used = adapter.usage()
        self._anchor.require()
        findings = confinement.remove_links(workspace) + (recovery.restore() if recovery else [])
        if not prompt.exists():
            folder = prompt.parent.relative_to(workspace.root)
            findings.append(f"{folder}/ had been deleted, and its prompts and transcripts are lost.")
        # A call that was refused used nothing, but one that worked and reported nothing has an unknown cost.
        if adapter.metered and (self._used or outcome.kind in ("ok", "crashed", "timed_out", "stalled", "stopped")):
            self._record_usage(round, phase, tool)
        self._report(findings, f"In the {role}'s call of round {round}, ")
        if recovery:
            recovery.end_call()
            if recovery.applied_settings:
                print(printable(f"    Now in force: {pending_settings.words(recovery.applied_settings)}"))
        return {
            "outcome": outcome.kind,
            "reason": outcome.reason,
            "until": milliseconds(outcome.until),
            "comments": [comment["id"] for comment in comments],
            "entry_is_damaged": bool(findings and recovery and recovery.entry_is_damaged()),
            "is_interrupted": outcome.reason == INTERRUPTED,
            "was_careless": bool(findings),
        }

    def missing_data(self, accept_loss: bool) -> Json:
        return {"files": listing(self.recovery.missing_data(accept_loss=accept_loss), 3) if self.recovery else ""}

    @contextmanager
    def adapter(self, tool: Tool, model: str | None, cost_left: float | None = None) -> Iterator[Adapter]:
        with tempfile.TemporaryDirectory(prefix="autokg-", ignore_cleanup_errors=True) as scratch:
            yield adapter_for(tool, Request(self._workspace, self._settings(), model, Path(scratch), cost_left))

    def _record_usage(self, round_number: int, phase: str, tool: str) -> None:
        usage.record(self._workspace, round_number, phase, tool, map(asdict, self._used or [Usage("unknown")]))
        self._used = []

    def _report(self, findings: list[str], when: str = "") -> None:
        """Report damage in the terminal, `status`, the next prompt and, unless it is a repeat, a notification."""
        for finding in findings:
            text = printable(one_line(when + finding, 600))
            print(f"    ! {text}")
            with suppress(OSError, UserError):
                damage.record(self._workspace, text)
        if findings and (news := " ".join(findings)) != self._notified:
            self._notified = news
            with suppress(UserError):
                notify.send(self._workspace, self._settings().notify, "needs_you", when + news)
