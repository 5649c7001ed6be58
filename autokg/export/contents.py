"""Collects an export's contents: the entry, its members, the folds, and the modules of autokg that they import."""

import lzma
from dataclasses import asdict, dataclass, replace
from functools import cached_property
from pathlib import Path

from packaging.requirements import Requirement

from autokg.base.config import Kaggle
from autokg.base.errors import UserError
from autokg.base.statefile import Json
from autokg.base.workspace import Workspace
from autokg.contest.competition import Competition
from autokg.contest.dataset import Dataset, require_known
from autokg.contest.folds import Folds
from autokg.contest.forms.form import Rule
from autokg.contest.hosts.kaggle import code_requirements
from autokg.contest.inference import overview
from autokg.contest.reading.media import FileIndex
from autokg.experiments import ledger
from autokg.experiments.folder import ExperimentFolder
from autokg.export import RunTime, closure, membership, reblending
from autokg.export.closure import Module
from autokg.export.membership import Member
from autokg.export.time_limit import TimeLimit
from autokg.referee import entry as entries
from autokg.referee.item_scorer import scorer_for
from autokg.referee.scorer import Scorer
from autokg.runtime import mixing

MAIN = "autokg.export.program.main"

# Kaggle takes 1 MB of code.
_MAX_FOLD_BYTES = 450_000
_LANDMARKS = 20
# Only the parts that ask for torch import these modules.
_ON_TORCH = "toolkit/networks/"
_BOOKKEEPING = ("left_out", "fold_scores", "loss", "loss_left_out", "hash", "file", "considered", "controls",
                "excluded", "problems", "warnings")  # fmt: skip
_DISTRIBUTIONS = {"sklearn": "scikit-learn", "PIL": "pillow", "cv2": "opencv-python", "yaml": "pyyaml",
                  "skimage": "scikit-image", "bs4": "beautifulsoup4"}  # fmt: skip


@dataclass
class Contents:
    competition: Competition
    entry: Json
    folds: Folds
    members: list[Member]
    library: list[Module]
    # Files by which the competition's data is found.
    landmarks: list[str]
    task_file: Module | None
    run_time: RunTime | None = None
    # In place of a submission, the folds that it is to train and hand back. See `program/training.py`.
    training: Json | None = None

    @cached_property
    def packed_folds(self) -> bytes:
        return lzma.compress(self.folds.assignment.astype("<i2").tobytes())

    @property
    def folds_fit(self) -> bool:
        """Whether the folds fit in the script. If not, they are regenerated, or shipped if a file gave them."""
        return len(self.packed_folds) <= _MAX_FOLD_BYTES

    @property
    def external(self) -> dict[str, Path]:
        return {name: path for member in self.members for name, path in member.external.items()}

    @property
    def needs(self) -> list[str]:
        # What the toolkit imports inside a function is needed only by those who use that part.
        imports = [name for module in self.library if _ON_TORCH not in module.name for name in module.top_imports()]
        imports += _imports_of_step(self.entry)
        bundled = list(self.library)
        imports += self.task_file.imports() if self.task_file else []
        # TableFeatures reads audio files without the experiment naming that part.
        imports += ["soundfile"] * ("audio" in self.competition.media.values())
        for member in self.members:
            imports += [*member.imports, *(name for part in member.parts for name in part.imports_for(member.names))]
            bundled += member.code
        names = {_DISTRIBUTIONS.get(name, name) for name in closure.foreign(imports, bundled)}
        names |= {Requirement(text).name for member in self.members for text in member.requirements}
        names |= set(self.competition.evaluation_api.packages if self.competition.evaluation_api else ())
        return sorted({name.lower().replace("_", "-") for name in names})


def gather(
    workspace: Workspace, what: str, settings: Kaggle, *, is_code_only: bool, is_whole: bool, settle: bool
) -> Contents:
    competition = Competition.load(workspace)
    require_known(competition)
    entry = _entry(workspace, competition, what, settle)
    data = Dataset.load(workspace, competition)
    folds = Folds.load(workspace, data)
    scorer, run_time = scorer_for(data, folds), None
    if is_code_only:
        entry = reblending.code_only(workspace, scorer, entry)
    members = membership.gather(workspace, competition, folds, sorted(entry["weights"]))
    if requirements := code_requirements.of(workspace, competition, settings):
        limit = TimeLimit(workspace, scorer, requirements, settings)
        # An experiment that is asked for by name, and a pinned entry, keep their members.
        may_lose_members = not is_whole and not entry.get("pinned") and (what == "best" or len(entry["weights"]) > 1)
        if may_lose_members and (lesser := limit.best_entry(entry, members)) is not entry:
            entry, members = lesser, membership.gather(workspace, competition, folds, sorted(lesser["weights"]))
        members = members if is_whole else limit.with_folds_that_fit(entry, members)
        run_time = limit.run_time(members)
    entry = {name: value for name, value in entry.items() if name not in _BOOKKEEPING}
    if cut := {member.id: len(member.choices) for member in members if member.cut_folds}:
        entry["folds_in_time"] = cut
    if "rule" not in entry:
        entry["rule"] = asdict(_rule(workspace, scorer, entry))
    return replace(assemble(workspace, competition, entry, folds, members), run_time=run_time)


def assemble(
    workspace: Workspace, competition: Competition, entry: Json, folds: Folds, members: list[Member]
) -> Contents:
    """Adds the modules of autokg that these members, and the task, import."""
    imports = [MAIN, *_imports_of_step(entry), *(name for member in members for name in member.imports)]
    task_file = Module(frozen.name, frozen.source) if (frozen := competition.task_file) else None
    imports += task_file.imports() if task_file else []
    library = closure.reached(imports, closure.INSTALLATION, only="autokg")
    toolkit = [module for module in library if module.name.startswith("autokg/toolkit/")]
    for member in members:
        member.parts = [part for part in toolkit if part.defines & member.names and _ON_TORCH not in part.name]
    return Contents(competition, entry, folds, members, library, _landmarks(workspace, competition), task_file)


def _landmarks(workspace: Workspace, competition: Competition) -> list[str]:
    """The train table or, for a task file, the topmost files. An overview need not be in the host's own folder."""
    if not competition.task_file:
        return [competition.files.train]
    index = FileIndex(workspace.raw)
    names = sorted(set(index.paths) - set(overview.find(index)), key=lambda name: (name.count("/"), name))
    return names[:_LANDMARKS]


def _entry(workspace: Workspace, competition: Competition, what: str, settle: bool) -> Json:
    current = entries.read(workspace, competition)
    if what == "best":
        if not ledger.contenders(workspace, ledger.rows(workspace), competition):
            raise UserError(
                "no experiment has been scored yet, so there is nothing to export.",
                "Start with `autokg run`, or `autokg experiment run FILE`.",
            )
        current = entries.settle(workspace) if settle else current
    if current and what in ("best", current["id"]):
        if not current["weights"]:
            raise UserError("the entry is a constant guess, with no model in it.", "Score an experiment first.")
        return current
    if what.startswith(("blend-", "stack-")):
        raise UserError(f"{what} is not the current entry.", "Run `autokg export`, or first `autokg entry pin ID`.")
    record = ledger.record(workspace, ledger.find(workspace, what))
    return {"id": record.id, "weights": {record.id: 1.0}, "cv": record.cv, "se": record.se}


def _imports_of_step(entry: Json) -> list[str]:
    step = entry.get("postprocess")
    return list(Module(step["name"], step["source"]).imports()) if step else []


def _rule(workspace: Workspace, scorer: Scorer, entry: Json) -> Rule:
    if not scorer.form.learns_rule and not scorer.competition.task_file:
        return Rule()
    oof = {name: ExperimentFolder.of(workspace, name).oof() for name in entry["weights"]}
    return scorer.rule(mixing.combine(scorer.form, entry, oof))
