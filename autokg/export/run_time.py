"""Estimates how long members take on Kaggle's hidden test set, from the times that their folds took when scored."""

import math
from contextlib import suppress
from dataclasses import dataclass

from autokg.base import statefile
from autokg.base.errors import UserError
from autokg.base.workspace import Workspace
from autokg.contest.competition import Competition
from autokg.contest.hosts.kaggle import code_requirements
from autokg.contest.hosts.kaggle.code_requirements import CodeRequirements
from autokg.export import has_overrun
from autokg.export.membership import Member
from autokg.referee import gpus
from autokg.runtime import fold_pool
from autokg.runtime.choices import Conditions
from autokg.runtime.spec import Resources

# How many times slower Kaggle's cores and cards are than the user's. These are cautious guesses, not measurements.
_CPU_SLOWNESS, _GPU_SLOWNESS = 2, 3
# To start, and to read the data. It never counts for more than a tenth of the limit.
_START_SECONDS = 120
# Kaggle's machines differ, so an entry fits only within this share of the limit.
_USABLE_SHARE = 0.85
# After a timeout, the same entry is expected to take this share of the limit.
_OVERRUN_SHARE = 1.25


@dataclass
class Estimator:
    competition: Competition
    requirements: CodeRequirements
    accelerator: str | None
    # What earlier timeouts have shown the estimates to be short by.
    correction: float = 1

    @property
    def limit(self) -> float:
        return self.requirements.seconds(self.accelerator)

    def fits(self, members: list[Member]) -> bool:
        return self.seconds(members) <= _USABLE_SHARE * self.limit

    def seconds(self, members: list[Member]) -> float:
        return min(_START_SECONDS, self.limit / 10) + sum(map(self.of_member, members))

    def of_member(self, member: Member) -> float:
        times, concurrency = [], code_requirements.CORES
        for fold, choices in member.choices.items():
            scored = choices.conditions if choices else Conditions()
            times.append(self._slowness(member, scored) * self._as_scored(member, scored, fold in member.models))
            resources = Resources(min(scored.threads, code_requirements.CORES), member.wants_gpu, scored.memory)
            machine = code_requirements.CORES, code_requirements.MEMORY, code_requirements.GPUS * bool(self.accelerator)
            concurrency = min(concurrency, fold_pool.concurrency(resources, *machine))
        return self.correction * math.ceil(len(times) / concurrency) * sum(times) / len(times)

    def _as_scored(self, member: Member, scored: Conditions, is_saved: bool) -> float:
        """One fold's seconds for the hidden rows, on the machine that scored it."""
        train, test, hidden = self.competition.train_rows, self.competition.test_rows, self.requirements.test_rows
        if scored.took is None:
            return member.fold_seconds * (train + hidden) / max(1, train + test)
        # Kaggle has no cache of earlier experiments.
        took = scored.took + scored.seconds_saved
        if not scored.predicted:
            # Training and predicting cannot be told apart, so a test row is taken to cost what a train row does.
            return took * (train + hidden) / max(1, train + test)
        # A public test set of a few rows shows the fixed cost, and the validation rows the cost of a row.
        rows, seconds = max([*scored.predicted, member.largest_prediction], key=lambda one: one[0])
        _, first = min(scored.predicted, key=lambda one: abs(one[0] - test))
        more = seconds / max(1, rows) * (hidden - test)
        if not is_saved:
            return took + more
        return (sum(seconds for _, seconds in scored.predicted) if member.is_base else first) + more

    def _slowness(self, member: Member, scored: Conditions) -> float:
        if scored.gpu and not self.accelerator:
            return gpus.SPEED_UP
        if member.ran_on_kaggle:
            return 1
        if scored.gpu:
            return _GPU_SLOWNESS
        # No gain from a GPU is counted on that has not been seen.
        if member.wants_gpu and self.accelerator:
            return 1
        return _CPU_SLOWNESS * max(1, scored.threads / code_requirements.CORES)


def correction(workspace: Workspace) -> float:
    """The factor that would have kept the notebooks that ran out of time from being sent."""
    factors = [1.0]
    with suppress(UserError):
        for row in statefile.read(workspace.leaderboard, {}).get("submissions", []):
            if has_overrun(row):
                with suppress(LookupError, TypeError, ZeroDivisionError):
                    sent = row["run_time"]
                    factors.append(sent["correction"] * _OVERRUN_SHARE * sent["limit"] / sent["work"])
    return max(factors)
