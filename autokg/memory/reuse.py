"""Which remembered cases this workspace's briefs held and its experiments adapted, kept in .autokg/reuse.json."""

import re
from collections.abc import Mapping
from contextlib import suppress

import cbr
from autokg.base import statefile
from autokg.base.errors import UserError
from autokg.base.statefile import Json
from autokg.base.text import decode
from autokg.base.workspace import Workspace

# How the memory heads a case. The prompts as they were sent say what was left of a retrieval after the budget's cuts.
_HEADING = re.compile(r"\n(?:- )?Case (\w+): (.{1,60}?) on (.{1,60}) \([a-z ]+, similarity ([01]\.\d+)\)(?=\n)")


def read(workspace: Workspace) -> dict[str, Json]:
    return statefile.read(workspace.state / "reuse.json", {}).get("cases", {})


def record(workspace: Workspace, base: "cbr.Memory", adapted: Mapping[str, str]) -> None:
    """Add this round's briefs, and `adapted`: a case's id for each experiment that used one. It is safe to repeat."""
    number = workspace.progress()["round"]
    prompts = (decode(path.read_bytes()) for path in sorted(workspace.round(number).glob("*.prompt.md")))
    shown = [heading for prompt in prompts for heading in _HEADING.findall(prompt)]
    if not shown and not adapted:
        return
    cases = {}
    # A damaged record starts again, and does not stop the run.
    with suppress(UserError, AttributeError, LookupError, TypeError, ValueError):
        cases = {name: _checked(case) for name, case in read(workspace).items()}
    for identity, name, competition, similarity in shown:
        case = cases.setdefault(identity, _blank())
        case |= {"name": name, "competition": competition, "similarity": float(similarity)}
        case["rounds"] = sorted({*case["rounds"], number})
    for experiment, identity in adapted.items():
        case = cases.setdefault(identity, _blank())
        case["adapted_by"] = sorted({*case["adapted_by"], experiment})
        if not case["name"]:
            with suppress(cbr.CbrError):
                found = base.find(identity)[0]
                case |= {"name": found.solution.name, "competition": found.problem.competition}
    statefile.write(workspace.state / "reuse.json", {"cases": cases}, compact=True)


def _checked(case: Json) -> Json:
    return _blank() | case | {"rounds": [*map(int, case["rounds"])], "adapted_by": [*map(str, case["adapted_by"])]}


def _blank() -> Json:
    return {"name": "", "competition": "", "similarity": None, "rounds": [], "adapted_by": []}
