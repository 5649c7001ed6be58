"""Runs an export where there is no autokg, and compares what it writes with what was scored."""

import json
import os
import shutil
import site
import subprocess
import tempfile
import time
import venv
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from autokg.base.errors import UserError
from autokg.base.workspace import Workspace
from autokg.contest import submission
from autokg.contest.dataset import Dataset
from autokg.contest.forms.form import Rule
from autokg.experiments.folder import ExperimentFolder
from autokg.export import Bundle, comparison
from autokg.referee import entry
from autokg.runtime import mixing, packages, postprocessing
from autokg.sandbox import places, policy
from autokg.sandbox.policy import Policy
from autokg.sandbox.view import View
from autokg.toolkit import needs

# Probabilities are stored in single precision, and the order of a sum moves their last digit.
_TOLERANCE = 1e-5
_KEPT_VARIABLES = ("PATH", "LANG", "LC_ALL", "TMPDIR", "LD_LIBRARY_PATH", "DYLD_LIBRARY_PATH", "CUDA_VISIBLE_DEVICES")
_OWN = ("autokg", "cbr")


@dataclass
class CheckResult:
    reproduced: bool
    compared_with: str
    rows: int
    differing_rows: int
    # None where the submission holds labels.
    largest_difference: float | None
    seconds: float


def run(workspace: Workspace, bundle: Bundle, relay: Callable[[str], None]) -> CheckResult:
    """`relay` is given each line that the export prints."""
    data = Dataset.load(workspace)
    with tempfile.TemporaryDirectory(prefix="autokg-check-") as name:
        folder, wanted = Path(name), data.competition.submission_name
        source, began = _write_expected(workspace, data, bundle, folder / ".expected"), time.monotonic()
        arguments = [str(workspace.raw), *(["--models", str(bundle.models.absolute())] if bundle.models else [])]
        (folder / "export.py").write_text(as_script(bundle.code, arguments), encoding="utf-8")
        wants = [needs.of(ExperimentFolder.of(workspace, member).sources()) for member in bundle.members]
        if sandbox := policy.of(workspace):
            policy.refuse_builds()
        extras = [packages.installed(one.packages) for one in wants]
        if api := data.competition.evaluation_api:
            extras.append(packages.installed(api.packages, relay))
        environment = {name: os.environ[name] for name in _KEPT_VARIABLES if name in os.environ}
        search = os.pathsep.join(map(str, filter(None, extras)))
        environment |= {"HOME": name, "HF_HUB_OFFLINE": "1", "PYTHONPATH": search}
        start: Callable[..., subprocess.Popen[str]] = subprocess.Popen
        if sandbox:
            start = _view(sandbox, folder, bundle).start
        with start(
            [str(clean_python(folder / "python")), "export.py", *arguments], cwd=folder, env=environment,
            start_new_session=sandbox is not None,
            stdin=subprocess.DEVNULL, stdout=subprocess.PIPE, stderr=subprocess.STDOUT, text=True, errors="replace",
        ) as process:  # fmt: skip
            for line in process.stdout or []:
                relay(line.rstrip("\n"))
        if process.returncode:
            raise UserError(
                f"{bundle.code.name} failed without autokg, for the reason above.",
                "Mend the experiment at fault and score it again, or export another by its ID.",
            )
        if data.competition.evaluation_api:
            written = folder / data.competition.output_name
            rows, differing, largest = comparison.compare_served(written, folder / ".expected", wanted, _TOLERANCE)
        elif data.competition.task_file:
            rows, differing, largest = comparison.compare(folder / wanted, folder / ".expected", wanted, _TOLERANCE)
        else:
            rows, differing, largest = _compare_tables(data, folder / wanted, folder / ".expected")
    return CheckResult(not differing, source, rows, differing, largest, time.monotonic() - began)


def _view(sandbox: Policy, folder: Path, bundle: Bundle) -> View:
    """An export is its members' code, so it gets what their folds got. It makes links, but only among its own files."""
    view = sandbox.for_experiment(folder / ".scratch", folder)
    view.allow_reading(folder / ".expected", *([bundle.models] if bundle.models else []))
    view.allow_reading(*places.model_caches())
    view.folder, view.may_link = folder, True
    return view


def _compare_tables(data: Dataset, *paths: Path) -> tuple[int, int, float | None]:
    given, expected = (submission.read(data.competition, data.ids, path) for path in paths)
    floor = _TOLERANCE * min(1.0, float(np.abs(expected).mean()))
    differing = int((~np.isclose(given, expected, _TOLERANCE, floor)).reshape(len(given), -1).any(axis=1).sum())
    largest = None if data.competition.scoring.is_stepped else float(np.abs(given - expected).max())
    return len(given), differing, largest


def as_script(code: Path, arguments: list[str]) -> str:
    """A script as it is, or a notebook's code cells concatenated."""
    text = code.read_text(encoding="utf-8")
    if code.suffix != ".ipynb":
        return text
    cells = ["".join(cell["source"]) for cell in json.loads(text)["cells"] if cell["cell_type"] == "code"]
    return "\n\n".join([cells[0], f"ARGUMENTS = {arguments!r}", *cells[1:]])


def clean_python(folder: Path) -> Path:
    """A new virtual environment, with links to every package of this one except autokg."""
    venv.create(folder, symlinks=True)
    (target,) = folder.glob("lib/*/site-packages")
    places = [*([site.getusersitepackages()] if site.ENABLE_USER_SITE else []), *site.getsitepackages()]
    for path in (path for place in places for path in Path(place).glob("*")):
        is_own = path.name in _OWN or "autokg" in path.name.lower()
        if not is_own and not (target / path.name).is_symlink():
            (target / path.name).symlink_to(path)
    return folder / "bin" / "python"


def _write_expected(workspace: Workspace, data: Dataset, bundle: Bundle, path: Path) -> str:
    """Writes the submission that was scored, and says where it comes from."""
    current, made = entry.read(workspace, data.competition), bundle.entry
    if current and current["id"] == bundle.id and current["file"] == entry.digest(workspace.best):
        shutil.copyfile(workspace.best, path)
        return workspace.best_name
    members = {member: ExperimentFolder.of(workspace, member).test() for member in made["weights"]}
    mixed, rule = mixing.combine(data.form, made, members), Rule(**made["rule"])
    mixed = postprocessing.applied(data.form, made.get("postprocess"), mixed, data.test)
    submission.write(data, data.form.answers(mixed, rule), path, rule.knobs)
    return f"the scored predictions of {bundle.id}"
