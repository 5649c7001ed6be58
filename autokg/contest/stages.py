"""Names the stage of set-up at which a failure happened."""

from collections.abc import Iterator
from contextlib import contextmanager
from typing import Literal

from autokg.base.errors import UserError

Stage = Literal["files", "ids", "inputs and targets", "metric", "validation", "submission"]


class StageError(UserError):
    pass


@contextmanager
def stage(name: Stage) -> Iterator[None]:
    try:
        yield
    except StageError:
        raise
    except UserError as error:
        raise StageError(f"set-up failed at the stage '{name}': {error.cause}", error.remedy) from None
