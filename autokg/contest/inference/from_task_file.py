"""From a task file to a Competition: its level, its columns, its metric and its folds."""

import tempfile
from dataclasses import replace
from pathlib import Path

import pandas as pd

from autokg.base import schema
from autokg.base.errors import UserError
from autokg.base.text import listing
from autokg.contest import fold_files, splits, user_code
from autokg.contest.competition import (
    ColumnType,
    Competition,
    Direction,
    Files,
    Format,
    Overrides,
    TaskFile,
    Validation,
)
from autokg.contest.dataset import Dataset, read_sources
from autokg.contest.exploring import featureless, inventory, suspicions
from autokg.contest.inference import (
    column_types,
    left_out,
    task_metric,
    task_trials,
)
from autokg.contest.items import folder as layout
from autokg.contest.items import preparing
from autokg.contest.items.folder import Manifest
from autokg.contest.kinds import Kind
from autokg.contest.reading import columns, sources
from autokg.contest.reading.media import FileIndex
from autokg.contest.stages import stage
from autokg.contest.task_code import TaskCode

_FLAGS_OF_TABLES = {"targets": "--target", "id_column": "--id", "train": "--train", "test": "--test"}


def understand(
    name: str, raw: Path, overview: str, told: Overrides, host: dict[str, str] | None, file: str, source: str
) -> Dataset:
    with stage("task file"):
        # A layout has written them into its file.
        given = [flag for field, flag in _FLAGS_OF_TABLES.items() if getattr(told, field)]
        if given and told.task_source is not None:
            raise UserError(f"{listing(given)} cannot go with a task file.", "Its `prepare` says what the items are.")
        code = TaskCode(file, source)
        _require(code, "prepare", "render")
        code.settings  # noqa: B018
    with stage("prepare"):
        folder, is_new = preparing.prepare(file, source, raw)
        manifest = preparing.manifest(folder)
        assert manifest
    try:
        if is_new:
            with stage("repeat"):
                _repeat(file, source, raw, manifest)
        frozen = TaskFile(
            file, user_code.digest(source), source, str(code.get("SUBMISSION", "submission.csv")), code.get("LAYOUT"),
            manifest.file_columns, manifest.cut, manifest.time,
        )  # fmt: skip
        with stage("files"):
            files = Files(
                layout.TRAIN, layout.TEST, sources.find_sample(FileIndex(raw), told.sample or code.get("SAMPLE"))
            )
        competition = Competition(
            name, "unscored", manifest.id_column, manifest.labels, [], "none", files, Format(None, [], False, []),
            Validation("none", 1), columns={}, train_only={}, date_formats={}, train_rows=0, test_rows=0,
            data_hash=manifest.data_hash, overrides=told, host=host, task_file=frozen,
        )  # fmt: skip
        return _completed(competition, raw, overview, code, manifest)
    except BaseException:
        if is_new:
            preparing.discard(folder)
        raise


def _completed(competition: Competition, raw: Path, overview: str, code: TaskCode, manifest: Manifest) -> Dataset:
    tables, told = read_sources(competition, raw), competition.overrides
    with stage("task file"):
        level = _level(code, tables.train, manifest.labels)
        direction = schema.convert(Direction | None, told.direction or code.get("DIRECTION"), "DIRECTION")
    with stage("inputs and targets"):
        _assign_types(competition, tables, has_opaque_labels=level is not None)
    with stage("metric"):
        if told.metric_source and not level and len(code.settings) == 1:
            data, scored = task_metric.with_metric_file(competition, tables, raw, overview, code)
        else:
            scored = task_metric.assign(competition, tables.train, raw, overview, code, level, direction)
            data = Dataset.build(competition, tables, FileIndex(competition.data_folder(raw)))
    competition = data.competition
    competition.train_rows, competition.test_rows = len(data.train), len(data.test)
    if data.form.is_numeric:
        left_out.drop_unknown_in_test(data)
    checked = task_trials.run(data, direction)
    with stage("validation"):
        split = _assign_folds(data, manifest, tables) if competition.traits.is_validated else "nothing is held out"
    with stage("inputs and targets"):
        left_out.drop_as_told(data)
    sample, like = competition.files.sample, competition.is_scored_by_task_file and competition.scoring.like
    competition.evidence |= {
        "metric": scored + (f"; it ranks models as {like} does" if like else ""),
        "submission": f"as in {sample}" if sample else "as the task file renders it: there is no sample submission",
        "validation": split,
        "checks": checked,
        "shared": inventory.tree(data.files.folder, layout.shared(data.files.paths), 30),
    }
    competition.warnings += [str(code.get("WARNING"))] if code.get("WARNING") else []
    if data.form.is_numeric:
        competition.warnings += featureless.find(data) + suspicions.find(data)
    return data


def _require(code: TaskCode, *functions: str, why: str = "") -> None:
    if lacking := [f"`{name}`" for name in functions if not code.has(name)]:
        raise UserError(
            f"{code.name} defines no {listing(lacking)}{why}.", "`autokg task --example` shows whole files."
        )


def _repeat(file: str, source: str, raw: Path, manifest: Manifest) -> None:
    """In another process, where sets have another order."""
    with tempfile.TemporaryDirectory(prefix=".items-", dir=raw.parent) as parent:
        data_hash = preparing.hash_in_new_process(file, source, raw, Path(parent, "items"))
    if data_hash != manifest.data_hash:
        raise UserError(
            "`prepare` gave other items when it was run again.",
            "Seed what is random, sort what comes from a set or a folder, and put no time or absolute path in a cell.",
        )


def _level(code: TaskCode, train: pd.DataFrame, labels: list[str]) -> Kind | None:
    """None for a reshaped task, whose kind follows from its labels."""
    is_scored = code.get("score") is not None
    if len(train) and labels and not code.has("blank") and not code.has("perfect"):
        return None
    _require(code, "blank", why=", which makes the first entry where predictions are not numbers or classes")
    if is_scored:
        _require(code, "score", why=": a known metric can score only labels that are numbers or classes")
    if not is_scored or not len(train):
        return "puzzle" if is_scored else "unscored"
    if not labels:
        raise UserError("there are train items and no `labels`.", "Name the label columns. A puzzle has train=None.")
    _require(code, "perfect", why=", by which `render` and `score` are tried")
    return "opaque"


def _assign_types(competition: Competition, tables: sources.Sources, *, has_opaque_labels: bool) -> None:
    """Cells stay as `prepare` gave them, except that text which can only be dates is parsed."""
    assert competition.task_file
    told, no_files = competition.overrides.types, FileIndex(Path())
    no_files.paths = []
    if unknown := [name for name in told if name not in tables.train]:
        raise UserError(
            f"--type names {listing(unknown)}, which the items lack.", f"They have {listing(tables.train)}."
        )
    for name in tables.train.columns.drop([competition.id_column, *competition.targets]):
        cells = pd.concat([side[name] for side in (tables.train, tables.test) if name in side], ignore_index=True)
        kind: ColumnType
        if cells.dtype == object and cells.map(lambda cell: isinstance(cell, list | dict)).any():
            kind, formats = "list", list[str]()
        elif name in competition.task_file.file_columns:
            kind, formats = "file", []
        else:
            kind, formats = columns.infer(name, cells, no_files)
        if cells.dtype == "str" and (kind in ("number", "code", "list") or len(formats) > 1):
            kind = "category"
        is_count, frozen = cells.dtype.kind in "iuf", competition.task_file
        # Shared tables are cut by the time as `prepare` gave it.
        cuts_by_it = name == frozen.time and any(cut.by == "time" for cut in frozen.cut)
        if is_count and kind == "date" and (cuts_by_it or not frozen.layout):
            kind, formats = "number", []
        if told.get(name) not in (None, "dropped", "kept"):
            kind, formats = column_types.examine(name, cells, told[name], no_files, [])
            if is_count and kind == "date" and cuts_by_it:
                raise UserError(f"shared tables are cut by {name} as a number.", "Make it a date in `prepare`.")
        (competition.columns if name in tables.test else competition.train_only)[name] = kind
        if kind == "date" and formats:
            competition.date_formats[name] = column_types.with_placeholders(
                name, cells, formats[0], competition.warnings
            )
    nested = [
        name for name in competition.targets if tables.train[name].map(lambda one: isinstance(one, list | dict)).any()
    ]
    if not has_opaque_labels and (odd := nested or {*competition.targets} & {*competition.task_file.file_columns}):
        raise UserError(
            f"the label {listing(odd)} holds neither numbers nor classes.", "Define `blank`, `perfect` and `score` too."
        )


def _assign_folds(data: Dataset, manifest: Manifest, tables: sources.Sources) -> str:
    competition, told = data.competition, data.competition.overrides
    is_told = bool(told.group or told.time or told.stratified)
    own = told if is_told else replace(told, group=manifest.group, time=manifest.time)
    competition.validation, evidence = splits.infer(replace(competition, overrides=own), data.train, data.test)
    if not data.form.is_numeric:
        competition.validation.repeats = 1
    if not is_told and (manifest.group or manifest.time):
        evidence = "as the task file says"
    if told.fold_file:
        given = fold_files.assignment(data.raw, competition, tables)
        evidence = splits.take(competition, data.train, *given)
    by_time = [cut.name for cut in manifest.cut if cut.by == "time"]
    if by_time and (competition.validation.scheme, competition.validation.column) != ("time", manifest.time):
        raise UserError(
            f"{listing(by_time)} is cut by time, so other folds would show the validation items' future.",
            f"Keep forward folds by {manifest.time}.",
        )
    return evidence
