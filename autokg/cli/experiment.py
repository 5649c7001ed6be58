import os
import sys
import time
from pathlib import Path
from typing import Annotated

import typer

from autokg import memory
from autokg.base import config
from autokg.base.errors import UserError
from autokg.base.workspace import Workspace
from autokg.board import borrowed, remote
from autokg.cli import grammar, importing, options
from autokg.experiments import ledger
from autokg.experiments.record import Record
from autokg.referee import blockers, client
from autokg.views import experiment as experiment_view

app = typer.Typer(help="Run experiments through the referee.", add_completion=False, rich_markup_mode=None)

Which = Annotated[str, typer.Argument(metavar="ID", help="Its id, number or name.")]
_PROGRESS_EVERY = 5


@app.command()
def run(
    file: Annotated[Path, typer.Argument(metavar="FILE", help="Defines fit_predict(train, test, task).")],
    parent: Annotated[str | None, typer.Option(metavar="ID", help="What it builds on, and is compared with.")] = None,
    case: Annotated[str | None, typer.Option(metavar="CASE", help="The remembered case that it adapts.")] = None,
    time_limit: Annotated[str | None, typer.Option(metavar="10m", help="Fail it after this long.")] = None,
    detach: Annotated[bool, typer.Option("--detach", help="Queue it and return.")] = False,
    cut_short: Annotated[bool, typer.Option("--cut-short", help="Cancel it if two folds show it hopeless.")] = False,
    smoke: Annotated[bool, typer.Option("--smoke", help="Only try it, on a sample. It is never ranked.")] = False,
    priority: Annotated[int, typer.Option(metavar="N", help="A higher one goes first, and takes busy cores.")] = 0,
    gpu: Annotated[
        bool | None, typer.Option("--gpu/--no-gpu", help="Give each fold a GPU. Default: if its code names one.")
    ] = None,
    on_kaggle: Annotated[
        bool | None,
        typer.Option(
            "--kaggle/--no-kaggle", help="Train on Kaggle's GPUs. Default: if it wants one, and none is here."
        ),
    ] = None,
    added_rows: Annotated[bool, typer.Option(help="Train on the rows of `autokg data add` too.")] = True,
    as_json: options.AsJson = False,
) -> None:
    """Score a file on the fixed folds. Exits 1 if the experiment fails.

    \b
    autokg experiment run src/deck.py --parent 3
    autokg experiment run src/network.py --smoke
    autokg experiment run src/network.py --detach --time-limit 8h --priority -1
    """
    workspace = Workspace.find()
    limit = grammar.seconds(time_limit) if time_limit else None
    adapted = memory.case_base(config.load(workspace).memory).find(case)[0].id if case else None
    identity = client.start(
        workspace, file, parent=parent, case=adapted, time_limit=limit, cut_short=cut_short, added_rows=added_rows,
        priority=priority, gpu=gpu, smoke=smoke, on_kaggle=on_kaggle,
    )  # fmt: skip
    if ledger.record(workspace, identity).status == "failed" and (kept := borrowed.keep_refused(workspace, file)):
        print(f"The notebook is kept as {kept}, and a model's next round is asked to port it.", file=sys.stderr)
    if ledger.record(workspace, identity).on_kaggle:
        _start_relay(workspace)
        # A round must not wait for Kaggle.
        detach = detach or bool(os.environ.get("AUTOKG_ROLE"))
    _report(workspace, [ledger.record(workspace, identity) if detach else _await(workspace, identity)], as_json)


@app.command("list")
def list_(as_json: options.AsJson = False) -> None:
    """List every experiment, oldest first.

    \b
    autokg experiment list
    """
    rows = ledger.rows(workspace := Workspace.find())
    if as_json:
        options.show_json([row.as_json() for row in rows])
    else:
        options.show(experiment_view.table(rows, workspace) or "No experiment has been run.")


@app.command()
def show(which: Which, as_json: options.AsJson = False) -> None:
    """Show one experiment: its score by fold, or why it failed.

    \b
    autokg experiment show 3
    autokg experiment show deck --json
    """
    workspace = Workspace.find()
    record = ledger.record(workspace, ledger.find(workspace, which))
    options.show_json(record.as_json()) if as_json else options.show(experiment_view.details(workspace, record))


@app.command()
def wait(
    which: Annotated[str | None, typer.Argument(metavar="[ID]", help="Default: all that are queued.")] = None,
    as_json: options.AsJson = False,
) -> None:
    """Wait for queued experiments to end. Exits 1 if one fails.

    \b
    autokg experiment wait
    autokg experiment wait deck
    """
    workspace = Workspace.find()
    identities = [ledger.find(workspace, which)] if which else client.awaited(workspace)
    if not identities and not as_json:
        options.show("Nothing is queued.")
    _report(workspace, [_await(workspace, identity) for identity in identities], as_json, as_list=not which)


@app.command()
def cancel(which: Which) -> None:
    """End a queued or running experiment.

    \b
    autokg experiment cancel 7
    """
    workspace = Workspace.find()
    record = ledger.record(workspace, ledger.find(workspace, which))
    if record.status != "queued":
        raise UserError(f"{record.id} has already ended, as {record.status}.")
    client.cancel(workspace, record.id, "cancelled on request")
    options.show(f"{record.id} is cancelled.")


app.command("import")(importing.command)


def _start_relay(workspace: Workspace) -> None:
    """An agent has no Kaggle login to give it. The loop has started it then."""
    if not os.environ.get("AUTOKG_ROLE") and remote.queued(workspace):
        remote.start_relay(workspace)


def _await(workspace: Workspace, identity: str) -> Record:
    shown, due = "", time.monotonic() + _PROGRESS_EVERY
    noted, is_smoke = blockers.stamp(workspace), ledger.record(workspace, identity).smoke

    def note_progress() -> bool:
        nonlocal shown, due
        if not is_smoke and blockers.stamp(workspace) not in (noted, None) and (blocker := blockers.current(workspace)):
            raise UserError(
                blocker.cause, f"{blocker.remedy}\n{identity} stays queued: autokg experiment wait {identity}"
            )
        if time.monotonic() > due:
            due += _PROGRESS_EVERY
            _start_relay(workspace)
            if (progress := client.progress(workspace, identity)) != shown:
                shown = progress
                print(f"{identity}: {progress}", file=sys.stderr, flush=True)
        return True

    try:
        result = client.wait(workspace, [identity], note_progress)
    except KeyboardInterrupt:
        print(f"\n{identity} goes on. To end it: autokg experiment cancel {identity}", file=sys.stderr)
        raise
    assert result
    return result


def _report(workspace: Workspace, records: list[Record], as_json: bool, as_list: bool = False) -> None:
    if as_json:
        options.show_json([one.as_json() for one in records] if as_list else records[0].as_json())
    else:
        for record in records:
            options.show(experiment_view.details(workspace, record))
    if any(record.status not in ("scored", "unscored", "queued") for record in records):
        raise typer.Exit(1)
