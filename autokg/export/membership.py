"""The experiments that an export runs: the entry's, and before them those on which they are stacked."""

from contextlib import suppress
from dataclasses import dataclass, field
from pathlib import Path

from packaging.requirements import Requirement

from autokg.base import statefile
from autokg.base.errors import UserError
from autokg.base.statefile import Json
from autokg.base.workspace import Workspace
from autokg.contest.competition import Competition
from autokg.contest.external import added_tables
from autokg.contest.folds import Folds
from autokg.contest.reading import archives
from autokg.experiments import frozen, ledger, seal
from autokg.export import closure
from autokg.export.closure import Module
from autokg.runtime import packages, saved_models


@dataclass
class Member:
    id: str
    source: Module
    # The modules that were frozen with it.
    neighbours: list[Module]
    # For each fold that is run: what it chose when it was scored, and its saved model if it has one.
    choices: dict[int, Json | None]
    models: dict[int, Path]
    # Whether another member is stacked on it, and so needs its out-of-fold predictions too.
    is_parent: bool = False
    added: list[Json] = field(default_factory=list)
    # Whether it is older than the freezing of modules, and so takes today's from src/.
    is_unfrozen: bool = False
    artifacts: dict[str, Path] = field(default_factory=dict)
    # Its added tables, and the files of data/external whose name, or folder's name, is in one of its strings.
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


def gather(workspace: Workspace, competition: Competition, folds: Folds, identities: list[str]) -> list[Member]:
    """In the order in which they must run."""
    records: dict[str, Json] = {}

    def visit(identity: str, above: tuple[str, ...]) -> None:
        if identity not in records and identity not in above:
            record = _runnable(workspace, competition, identity, above)
            for parent in record.get("stacked_on") or []:
                visit(parent, (*above, identity))
            records[identity] = record

    for identity in identities:
        visit(identity, ())
    parents = {parent for record in records.values() for parent in record.get("stacked_on") or []}
    return [_member(workspace, record, folds, identity in parents) for identity, record in records.items()]


def score_again(identity: str) -> str:
    return f"Score it again: autokg experiment run models/{identity}/{ledger.SOURCE}"


def _runnable(workspace: Workspace, competition: Competition, identity: str, above: tuple[str, ...]) -> Json:
    """`above` are those that are stacked on it, the nearest last."""
    who = f"{above[-1]} is stacked on {identity}, which" if above else identity
    another = "Export an experiment that does without it, by its ID."
    if not (workspace.models / identity / "request.json").is_file():
        raise UserError(f"{who} has been removed.", another)
    record = ledger.record(workspace, identity)
    if record["status"] != "scored":
        raise UserError(f"{who} is {record['status']}, and has no score.", "See `autokg experiment list`.")
    if record.get("imported"):
        raise UserError(f"{who} holds imported predictions, and no code that could predict other test rows.", another)
    if record.get("smoke"):
        raise UserError(f"{who} was a smoke run, on a sample of the rows.", score_again(identity))
    if record["hash"] != competition.hash:
        raise UserError(f"{who} was scored on other data, folds or metric.", score_again(identity))
    if record.get("source") and not seal.source_is_intact(workspace.models / identity, record):
        raise UserError(f"{who} has had its frozen code changed since it was scored.", score_again(identity))
    return record


def _member(workspace: Workspace, record: Json, folds: Folds, is_parent: bool) -> Member:
    folder = workspace.models / record["id"]
    source = Module.read(folder / ledger.SOURCE, ledger.SOURCE)
    recorded = dict(enumerate(statefile.read(folder / "choices.json", {}).get("folds", [])))
    running = [folds.count - 1] if folds.forward and not is_parent else range(folds.count)
    models = {fold: saved_models.path(folder, fold) for fold in running if saved_models.path(folder, fold).is_file()}
    member = Member(
        record["id"], source, _neighbours(workspace, record, source), {fold: recorded.get(fold) for fold in running},
        models, is_parent, added_tables.trained_on(folder), is_unfrozen=frozen.MODULES not in record,
    )  # fmt: skip
    # A model that does not pickle well may have been written there by `fit`, for `predict` to read.
    artifacts = _files(folder / "artifacts") if models else {}
    pickles = {saved_models.path(folder, fold) for fold in range(folds.count)}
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


def _neighbours(workspace: Workspace, record: Json, source: Module) -> list[Module]:
    if frozen.MODULES not in record:
        # As under the referee, src/ comes last on the path: a file there does not hide a module of Python's.
        wanted = [name for name in source.imports() if closure.foreign([name], [source]) - {"autokg"}]
        return closure.reached(wanted, workspace.src)
    found = []
    for name in record[frozen.MODULES]:
        # One that does not parse was frozen in case it was needed, and the score shows that it was not.
        with suppress(UserError):
            found.append(Module.read(workspace.models / record["id"] / frozen.MODULES / name, name))
    return found


def _files(folder: Path) -> dict[str, Path]:
    found = archives.visible_files(folder) if folder.is_dir() else []
    return {path.relative_to(folder).as_posix(): path for path in found}
