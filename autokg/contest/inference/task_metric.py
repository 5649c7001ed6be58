"""The metric of a task file: its own `score`, a known metric or a metric file, and the kind that follows."""

from copy import deepcopy
from dataclasses import replace
from pathlib import Path

import pandas as pd

from autokg.base import schema
from autokg.base.errors import UserError
from autokg.contest.competition import (
    Competition,
    Direction,
    Format,
    MetricFile,
    Overrides,
)
from autokg.contest.dataset import Dataset
from autokg.contest.inference import host_metric, kinds, metric_trial, particulars
from autokg.contest.inference.targets import Targets
from autokg.contest.kinds import Kind, TableKind
from autokg.contest.reading import sources
from autokg.contest.reading.media import FileIndex
from autokg.contest.reading.tables import read as read_table
from autokg.contest.task_code import TaskCode


def assign(
    competition: Competition,
    train: pd.DataFrame,
    raw: Path,
    overview: str,
    code: TaskCode,
    level: Kind | None,
    direction: Direction | None,
) -> str:
    """Returns the evidence."""
    told, frozen = competition.overrides, competition.task_file
    assert frozen
    if told.metric_source:
        raise UserError(
            "a metric file can score only numbers or classes, and fits no KNOBS.", "Put it in the task file's `score`."
        )
    if told.metric == code.get("METRIC"):
        told = replace(told, metric=None)
    if told.metric and level:
        competition.warnings.append(f"--metric {told.metric} has no effect: only the task file can score these items.")
    has_own = code.has("score") and bool(level or not told.metric)
    if len(code.settings) > 1 and not (has_own and level in (None, "opaque")):
        raise UserError("KNOBS are fitted by the file's own `score` on held-out items.", "Define one, or drop them.")
    if level == "puzzle" and not direction:
        raise UserError("a puzzle must say which way is better.", 'Add DIRECTION = "minimize" or "maximize".')
    evidence = f"`score` in {code.name}" if has_own else "the task file has no `score`"
    goal = None
    if level == "unscored":
        evidence += "" if direction else ", and no DIRECTION for the board's scores"
        competition.metric = str(code.get("METRIC", "the board's score"))
        competition.metric_file = MetricFile(frozen.digest, direction != "minimize", "values", 0, [])
    if level:
        competition.kind = level
        if told.weight or told.positive:
            raise UserError("--weight and --positive are for numbers and classes.", "Put that in the file's `score`.")
    else:
        wanted, sample = _wanted(competition, raw, code)
        told = _with_kind(told, code)
        if has_own:
            goals = kinds.for_a_file(train, wanted, None, told)
            goal = next(one for one in goals if one.metric.needs in ("values", "probabilities"))
        else:
            named = replace(told, metric=told.metric or code.get("score"))
            goal, doubt = host_metric.goal(
                (competition.host or {}).get("metric", ""), train, wanted, sample, overview, named
            )
            competition.warnings += filter(None, [doubt])
        particulars.assign(competition, goal, train, wanted, overview)
        if not has_own:
            evidence = (
                competition.evidence["metric"] if told.metric or not code.get("score") else f"`score` in {code.name}"
            )
        competition.submission = _format(competition, wanted, goal)
    if has_own:
        competition.metric = str(code.get("METRIC", "score"))
        needs = goal.metric.needs if goal else "values"
        competition.metric_file = MetricFile(frozen.digest, direction != "minimize", needs, 0, [])
    return evidence


def with_metric_file(
    competition: Competition, tables: sources.Sources, raw: Path, overview: str, code: TaskCode
) -> tuple[Dataset, str]:
    """As a known metric does, it scores the labels' predictions directly."""
    wanted, sample = _wanted(competition, raw, code)
    told = _with_kind(competition.overrides, code)

    def build(goal: kinds.Goal) -> Dataset:
        tried = deepcopy(competition)
        particulars.assign(tried, goal, tables.train, wanted, overview)
        tried.submission = _format(tried, wanted, goal)
        return Dataset.build(tried, tables, FileIndex(tried.data_folder(raw)))

    return metric_trial.choose(kinds.for_a_file(tables.train, wanted, sample, told), build)


def _with_kind(told: Overrides, code: TaskCode) -> Overrides:
    return replace(told, kind=told.kind or schema.convert(TableKind | None, code.get("KIND"), "KIND"))


def _format(competition: Competition, wanted: Targets, goal: kinds.Goal) -> Format:
    per_class = goal.is_per_class(wanted)
    return Format(None, competition.classes if per_class else competition.targets, per_class, [])


def _wanted(competition: Competition, raw: Path, code: TaskCode) -> tuple[Targets, pd.DataFrame | None]:
    """A reshaped task's labels, and the sample's answers if it has a column for each: they hint at the metric."""
    labels, name = competition.targets, competition.files.sample
    if classes := [*map(str, code.get("CLASSES", ()))]:
        return Targets(labels, "", [], dict(zip(classes, classes, strict=True))), None
    sample = read_table(raw / name) if name and name.lower().endswith(".csv") else None
    if sample is None or sample.shape[1] != len(labels) + 1 or sample.empty:
        return Targets(labels, "", [], {}), None
    return Targets(labels, "", list(sample.columns[1:]), {}), sample
