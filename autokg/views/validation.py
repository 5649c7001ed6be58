"""The folds, and the history of changes to the validation scheme."""

from dataclasses import asdict

from autokg.base.statefile import Json
from autokg.base.workspace import Workspace
from autokg.contest.competition import Competition
from autokg.lifecycle.task_changes import changes
from autokg.views import layout, task


def gather(workspace: Workspace) -> Json:
    from autokg.contest import splits
    from autokg.contest.dataset import Dataset
    from autokg.contest.folds import Folds

    data = Dataset.load(workspace)
    competition, folds, sizes = data.competition, Folds.load(workspace, data), list[Json]()
    scheme = competition.validation
    groups = splits.groups(scheme, data.train) if scheme.scheme == "grouped" else None
    for fold in range(folds.per_repeat):
        train_rows, valid_rows = folds.rows(fold)
        sizes.append({"fold": fold, "trains_on": len(train_rows), "validates": len(valid_rows)})
        if groups is not None:
            sizes[-1]["groups"] = len(set(groups[valid_rows].tolist()))
        elif folds.forward:
            times = data.train[scheme.column].iloc[valid_rows]
            for name, time in (("from", times.min()), ("to", times.max())):
                sizes[-1][name] = str(time).removesuffix(" 00:00:00")
    return {
        **asdict(scheme),
        "description": task.validation(competition),
        "evidence": competition.evidence.get("validation"),
        "hash": competition.hash,
        "sizes": sizes,
        "changes": [asdict(change) for change in competition.changes],
        "requested": (changes.requested(workspace) or {}).get("what"),
    }


def render(facts: Json) -> str:
    rows = [("Validation", f"{facts['description']}\n({facts['evidence']})")]
    rows += [("Changed", task.change(change)) for change in facts["changes"]]
    rows += [("Requested", facts["requested"])] if facts["requested"] else []
    if not facts["sizes"]:
        return layout.fields(rows)
    header = [name.replace("_", " ") for name in facts["sizes"][0]]
    cells = [[f"{cell:,}" if isinstance(cell, int) else cell for cell in row.values()] for row in facts["sizes"]]
    return f"{layout.fields(rows)}\n\n{layout.table(header, cells)}"


def headline(competition: Competition) -> str:
    warnings = [("Warning", warning) for warning in competition.warnings if "fold" in warning]
    return layout.fields([("Validation", task.validation(competition)), *warnings])
