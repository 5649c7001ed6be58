"""Several competitions, one after another, under one budget and one memory. Its state is campaign.json."""

import os
import signal
import subprocess
import sys
import time
from collections.abc import Callable
from contextlib import suppress
from dataclasses import asdict, dataclass, field
from pathlib import Path
from typing import Literal

import cbr
from autokg import memory
from autokg.base import schema, statefile, usage
from autokg.base.errors import UserError
from autokg.base.workspace import Workspace, autokg_command
from autokg.contest.competition import Competition
from autokg.experiments import ledger, noise
from autokg.referee import entry

_SAVE_EVERY = 5
_SHORTEST_RUN = 2


@dataclass
class Member:
    name: str
    source: str
    # `gained`: the entry beat the first experiment beyond noise. `flat`: it did not. `failed`: no score, or an error.
    outcome: Literal["waiting", "gained", "flat", "failed"] = "waiting"
    seconds: float = 0
    # Its place in the order of runs, from 1.
    turn: int | None = None


@dataclass
class State:
    members: list[Member] = field(default_factory=list)
    time_limit: float | None = None
    max_cost: float | None = None
    # Passed on to each run.
    options: dict[str, str] = field(default_factory=dict)


class Campaign:
    def __init__(self, folder: Path, say: Callable[[str], None]) -> None:
        self._folder = folder
        self._path = folder / "campaign.json"
        self._say = say
        self.state: State = schema.convert(State, statefile.read(self._path, {}), "")

    def workspace(self, member: Member) -> Workspace:
        source = Path(member.source)
        return Workspace(source if (source / "competition.json").exists() else self._folder / member.name)

    def add(self, sources: list[Path]) -> None:
        paths = [path.resolve() for path in sources]
        if missing := [path for path in paths if not path.exists()]:
            raise UserError(f"{missing[0]} does not exist.", "Give a folder or archive of files, or a workspace.")
        stems = [path.name.partition(".")[0] for path in paths]
        for path, stem in zip(paths, stems, strict=True):
            if str(path) in (member.source for member in self.state.members):
                continue
            # Downloads often lie in folders of one name, such as titanic/data and house-prices/data.
            name = base = (path.parent.name if stems.count(stem) > 1 else stem) or "competition"
            taken, number = {member.name for member in self.state.members}, 1
            while name in taken or (self._folder / name).exists():
                number += 1
                name = f"{base}-{number}"
            self.state.members.append(Member(name, str(path)))

    def run(self) -> bool:
        """Run each waiting competition. Returns False if a run was stopped on request."""
        # Whatever made one fail may have been fixed since.
        for member in (member for member in self.state.members if member.outcome == "failed"):
            member.outcome, member.turn = "waiting", None
        self._save()
        for member in self._waiting():
            self._prepare(member)
        while (waiting := self._waiting()) and (share := self._share(len(waiting))) is not None:
            member = self._next(waiting)
            member.turn = member.turn or 1 + max(other.turn or 0 for other in self.state.members)
            self._say(f"\n== {member.name} ({len(waiting) - 1} more to go) ==")
            code = self._autokg(
                member, "run", *share, *(f"{flag}={value}" for flag, value in self.state.options.items())
            )
            ended = self.workspace(member).progress().get("ended")
            if code < 0 or (code == 0 and ended == "stopped on request"):
                return False
            member.outcome = "failed" if code == 1 else self._outcome(member)
            self._save()
        return True

    def _waiting(self) -> list[Member]:
        return [member for member in self.state.members if member.outcome == "waiting"]

    def _prepare(self, member: Member) -> None:
        workspace, agent = self.workspace(member), self.state.options.get("--agent")
        if not workspace.competition.exists():
            self._say(f"\n== Reading {member.name} ==")
            workspace.root.mkdir(exist_ok=True)
            flags = [f"--data={member.source}", *([f"--agent={agent}"] if agent else [])]
            code = self._autokg(member, "init", *flags, "--", member.name)
            if code < 0 or code == 130:
                raise KeyboardInterrupt
            if code:
                member.outcome = "failed"
            self._save()

    def _next(self, waiting: list[Member]) -> Member:
        """The interrupted competition, if there is one, or else the curriculum's choice."""

        def problems(members: list[Member], outcome: str) -> list[cbr.Problem]:
            workspaces = (self.workspace(member) for member in members if member.outcome == outcome)
            return [memory.problem(Competition.load(one)) for one in workspaces if one.competition.exists()]

        begun, members = [member for member in waiting if member.turn], self.state.members
        if begun:
            return begun[0]
        past = problems(members, "gained"), problems(members, "failed")
        return waiting[cbr.next_problem(problems(waiting, "waiting"), *past)]

    def _share(self, waiting: int) -> list[str] | None:
        """The next run's limits: an equal share of what is left, less what it has had. None if nothing is left."""
        state, flags = self.state, []
        begun = [member for member in self._waiting() if member.turn]
        if state.time_limit is not None:
            had = sum(member.seconds for member in begun)
            left = state.time_limit - sum(member.seconds for member in state.members)
            if left < _SHORTEST_RUN:
                return None
            flags.append(f"--time-limit={max(_SHORTEST_RUN, (left + had) / waiting - had):.1f}s")
        if state.max_cost is not None:
            others = (self.workspace(member) for member in state.members if member not in begun)
            left = state.max_cost - sum(usage.spend(one).known_cost for one in others)
            if left <= 0:
                return None
            earlier = 0 if begun else usage.spend(self.workspace(self._next(self._waiting()))).known_cost
            flags.append(f"--max-cost={earlier + left / waiting:.4f}")
        return flags

    def _outcome(self, member: Member) -> Literal["gained", "flat", "failed"]:
        workspace = self.workspace(member)
        competition = Competition.load(workspace)
        best, ranked = entry.read(workspace, competition), ledger.ranked(workspace, competition)
        if not best or not best["weights"] or not ranked:
            return "failed"
        first = ledger.record(workspace, min(row.id for row in ranked))
        gain = competition.scoring.sign * (best["cv"] - first.score)
        return (
            "gained"
            if noise.verdict(gain, noise.paired_error(best["left_out"], first.left_out)) == "better"
            else "flat"
        )

    def _autokg(self, member: Member, *arguments: str) -> int:
        """Run an autokg command in the member's workspace. Its time is saved as it passes, so a kill -9 loses none."""
        env, noted = {**os.environ, "AUTOKG_PYTHON": sys.executable}, time.monotonic()
        with subprocess.Popen(autokg_command(*arguments), cwd=self.workspace(member).root, env=env) as process:
            # The run stops cleanly on SIGTERM, and the campaign ends after it.
            before = {
                number: signal.signal(number, lambda *_: process.terminate())
                for number in (signal.SIGINT, signal.SIGTERM)
            }
            while process.returncode is None:
                with suppress(subprocess.TimeoutExpired):
                    process.wait(_SAVE_EVERY)
                member.seconds, noted = member.seconds + time.monotonic() - noted, time.monotonic()
                self._save()
            for number, handler in before.items():
                signal.signal(number, handler)
        return process.returncode

    def _save(self) -> None:
        statefile.write(self._path, asdict(self.state))
