"""The models that an experiment's `fit` returned, kept in models/<id>/artifacts/saved/."""

import pickle
from pathlib import Path
from typing import IO, Any

import pandas as pd

from autokg.base import statefile
from autokg.base.text import one_line
from autokg.runtime.spec import ARTIFACTS
from autokg.runtime.task import Task


def path(folder: Path, fold: int) -> Path:
    return folder / ARTIFACTS / "saved" / f"fold-{fold}.pkl"


def keep(model: Any, folder: Path, fold: int) -> str | None:
    """Save a model in its experiment's folder, or say why that cannot be done."""
    target = path(folder, fold)
    target.unlink(missing_ok=True)
    if model is None:
        return "fit returned nothing. End it with `return model`"
    try:
        with statefile.replacing(target) as draft, draft.open("wb") as file:
            _Pickler(file, folder.parent.parent).dump(model)
    except OSError as error:
        return f"the model could not be written ({one_line(str(error))})"
    except Exception as error:
        return (
            f"the model does not pickle ({type(error).__name__}: {one_line(str(error))}). Keep lambdas and open files "
            "out of it, and define its functions and classes at the top level of the file"
        )
    return None


def restore(file: IO[bytes], task: Task, root: Path) -> Any:
    """`root` is laid out as the workspace in which the model was saved."""

    class Unpickler(pickle.Unpickler):
        def persistent_load(self, stand_in: Any) -> Any:
            kind, place = stand_in
            return {"task": task, "path": root / place, "text": str(root / place)}[kind]

    return Unpickler(file).load()


class _Pickler(pickle.Pickler):
    """Leaves out what belongs to one run: the task, which the toolkit's parts hold, and where the workspace lies."""

    def __init__(self, file: IO[bytes], root: Path) -> None:
        # With protocol 5, numpy 2 writes arrays that numpy 1 cannot read.
        super().__init__(file, protocol=4)
        self._root = f"{root}/"

    def persistent_id(self, value: Any) -> tuple[str, str] | None:
        if isinstance(value, Task):
            return "task", ""
        if (type(value) is str or isinstance(value, Path)) and str(value).startswith(self._root):
            return "path" if isinstance(value, Path) else "text", str(value).removeprefix(self._root).lstrip("/")
        return None

    def reducer_override(self, value: Any) -> Any:
        """pandas 3 pickles its text in a form that pandas 2, which Kaggle's image has, cannot read."""
        if isinstance(value, pd.StringDtype) and value == "str":
            return pd.api.types.pandas_dtype, ("str",)
        if isinstance(value, pd.arrays.ArrowStringArray) and value.dtype == "str":
            return pd.array, (value.tolist(), "str")
        return NotImplemented
