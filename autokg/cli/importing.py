import os
from pathlib import Path
from typing import Annotated

import typer

from autokg.base.errors import UserError
from autokg.base.text import figure, listing
from autokg.base.workspace import Workspace
from autokg.cli import options
from autokg.contest.competition import Competition
from autokg.referee import entry
from autokg.views import results


def command(
    oof: Annotated[
        Path | None, typer.Argument(metavar="[OOF_FILE]", help="Out-of-fold predictions for the train rows.")
    ] = None,
    test: Annotated[Path | None, typer.Argument(metavar="[TEST_FILE]", help="Predictions for the test rows.")] = None,
    name: Annotated[str | None, typer.Option("--name", metavar="NAME", help="Default: from the first file.")] = None,
    remove: Annotated[str | None, typer.Option("--remove", metavar="ID", help="Take an import out again.")] = None,
    as_json: options.AsJson = False,
) -> None:
    """Score a teammate's predictions, and let them join the blend, marked as unverified.

    The files are .csv, .parquet or .npy. Rows are matched by the id column if there is one, and otherwise by their
    order. Columns are named after the classes or targets, and classes need probabilities. For a puzzle, give only
    the solution's file.

    \b
    autokg experiment import oof.csv test.csv --name annas_network
    autokg experiment import --remove annas_network
    """
    if os.environ.get("AUTOKG_ROLE"):
        raise UserError(
            "imports are not audited, so only the user may make or remove one.",
            "Write an experiment, and score it with `autokg experiment run FILE`.",
        )
    if remove and not (oof or name):
        _remove(Workspace.find(), remove, as_json)
    elif oof and not remove:
        _add(Workspace.find(), oof, test, name, as_json)
    else:
        raise UserError(
            "import takes two files, or else --remove ID alone.",
            "For example: autokg experiment import oof.csv test.csv",
        )


def _add(workspace: Workspace, oof: Path, test: Path | None, name: str | None, as_json: bool) -> None:
    from autokg.referee import imported_predictions

    record, is_new = imported_predictions.add(workspace, oof, test, name)
    if as_json:
        options.show_json(record.as_json())
        return
    identity, score = record.id, f"{Competition.load(workspace).metric} {figure(record.cv, record.se)}"
    options.show(f"{identity}: {score}, {record.audit}{'' if is_new else '. These predictions were there already'}")
    for warning in record.warnings:
        options.show(f"  Warning: {warning}")
    options.show("  It may join the entry at the next `autokg blend`, or the next round.")
    options.show(f"  To take it out: autokg experiment import --remove {identity}")


def _remove(workspace: Workspace, which: str, as_json: bool) -> None:
    from autokg.referee import imported_predictions

    identity, *stacked = removed = imported_predictions.remove(workspace, which)
    best = entry.settle(workspace)
    if as_json:
        options.show_json({"removed": removed, "entry": results.entry_facts(workspace, best)})
        return
    options.show(f"{identity} is taken out{f', and so is what stacks on it: {listing(stacked)}' if stacked else ''}.")
    options.show(f"{workspace.best_name}: {results.entry_line(Competition.load(workspace), best)}")
