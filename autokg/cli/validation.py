import sys
from pathlib import Path
from typing import Annotated

import typer

from autokg.base import statefile
from autokg.base.errors import UserError
from autokg.base.text import counted
from autokg.base.workspace import Workspace
from autokg.cli import options, task
from autokg.contest.competition import Competition
from autokg.lifecycle.task_changes import changes
from autokg.views import validation as view

app = typer.Typer(add_completion=False, rich_markup_mode=None)


@app.callback(invoke_without_command=True)
def show(context: typer.Context, as_json: options.AsJson = False) -> None:
    """Show the folds, change them, or write them to a file.

    \b
    autokg validation
    autokg validation set --group patient
    autokg validation export folds.csv
    """
    if context.invoked_subcommand is None:
        workspace = Workspace.find()
        with options.busy("Reading the data"):
            facts = view.gather(workspace)
        options.show_json(facts) if as_json else options.show(view.render(facts))


@app.command("set")
def set_(
    group: options.Group = None,
    time: options.Time = None,
    stratified: options.Stratified = False,
    file: Annotated[Path | None, typer.Option("--file", metavar="FILE", help="A table of id and fold.")] = None,
    folds: options.Folds = None,
    holdout: options.Holdout = False,
    seed: options.Seed = None,
    reason: options.Reason = "",
    as_json: options.AsJson = False,
) -> None:
    """Change the folds. Earlier results are no longer ranked, and the best of them run again.

    In an agent's call this is a request, which the loop grants after the phase.

    \b
    autokg validation set --group patient --folds 10
    autokg validation set --time date
    autokg validation set --holdout
    autokg validation set --file train_folds.csv
    """
    given, workspace, frozen = options.overrides(locals()), Workspace.find(), None
    if not given and not file:
        raise UserError(
            "nothing to change was named.", "Give --group, --time, --stratified, --file, --folds, --holdout or --seed."
        )
    changes.require_folds(before := Competition.load(workspace))
    if file:
        if folds or holdout or stratified:
            raise UserError("a fold file decides the folds.", "Leave out --folds, --holdout and --stratified.")
        from autokg.contest import fold_files
        from autokg.contest.dataset import Dataset

        table = fold_files.read(file, before.id_column, Dataset.load(workspace) if before.task_file else None)
        if fold_files.FORWARD in table and not (time or group):
            time = before.overrides.time
        frozen = fold_files.freeze(workspace.raw, table)
        given |= {"group": group, "time": time, "stratified": False, "folds": None, "fold_file": frozen.stem}
    try:
        outcome = task.change(workspace, given, reason)
    finally:
        if frozen and not _is_in_use(workspace, frozen.stem):
            frozen.unlink(missing_ok=True)
    task.report(outcome, view.headline(outcome.competition), as_json)


@app.command()
def export(
    file: Annotated[Path | None, typer.Argument(metavar="[FILE]", help="Default: standard output.")] = None,
) -> None:
    """Write each train row's id and fold as CSV, which `validation set --file` reads back.

    \b
    autokg validation export folds.csv
    """
    workspace = Workspace.find()
    if file and (
        file.is_dir() or not file.parent.is_dir() or file.parent.resolve().is_relative_to(workspace.raw.resolve())
    ):
        raise UserError(f"{file} cannot be written.", "Name a file in a folder that exists, outside data/raw.")
    from autokg.contest import fold_files
    from autokg.contest.dataset import Dataset, read_sources
    from autokg.contest.folds import Folds

    data = Dataset.load(workspace)
    changes.require_folds(data.competition)
    ids = fold_files.train_ids(data.competition, read_sources(data.competition, workspace.raw))
    folds = Folds.load(workspace, data)
    table = fold_files.table(ids, folds.assignment, folds.forward)
    text = fold_files.with_own_ids(data, table).to_csv(index=False, lineterminator="\n")
    if file is None:
        options.show(text.rstrip("\n")) if sys.stdout.isatty() else print(text, end="")
        return
    statefile.write_text(file, text)
    options.show(f"Wrote the folds of {counted(len(ids), 'train row')} to {file}.")


def _is_in_use(workspace: Workspace, name: str) -> bool:
    """Whether the current task, an earlier one or a request names this fold file."""
    records = [*workspace.tasks.glob("*.json"), changes.request_path(workspace)]
    return any(path.exists() and name.encode() in path.read_bytes() for path in records)
