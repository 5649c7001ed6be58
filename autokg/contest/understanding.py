"""From a folder of files and an overview to a Competition, with the evidence for each thing inferred."""

from pathlib import Path

import numpy as np

from autokg.base.errors import UserError
from autokg.base.text import counted, listing
from autokg.contest import checks, columns, host_metric, kinds, sources, splits, targets
from autokg.contest.competition import Competition, Format, Overrides, Validation
from autokg.contest.dataset import Dataset, joined
from autokg.contest.media import FileIndex
from autokg.contest.sources import Sources
from autokg.contest.stages import stage
from autokg.contest.tables import required


def understand(name: str, raw: Path, overview: str, told: Overrides, host: dict[str, str] | None = None) -> Dataset:
    index = FileIndex(raw)
    with stage("files"):
        files = sources.locate(index, told)
        tables = sources.read(raw, files)
    header, source = targets.example_header(tables, overview)
    with stage("ids"):
        identity = targets.infer_id(tables, header, source, told.id_column)
    with stage("inputs and targets"):
        wanted = targets.infer_targets(tables, identity, header, source, told.targets)
    with stage("metric"):
        named = (host or {}).get("metric", "")
        goal, doubt = host_metric.goal(named, tables.train, wanted, tables.sample, overview, told)
    with stage("submission"):
        form = _format(identity, wanted, goal, header)
    competition = Competition(
        name, goal.kind, identity.column, wanted.columns, goal.classes, goal.metric.name, files, form, Validation(),
        columns={}, train_only={}, date_formats={}, train_rows=0, test_rows=len(tables.test),
        data_hash=sources.fingerprint(raw, files), overrides=told, warnings=[doubt] if doubt else [], host=host,
    )  # fmt: skip
    with stage("inputs and targets"):
        _type_columns(competition, tables, index)
    data = Dataset.build(competition, tables, index)
    competition.train_rows = len(data.train)
    checked = checks.run(data)
    with stage("validation"):
        competition.validation, split = splits.infer(competition, data.train, data.test)
    competition.evidence = {
        "id": identity.evidence,
        "targets": wanted.evidence,
        "metric": goal.evidence,
        "submission": f"as in {source}" if source else "a guess: there is no sample submission",
        "validation": split,
        "checks": checked,
    }
    competition.warnings += _warnings(data, tables)
    return data


def _format(identity: targets.Identity, wanted: targets.Targets, goal: kinds.Goal, header: list[str]) -> Format:
    per_class = bool(wanted.class_headers) or (goal.kind == "multiclass" and goal.metric.needs == "probabilities")
    if per_class and wanted.headers:
        raise UserError(
            f"{goal.metric} needs a probability for each of {len(goal.classes)} classes; the sample has one column.",
            "Name the competition's metric with --metric.",
        )
    headers = list(wanted.class_headers.values()) or wanted.headers or (goal.classes if per_class else wanted.columns)
    return Format(identity.header, headers, per_class, header or [identity.column, *headers])


def _type_columns(competition: Competition, tables: Sources, index: FileIndex) -> None:
    told = {required(name, tables.train, "--type"): kind for name, kind in competition.overrides.types.items()}
    for name in tables.train.columns:
        is_input = name in tables.test.columns
        if name in competition.targets or (name.startswith("Unnamed: ") and name != competition.id_column):
            continue
        kind, formats = columns.infer(name, joined(tables, name) if is_input else tables.train[name], index)
        kind = told.get(name, kind)
        if name == competition.id_column and not (is_input and (kind in ("date", "file") or name in told)):
            continue
        (competition.columns if is_input else competition.train_only)[name] = kind
        if kind == "date" and formats:
            competition.date_formats[name] = formats[0]
            if any(other[:2] != formats[0][:2] for other in formats):
                competition.warnings.append(
                    f"{name} can be read day first or month first, and was read as {formats[0]}. "
                    "If that is wrong, change date_formats in competition.json."
                )


def _warnings(data: Dataset, tables: Sources) -> list[str]:
    competition, found = data.competition, []
    if dropped := len(tables.train) - len(data.train):
        found.append(f"Left out of training, for a missing target: {counted(dropped, 'row')}.")
    known = {competition.id_column, *competition.columns, *competition.targets}
    if unused := [name for name in tables.test.columns if name not in known and not name.startswith("Unnamed: ")]:
        found.append(f"Not used, since only the test table has it: {listing(unused)}.")
    if given := [name for name in competition.targets if name in tables.test.columns]:
        found.append(f"The test table has the target {listing(given)}, which is not used.")
    if tables.sample is not None and len(tables.sample) != len(tables.test):
        found.append(f"The sample has {counted(len(tables.sample), 'row')}; entries will have one for each test row.")
    if data.truth.ndim == 1 and (lone := np.flatnonzero(np.bincount(data.truth, minlength=competition.width) < 2)).size:
        found.append(f"Too few train rows to learn the class {listing(competition.classes[at] for at in lone)}.")
    return found
