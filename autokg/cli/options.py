"""The options and the ways of printing that commands share."""

import json
import os
import re
import sys
from contextlib import AbstractContextManager, nullcontext
from pathlib import Path
from typing import Annotated, Any

import typer

from autokg.base import schema
from autokg.base.errors import UserError
from autokg.base.text import decode, listing, printable
from autokg.contest.competition import ColumnSetting, Direction, Overrides, TimeUnit
from autokg.contest.kinds import TableKind

AsJson = Annotated[bool, typer.Option("--json", help="Print JSON.")]
Target = Annotated[list[str] | None, typer.Option("--target", metavar="COLUMN", help="A target. May be repeated.")]
Id = Annotated[str | None, typer.Option("--id", metavar="COLUMN", help="The id.")]
Metric = Annotated[
    str | None,
    typer.Option("--metric", metavar="NAME", help="Such as auc, rmsle or map@3, or a FILE.py in Kaggle's form."),
]
MetricDirection = Annotated[
    str | None,
    typer.Option("--direction", metavar="maximize|minimize", help="Of a metric file. Default: found by trying it."),
]
Reason = Annotated[str, typer.Option("--reason", metavar="TEXT", help="Why. It is kept with the change.")]
TaskKind = Annotated[
    str | None, typer.Option("--kind", metavar="KIND", help="binary, multiclass, multilabel or regression.")
]
Train = Annotated[str | None, typer.Option("--train", metavar="FILE", help="The train table, among the data.")]
Test = Annotated[str | None, typer.Option("--test", metavar="FILE", help="The test table, among the data.")]
Sample = Annotated[str | None, typer.Option("--sample", metavar="FILE", help="The sample submission, among the data.")]
Group = Annotated[str | None, typer.Option("--group", metavar="COLUMN", help="Keep its groups whole in the folds.")]
Time = Annotated[str | None, typer.Option("--time", metavar="COLUMN", help="Validate forward in time.")]
Stratified = Annotated[bool, typer.Option("--stratified", help="Use plain stratified folds.")]
Folds = Annotated[
    int | None, typer.Option("--folds", metavar="N", min=1, max=100, help="The number of folds. 1 is a holdout.")
]
Holdout = Annotated[bool, typer.Option("--holdout", help="Hold out a fifth once, and fit once. The same as --folds 1.")]
Seed = Annotated[
    int | None, typer.Option("--seed", metavar="N", min=0, max=10**9, help="For the folds and task.seed. Default: 0.")
]
Types = Annotated[
    list[str] | None,
    typer.Option("--type", metavar="COLUMN=TYPE", help="number, category, code, date, text, list or file."),
]
TimeUnits = Annotated[
    list[str] | None,
    typer.Option("--time-unit", metavar="COLUMN=UNIT", help="s, ms, us, ns or days since 1970, or serial."),
]
Drop = Annotated[list[str] | None, typer.Option("--drop", metavar="COLUMN", help="Leave it out. May be repeated.")]
Keep = Annotated[list[str] | None, typer.Option("--keep", metavar="COLUMN", help="Use a column that was left out.")]
Positive = Annotated[
    str | None, typer.Option("--positive", metavar="CLASS", help="The class whose probability or F1 is asked for.")
]
Weight = Annotated[
    str | None,
    typer.Option("--weight", metavar="COLUMN", help="The rows' weights in the metric; or COLUMN=VALUE:5, or none."),
]

TaskFile = Annotated[
    str | None, typer.Option("--task", metavar="FILE.py", help="A task file, for any shape. `none` drops it.")
]

_MAX_CODE_BYTES = 200_000
_UNITS = {"s": "seconds", "ms": "milliseconds", "us": "microseconds", "ns": "nanoseconds", "d": "days"}


def overrides(flags: dict[str, Any]) -> dict[str, Any]:
    """The fields of Overrides that the flags above set. `flags` holds a command's parameters by name."""
    changes = {name: flags[name] for name in vars(Overrides()) if _is_given(flags.get(name))}
    if flags.get("holdout") and changes.setdefault("folds", 1) != 1:
        raise UserError("--holdout and --folds exclude each other.", "Give one of them.")
    schemes = changes.keys() & {"group", "time", "stratified"}
    if len(schemes) > 1:
        raise UserError("--group, --time and --stratified exclude each other.", "Give one of them.")
    if schemes:
        changes = {"group": None, "time": None, "stratified": False, **changes}
    if schemes or "folds" in changes:
        changes["fold_file"] = None
    schema.convert(TableKind | None, flags.get("kind"), "--kind")
    schema.convert(Direction | None, flags.get("direction"), "--direction")
    if "metric" in changes:
        changes = {"direction": None, **changes, **_metric(changes["metric"])}
    if given := flags.get("task"):
        advice = "Give --task a Python file. `autokg task --example` shows some."
        changes["task_name"], changes["task_source"] = (None, None) if given == "none" else code(given, advice)
    if settings := _column_settings(flags):
        changes["types"] = settings
    return changes


def _column_settings(flags: dict[str, Any]) -> dict[str, str]:
    settings = {}
    for name, _, kind in (pair.rpartition("=") for pair in flags.get("types") or []):
        settings[name] = schema.convert(ColumnSetting, kind, "the TYPE of --type COLUMN=TYPE")
    for name, _, unit in (pair.rpartition("=") for pair in flags.get("time_units") or []):
        if not name:
            raise UserError(f"--time-unit {unit} names no column.", "Write it as in --time-unit timestamp=ms.")
        settings[name] = schema.convert(TimeUnit, _UNITS.get(unit, unit), "the UNIT of --time-unit COLUMN=UNIT")
    if both := {*(flags.get("drop") or [])} & {*(flags.get("keep") or [])}:
        raise UserError(f"--drop and --keep both name {listing(both)}.", "Give one of them.")
    return settings | dict.fromkeys(flags.get("keep") or [], "kept") | dict.fromkeys(flags.get("drop") or [], "dropped")


def _metric(name_or_path: str) -> dict[str, str | None]:
    if not name_or_path.lower().endswith(".py"):
        return {"metric_source": None}
    advice = "Give --metric a Python file that defines score(solution, submission, row_id_column_name)."
    return dict(zip(("metric", "metric_source"), code(name_or_path, advice), strict=True))


def code(given: str, advice: str) -> tuple[str, str]:
    """A Python file's name and source."""
    path = Path(given).expanduser()
    if not path.is_file() or path.stat().st_size > _MAX_CODE_BYTES:
        raise UserError(f"{given} is no file of up to {_MAX_CODE_BYTES // 1000} kB.", advice)
    return re.sub(r"[^\w.-]+", "_", path.name)[-40:], decode(path.read_bytes()).replace("\r\n", "\n")


def _is_given(value: object) -> bool:
    return value is not None and value is not False and value != []


def busy(doing: str) -> AbstractContextManager[object]:
    """A spinner on stderr, if that is a terminal."""
    if not sys.stderr.isatty() or os.environ.get("TERM") == "dumb":
        return nullcontext()
    from rich.console import Console
    from rich.text import Text

    return Console(stderr=True, no_color=bool(os.environ.get("NO_COLOR"))).status(Text(printable(doing)))


def show(text: str) -> None:
    print(printable(text), flush=True)


def show_json(content: object) -> None:
    print(json.dumps(content, indent=2), flush=True)
