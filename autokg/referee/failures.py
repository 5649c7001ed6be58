"""Describes why an experiment failed: the stage at fault, one line, and the traceback."""

import re
import traceback
from pathlib import Path

from autokg.base.statefile import Json
from autokg.base.text import clip, one_line
from autokg.referee.predictions import InvalidPredictions

_MODEL_CALL = re.compile(r"_?(fit|train|predict|forward|backward)(_proba)?")
_FEATURE_CALL = re.compile(r"_?(fit_)?transform")
_MODEL_LIBRARY = re.compile(r"/(sklearn|lightgbm|xgboost|catboost|torch|toolkit)/")


def described(error: BaseException, source: Path, *, loaded: bool) -> Json:
    """`loaded` is whether the file had been imported, with its packages, by the time that it failed."""
    if isinstance(error, InvalidPredictions):
        return {"stage": "format", "error": str(error), "traceback": ""}
    report = traceback.TracebackException.from_exception(error)
    own = next((at for at, frame in enumerate(report.stack) if frame.filename == str(source)), len(report.stack))
    del report.stack[:own]
    stage = _stage(error, report.stack) if loaded else "set-up"
    # The way through a library is long, and only its end says anything.
    report.stack[:-1] = [frame for frame in report.stack[:-1] if "site-packages" not in frame.filename]
    return {
        "stage": stage,
        "error": one_line(f"{type(error).__name__}: {error}", 500),
        "traceback": clip("".join(report.format()), 6000),
    }


def _stage(error: BaseException, frames: traceback.StackSummary) -> str:
    if isinstance(error, ImportError):
        return "set-up"
    if isinstance(error, KeyError | OSError) or any(frame.name in ("table", "path") for frame in frames):
        return "data"
    if any(_FEATURE_CALL.fullmatch(frame.name) for frame in frames):
        return "features"
    in_model = any(_MODEL_CALL.fullmatch(frame.name) and _MODEL_LIBRARY.search(frame.filename) for frame in frames)
    return "model" if in_model else "features"
