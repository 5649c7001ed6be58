"""Writes an entry as one script or notebook that runs offline and without autokg, on any test set.

`contents` gathers what goes in, and `document` writes it. When it runs, `launcher` unpacks it and `program` predicts.
"""

from dataclasses import dataclass, field
from pathlib import Path

from autokg.base import statefile
from autokg.base.errors import UserError
from autokg.base.statefile import Json
from autokg.base.workspace import Workspace


@dataclass
class Bundle:
    # The script or the notebook.
    code: Path
    # A folder to ship beside it, as a private dataset on Kaggle: saved models, and files of data/external.
    models: Path | None
    id: str
    # The experiments that it runs, in that order.
    members: list[str]
    # The packages that it imports.
    needs: list[str]
    warnings: list[str]
    # How it mixes its members, and its decision rule.
    entry: Json = field(default_factory=dict)


def write(workspace: Workspace, what: str, folder: Path, *, notebook: bool = False, code_only: bool = False) -> Bundle:
    """`what` is "best", or an experiment's id, number or name."""
    # The loop imports this package on its common path, which must stay clear of numpy and pandas.
    from autokg.export import cautions, contents, document, shipment

    code = folder / ("submission.ipynb" if notebook else "submission.py")
    if folder.exists() and not folder.is_dir():
        raise UserError(f"{folder} is a file.", "Give --output a folder.")
    if code.exists() and not document.is_export(code):
        raise UserError(f"{code} exists, and is no export.", "Move it away, or give --output another folder.")
    gathered = contents.gather(workspace, what, code_only)
    shipped = shipment.write(gathered, folder / shipment.FOLDER)
    text = (document.notebook if notebook else document.script)(gathered, shipped.name if shipped else None)
    statefile.write_text(code, text)
    warnings = cautions.of(workspace, gathered, code)
    members = [member.id for member in gathered.members]
    models, entry = shipped.parent if shipped else None, gathered.entry
    return Bundle(code, models, entry["id"], members, gathered.needs, warnings, entry)
