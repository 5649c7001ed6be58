"""Chooses a notebook's accelerator, and cuts an entry down to what fits a code competition's time limit.

Folds go before members do. CV scores each fold's model by itself, so a mean over fewer of them leaves it true.
"""

from contextlib import suppress
from dataclasses import replace

from autokg.base.config import Kaggle
from autokg.base.errors import UserError
from autokg.base.statefile import Json
from autokg.base.workspace import Workspace
from autokg.contest.hosts.kaggle import code_requirements
from autokg.contest.hosts.kaggle.code_requirements import CodeRequirements
from autokg.export import IN_TIME, RunTime, membership, reblending, run_time
from autokg.export.membership import Member
from autokg.export.run_time import Estimator
from autokg.referee.scorer import Scorer

# How many of the best experiments may stand in for members that are too slow.
_STAND_INS = 100


def accelerator_for(members: list[Member], settings: Kaggle) -> str | None:
    if settings.accelerator.lower() == "auto":
        return code_requirements.GPU if any(member.wants_gpu for member in members) else None
    return {"none": None, "cpu": None, "": None, "gpu": code_requirements.GPU}.get(
        settings.accelerator.lower(), settings.accelerator
    )


class TimeLimit:
    def __init__(self, workspace: Workspace, scorer: Scorer, requirements: CodeRequirements, settings: Kaggle) -> None:
        self._workspace, self._scorer, self._settings = workspace, scorer, settings
        self._on_cpu = Estimator(scorer.competition, requirements, None, run_time.correction(workspace))
        self._known: dict[str, list[Member]] = {}

    def run_time(self, members: list[Member]) -> RunTime:
        estimator = self._estimator(members)
        is_gpu_optional = not any(member.had_gpu for member in members) and self._on_cpu.fits(members)
        return RunTime(
            estimator.accelerator, estimator.seconds(members), estimator.limit, estimator.requirements.test_rows,
            estimator.fits(members), is_gpu_optional, sum(map(estimator.of_member, members)), estimator.correction,
        )  # fmt: skip

    def best_entry(self, whole: Json, members: list[Member]) -> Json:
        """The entry itself if it fits with a fold of each member. If nothing does, the quickest member."""
        if self._fits(_with_one_fold(members)):
            return whole
        ranked = [row.id for row in reblending.usable(self._workspace, self._scorer)]
        own = [name for name in whole["weights"] if name in ranked and self._cheapest([name])]
        leader = next((name for name in ranked[:_STAND_INS] if self._fits(self._cheapest([name]))), None)
        if not own and not leader:
            return whole
        sets = [self._filled(start, own, whole["weights"]) for start in ([[], [leader]] if leader else [])]
        sets = [names for names in sets if names] or [[min(own, key=lambda name: self._share(self._cheapest([name])))]]
        blends = [reblending.blend(self._workspace, self._scorer, whole, names.__contains__) for names in sets]
        best = max(blends, key=lambda one: (one["cv"] is not None, self._scorer.metric.sign * (one["cv"] or 0)))
        if not (too_slow := [name for name in whole["weights"] if name not in best["weights"]]):
            return whole
        return {**best, "id": whole["id"] + IN_TIME, "too_slow": too_slow, "dropped": whole.get("dropped")}

    def with_folds_that_fit(self, entry: Json, members: list[Member]) -> list[Member]:
        """Adds folds one at a time, where they take most variance out of the mean for their seconds."""
        if self._fits(members):
            return members
        chosen = _with_one_fold(members)
        while True:
            options = []
            for at, (member, part) in enumerate(zip(members, chosen, strict=True)):
                if (count := len(part.choices)) < len(member.choices):
                    grown = [*chosen[:at], member.with_folds(count + 1), *chosen[at + 1 :]]
                    gain = entry["weights"].get(member.id, 0) ** 2 / (count * (count + 1))
                    cost = max(self._share(grown) - self._share(chosen), 1e-9)
                    options += [(gain / cost, grown)] * self._fits(grown)
            if not options:
                return chosen
            chosen = max(options, key=lambda option: option[0])[1]

    def _filled(self, start: list[str], own: list[str], weights: dict[str, float]) -> list[str]:
        """Adds the members with most weight for their seconds first, for as long as they fit."""
        names = list(start)
        for name in sorted(own, key=lambda name: -abs(weights[name]) / self._share(self._cheapest([name]))):
            if name not in names and self._fits(self._cheapest([*names, name])):
                names.append(name)
        return names

    def _cheapest(self, names: list[str]) -> list[Member]:
        """These members with their base experiments, each with the fewest folds. Empty if one cannot run."""
        merged: dict[str, Member] = {}
        for name in names:
            if name not in self._known:
                self._known[name] = []
                with suppress(UserError):
                    scorer = self._scorer
                    self._known[name] = membership.gather(self._workspace, scorer.competition, scorer.folds, [name])
            merged |= {one.id: one for one in self._known[name] if one.is_base or one.id not in merged}
        return _with_one_fold(list(merged.values())) if all(self._known[name] for name in names) else []

    def _fits(self, members: list[Member]) -> bool:
        return bool(members) and self._estimator(members).fits(members)

    def _share(self, members: list[Member]) -> float:
        estimator = self._estimator(members)
        return estimator.seconds(members) / estimator.limit

    def _estimator(self, members: list[Member]) -> Estimator:
        """With the accelerator that the members want, unless only the CPU's longer limit gives them the time."""
        on_cpu = self._on_cpu
        wanted = replace(on_cpu, accelerator=accelerator_for(members, self._settings))
        if not wanted.limit:
            return on_cpu
        is_free = self._settings.accelerator.lower() == "auto" and not any(member.had_gpu for member in members)
        return on_cpu if is_free and not wanted.fits(members) and on_cpu.fits(members) else wanted


def _with_one_fold(members: list[Member]) -> list[Member]:
    """A base experiment needs all its folds, for its out-of-fold predictions."""
    return [member if member.is_base else member.with_folds(1) for member in members]
