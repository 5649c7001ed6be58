"""The client for probes: queues one, passes on its output while it runs, and has the worker read its results."""

import codecs
import shutil
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path

from autokg.base import statefile
from autokg.base.errors import UserError
from autokg.base.statefile import Json
from autokg.base.workspace import Workspace
from autokg.contest.competition import Competition
from autokg.experiments import frozen, ledger, notebooks, probes
from autokg.experiments.folder import ExperimentFolder
from autokg.experiments.record import Record
from autokg.referee import client, queue

DEFAULT_SECONDS = 600


def call_of(path: Path) -> probes.Call:
    """What `autokg lab probe` calls in this file."""
    names = notebooks.defined(_source(path))
    if "probe" in names:
        return "probe"
    return "fit_predict" if "fit_predict" in names or {"fit", "predict"} <= names else "script"


def run(
    workspace: Workspace,
    path: Path,
    order: probes.Order,
    *,
    against: str | None = None,
    time_limit: float | None = None,
    on_output: Callable[[str], object] = lambda _: None,
) -> Json:
    """It is cancelled if this process is interrupted, since nobody would see its result."""
    workspace.require_data()
    _require_fit(workspace, path, order)
    against = against if against in (None, "entry") else ledger.find(workspace, str(against))
    code = frozen.gather(workspace, path)
    request = Record(
        id="", name=path.stem, time_limit=time_limit or DEFAULT_SECONDS, deadline=client.deadline(),
        modules=sorted(code.modules), added_tables=code.added_tables,
    )  # fmt: skip
    folder = ExperimentFolder.of(workspace, probes.add(workspace, request, code, order))
    log = _Log(folder.log, on_output)
    try:
        queue.start_worker(workspace)
        result = client.wait(workspace, [folder.id], log.pass_on)
        assert result
        log.pass_on()
        found = {
            "status": "done" if result.status == "unscored" else result.status, "call": order.call,
            "folder": f"models/{folder.id}", "seconds": result.seconds, "stage": result.stage,
            "error": result.error, "traceback": (result.traceback or "").replace(str(folder.source), str(path)) or None,
        }  # fmt: skip
        return found | (_results(workspace, folder, order, against) if result.status == "unscored" else {})
    finally:
        if not folder.result.exists():
            client.cancel(workspace, folder.id, "its caller has gone")
        shutil.rmtree(folder.folds, ignore_errors=True)


def _results(workspace: Workspace, folder: ExperimentFolder, order: probes.Order, against: str | None) -> Json:
    if order.call == "script":
        return {}
    if order.call == "probe":
        values = {fold: statefile.read(path)["value"] for fold, path in probes.finished_notes(folder).items()}
        return {"value": values if len(values) > 1 else next(iter(values.values()))}
    if order.call == "features":
        return queue.ask(workspace, "lab", step="screen", identity=folder.id, against=against)
    scores = queue.ask(workspace, "lab", step="variants", identity=folder.id, against=against)
    return scores | {"importance": folder.importance()}


def _require_fit(workspace: Workspace, path: Path, order: probes.Order) -> None:
    """Refuses at once what would otherwise fail only after the folds."""
    source, competition = _source(path), Competition.load(workspace)
    if not competition.is_known:
        raise UserError("the task is not known yet, so the worker can run nothing.", "Run the file with `python`.")
    if order.call == "script" and order.folds:
        remedy = "Define probe(train, test, task) in it, or leave out --fold."
        raise UserError(f"{path.name} runs as a plain script, which has no folds.", remedy)
    if order.call == "features" and not competition.traits.is_validated:
        remedy = "To try an idea here: autokg lab probe FILE"
        raise UserError("this task holds out no labelled items, so there are no errors to screen against.", remedy)
    if order.call == "features" and "features" not in notebooks.defined(source) and notebooks.parses(source):
        remedy = "See `autokg lab screen --help`."
        raise UserError(f"{path.name} defines no function features(train, test, task).", remedy)


def _source(path: Path) -> bytes:
    if not path.is_file() or path.suffix == ".ipynb":
        raise UserError(f"{path} is no Python file.", "Give one, such as src/idea.py.")
    return path.read_bytes()


class _Log:
    def __init__(self, path: Path, on_output: Callable[[str], object]) -> None:
        self._path, self._on_output, self._read = path, on_output, 0
        self._decode = codecs.getincrementaldecoder("utf-8")("replace").decode

    def pass_on(self) -> bool:
        chunk = b""
        with suppress(FileNotFoundError), self._path.open("rb") as file:
            # The worker cuts the middle out of a huge log.
            file.seek(min(self._read, file.seek(0, 2)))
            chunk, self._read = file.read(), file.tell()
        if chunk:
            self._on_output(self._decode(chunk))
        return True
