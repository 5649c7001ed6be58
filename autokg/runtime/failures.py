"""Describes why an experiment failed: the stage at fault, one line, and the traceback."""

import re
import traceback
from dataclasses import dataclass
from pathlib import Path

from autokg.base.errors import UserError
from autokg.base.text import clip, one_line
from autokg.contest.forms.validation import InvalidPredictions

_MODEL_CALL = re.compile(r"_?(fit|train|predict|forward|backward)(_proba)?")
_FEATURE_CALL = re.compile(r"_?(fit_)?transform")
_MODEL_LIBRARY = re.compile(r"/(sklearn|lightgbm|xgboost|catboost|torch|toolkit)/")


@dataclass
class Failure:
    stage: str | None
    error: str
    traceback: str | None = None
    fold: int | None = None


def described(error: BaseException, source: Path, src: Path, *, loaded: bool) -> Failure:
    """`loaded` is whether the file had been imported, with its packages, by the time that it failed."""
    if isinstance(error, InvalidPredictions):
        return Failure("format", str(error), "")
    report = traceback.TracebackException.from_exception(error)
    own = next((at for at, frame in enumerate(report.stack) if frame.filename == str(source)), len(report.stack))
    del report.stack[:own]
    stage = _stage(error, report.stack) if loaded else "set-up"
    # The way through a library is long, and only its end says anything.
    report.stack[:-1] = [frame for frame in report.stack[:-1] if "site-packages" not in frame.filename]
    if isinstance(error, UserError):
        # Its words say it all, and only the experiment's own lines are left to show.
        report.stack[:] = [frame for frame in report.stack if Path(frame.filename).is_relative_to(source.parent)]
    said = str(error) if isinstance(error, UserError) else f"{type(error).__name__}: {error}"
    return Failure(stage, one_line(said + _unfrozen(error, src), 500), clip("".join(report.format()), 6000))


def _unfrozen(error: BaseException, src: Path) -> str:
    """What to do about a module of src/ that the fold could not import."""
    if not isinstance(error, ModuleNotFoundError) or not error.name:
        return ""
    name = f"{error.name.rpartition('.')[2]}.py"
    if not (found := next((path for path in src.rglob("*.py") if path.name == name), None)):
        return ""
    spelled = ".".join(found.relative_to(src).with_suffix("").parts)
    return f". Only modules that were frozen with the experiment can be imported: write `import {spelled}`"


def _stage(error: BaseException, frames: traceback.StackSummary) -> str:
    if isinstance(error, ImportError):
        return "set-up"
    if isinstance(error, KeyError | OSError) or any(frame.name in ("table", "path", "oof") for frame in frames):
        return "data"
    if any(_FEATURE_CALL.fullmatch(frame.name) for frame in frames):
        return "features"
    in_model = any(_MODEL_CALL.fullmatch(frame.name) and _MODEL_LIBRARY.search(frame.filename) for frame in frames)
    return "model" if in_model else "features"
