"""The steps that the loop asks of the clerk. They report facts, and none decides what comes next."""

import fcntl
import json
import os
import time
from contextlib import suppress
from dataclasses import asdict

import psutil

from autokg import memory
from autokg.agents import call as calls
from autokg.agents import logs
from autokg.agents.adapters import adapter_class
from autokg.base import approvals, comments, config, disk, hourly_calls, machine, notify, statefile, usage
from autokg.base.config import ROLES, Config
from autokg.base.errors import UserError, describe
from autokg.base.statefile import Json
from autokg.base.text import decode, listing, printable, size
from autokg.base.workspace import Workspace, home
from autokg.board import leaderboard
from autokg.contest.competition import Competition
from autokg.experiments import ledger
from autokg.experiments.controls import Controls
from autokg.lifecycle import cleanup
from autokg.loop.anchor import Anchor
from autokg.loop.board_steps import BoardSteps
from autokg.loop.call_steps import CallSteps
from autokg.loop.data_check import DataCheck
from autokg.loop.protocol import Moment, milliseconds
from autokg.referee import client, entry, queue
from autokg.sandbox import policy
from autokg.views import brief, report, results, round_limit, summary, task
from cbr import CbrError
from cbr.quota import DAY

_RUN_LOCK = 9
# How long to wait for the lock if its run is alive, and if that run was killed and its clerk is finishing.
_LOCK_SECONDS, _LOCK_SECONDS_AFTER_A_KILL = 1.5, 20


class Steps:
    def __init__(self, workspace: Workspace, agent: str, model: str) -> None:
        self._workspace = workspace
        self._overrides = agent, model
        self._config: Config | None = None
        self._last_warning = ""
        self._announced: Json | None = None
        # A clerk may also start in the middle of a run, in the place of one that has died.
        self._is_starting = False
        self.anchor = Anchor(workspace)
        self.data = DataCheck(workspace)
        self.agent = CallSteps(workspace, self._settings, self.anchor)
        self.board = BoardSteps(workspace, self._settings)

    def lock(self) -> None:
        """Take the run's lock. It retries: `status` holds the lock briefly, and a killed run until its agent ends."""
        began, self._is_starting = time.monotonic(), True
        while True:
            with suppress(BlockingIOError):
                return fcntl.flock(_RUN_LOCK, fcntl.LOCK_EX | fcntl.LOCK_NB)
            time.sleep(0.05)
            holder = self._holder()
            if time.monotonic() - began > (_LOCK_SECONDS if holder else _LOCK_SECONDS_AFTER_A_KILL):
                raise UserError(
                    "a run is already going in this workspace" + (f" (process {holder})." if holder else "."),
                    "Watch it with `autokg status`, or stop it with `autokg --kill`.",
                )

    def begin(self, length: int = 0, max_rounds: float | None = None) -> None:
        """Check the state files, agents and templates, so that a run fails early, and start the worker.

        `length` is the time limit in milliseconds, or 0.
        """
        competition, settings = Competition.load(self._workspace), self._settings()
        for read in (
            Workspace.require_data,
            Controls.load,
            Workspace.unread_comments,
            leaderboard.everything,
            usage.spend,
        ):
            read(self._workspace)
        # An edit between runs is the user's.
        if not competition.is_saved(self._workspace):
            competition.save(self._workspace)
        agents = dict.fromkeys(settings.agent_for(role) for role in ROLES)
        policy.in_force(self._workspace, settings)
        for tool, model in agents:
            with self.agent.adapter(tool, model) as adapter:
                calls.prepare(adapter)
        hourly_calls.update(self._workspace)
        brief.check_templates(self._workspace)
        # Before the worker can fail the queued experiments. Data that an agent has damaged is waited for instead.
        if not self.agent.missing_data(accept_loss=False)["files"]:
            self.data.require_tables()
        queue.start_worker(self._workspace)
        self._is_starting, self._announced = False, entry.read(self._workspace, competition)
        tools = " and ".join(dict.fromkeys(tool for tool, _ in agents))
        print(printable(f"{competition.name}: {task.goal(competition.as_json())}, with {tools}"))
        if any(adapter_class(tool).metered for tool, _ in agents):
            self._note_lack_of_sandbox(settings)
        limit = None if max_rounds is None else int(max_rounds)
        if note := round_limit.note(settings, self._workspace.progress(), length / 1000, limit):
            print(f"Note: {note}")

    def settings(self) -> Json:
        settings = self._settings(reload=True)
        facts = {
            **asdict(settings.round),
            **self.board.settings(),
            "rounds_folder": self._workspace.rounds.relative_to(self._workspace.root),
            "approve_plan": settings.approval.plan,
            "fills_idle_cores": settings.experiment.fill_idle_cores and not settings.is_all_autopilot,
            "unread_comments": [comment["id"] for comment in self._workspace.unread_comments()],
        }
        for role in ROLES:
            tool, model = settings.agent_for(role)
            adapter, fallback = adapter_class(tool), settings.agent.fallback_by_role.get(role)
            # Autopilot cannot write a task file, so the model is waited for.
            if fallback and not adapter_class(fallback.cli_tool).reads_prompt:
                fallback = fallback if Competition.load(self._workspace).is_known else None
            facts |= {
                role: tool,
                f"{role}_model": model,
                f"{role}_is_metered": adapter.metered,
                f"{role}_is_trusted": adapter.trusted,
                f"{role}_reads_prompt": adapter.reads_prompt,
                f"{role}_fallback": fallback and fallback.cli_tool,
                f"{role}_fallback_model": fallback and fallback.model,
                f"{role}_fallback_is_metered": fallback and adapter_class(fallback.cli_tool).metered,
            }
        return facts

    def explore(self) -> None:
        if not (competition := Competition.load(self._workspace)).is_known:
            from autokg.contest.exploring import profile

            statefile.write_text(self._workspace.profile, profile.of_files(competition, self._workspace.raw))
            print("    The task is not known yet. The files are described in research/data.md.")
            return
        found = queue.ask(self._workspace, "explore")
        self.data.note_intact()
        print(f"    Set-up holds: {found['checks']}.\n    The data's profile is in research/data.md.")

    def disk(self) -> Json:
        """The cause to wait for, if a disk is low. $AUTOKG_HOME, which holds the backup, may be on another disk."""
        least = disk.least_free()
        for folder, where in ((self._workspace.root, ""), (home(), f" in {home()}")):
            if machine.free_disk(folder) < least and (not where or os.access(folder, os.W_OK)):
                return {"cause": disk.wait_cause(f"less than {least // disk.MEGABYTE} MB is free{where}")}
        return {"cause": None}

    def usage_limits(self, max_cost: float | None) -> Json:
        """Until when the user's limits hold back a metered call, why, and whether the cost limit is reached."""
        limits = self._settings().rate_limiting
        most, budget = limits.max_calls_per_hour, limits.daily_token_budget
        until, spent = hourly_calls.next_free(self._workspace, most), usage.spend(self._workspace)
        cause = f"{most} calls in an hour (rate_limiting.max_calls_per_hour; autokg --reset-rate-limit lifts it)"
        if budget and spent.tokens_today >= budget:
            until = milliseconds((time.time() // DAY + 1) * DAY)
            cause = f"today's {budget} tokens are used (rate_limiting.daily_token_budget)"
        if max_cost is not None and spent.calls_of_unknown_cost:
            self._warn("--max-cost cannot count calls of unknown cost. rate_limiting.daily_token_budget can.")
        return {"until": until, "cause": cause, "is_over_cost": max_cost is not None and spent.known_cost >= max_cost}

    def mark_answered(self, round: int, ids: list[str]) -> Json:
        plan = decode((self._workspace.round(round) / "plan.md").read_bytes())
        return {"unanswered": listing(comments.mark_answered(self._workspace, set(ids), plan, round), 50)}

    def reject_plan(self, round: int, plan: str) -> None:
        """Reopen the comments that a rejected plan answered, and add the user's reason as a comment.

        As a comment, the reason outlasts a restart, must be answered, and is understood by autopilot too.
        """
        comments.reopen(self._workspace, round)
        if reason := approvals.pending(self._workspace, round, "planning").get("reason"):
            comments.add(self._workspace, reason, rejects=plan)

    def experiments(self, round: int) -> Json:
        rows = [row for row in ledger.rows(self._workspace) if not row.smoke]
        competition = Competition.load(self._workspace)
        return {
            "is_known": competition.is_known,
            "ranked": len(ledger.contenders(self._workspace, rows, competition)),
            "this_round": sum(row.round == round and row.status in ("scored", "unscored", "queued") for row in rows),
        }

    def pending(self) -> Json:
        queued = client.awaited(self._workspace)
        if queued:
            queue.start_worker(self._workspace)
            self.board.keep_relay()
        progress = ", ".join(f"{one} ({client.progress(self._workspace, one)})" for one in queued[:3])
        return {"running": listing(queued, 3), "progress": progress}

    def settle(self, deadline: Moment) -> Json:
        """Audit new experiments and blend. Audits that would run past the deadline are postponed."""
        competition = Competition.load(self._workspace)
        # The filler may have changed the entry since the user last heard of it.
        is_known = self._announced and self._announced["hash"] == competition.hash
        before = self._announced if is_known else entry.read(self._workspace, competition)
        after = entry.settle(self._workspace, deadline, say=self._say)
        self._announced = entry.read(self._workspace, competition)
        if before == after:
            return {"news": ""}
        if after["weights"] and (before is None or before["cv"] != after["cv"]):
            self.notify("best", f"New best: {results.entry_line(competition, after)}")
        return {"news": f"Entry: {results.entry_line(competition, after)}"}

    def notify(self, event: str, message: str) -> None:
        notify.send(self._workspace, self._settings().notify, event, message)

    def retain(self, round: int) -> Json:
        line = summary.write(self._workspace, round)
        self._remember(round)
        report.refresh(self._workspace)
        logs.truncate_old(self._workspace, round)
        if removed := cleanup.trim(self._workspace, self._settings().experiment.models_gb):
            freed = size(sum(item.bytes for item in removed))
            self._say(f"models/ was over its budget, so {freed} of losing experiments' files have been removed.")
        past = self._workspace.progress()["history"]
        # Bash reads a pipe byte by byte, so it is sent the whole history only where more than the end has changed.
        if (history := summary.history(past, line))[:-1] == past and past:
            return {"added": json.dumps(line)}
        return {"history": json.dumps(history)[1:-1]}

    def conclude(self, code: int, reason: str, deadline: Moment) -> None:
        client.cancel_fillers(self._workspace, "the run ended")
        self.settle(deadline)
        self._remember(self._workspace.progress()["round"])
        report.refresh(self._workspace, ended=reason)
        print(printable(results.conclusion(self._workspace, code, reason)))

    def _note_lack_of_sandbox(self, settings: Config) -> None:
        """Once in a workspace, and again only if it has had one meanwhile."""
        noted = self._workspace.state / ".no-sandbox"
        with suppress(OSError):
            if not (obstacle := policy.obstacle(self._workspace, settings.sandbox)):
                noted.unlink(missing_ok=True)
            elif not noted.exists():
                danger = "agents and their experiments can read and write all that you can"
                print(printable(f"There is no sandbox, since {obstacle.cause}: {danger}.\n{obstacle.remedy}"))
                noted.touch()

    def _remember(self, number: int) -> None:
        """Store the round's cases and findings. A failure is only a warning."""
        settings, notes = self._settings().memory, summary.notes(self._workspace, number)
        try:
            memory.retain(self._workspace, settings, notes)
            known = memory.knowledge(self._workspace, settings)
            for category, title in (("insights", "Insights"), ("failed_approaches", "Failed approaches")):
                for finding in summary.bullets(notes, title):
                    with suppress(CbrError):
                        known.add(category, finding, number, ", ".join(ledger.ids_in(finding)))
        except (UserError, CbrError, OSError) as error:
            self._warn(f"Nothing was added to the memory: {describe(error)}")

    def _holder(self) -> int | None:
        with suppress(UserError, psutil.Error, TypeError, ValueError):
            pid = self._workspace.progress().get("pid")
            return pid if pid and psutil.Process(pid).status() != psutil.STATUS_ZOMBIE else None
        return None

    def _settings(self, *, reload: bool = False) -> Config:
        """The config, cached. An invalid edit during a run is reported once, and the last valid one stays in force."""
        if self._config is None or reload:
            try:
                # Without its file, a run would turn to the default agent, and to the default limits.
                is_lost = not self._is_starting and not self._workspace.config.exists()
                self._config = self._loaded(from_copy=is_lost)
            except UserError as error:
                if self._config is None and (self._is_starting or not self.agent.recovery):
                    raise
                self._config = self._config or self._loaded(from_copy=True)
                self._warn(f"{error.cause} {error.remedy} Until then, the earlier settings hold.")
        return self._config

    def _loaded(self, *, from_copy: bool) -> Config:
        settings = config.load(self.agent.recovery.backed_up if from_copy and self.agent.recovery else self._workspace)
        settings.override(*self._overrides)
        return settings

    def _say(self, text: str) -> None:
        print(f"    {printable(text)}")

    def _warn(self, text: str) -> None:
        if text != self._last_warning:
            self._last_warning = text
            print(f"    ! {printable(text)}")
