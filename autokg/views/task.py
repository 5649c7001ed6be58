"""Describes the inferred task, with the evidence for each inference."""

import time
from contextlib import suppress
from dataclasses import asdict
from datetime import UTC, datetime
from typing import get_args

from autokg.base.statefile import Json
from autokg.base.text import counted, listing, one_line
from autokg.contest.competition import ColumnType, Competition
from autokg.contest.hosts import kaggle
from autokg.views import layout


def describe(
    competition: Competition, agent: tuple[str, str] | None = None, *, most: int = 6, bare: bool = False
) -> str:
    """The task as a table of fields. `bare` leaves out the evidence."""
    files, metric, evidence = competition.files, competition.scoring, competition.evidence

    def with_evidence(value: str, why: str | None) -> str:
        return f"{value}\n({why})" if why and not bare else value

    if not competition.is_known:
        return layout.fields([("Task", with_evidence(competition.traits.title, evidence.get("unknown")))])
    classes = f": {listing(competition.classes, most + 4)}" if competition.classes else ""
    direction = "higher" if metric.higher_is_better else "lower"
    rows = [
        ("Train", f"{files.train}, {counted(competition.train_rows, 'row')}"),
        ("Test", f"{files.test or f'the ids in {files.sample}'}, {counted(competition.test_rows, 'row')}"),
        ("Id", with_evidence(competition.id_column, evidence.get("id"))),
        ("Target", with_evidence(listing(competition.targets, most + 4), evidence.get("targets"))),
        ("Task", competition.traits.title + classes),
        ("Metric", with_evidence(f"{metric.name}, where {direction} is better", evidence.get("metric"))),
        ("Submission", with_evidence(_submission(competition), evidence.get("submission"))),
        ("Validation", with_evidence(validation(competition), evidence.get("validation"))),
        ("Inputs", _columns(competition.columns, most)),
    ]
    if competition.train_only:
        rows.append(("Train only", listing(competition.train_only, most)))
    if competition.host and kaggle.is_host_of(competition):
        rows.append(("Host", _on_kaggle(competition.host, bare)))
    elif competition.host:
        rows.append(("Host", "local: it scores submissions against answers kept outside the workspace"))
    if agent:
        rows.append(("Agent", with_evidence(*agent)))
    if not bare:
        rows.append(("Checks", evidence.get("checks", "")))
    rows += [("Changed", change(asdict(one))) for one in competition.changes[-most // 2 :]]
    rows += [("Warning", warning) for warning in competition.warnings]
    return layout.fields(rows)


def change(made: Json) -> str:
    return f"in round {made['round']}, by the {made['by']}: {made['what']}" + (
        made["reason"] and f" ({made['reason']})"
    )


def format_utc(seconds: float | None) -> str | None:
    return f"{datetime.fromtimestamp(seconds, UTC):%Y-%m-%d %H:%M} UTC" if seconds else None


def _on_kaggle(host: dict[str, str], bare: bool) -> str:
    lines = [kaggle.link(host["slug"])]
    if host.get("takes") == "notebooks":
        lines.append("a code competition: the entry is sent as a notebook, which runs offline on a hidden test set")
    if host.get("daily_limit") and not bare:
        lines.append(f"Kaggle allows {host['daily_limit']} submissions a day")
    with suppress(ValueError):
        ends = datetime.fromisoformat(host.get("deadline", "")).timestamp()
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
    if scheme.scheme == "stratified":
        return f"{scheme.folds} stratified folds{repeated}"
    folds = counted(scheme.folds, "fold") + " from a file" * bool(scheme.file)
    if scheme.scheme == "file":
        return folds + repeated
    part = f" up to '{scheme.before}'" if scheme.before else f" in runs of {span}" if scheme.span else ""
    return f"{folds}, grouped by {scheme.column}{part}{repeated}"


def _submission(competition: Competition) -> str:
    form, metric = competition.submission, competition.scoring
    holds = f"the {metric.k} likeliest labels" if metric.needs == "ranking" else metric.needs
    return f"{listing(form.order, 10)}, holding {'a probability for each class' if form.per_class else holds}"


def _columns(columns: dict[str, ColumnType], most: int) -> str:
    by_type = {kind: [one_line(name, 50) for name in columns if columns[name] == kind] for kind in get_args(ColumnType)}
    return "\n".join(f"{kind}: {listing(names, most)}" for kind, names in by_type.items() if names)
