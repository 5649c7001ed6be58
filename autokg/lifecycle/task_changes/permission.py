"""Which task changes an agent may request: none that overrides the user, and no search for a flattering split."""

from itertools import takewhile

from autokg.base.errors import UserError
from autokg.base.statefile import Json
from autokg.base.text import listing
from autokg.contest.competition import Competition, Overrides

# After round 0, and until the user makes a change.
_MAX_CHANGES = 3

_FLAGS = {
    "targets": "target",
    "id_column": "id",
    "metric_source": "metric",
    "fold_file": "file",
    "task_name": "task",
    "task_source": "task",
}
_REMEDY = "If you think that it is wrong, say why in your plan or review, where the user will read it."


def check_overrides(before: Competition, overrides: Overrides) -> None:
    wanted = _explicit(overrides)
    if not before.is_known and overrides.task_source:
        # Flags that made no sense of the files must not stand in the way of a task file.
        wanted = _explicit(before.overrides)
    if undone := [
        name for name, value in _explicit(before.overrides).items()
        if name not in before.set_by_agents and wanted.get(name) != value
    ]:  # fmt: skip
        flags = listing(dict.fromkeys(f"--{_FLAGS.get(name, name)}" for name in undone))
        raise UserError(f"the user chose {flags}, and an agent may not change that.", _REMEDY)
    if overrides.seed != before.overrides.seed:
        raise UserError("another seed gives other noise, not better folds, so only the user may set it.", _REMEDY)


def check_change(before: Competition, after: Competition, round_number: int, reason: str) -> None:
    is_same_code = (after.task_file and after.task_file.digest) == (before.task_file and before.task_file.digest)
    if after.files == before.files and is_same_code and after.data_hash != before.data_hash:
        raise UserError("the tables in data/raw have changed, and only the user may take on new ones.", _REMEDY)
    if after.hash == before.hash:
        return
    latest = before.changes[::-1]
    if any(change.hash == after.hash and change.by == "user" for change in latest):
        raise UserError("the user has left this very task behind, and an agent may not go back to it.", _REMEDY)
    if round_number == 0 or not before.is_known:
        return
    made = [change for change in takewhile(lambda change: change.by != "user", latest) if change.round > 0]
    if len(made) >= _MAX_CHANGES or any(change.round == round_number for change in made):
        often = f"{len(made)} times" if len(made) >= _MAX_CHANGES else "in this round"
        raise UserError(f"agents have changed the task {often} already, and only the user may do so again.", _REMEDY)
    if not reason.strip():
        raise UserError("a change voids every score so far, so it needs a reason.", 'Add --reason "the evidence".')


def note(before: Competition, after: Competition, requested: Json, *, by_agent: bool) -> None:
    """Updates `set_by_agents`. An override that the user repeats becomes the user's."""
    old, new = _explicit(before.overrides), _explicit(after.overrides)
    by_agents = {name for name in before.set_by_agents if name in new}
    if by_agent:
        by_agents |= {name for name, value in new.items() if old.get(name) != value}
    else:
        by_agents -= {*requested, *(f"type {column}" for column in requested.get("types", {}))}
    after.set_by_agents = sorted(by_agents)


def _explicit(overrides: Overrides) -> Json:
    explicit = {name: value for name, value in vars(overrides).items() if value is not None and value is not False}
    explicit |= {f"type {column}": kind for column, kind in explicit.pop("types").items()}
    return {name: value for name, value in explicit.items() if value != []}
