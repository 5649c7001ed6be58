import json
import shutil
import signal
import sys
from collections.abc import Callable
from dataclasses import asdict
from pathlib import Path
from typing import Annotated, Any

import typer

from autokg.base.errors import UserError
from autokg.base.statefile import Json
from autokg.base.text import clip, duration, printable
from autokg.base.workspace import Workspace
from autokg.board import borrowed
from autokg.cli import grammar, options
from autokg.contest.competition import Competition
from autokg.experiments import ledger, notebooks, probes
from autokg.experiments.folder import ExperimentFolder
from autokg.referee import probing, queue
from autokg.referee.lab import stored
from autokg.views import lab, layout

app = typer.Typer(
    help="Look at errors and try ideas. Nothing here is ranked.", add_completion=False, rich_markup_mode=None
)

Which = Annotated[str | None, typer.Argument(metavar="[ID]", help="An experiment. Default: the entry.")]
Against = Annotated[str | None, typer.Option(metavar="ID", help="What to measure against. Default: the entry.")]
OnFolds = Annotated[
    list[int] | None, typer.Option("--fold", metavar="N", help="Only this fold, from 0. May be repeated.")
]
TimeLimit = Annotated[str | None, typer.Option(metavar="10m", help="Fail it after this long. Default: 10m.")]
Top = Annotated[int, typer.Option(metavar="N", min=0, max=2000, help="How many to show.")]
_LONGEST_OUTPUT = 100_000


@app.command()
def errors(which: Which = None, top: Top = 10, as_json: options.AsJson = False) -> None:
    """Analyse out-of-fold errors: the slices that lose most or are biased, confusion or residuals, the worst rows.

    \b
    autokg lab errors
    autokg lab errors 7 --top 50 --json
    """
    _show(_ask("errors", ref=which, worst=top), lab.errors, as_json)


@app.command()
def compare(
    first: Annotated[str, typer.Argument(metavar="ID", help="An experiment.")],
    second: Which = None,
    as_json: options.AsJson = False,
) -> None:
    """Compare two on the same rows: the paired gain, their correlation, and what each would add to the entry.

    \b
    autokg lab compare 7 3
    autokg lab compare network
    """
    _show(_ask("compare", first=first, second=second), lab.comparison, as_json)


@app.command()
def importance(which: Which = None, top: Top = 30, as_json: options.AsJson = False) -> None:
    """Show the importance of the features that an experiment made, as its trees or linear models tell it.

    \b
    autokg lab importance
    autokg lab importance 7 --top 100
    """
    workspace = Workspace.find()
    if which in (None, "entry"):
        found = stored.importance_of_entry(workspace, Competition.load(workspace))
    else:
        identity = ledger.find(workspace, str(which))
        found = (identity, models) if (models := ExperimentFolder.of(workspace, identity).importance()) else None
    if not found:
        raise UserError(
            f"no feature importance is on record for {which or 'the entry'}.",
            "Trees and linear models record it when they are scored, or probed: autokg lab probe FILE --fold 0\n"
            "For any other model, have a probe leave features out.",
        )
    options.show_json({"id": found[0], "models": found[1]}) if as_json else options.show(lab.importance(*found, top))


@app.command()
def predictions(
    which: Which = None,
    of_test: Annotated[bool, typer.Option("--test", help="Those for the test rows.")] = False,
    as_json: options.AsJson = False,
) -> None:
    """Print the out-of-fold predictions as CSV, with each row's id, fold, labels and loss.

    \b
    autokg lab predictions > research/oof.csv
    autokg lab predictions 7 --test --json
    """
    path = Workspace.find().queue / Path(_ask("predictions", ref=which, of_test=of_test, as_json=as_json)["file"]).name
    try:
        with path.open(encoding="utf-8", newline="") as file:
            options.show(file.read().rstrip()) if sys.stdout.isatty() else shutil.copyfileobj(file, sys.stdout)
    finally:
        path.unlink(missing_ok=True)


@app.command()
def probe(
    file: Annotated[Path, typer.Argument(metavar="FILE", help="Python, with an experiment's packages and modules.")],
    folds: OnFolds = None,
    against: Against = None,
    time_limit: TimeLimit = None,
    as_json: options.AsJson = False,
) -> None:
    """Run a file unranked, and show its output. Exits 1 if it fails. What it defines decides what is called:

    \b
    probe(train, test, task)        once, with all train rows and the real test rows; what it returns is shown
    fit_predict(train, test, task)  for each fold, and scored; for an ablation, return {name: predictions}
    neither                         the file runs as a script

    \b
    autokg lab probe src/look.py
    autokg lab probe src/ablation.py --fold 0 --fold 1 --against 7
    """
    found = _run(file, probes.Order(probing.call_of(file), folds or []), against, time_limit, as_json)
    if not as_json and "variants" in found:
        options.show(f"{lab.variants(found)}\nIt took {duration(found['seconds'])}.")
    elif not as_json and (value := found.get("value")) is not None:
        options.show(value if isinstance(value, str) else json.dumps(value, ensure_ascii=False))


@app.command()
def screen(
    file: Annotated[Path, typer.Argument(metavar="FILE", help="Defines features(train, test, task).")],
    folds: OnFolds = None,
    against: Against = None,
    top: Top = 20,
    time_limit: TimeLimit = None,
    as_json: options.AsJson = False,
) -> None:
    """Test up to 2,000 candidate features against the entry's out-of-fold errors, with no model to train.

    `features` is called for each fold, as fit_predict is, so it may encode train's labels. It returns a DataFrame or a
    dictionary, or yields (name, values). A candidate has a number or a category for each row of `test`, or for each
    row of `train` and then of `test`.

    \b
    autokg lab screen src/candidates.py
    autokg lab screen src/candidates.py --against 7 --top 50
    """
    found = _run(file, probes.Order("features", folds or []), against, time_limit, as_json)
    if not as_json:
        options.show(lab.screen(found, top))


@app.command()
def borrow(
    file: Annotated[Path | None, typer.Argument(metavar="[FILE]", help="A notebook or a script.")] = None,
    credit: Annotated[str | None, typer.Option(metavar="TEXT", help="Its address, or its author.")] = None,
    as_json: options.AsJson = False,
) -> None:
    """Keep a public notebook for the developer to port, and say what that takes. With no file, list those kept.

    \b
    autokg lab borrow ~/Downloads/lgbm.ipynb --credit https://www.kaggle.com/code/someone/lgbm
    autokg lab borrow
    """
    workspace = Workspace.find()
    if file is None:
        known = borrowed.listed(workspace, ledger.rows(workspace))
        table = layout.table(["notebook", "port", "from"], [[one.path, one.state, one.credit] for one in known], 120)
        return options.show_json([*map(asdict, known)]) if as_json else options.show(table or "There is none.")
    kept = borrowed.keep(workspace, file, credit)
    needs = notebooks.needs(workspace, notebooks.lines_of(workspace.root / kept))
    if as_json:
        return options.show_json({"path": kept, "needs": [*map(asdict, needs)]})
    said = f"It is kept as {kept}. The developer of the next round is asked to port it, unless that is autopilot."
    return options.show("\n".join([said, *(f"- {need}" for need in needs)]))


def _ask(step: str, **arguments: Any) -> Json:
    workspace = Workspace.find()
    workspace.require_data()
    with options.busy("Analysing"):
        return queue.ask(workspace, "lab", step=step, **arguments)


def _show(found: Json, as_text: Callable[[Json], str], as_json: bool) -> None:
    options.show_json(found) if as_json else options.show(as_text(found))


def _run(file: Path, order: probes.Order, against: str | None, time_limit: str | None, as_json: bool) -> Json:
    """Prints the output, and the JSON or the failure."""
    output: list[str] = []
    # So that the probe is cancelled too.
    signal.signal(signal.SIGTERM, lambda *_: sys.exit(143))
    found = probing.run(
        Workspace.find(), file, order, against=against, time_limit=grammar.seconds(time_limit) if time_limit else None,
        on_output=output.append if as_json else lambda text: print(printable(text), end="", flush=True),
    )  # fmt: skip
    if as_json:
        options.show_json({**found, "output": clip("".join(output), _LONGEST_OUTPUT)})
    elif found["status"] != "done":
        options.show(f"{file} {found['status']}: {found['error']}\n{found['traceback'] or ''}".rstrip())
    if found["status"] != "done":
        raise typer.Exit(1)
    return found
