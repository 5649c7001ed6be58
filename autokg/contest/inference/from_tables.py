"""From plain train and test tables and an overview to a Competition, with the evidence for each thing inferred."""

from dataclasses import replace
from pathlib import Path

from autokg.base.errors import UserError
from autokg.contest import checks, fold_files, splits
from autokg.contest.competition import Competition, Format, Overrides, Validation
from autokg.contest.dataset import Dataset
from autokg.contest.exploring import suspicions
from autokg.contest.inference import column_types, host_metric, kinds, metric_trial, oddities, targets
from autokg.contest.reading import sources
from autokg.contest.reading.media import FileIndex
from autokg.contest.stages import stage


def understand(name: str, raw: Path, overview: str, told: Overrides, host: dict[str, str] | None) -> Dataset:
    index = FileIndex(raw)
    with stage("files"):
        files = sources.locate(index, told)
        tables = sources.read(raw, files)
    header, source = targets.example_header(tables, overview)
    with stage("ids"):
        identity = targets.infer_id(tables, header, source, told.id_column)
    with stage("inputs and targets"):
        wanted = targets.infer_targets(tables, identity, header, source, told.targets)
    data_hash, built = sources.fingerprint(raw, files), dict[str, Dataset]()

    def build(goal: kinds.Goal) -> Dataset:
        with stage("submission"):
            form = _format(identity, wanted, goal, header)
        if known := built.get(goal.kind):
            return replace(known, competition=replace(known.competition, submission=form))
        competition = Competition(
            name, goal.kind, identity.column, wanted.columns, goal.classes, goal.metric.name, files, form, Validation(),
            columns={}, train_only={}, date_formats={}, train_rows=0, test_rows=len(tables.test),
            data_hash=data_hash, overrides=told, host=host,
        )  # fmt: skip
        with stage("inputs and targets"):
            column_types.assign(competition, tables, index)
            built[goal.kind] = Dataset.build(competition, tables, index)
            checks.inputs(built[goal.kind])
        return built[goal.kind]

    with stage("metric"):
        if told.metric_source is None:
            named = (host or {}).get("metric", "")
            goal, doubt = host_metric.goal(named, tables.train, wanted, tables.sample, overview, told)
            data, scored = build(goal), goal.evidence
            data.competition.warnings[:0] = [doubt] if doubt else []
        else:
            data, scored = metric_trial.choose(kinds.for_a_file(tables.train, wanted, tables.sample, told), build)
        competition = data.competition
        if told.direction not in (None, competition.direction):
            remedy = "Leave out --direction: it is for a metric file."
            raise UserError(f"--direction is {told.direction}, which does not suit {competition.metric}.", remedy)
    competition.train_rows = len(data.train)
    checked = checks.run(data)
    with stage("validation"):
        competition.validation, split = splits.infer(competition, data.train, data.test)
        if told.fold_file:
            split = splits.take(competition, data.train, *fold_files.assignment(raw, competition, tables))
    competition.evidence = {
        "id": identity.evidence,
        "targets": wanted.evidence,
        "metric": scored,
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
