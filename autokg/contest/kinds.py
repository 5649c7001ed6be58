"""The registry of task kinds. Each has a module of its name in `forms/`; this table needs no numpy."""

from typing import Literal, NamedTuple

Kind = Literal["binary", "multiclass", "multilabel", "regression"]


class KindInfo(NamedTuple):
    title: str
    # Whether a prediction has a column for each class. Otherwise it has one for each target.
    column_per_class: bool


KINDS: dict[Kind, KindInfo] = {
    "binary": KindInfo("binary classification", True),
    "multiclass": KindInfo("multiclass classification", True),
    "multilabel": KindInfo("several yes-or-no targets", False),
    "regression": KindInfo("regression", False),
}
