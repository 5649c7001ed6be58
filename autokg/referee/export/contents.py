"""Gathers from a workspace all that an export holds."""

from dataclasses import asdict, dataclass, field
from pathlib import Path

import numpy as np
from packaging.requirements import Requirement

from autokg.base import statefile
from autokg.base.errors import UserError
from autokg.base.statefile import Json
from autokg.base.workspace import Workspace
from autokg.contest import archives, decisions, mixing
from autokg.contest.competition import Competition
from autokg.contest.dataset import Dataset
from autokg.referee import entry as entries
from autokg.referee import ledger, packages, saved
from autokg.referee.export import closure
from autokg.referee.export.closure import Module
from autokg.referee.folds import Folds
from autokg.referee.scorer import Scorer

RUNTIME = "autokg.referee.export.runtime.main"

_BOOKKEEPING = ("left_out", "fold_scores", "loss", "loss_left_out", "hash", "file", "considered")
_DISTRIBUTIONS = {"sklearn": "scikit-learn", "PIL": "pillow", "cv2": "opencv-python", "yaml": "pyyaml",
                  "skimage": "scikit-image", "bs4": "beautifulsoup4"}  # fmt: skip


@dataclass
class Member:
    id: str
    source: Module
    # The modules of src/ that it imports.
    neighbours: list[Module]
    # For each fold that predicts the test rows: what it chose when it was scored, and its saved model if it has one.
    choices: dict[int, Json | None]
    models: dict[int, Path]
    artifacts: dict[str, Path] = field(default_factory=dict)
    # The files of data/external whose name, or whose folder's name, is in one of its strings.
    external: dict[str, Path] = field(default_factory=dict)
    # The toolkit's modules whose parts it names.
    parts: list[Module] = field(default_factory=list)

    @property
    def code(self) -> list[Module]:
        return [self.source, *self.neighbours]

    @property
    def names(self) -> set[str]:
        return {name for module in self.code for name in module.names}

    @property
    def imports(self) -> list[str]:
        return [name for module in self.code for name in module.imports()]

    @property
    def declared(self) -> list[str]:
        return [text for text in packages.declared(self.source.text) if Requirement(text).name != "autokg"]


@dataclass
class Contents:
    competition: Competition
    entry: Json
    folds: Folds
    members: list[Member]
    library: list[Module]

    @property
    def external(self) -> dict[str, Path]:
        return {name: path for member in self.members for name, path in member.external.items()}

    @property
    def needs(self) -> list[str]:
        # What the toolkit imports inside a function is needed only by those who use that part.
        imports = [name for module in self.library for name in module.top_imports()]
        carried = list(self.library)
        for member in self.members:
            imports += [*member.imports, *(name for part in member.parts for name in part.imports_for(member.names))]
            carried += member.code
        names = {_DISTRIBUTIONS.get(name, name) for name in closure.foreign(imports, carried)}
        names |= {Requirement(text).name for member in self.members for text in member.declared}
        return sorted({name.lower().replace("_", "-") for name in names})


def gather(workspace: Workspace, what: str) -> Contents:
    competition = Competition.load(workspace)
    entry = _entry(workspace, competition, what)
    names = sorted({*entry["weights"], *(entry.get("stack") or {}).get("slopes", {})})
    data = Dataset.load(workspace, competition)
    folds = Folds.load(workspace, data)
    if "rule" not in entry:
        entry["rule"] = asdict(_rule(workspace, Scorer(data, folds), entry, names))
    members = [_member(workspace, name, folds) for name in names]
    imports = [RUNTIME, *(name for member in members for name in member.imports)]
    library = closure.reached(imports, closure.INSTALLATION, only="autokg")
    toolkit = [module for module in library if module.name.startswith("autokg/toolkit/")]
    for member in members:
        member.parts = [part for part in toolkit if part.defines & member.names]
    return Contents(competition, entry, folds, members, library)


def stored(workspace: Workspace, identity: str, name: str) -> np.ndarray:
    try:
        return np.load(workspace.models / identity / name)
    except FileNotFoundError:
        raise UserError(f"the predictions of {identity} have been removed.", _score_again(identity)) from None


def _score_again(identity: str) -> str:
    return f"Score it again: autokg experiment run models/{identity}/{ledger.SOURCE}"


def _entry(workspace: Workspace, competition: Competition, what: str) -> Json:
    current = entries.read(workspace, competition)
    if what == "best":
        if not ledger.ranked(workspace, competition):
            raise UserError(
                "no experiment has been scored yet, so there is nothing to export.",
                "Start with `autokg run`, or `autokg experiment run FILE`.",
            )
        current = entries.settle(workspace)
    if current and what in ("best", current["id"]):
        if not current["weights"]:
            raise UserError("the entry is a constant guess, with no model in it.", "Score an experiment first.")
        return {name: value for name, value in current.items() if name not in _BOOKKEEPING}
    if what.startswith(("blend-", "stack-")):
        raise UserError(f"{what} is not the current entry, and earlier ones are not kept.", "Run `autokg export`.")
    record = ledger.record(workspace, ledger.find(workspace, what))
    if record["status"] != "scored":
        raise UserError(f"{record['id']} is {record['status']}, and has no score.", "See `autokg experiment list`.")
    if record["hash"] != competition.hash:
        raise UserError(f"{record['id']} was scored on other data, folds or metric.", _score_again(record["id"]))
    return {"id": record["id"], "weights": {record["id"]: 1.0}, "cv": record["cv"], "se": record["se"]}


def _rule(workspace: Workspace, scorer: Scorer, entry: Json, names: list[str]) -> decisions.Rule:
    if not decisions.is_learnt(scorer.competition):
        return decisions.Rule()
    oof = {name: stored(workspace, name, "oof.npy") for name in names}
    return scorer.rule(mixing.combine(scorer.competition, entry, oof))


def _member(workspace: Workspace, identity: str, folds: Folds) -> Member:
    folder = workspace.models / identity
    source = Module.read(folder / ledger.SOURCE, ledger.SOURCE)
    # As under the referee, src/ comes last on the path: a file there does not hide a module of Python's.
    wanted = [name for name in source.imports() if closure.foreign([name], [source]) - {"autokg"}]
    recorded = dict(enumerate(statefile.read(folder / "choices.json", {}).get("folds", [])))
    predicting = [folds.count - 1] if folds.forward else range(folds.count)
    models = {fold: saved.path(folder, fold) for fold in predicting if saved.path(folder, fold).is_file()}
    choices = {fold: recorded.get(fold) for fold in predicting}
    member = Member(identity, source, closure.reached(wanted, workspace.src), choices, models)
    # A model that does not pickle well may have been written there by `fit`, for `predict` to read.
    artifacts = _files(folder / "artifacts") if models else {}
    pickles = {saved.path(folder, fold) for fold in range(folds.count)}
    member.artifacts = {name: path for name, path in artifacts.items() if path not in pickles}
    named = {part for module in member.code for text in module.strings for part in text.split("/")}
    for name, path in _files(workspace.raw.with_name("external")).items():
        if named & {*name.split("/"), path.stem}:
            member.external[name] = path
    return member


def _files(folder: Path) -> dict[str, Path]:
    found = archives.visible_files(folder) if folder.is_dir() else []
    return {path.relative_to(folder).as_posix(): path for path in found}
