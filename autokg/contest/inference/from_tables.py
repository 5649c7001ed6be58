"""From plain train and test tables and an overview to a Competition, with the evidence for each thing inferred."""

from dataclasses import replace
from pathlib import Path

from autokg.base.errors import UserError
from autokg.contest import checks, fold_files, splits
from autokg.contest.competition import Competition, Format, Overrides, Validation
from autokg.contest.dataset import Dataset
from autokg.contest.exploring import featureless, suspicions
from autokg.contest.inference import (
    column_types,
    host_metric,
    kinds,
    left_out,
    metric_trial,
    oddities,
    particulars,
    targets,
)
from autokg.contest.reading import sources
from autokg.contest.reading.media import FileIndex
from autokg.contest.stages import stage


def understand(name: str, raw: Path, overview: str, told: Overrides, host: dict[str, str] | None) -> Dataset:
    index = FileIndex(raw)
    with stage("files"):
        files = sources.locate(index, told, overview)
        tables = sources.read(raw, files)
    shown = targets.example(tables, overview)
    with stage("ids"):
        identity = targets.infer_id(tables, shown, told.id_column)
    with stage("inputs and targets"):
        asked = told.targets or ([files.split_by] if files.split_by and not shown.header else [])
        copied = targets.copied(tables, identity, shown.header, asked)
        header = [name for name in shown.header if name not in copied]
        wanted = targets.infer_targets(tables, identity, header, shown.source, asked)
    data_hash, built = sources.fingerprint(raw, files), dict[tuple[str, ...], Dataset]()
    layout = Format(identity.header, [], False, shown.header, copied, int(shown.first == "1"), tables.sample_has_header)

    def build(goal: kinds.Goal) -> Dataset:
        competition = Competition(
            name, goal.kind, identity.column, wanted.columns, goal.classes, goal.metric.name, files, layout,
            Validation(), columns={}, train_only={}, date_formats={}, train_rows=0, test_rows=len(tables.test),
            data_hash=data_hash, overrides=told, host=host,
        )  # fmt: skip
        particulars.assign(competition, goal, tables.train, wanted, overview)
        with stage("submission"):
            competition.submission = _format(competition, wanted, goal)
        if known := built.get(key := (goal.kind, *competition.classes)):
            return replace(known, competition=replace(known.competition, submission=competition.submission))
        with stage("inputs and targets"):
            column_types.assign(competition, tables, index)
            built[key] = Dataset.build(competition, tables, index)
            left_out.drop_unknown_in_test(built[key])
            checks.inputs(built[key])
        return built[key]

    with stage("metric"):
        if told.metric_source is None:
            named = (host or {}).get("metric", "")
            goal, doubt = host_metric.goal(named, tables.train, wanted, tables.sample, overview, told)
            data = build(goal)
            data.competition.warnings[:0] = [doubt] if doubt else []
        else:
            data, scored = metric_trial.choose(kinds.for_a_file(tables.train, wanted, tables.sample, told), build)
            data.competition.evidence["metric"] = scored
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
    with stage("inputs and targets"):
        column_types.retype_series_names(data)
        left_out.drop_as_told(data)
        checks.inputs(data)
    competition.evidence |= {
        "id": identity.evidence,
        "targets": wanted.evidence if asked == told.targets else "the overview names it, and some rows lack it",
        "submission": f"as in {shown.source}" if shown.source else "a guess: there is no sample submission",
        "validation": split,
        "checks": checked,
    }
    competition.warnings += oddities.find(data, tables) + featureless.find(data) + suspicions.find(data)
    return data


def _format(competition: Competition, wanted: targets.Targets, goal: kinds.Goal) -> Format:
    classes, layout = competition.classes, competition.submission
    per_class = goal.is_per_class(wanted)
    if per_class and wanted.headers:
        raise UserError(
            f"{goal.metric} needs a probability for each of {len(classes)} classes; the sample has one column.",
            "Name the competition's metric with --metric.",
        )
    headers = [wanted.class_headers.get(name, name) for name in classes] if per_class else wanted.headers
    headers = headers or wanted.columns
    return replace(
        layout, headers=headers, per_class=per_class, order=layout.order or [competition.id_column, *headers]
    )
