"""Describes the inferred task, with the evidence for each inference."""

import time
from contextlib import suppress
from dataclasses import asdict
from datetime import UTC, datetime
from typing import get_args

from autokg.base.statefile import Json
from autokg.base.text import counted, duration, listing, one_line
from autokg.contest.competition import ColumnType, Competition, TimeUnit, Weighting
from autokg.contest.evaluation_api import EvaluationApi
from autokg.contest.hosts import kaggle
from autokg.views import layout

# What the referee promises at each level of a task file. Labels that are numbers or classes make it `reshaped`.
_PROMISES = {
    "reshaped": "the labels are numbers or classes, so all works as for a plain table",
    "opaque": "folds, paired errors, blends and replays work, but there is no stack and folds are not repeated",
    "puzzle": "each solution's score is exact, and the best is the entry; there are no folds and no blends",
    "unscored": "only the host can score a file; the best on the board, or else the newest, is the entry",
}
_WITHOUT_METRIC = {"unknown": "the task is not known yet", "unscored": "only the host can score an entry"}


def goal(task: Json) -> str:
    """From any record with the task's kind, direction and metric."""
    return _WITHOUT_METRIC.get(task["kind"]) or f"{task['direction']} {task['metric']}"


def score_title(kind: str) -> str:
    return "score" if kind == "puzzle" else "CV"


def next_steps(competition: Competition, has_model: bool) -> str:
    """What init says last."""
    if competition.is_known:
        return "Next: autokg run --time-limit 10m\nIf something above is wrong: autokg task --help"
    return "Next, one of these:\n" + "\n".join(f"  {line}" for line in ways_to_a_task(has_model).splitlines())


def ways_to_a_task(has_model: bool = False) -> str:
    steps = [
        ["autokg run" if has_model else "autokg run --agent claude", "have a language model write the task file"],
        ["autokg task --example", "see the format and worked examples, to write your own"],
        ["autokg task --task FILE.py", "give your own"],
        ["autokg task --help", "name the tables and targets, if it is a plain table after all"],
    ]
    return layout.table(None, steps)


def describe(
    competition: Competition, agent: tuple[str, str] | None = None, *, ends: float | None = None, most: int = 6,
    bare: bool = False,
) -> str:  # fmt: skip
    """The task as a table of fields. `ends` is the deadline, which may have moved. `bare` leaves out the evidence."""
    files, metric, evidence = competition.files, competition.scoring, competition.evidence

    def with_evidence(value: str, why: str | None) -> str:
        return f"{value}\n({why})" if why and not bare else value

    if not competition.is_known:
        rows = _unknown(competition)
    elif competition.task_file:
        rows = _task_file(competition, bare)
    else:
        rows = [
            ("Train", f"{files.train}, {counted(competition.train_rows, 'row')}"),
            ("Test", f"{_test_table(competition)}, {counted(competition.test_rows, 'row')}"),
            ("Id", with_evidence(competition.id_column, evidence.get("id"))),
        ]
    if competition.targets:
        rows.append(("Target", with_evidence(listing(competition.targets, most + 4), evidence.get("targets"))))
    if competition.traits.form != "opaque":
        classes = f": {listing(competition.classes, most + 4)}" if competition.classes else ""
        title = "a column for each class" if competition.is_one_hot else competition.traits.title + classes
        rows.append(("Task", title))
    if competition.traits.is_scored:
        direction = "higher" if metric.higher_is_better else "lower"
        rows.append(("Metric", with_evidence(f"{metric.name}, where {direction} is better", evidence.get("metric"))))
    if "positive" in evidence:
        rows.append(("Positive", with_evidence(competition.classes[1], evidence["positive"])))
    if competition.weight:
        rows.append(("Weights", with_evidence(_weights(competition.weight), evidence.get("weight"))))
    if competition.is_known:
        rows.append(("Submission", with_evidence(_submission(competition), evidence.get("submission"))))
    if competition.traits.is_validated:
        rows.append(("Validation", with_evidence(validation(competition), evidence.get("validation"))))
    if api := competition.evaluation_api:
        rows.append(("Served", with_evidence(_served(api), f"the evaluation API, as in {api.module}")))
    if competition.columns:
        rows.append(("Inputs", _columns(competition.columns, most)))
    if units := _time_units(competition):
        rows.append(("Times", with_evidence(listing(units, most), "--time-unit changes a unit")))
    if competition.dropped:
        rows.append(("Left out", listing((f"{name} ({why})" for name, why in competition.dropped.items()), most)))
    if evidence.get("shared"):
        rows.append(("Shared", _shared(competition, most)))
    if competition.train_only:
        rows.append(("Train only", listing(competition.train_only, most)))
    if competition.host and kaggle.is_host_of(competition):
        rows.append(("Host", _on_kaggle(competition.host, ends, bare)))
    elif competition.host:
        rows.append(("Host", "local: it scores submissions against answers kept outside the workspace"))
    if agent:
        rows.append(("Agent", with_evidence(*agent)))
    if not bare and competition.is_known:
        caveat = "\nNo check proves that `score` is the competition's metric: read it against the overview"
        is_own = competition.is_scored_by_task_file and competition.traits.is_scored
        rows.append(("Checks", evidence.get("checks", "") + caveat * is_own))
    rows += [("Changed", change(asdict(one))) for one in competition.changes[-most // 2 :]]
    rows += [("Warning", warning) for warning in competition.warnings]
    return layout.fields(rows)


def change(made: Json) -> str:
    return f"in round {made['round']}, by the {made['by']}: {made['what']}" + (
        made["reason"] and f" ({made['reason']})"
    )


def format_utc(seconds: float | None) -> str | None:
    return f"{datetime.fromtimestamp(seconds, UTC):%Y-%m-%d %H:%M} UTC" if seconds else None


def _unknown(competition: Competition) -> list[tuple[str, str]]:
    evidence, sample = competition.evidence, competition.files.sample
    return [
        ("Files", evidence.get("files", "")),
        ("Task", f"{competition.traits.title}: the files are neither plain tables nor in a layout that autokg knows"),
        ("Why", "\n".join(filter(None, [evidence.get("unknown"), evidence.get("remedy")]))),
        ("Entry", f"the sample submission, {sample}" if sample else "none: there is no sample submission"),
    ]


def _task_file(competition: Competition, bare: bool) -> list[tuple[str, str]]:
    frozen, level = competition.task_file, competition.kind if competition.kind in _PROMISES else "reshaped"
    assert frozen
    origin = f", which autokg wrote for the layout `{frozen.layout}`" if frozen.layout else ""
    train = f"{competition.train_rows:,} train and " if competition.train_rows else ""
    return [
        (
            "Task file",
            f"{frozen.name} ({frozen.digest[:8]}){origin}" + "\n(autokg task --source prints it)" * (not bare),
        ),
        ("Level", f"{level}: {_PROMISES[level]}"),
        ("Items", train + counted(competition.test_rows, "test item")),
    ]


def _shared(competition: Competition, most: int) -> str:
    lines, cut = competition.evidence["shared"].splitlines(), competition.task_file.cut if competition.task_file else []
    notes = [
        f"cut for each fold, by {column}: {listing([one.name for one in cut if one.column == column], most)}"
        for column in dict.fromkeys(one.column for one in cut)
    ]
    return "\n".join([*lines[:most], *([f"and {len(lines) - most} more"] if lines[most:] else []), *notes])


def _on_kaggle(host: dict[str, str], ends: float | None, bare: bool) -> str:
    lines = [kaggle.link(host["slug"])]
    if host.get("takes") == "notebooks":
        lines.append("a code competition: the entry is sent as a notebook, which runs offline on a hidden test set")
    if host.get("daily_limit") and not bare:
        lines.append(f"Kaggle allows {host['daily_limit']} submissions a day")
    with suppress(ValueError):
        ends = ends or datetime.fromisoformat(host.get("deadline", "")).timestamp()
        if ends < time.time():
            lines.append(f"it closed at {format_utc(ends)}: late submissions are scored, but not ranked")
        elif not bare:
            lines.append(f"the deadline is {format_utc(ends)}")
    return "\n".join(lines)


def validation(competition: Competition) -> str:
    scheme = competition.validation
    is_date = competition.columns.get(scheme.column or "") == "date"
    span = f"{scheme.span or 0:g} {'days' if is_date else 'steps'}"
    if scheme.scheme == "none":
        return "none"
    if scheme.scheme == "time":
        length = "from a file," if scheme.file else f"of {span}"
        return f"{counted(scheme.folds, 'forward fold')} {length} by {scheme.column}, then a fit on all rows"
    repeated = f", repeated {scheme.repeats} times" if scheme.repeats > 1 else ""
    is_holdout = scheme.folds == 1 and not scheme.file
    if scheme.scheme == "stratified":
        return (
            "one stratified holdout of a fifth of the rows"
            if is_holdout
            else f"{scheme.folds} stratified folds{repeated}"
        )
    folds = (
        "one holdout of a fifth" if is_holdout else counted(scheme.folds, "fold") + " from a file" * bool(scheme.file)
    )
    if scheme.scheme == "file":
        return folds + repeated
    part = f" up to '{scheme.before}'" if scheme.before else f" in runs of {span}" if scheme.span else ""
    return f"{folds}, grouped by {scheme.column}{part}{repeated}"


def _submission(competition: Competition) -> str:
    form, metric = competition.submission, competition.scoring
    if frozen := competition.task_file:
        return frozen.submission + (f", with {listing(form.order, 10)}" if form.order else "")
    holds = f"the {metric.k} likeliest labels" if metric.needs == "ranking" else metric.needs
    return f"{listing(form.order, 10)}, holding {'a probability for each class' if form.per_class else holds}"


def _served(api: EvaluationApi) -> str:
    order = f" in the order of {listing(api.batch_by)}" if api.batch_by else ""
    limit = f", with {duration(api.seconds)} for each" if api.seconds else ""
    labels = f"; their labels arrive {counted(api.lag, 'step')} of {api.batch_by[0]} later" if api.lag else ""
    return f"the hidden test rows come in batches{order}{limit}{labels}"


def _test_table(competition: Competition) -> str:
    files = competition.files
    return files.test or (f"those with no {files.split_by} there" if files.split_by else f"the ids in {files.sample}")


def _weights(weighting: Weighting) -> str:
    parts = [f"{weight:g} where {weighting.column} is {value}" for value, weight in weighting.values.items()]
    return f"{listing(parts)}, and 1 elsewhere" if parts else weighting.column


def _time_units(competition: Competition) -> list[str]:
    return [
        f"{name} in " + ("a spreadsheet's days" if unit == "serial" else f"{unit} since 1970")
        for name, formats in competition.date_formats.items()
        for unit in formats.split(" | ")
        if unit in get_args(TimeUnit)
    ]


def _columns(columns: dict[str, ColumnType], most: int) -> str:
    by_type = {kind: [one_line(name, 50) for name in columns if columns[name] == kind] for kind in get_args(ColumnType)}
    return "\n".join(f"{kind}: {listing(names, most)}" for kind, names in by_type.items() if names)
