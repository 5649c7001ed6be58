"""The registry of task kinds, each with the module of its form in `forms/`. This table needs no numpy."""

from typing import Literal, NamedTuple

# The kinds whose labels are numbers or classes. The others need a task file, which an `unknown` task still lacks.
TableKind = Literal["binary", "multiclass", "multilabel", "regression"]
Kind = Literal[TableKind, "opaque", "puzzle", "unscored", "unknown"]


class KindInfo(NamedTuple):
    title: str
    form: str
    # Whether a prediction has a column for each class. Otherwise it has one for each target, or is opaque.
    column_per_class: bool = False
    # Whether train items are held out, and whether the referee can score anything.
    is_validated: bool = True
    is_scored: bool = True


KINDS: dict[Kind, KindInfo] = {
    "binary": KindInfo("binary classification", "binary", column_per_class=True),
    "multiclass": KindInfo("multiclass classification", "multiclass", column_per_class=True),
    "multilabel": KindInfo("several yes-or-no targets", "multilabel"),
    "regression": KindInfo("regression", "regression"),
    "opaque": KindInfo("predictions that the task file renders and scores", "opaque"),
    "puzzle": KindInfo("a puzzle, whose solutions are scored exactly", "opaque", is_validated=False),
    "unscored": KindInfo("unscored: only the host can score an entry", "opaque", is_validated=False, is_scored=False),
    "unknown": KindInfo("not known yet", "opaque", is_validated=False, is_scored=False),
}
