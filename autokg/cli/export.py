import sys
from dataclasses import asdict
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from autokg import export
from autokg.base import config
from autokg.base.text import counted, duration, printable
from autokg.base.workspace import Workspace
from autokg.cli import options

if TYPE_CHECKING:
    from autokg.export.check import CheckResult


def command(
    which: Annotated[
        str, typer.Argument(metavar="[ID]", help="An experiment. Default: the entry.", show_default=False)
    ] = "best",
    notebook: Annotated[bool, typer.Option("--notebook", help="Write a notebook instead of a script.")] = False,
    output: Annotated[Path | None, typer.Option(metavar="DIR", help="Default: export/ in the workspace.")] = None,
    check: Annotated[
        bool, typer.Option("--check", help="Run it without autokg. Exits 1 if its answers differ.")
    ] = False,
    code_only: Annotated[
        bool, typer.Option("--code-only", help="Leave out imported members, and blend the rest again.")
    ] = False,
    whole: Annotated[
        bool, typer.Option("--whole", help="Keep all members and folds, whatever the competition's time limit.")
    ] = False,
    as_json: options.AsJson = False,
) -> None:
    """Write the entry as one script or notebook that runs offline, on any test set.

    \b
    autokg export --check
    python export/submission.py path/to/data
    """
    workspace = Workspace.find()
    config.load(workspace)
    with options.busy("Exporting"):
        folder = (output or workspace.root / "export").absolute()
        bundle = export.write(workspace, which, folder, notebook=notebook, code_only=code_only, whole=whole)
    if not as_json:
        _show(bundle, check)
    outcome, has_all_folds = None, "folds_in_time" not in bundle.entry
    if check:
        from autokg.export import check as checking

        outcome = checking.run(
            workspace, bundle, lambda line: print(f"  {printable(line)}", file=sys.stderr, flush=True)
        )
    if as_json:
        paths = {"code": str(bundle.code), "models": bundle.models and str(bundle.models)}
        facts = {name: value for name, value in asdict(bundle).items() if name != "entry"}
        options.show_json({**facts, **paths, "check": outcome and asdict(outcome)})
    elif outcome:
        options.show(_verdict(outcome, has_all_folds))
    if outcome and not outcome.reproduced and has_all_folds:
        raise typer.Exit(1)


def _show(bundle: export.Bundle, checking: bool) -> None:
    options.show(f"{bundle.id} is exported as {_near(bundle.code)} ({_size(bundle.code.stat().st_size)}).")
    if bundle.models:
        size = _size(sum(path.stat().st_size for path in bundle.models.iterdir()))
        options.show(f"  Keep {_near(bundle.models)}/ ({size}) beside it or, on Kaggle, attach that as a dataset.")
    options.show(f"  It needs {', '.join(bundle.needs)}.")
    if expected := bundle.run_time:
        options.show(
            f"  On Kaggle's {expected.accelerator or 'CPU'}, {counted(expected.test_rows, 'test row')} should take "
            f"about {duration(expected.seconds)} of the {duration(expected.limit)} allowed."
        )
    for warning in bundle.warnings:
        options.show(f"Warning: {warning}")
    options.show("Running it without autokg:" if checking else "To see that it gives the scored answers, add --check.")


def _verdict(outcome: "CheckResult", has_all_folds: bool) -> str:
    rows, gap = counted(outcome.rows, "row"), outcome.largest_difference
    size = f", by {gap:.2g} at most" if gap else ""
    if outcome.reproduced:
        how = f"to within {gap:.1g}" if gap else "exactly"
        return f"It reproduces {outcome.compared_with} {how}: {rows} in {duration(outcome.seconds)}."
    advice = "Look for randomness that task.seed does not fix, or for a use of the clock other than task.has_time."
    if not has_all_folds:
        advice = "That is expected, since it averages fewer folds. With --whole, all of them are compared."
    return f"It differs from {outcome.compared_with} in {outcome.differing_rows:,} of {rows}{size}.\n{advice}"


def _near(path: Path) -> Path:
    return path.relative_to(Path.cwd()) if path.is_relative_to(Path.cwd()) else path


def _size(size: int) -> str:
    return f"{max(1, round(size / 1e3))} kB" if size < 1e6 else f"{size / 1e6:,.1f} MB"
