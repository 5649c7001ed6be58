"""The experiments that an export runs: the entry's members, and the base experiments that they stack on."""

from contextlib import suppress
from dataclasses import dataclass, field, replace
from pathlib import Path

from packaging.requirements import Requirement

from autokg.base.errors import UserError
from autokg.base.statefile import Json
from autokg.base.workspace import Workspace
from autokg.contest.competition import Competition
from autokg.contest.external import added_tables
from autokg.contest.folds import Folds
from autokg.contest.reading import archives
from autokg.experiments import seal
from autokg.experiments.folder import ExperimentFolder
from autokg.experiments.record import Record
from autokg.export.closure import Module
from autokg.referee import gpus
from autokg.runtime import assembly, saved_models
from autokg.runtime.choices import FoldChoices
from autokg.runtime.spec import Method
from autokg.toolkit import needs


@dataclass
class Member:
    id: str
    source: Module
    # The modules that were frozen with it.
    modules: list[Module]
    # For each fold that is run: what it chose when it was scored, and its saved model if it has one.
    choices: dict[int, FoldChoices | None]
    models: dict[int, Path]
    # Whether another member is stacked on it, and so needs its out-of-fold predictions too.
    is_base: bool = False
    added: list[Json] = field(default_factory=list)
    test_predictions: Method = "mean"
    artifacts: dict[str, Path] = field(default_factory=dict)
    # Its added tables, and the files of data/external whose name, or folder's name, is in one of its strings.
    external: dict[str, Path] = field(default_factory=dict)
    # The toolkit's modules whose parts it names.
    parts: list[Module] = field(default_factory=list)
    # The packages, and the models of the Hugging Face hub, that its header or its toolkit parts ask for.
    requirements: list[str] = field(default_factory=list)
    pretrained: list[str] = field(default_factory=list)
    wants_gpu: bool = False
    ran_on_kaggle: bool = False
    # A fold's mean time, for a record from before each fold noted its own.
    fold_seconds: float = 0
    # The rows and seconds of its largest timed prediction, in any fold. A refit predicts no validation rows.
    largest_prediction: list[float] = field(default_factory=lambda: [0, 0])
    # How many of its folds are left out for lack of time.
    cut_folds: int = 0

    @property
    def code(self) -> list[Module]:
        return [self.source, *self.modules]

    @property
    def names(self) -> set[str]:
        return {name for module in self.code for name in module.names}

    @property
    def imports(self) -> list[str]:
        return [name for module in self.code for name in module.imports()]

    @property
    def had_gpu(self) -> bool:
        return any(one and one.conditions.gpu for one in self.choices.values())

    def with_folds(self, count: int) -> "Member":
        """With only its first folds, and without the others' saved models."""
        kept = dict(list(self.choices.items())[:count])
        models = {fold: path for fold, path in self.models.items() if fold in kept}
        return replace(self, choices=kept, models=models, cut_folds=self.cut_folds + len(self.choices) - len(kept))


def gather(workspace: Workspace, competition: Competition, folds: Folds, identities: list[str]) -> list[Member]:
    """The members in topological order: base experiments first."""
    records: dict[str, Record] = {}

    def visit(identity: str, above: tuple[str, ...]) -> None:
        if identity not in records and identity not in above:
            record = _runnable(workspace, competition, identity, above)
            for base in record.stacked_on or []:
                visit(base, (*above, identity))
            records[identity] = record

    for identity in identities:
        visit(identity, ())
    bases = {base for record in records.values() for base in record.stacked_on or []}
    return [of_record(workspace, record, folds, identity in bases) for identity, record in records.items()]


def _runnable(workspace: Workspace, competition: Competition, identity: str, above: tuple[str, ...]) -> Record:
    """`above` are the experiments that are stacked on it, the nearest last."""
    who = f"{above[-1]} is stacked on {identity}, which" if above else identity
    folder, another = ExperimentFolder.of(workspace, identity), "Export an experiment that does without it, by its ID."
    again = f"Score it again: {folder.rerun_command}"
    if not folder.request.is_file():
        raise UserError(f"{who} has been removed.", another)
    record = folder.record()
    if record.status not in ("scored", "unscored"):
        raise UserError(f"{who} is {record.status}, and has no score.", "See `autokg experiment list`.")
    if record.imported:
        raise UserError(
            f"{who} holds imported predictions, and no code that could predict other test rows.",
            f"{another} Or leave it out: autokg export --code-only",
        )
    if record.smoke:
        raise UserError(f"{who} was a smoke run, on a sample of the rows.", again)
    if record.hash != competition.hash:
        raise UserError(f"{who} was scored on other data, folds or metric.", again)
    if not seal.source_is_intact(folder, record):
        raise UserError(f"{who} has had its frozen code changed since it was scored.", again)
    return record


def of_record(workspace: Workspace, record: Record, folds: Folds, is_base: bool) -> Member:
    """A base experiment runs all its folds, and any other those that make its test predictions."""
    folder = ExperimentFolder.of(workspace, record.id)
    fits = assembly.fits(folds, record.test_predictions)
    recorded, pickles = folder.choices(), [saved_models.path(folder.path, fold) for fold in fits]
    running = fits if is_base else assembly.test_fits(folds, record.test_predictions)
    models = {fold: pickles[fold] for fold in running if pickles[fold].is_file()}
    member = Member(
        record.id, Module.read(folder.source, folder.source.name), _modules(folder, record),
        {fold: recorded.get(fold) for fold in running}, models, is_base, record.added_tables, record.test_predictions,
    )  # fmt: skip
    wanted = needs.of(folder.sources())
    member.requirements = [text for text in wanted.packages if Requirement(text).name != "autokg"]
    member.pretrained, member.ran_on_kaggle = list(wanted.models), record.on_kaggle
    member.wants_gpu = member.had_gpu or gpus.is_wanted(record, folder, cells=0)
    member.fold_seconds = max(record.seconds or 0, record.core_seconds or 0) / len(fits)
    timed = (one for choices in recorded.values() if choices for one in choices.conditions.predicted)
    member.largest_prediction = max(timed, default=member.largest_prediction)
    # A model that does not pickle well may have been written there by `fit`, for `predict` to read.
    artifacts = _files(folder.artifacts) if models else {}
    member.artifacts = {name: path for name, path in artifacts.items() if path not in pickles}
    named = {part for module in member.code for text in module.strings for part in text.split("/")}
    for name, path in _files(workspace.external).items():
        if named & {*name.split("/"), path.stem} and not name.startswith(f"{added_tables.FOLDER}/"):
            member.external[name] = path
    for table in member.added:
        added_tables.content(workspace.external, table)
        path = added_tables.path(workspace.external, table)
        member.external[path.relative_to(workspace.external).as_posix()] = path
    return member


def _modules(folder: ExperimentFolder, record: Record) -> list[Module]:
    found = []
    for name in record.modules:
        # One that does not parse was frozen in case it was needed, and the score shows that it was not.
        with suppress(UserError):
            found.append(Module.read(folder.modules / name, name))
    return found


def _files(folder: Path) -> dict[str, Path]:
    found = archives.visible_files(folder) if folder.is_dir() else []
    return {path.relative_to(folder).as_posix(): path for path in found}
