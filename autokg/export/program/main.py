"""The exported program: reads the competition's files, runs the members, and writes the submission."""

import argparse
import importlib
import os
import sys
from contextlib import suppress
from pathlib import Path

from autokg.base import schema, statefile
from autokg.base.errors import UserError
from autokg.base.statefile import Json
from autokg.base.text import counted, printable
from autokg.contest import submission
from autokg.contest.competition import Competition
from autokg.contest.dataset import Dataset
from autokg.contest.folds import Folds
from autokg.contest.forms.form import Rule
from autokg.export.program import inputs, items, members, older_libraries, places, replies, server, training
from autokg.runtime import mixing, postprocessing

# Imported once, before the folds fork. These are known to be fork-safe.
_PRELOADED = ("autokg", "sklearn", "scipy", "lightgbm")


def main() -> None:
    """The launcher passes the folder that it unpacked into, the export's own folder, and the user's arguments."""
    work, beside, *arguments = sys.argv[1:]
    parser = argparse.ArgumentParser(prog="submission.py", description="Predict a competition's test set.")
    parser.add_argument("data", nargs="?", type=_path, metavar="DATA", help="its files (default: under /kaggle/input)")
    parser.add_argument("--models", type=_path, metavar="DIR", help="the saved models that came with this file")
    parser.add_argument("--output", type=_path, metavar="FILE", help="default: the name that the host wants")
    given = parser.parse_args(arguments)
    try:
        _predict(Path(work), Path(beside), given.data, given.models, given.output)
    except UserError as error:
        sys.exit(f"error: {printable(str(error))}")
    except KeyboardInterrupt:
        sys.exit(130)


def _predict(work: Path, beside: Path, source: Path | None, models: Path | None, output: Path | None) -> None:
    older_libraries.adapt()
    plan, entry = statefile.read(work / "plan.json"), statefile.read(work / "entry.json")
    competition = schema.convert(Competition, plan["competition"], "")
    if (output := output or _path(competition.output_name)).is_dir():
        raise UserError(f"{output} is a folder.", "Give --output the name of a file.")
    source = places.data(source, plan["slug"], plan["landmarks"])
    shipments = places.shipments(models, beside, list(plan["shipments"]))
    inputs.lay_out(work, source, shipments, plan)
    if plan["training"]:
        training.run(work, *_load(work, source, competition, plan, entry), plan["training"], output.parent)
        return

    def start_serving() -> replies.Replies:
        data, folds = _load(work, source, competition, plan, entry)
        return replies.Replies(data, replies.ServedMembers(work, data, folds, shipments, plan["members"]), entry)

    if competition.evaluation_api:
        server.run(competition.evaluation_api, work, output, start_serving)
        return
    data, folds = _load(work, source, competition, plan, entry)
    predictions = members.Members(work, data, folds, shipments, plan["members"]).predictions()
    mixed = mixing.combine(data.form, entry, predictions)
    mixed = postprocessing.applied(data.form, entry.get("postprocess"), mixed, data.test)
    rule = Rule(**entry["rule"])
    submission.write(data, data.form.answers(mixed, rule), output, rule.knobs)
    items.note_misfit(data, competition, output)
    print(f"Wrote {output.name}.")


def _load(work: Path, source: Path | None, competition: Competition, plan: Json, entry: Json) -> tuple[Dataset, Folds]:
    # `work` is laid out as a workspace, which was the experiments' working directory when they were scored.
    os.chdir(work)
    if competition.task_file:
        data, noun = items.dataset(work, competition, plan["landmarks"]), "test item"
    else:
        data, noun = inputs.dataset(work / "data" / "raw", competition), "test row"
    print(f"{entry['id']}: {counted(len(data.test), noun)}" + (f" in {source}" if source else ""))
    for name in plan["imports"]:
        if name.partition(".")[0] in _PRELOADED:
            with suppress(ImportError):
                importlib.import_module(name)
    folds, are_as_scored = inputs.folds(work, data, plan)
    if not are_as_scored:
        # A base experiment's saved models were trained on rows that the new folds validate, which would leak.
        for member in (member for member in plan["members"].values() if member["is_base"]):
            member["saved"] = []
    return data, folds


def _path(text: str) -> Path:
    return Path(text).absolute()
