from typing import Annotated

import typer

from autokg.base.errors import UserError
from autokg.base.workspace import Workspace
from autokg.cli import grammar, options
from autokg.experiments.controls import PIN, POSTPROCESS, Controls
from autokg.lifecycle import steering
from autokg.views import entry

app = typer.Typer(add_completion=False, rich_markup_mode=None)

Ids = Annotated[list[str], typer.Argument(metavar="ID", help="Experiments, each by its id, number or name.")]


@app.callback(invoke_without_command=True)
def show(context: typer.Context, as_json: options.AsJson = False) -> None:
    """Show the entry, what you have decided about it, and the earlier entries that are kept.

    \b
    autokg entry
    autokg entry exclude 7 --reason "it overfits the public board"
    autokg entry pin 3=0.7 5=0.3
    autokg entry postprocess rounding.py
    """
    if context.invoked_subcommand:
        grammar.refuse_agents("decide about the entry", "If you think that it is wrong, say why in your review.")
    else:
        _show(Workspace.find(), as_json, in_full=True)


@app.command()
def exclude(ids: Ids, reason: options.Reason = "", as_json: options.AsJson = False) -> None:
    """Keep experiments out of the entry, with their reruns and whatever stacks on them. Their scores stay.

    \b
    autokg entry exclude 7 --reason "it overfits the public board"
    """
    _decide(steering.excluding(Workspace.find(), ids, reason), as_json)


@app.command()
def include(ids: Ids, as_json: options.AsJson = False) -> None:
    """Let excluded experiments compete again.

    \b
    autokg entry include 7
    """
    _decide(steering.including(Workspace.find(), ids), as_json)


@app.command()
def pin(
    members: Annotated[
        list[str] | None, typer.Argument(metavar="[ID]...", help="Experiments as ID or ID=WEIGHT, or an earlier entry.")
    ] = None,
    as_json: options.AsJson = False,
) -> None:
    """Hold the entry as it is, or make it an earlier entry, one experiment, or a blend with your weights.

    Rounds go on, and no new experiment joins the entry until `autokg entry unpin`. Weights are scaled to sum to 1.

    \b
    autokg entry pin
    autokg entry pin 7
    autokg entry pin 3=0.7 5=0.3
    autokg entry pin blend-0012
    """
    _decide(steering.pinning(Workspace.find(), members or []), as_json)


@app.command()
def unpin(as_json: options.AsJson = False) -> None:
    """Let the referee choose the entry again.

    \b
    autokg entry unpin
    """
    if not Controls.load(Workspace.find()).pin:
        raise UserError("the entry is not pinned.", "See `autokg entry`.")
    _decide({PIN: None}, as_json)


@app.command()
def postprocess(
    file: Annotated[str | None, typer.Argument(metavar="[FILE]", help="A Python file. It is frozen as it is.")] = None,
    remove: Annotated[bool, typer.Option("--remove", help="Take the step away again.")] = False,
    as_json: options.AsJson = False,
) -> None:
    """Give a step that runs after the blend, is scored by nested CV, and is exported.

    The file defines postprocess(predictions, test), which gets and returns predictions as an experiment returns them.
    `test` has their rows' inputs. To learn from the labels, it also defines fit(predictions, train), which gets
    out-of-fold predictions and their rows of the train table. What that returns is postprocess's third argument.

    \b
    autokg entry postprocess rounding.py
    autokg entry postprocess --remove
    """
    if bool(file) == remove:
        raise UserError("postprocess takes a file, or else --remove.", "See `autokg entry postprocess --help`.")
    if remove and not Controls.load(Workspace.find()).step:
        raise UserError("there is no post-processing step.", "See `autokg entry`.")
    advice = "Give a Python file that defines postprocess(predictions, test)."
    _decide(steering.postprocessing(*options.code(file, advice)) if file else {POSTPROCESS: None}, as_json)


def _decide(changes: steering.Changes, as_json: bool) -> None:
    workspace = Workspace.find()
    with options.busy("Blending"):
        steering.decide(workspace, changes)
    _show(workspace, as_json, in_full=False)


def _show(workspace: Workspace, as_json: bool, *, in_full: bool) -> None:
    facts = entry.gather(workspace)
    options.show_json(facts) if as_json else options.show(entry.render(facts, in_full=in_full))
