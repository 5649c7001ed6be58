"""Writes an entry as one script or notebook that runs offline and without autokg, on any test set.

`contents` gathers what goes in, and `document` writes it. When it runs, `launcher` unpacks it and `program` predicts.
"""

import re
from contextlib import suppress
from dataclasses import dataclass, field
from pathlib import Path

from autokg.base import config, statefile
from autokg.base.errors import UserError
from autokg.base.statefile import Json
from autokg.base.workspace import Workspace

# Ends the id of an entry that has lost members to the time limit.
IN_TIME = "-in-time"

_TIMED_OUT = re.compile(r"allowed (runtime|execution)|notebook timeout|runtime of .* exceeds", re.IGNORECASE)


@dataclass
class RunTime:
    """How a notebook is expected to fare on a code competition's hidden test set."""

    # Kaggle's name for the machine. None is the CPU.
    accelerator: str | None
    seconds: float
    limit: float
    test_rows: int
    fits: bool
    # Whether it would fit on the CPU too.
    is_gpu_optional: bool
    # The members' part of `seconds`, and the factor for earlier timeouts that is in it.
    work: float
    correction: float


@dataclass
class Bundle:
    # The script or the notebook.
    code: Path
    # A folder of archives to ship beside it, as private datasets on Kaggle: models, data/external and packages.
    models: Path | None
    id: str
    # The experiments that it runs, in that order.
    members: list[str]
    # The packages that it imports.
    needs: list[str]
    warnings: list[str]
    # How it mixes its members, and its decision rule.
    entry: Json = field(default_factory=dict)
    # None unless it is a code competition.
    run_time: RunTime | None = None


def has_overrun(row: Json) -> bool:
    """Whether Kaggle turned this submission's notebook down for its run time."""
    has_failed = row.get("status") in ("error", "refused") and "run_time" in row
    return has_failed and bool(_TIMED_OUT.search(row.get("detail") or ""))


def write(
    workspace: Workspace,
    what: str,
    folder: Path,
    *,
    notebook: bool = False,
    code_only: bool = False,
    whole: bool = False,
    settle: bool = True,
) -> Bundle:
    """`what` is "best", or an experiment's id, number or name. With `whole`, nothing is cut to fit a time limit.
    Without `settle`, the best is the entry as it stands, and no audit is waited for.
    """
    # The loop imports this package on its common path, which must stay clear of numpy and pandas.
    from autokg.export import attachments, cautions, contents, document, shipment

    code = folder / ("submission.ipynb" if notebook else "submission.py")
    if folder.exists() and not folder.is_dir():
        raise UserError(f"{folder} is a file.", "Give --output a folder.")
    if code.exists() and not document.is_export(code):
        raise UserError(f"{code} exists, and is no export.", "Move it away, or give --output another folder.")
    settings = config.Kaggle()
    # A run goes on through a slip in the config, and so must its submissions.
    with suppress(UserError):
        settings = config.load(workspace).kaggle
    gathered = contents.gather(workspace, what, settings, is_code_only=code_only, is_whole=whole, settle=settle)
    python = settings.python if notebook or gathered.run_time else None
    attached = attachments.gather(gathered, python)
    shipments = shipment.write(gathered, attached, folder / shipment.FOLDER)
    statefile.write_text(code, (document.notebook if notebook else document.script)(gathered, shipments))
    warnings = [*cautions.of(workspace, gathered, code, attaches_packages=bool(python)), *attached.warnings]
    members, entry = [member.id for member in gathered.members], gathered.entry
    models = folder / shipment.FOLDER if shipments else None
    return Bundle(code, models, entry["id"], members, gathered.needs, warnings, entry, gathered.run_time)
