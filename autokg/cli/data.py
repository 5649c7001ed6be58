import shutil
from collections.abc import Iterator
from pathlib import Path
from typing import Annotated

import typer

from autokg.base.errors import UserError
from autokg.base.statefile import Json
from autokg.base.text import counted, listing
from autokg.base.workspace import Workspace
from autokg.cli import options
from autokg.contest.competition import Competition
from autokg.lifecycle import external_rows
from autokg.views import layout

app = typer.Typer(add_completion=False, rich_markup_mode=None)

_INTERNAL = ("digest", "file_digest", "purpose")


@app.callback(invoke_without_command=True)
def list_(context: typer.Context, as_json: options.AsJson = False) -> None:
    """List the outside tables whose rows train, and never validate.

    \b
    autokg data
    autokg data add ~/Downloads/original.csv
    autokg data remove original
    """
    if context.invoked_subcommand:
        return
    tables = external_rows.tables(Workspace.find())
    if as_json:
        options.show_json([_public(table) for table in tables])
    elif not tables:
        options.show("No table has been added. To train on one: autokg data add FILE")
    else:
        rows = [(one["name"], f"{one['rows']:,}", len(one["experiments"]), one["file"]) for one in tables]
        options.show(layout.table(("name", "rows", "experiments", "from"), rows))
        for table in (table for table in tables if not table["in_use"]):
            options.show(f"{table['name']} is not in use: the data or the target has changed since. Add it again.")


@app.command()
def add(
    file: Annotated[Path, typer.Argument(metavar="FILE", help="A table with the inputs and the target.")],
    name: Annotated[str | None, typer.Option("--name", metavar="NAME", help="Default: the file's.")] = None,
    columns: Annotated[
        list[str] | None,
        typer.Option("--column", metavar="THEIRS=OURS", help="A column's other name. THEIRS= leaves it out."),
    ] = None,
    labels: Annotated[
        list[str] | None,
        typer.Option("--label", metavar="THEIRS=OURS", help="A label's other spelling. THEIRS= leaves its rows out."),
    ] = None,
    as_json: options.AsJson = False,
) -> None:
    """Have new experiments train on a table's rows too. The validation rows stay as they are.

    \b
    autokg data add ~/Downloads/original.csv
    autokg data add heart.zip --column Outcome=target --label Present=1 --label Absent=0
    """
    with options.busy(f"Reading {file.name}"):
        table = external_rows.add(Workspace.find(), file, name, columns or [], labels or [])
    options.show_json(_public(table)) if as_json else options.show("\n".join(_account(table)))


@app.command()
def remove(
    name: Annotated[str, typer.Argument(metavar="NAME", help="As `autokg data` lists it.")],
    as_json: options.AsJson = False,
) -> None:
    """Have new experiments do without a table. Earlier ones keep its rows and their scores.

    \b
    autokg data remove original
    """
    table = external_rows.remove(Workspace.find(), name)
    if as_json:
        options.show_json(_public(table))
        return
    options.show(f"{table['name']} is removed: new experiments do not train on it.")
    if users := table["experiments"]:
        options.show(
            f"Its rows stay in data/external/added/, for the {counted(len(users), 'experiment')} that used them."
        )


@app.command()
def restore(
    source: Annotated[
        Path | None, typer.Argument(metavar="[DIR|ZIP]", help="The competition's files. Default: from Kaggle.")
    ] = None,
    as_json: options.AsJson = False,
) -> None:
    """Put the competition's files back into data/raw, as a fresh git clone needs. Other files are refused.

    \b
    autokg data restore
    autokg data restore ~/Downloads/titanic.zip
    """
    from autokg.lifecycle import restoring

    workspace = Workspace.find()
    restoring.require_room(workspace)
    downloads, slug = workspace.downloads, (Competition.load(workspace).host or {}).get("slug")
    if slug and not source:
        from autokg.cli.fetching import fetch

        source = fetch(slug, downloads).data
    if not source:
        remedy = "Name the download, or another clone's data/raw: autokg data restore DIR|ZIP"
        raise UserError("this workspace's files did not come from Kaggle.", remedy)
    with options.busy("Copying and reading the data"):
        restoring.restore(workspace, source)
    shutil.rmtree(downloads, ignore_errors=True)
    options.show_json({"restored": "data/raw"}) if as_json else options.show("data/raw is back. Next: autokg blend")


def _account(table: Json) -> Iterator[str]:
    yield f"{table['name']} is added: {counted(table['rows'], 'row')} that train, and never validate."
    left_out = {"with the inputs of a train row": table["duplicates"], "with no label": table["unlabelled"]}
    facts = {
        "Left out": [f"{counted(rows, 'row')} {why}" for why, rows in left_out.items() if rows],
        "Columns": [f"{theirs} as {ours}" for theirs, ours in table["renamed"].items()],
        "Labels": [f"{theirs} as {ours}" for theirs, ours in table["relabelled"].items()],
        "Missing in its rows": table["missing"],
        "Not used": table["unused"],
    }
    yield from (f"  {title}: {listing(items, 12)}." for title, items in facts.items() if items)
    if table["missing"] and table["unused"]:
        yield "  If one of those is a missing one, add the file again with --column THEIRS=OURS."
    yield from (f"Warning: {warning}" for warning in table["warnings"])
    yield "New experiments train on it. To see what it brings, run one with --no-added-rows too."


def _public(table: Json) -> Json:
    return {name: value for name, value in table.items() if name not in _INTERNAL}
