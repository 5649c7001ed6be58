"""Names the stage of set-up at which a failure happened."""

from collections.abc import Iterator
from contextlib import contextmanager
from typing import Literal

from autokg.base.errors import UserError

Stage = Literal[
    "files", "ids", "inputs and targets", "metric", "validation", "submission",
    "task file", "prepare", "repeat", "blank", "render", "perfect", "score", "combine",
]  # fmt: skip


class StageError(UserError):
    def __init__(self, name: Stage, error: UserError, context: str = "") -> None:
        super().__init__(f"{context}set-up failed at the stage '{name}': {error.cause}", error.remedy)
        self.stage, self.error = name, error


@contextmanager
def stage(name: Stage) -> Iterator[None]:
    try:
        yield
    except StageError:
        raise
    except UserError as error:
        raise StageError(name, error) from None
