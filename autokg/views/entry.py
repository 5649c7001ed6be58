"""The facts and the text of `autokg entry`."""

import time

from autokg.base.statefile import Json
from autokg.base.text import figure
from autokg.base.workspace import Workspace
from autokg.contest.competition import Competition
from autokg.experiments import ledger
from autokg.experiments.controls import Controls
from autokg.referee import entry, kept_entries
from autokg.views import entry_notes, layout, results


def gather(workspace: Workspace) -> Json:
    competition, controls = Competition.load(workspace), Controls.load(workspace)
    best, step = entry.read(workspace, competition), controls.step
    return {
        "entry": best and results.entry_facts(workspace, best),
        "summary": results.entry_line(competition, best) if best else "none yet",
        "file_is_intact": entry.is_intact(workspace, best) if best else None,
        "excluded": controls.excluded,
        "barred": sorted(controls.barred(workspace, ledger.rows(workspace))),
        "pin": controls.pin and {name: controls.pin.get(name) for name in ("id", "weights")},
        "postprocess": step and {"name": step["name"], "cv_without": _cv_without(best)},
        "notes": entry_notes.of(workspace, best),
        "earlier": [
            _earlier(workspace, competition, one)
            for one in kept_entries.listed(workspace)
            if not best or one["file"] != best["file"]
        ],
        "set_aside": kept_entries.set_aside(workspace),
    }


def render(facts: Json, *, in_full: bool) -> str:
    weights = sorted((facts["entry"] or {"weights": {}})["weights"].items(), key=lambda item: -item[1])
    lines = [f"Entry: {facts['summary']}", *(f"  {weight:4.0%}  {name}" for name, weight in weights), *facts["notes"]]
    if in_full and facts["earlier"]:
        rows = [
            [
                one["id"],
                figure(one["cv"], one["se"]) + " (old task)" * one["is_outdated"],
                one["until"],
                one["file"],
            ]
            for one in facts["earlier"]
        ]
        lines += ["", layout.table(["earlier entry", "cv", "until (UTC)", "file"], rows, widest=200)]
    if in_full and facts["set_aside"]:
        lines += ["", "Set aside, since autokg has no record of writing them:"]
        lines += [f"  {name}" for name in facts["set_aside"]]
    return "\n".join(lines)


def _cv_without(best: Json | None) -> float | None:
    return (best or {}).get("postprocess", {}).get("cv_without")


def _earlier(workspace: Workspace, competition: Competition, record: Json) -> Json:
    return {
        **{name: record[name] for name in ("id", "cv", "se", "weights")},
        "is_outdated": record["hash"] != competition.hash,
        "until": time.strftime("%Y-%m-%d %H:%M", time.gmtime(record["kept"]["at"])),
        "file": kept_entries.path_of(workspace, record).relative_to(workspace.root).as_posix(),
    }
