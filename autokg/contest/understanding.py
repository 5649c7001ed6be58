"""From a folder of files and an overview to a Competition, with the evidence for each thing inferred."""

from pathlib import Path

from autokg.base.errors import UserError
from autokg.contest import checks, column_types, host_metric, kinds, oddities, sources, splits, suspicions, targets
from autokg.contest.competition import Competition, Format, Overrides, Validation
from autokg.contest.dataset import Dataset
from autokg.contest.media import FileIndex
from autokg.contest.stages import stage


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
        column_types.assign(competition, tables, index)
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
    competition.warnings += oddities.find(data, tables) + suspicions.find(data)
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
