"""The models that an experiment's `fit` returned, kept in models/<id>/saved/."""

import pickle
from pathlib import Path
from typing import IO, Any

from autokg.base import statefile
from autokg.base.text import one_line
from autokg.contest.task import Task


def path(folder: Path, fold: int) -> Path:
    return folder / "saved" / f"fold-{fold}.pkl"


def keep(model: Any, target: Path) -> str | None:
    """Save a model, or say why that cannot be done."""
    target.unlink(missing_ok=True)
    if model is None:
        return "fit returned nothing. End it with `return model`"
    try:
        with statefile.replacing(target) as draft, draft.open("wb") as file:
            _Pickler(file, protocol=5).dump(model)
    except OSError as error:
        return f"the model could not be written ({one_line(str(error))})"
    except Exception as error:
        return (
            f"the model does not pickle ({type(error).__name__}: {one_line(str(error))}). Keep lambdas and open files "
            "out of it, and define its functions and classes at the top level of the file"
        )
    return None


def restore(file: IO[bytes], task: Task) -> Any:
    class Unpickler(pickle.Unpickler):
        def persistent_load(self, _name: Any) -> Task:
            return task

    return Unpickler(file).load()


class _Pickler(pickle.Pickler):
    def persistent_id(self, value: Any) -> str | None:
        """The toolkit's parts hold the task, whose paths and clock belong to one run. They get the next run's."""
        return "task" if isinstance(value, Task) else None
