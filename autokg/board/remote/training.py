"""One experiment's way to Kaggle and back.

Its notebook's name follows from the experiment. So Kaggle itself says which step is next, and a step that was cut
short is simply taken again. Only a push could do harm twice, and that is booked before it is made.
"""

import hashlib
import json
import math
import shutil
import time
import zipfile
from contextlib import suppress
from dataclasses import replace
from datetime import UTC, datetime
from pathlib import Path, PurePosixPath

from autokg.base import statefile
from autokg.base.config import Kaggle
from autokg.base.errors import UserError, describe, is_disk_full
from autokg.base.text import duration, one_line
from autokg.base.workspace import Workspace
from autokg.board.remote import hours
from autokg.board.remote.hours import Booking
from autokg.contest.competition import Competition
from autokg.contest.hosts import Refused, Unreachable, back_off, kaggle
from autokg.contest.hosts.kaggle import code_requirements, datasets, notebooks
from autokg.contest.hosts.kaggle.client import Client
from autokg.contest.hosts.kaggle.notebooks import Notebook, State
from autokg.experiments.folder import FOLDS
from autokg.experiments.remote import Handover, Outcome, Request
from autokg.export.program.training import OUTCOME, RESULT
from autokg.export.training_script import TrainingScript
from autokg.runtime.failures import Failure
from autokg.runtime.spec import ARTIFACTS

# Kaggle wants a timeout below its own 12 hours.
_LONGEST_SESSION = 12 * 3600 - 60
# A session's seconds for starting, reading the data and packing the results; and the shortest that is worth a push.
_OVERHEAD, _SHORTEST_SESSION = 300, 900
# In back-offs: how long a push that got no answer may still take effect, and the pauses between looks at Kaggle.
_DOUBT, _FIRST_POLL, _LONGEST_POLL, _LONGEST_RETRY = 10, 1 / 6, 2, 20
_INSTEAD = "Run it again then, or on this machine with --no-kaggle"


class Training:
    def __init__(self, workspace: Workspace, competition: Competition, handover: Handover) -> None:
        self._workspace, self._competition, self._handover = workspace, competition, handover
        self._record = record = handover.folder.record()
        key = hashlib.sha256(repr((record.id, record.queued, record.source, competition.hash)).encode()).hexdigest()
        self._name = kaggle.notebook_name(competition, key, record.number)
        self._script: TrainingScript | None = None
        self._uploads: dict[str, float] = {}
        self._pause = self._due = 0.0
        self._ended_at: float | None = None

    def advance(self, settings: Kaggle) -> None:
        """Takes the next step if one is due. Once a notebook may exist, no trouble ends the experiment."""
        if time.monotonic() < self._due or not (request := self._handover.request()):
            return
        longest, least = _LONGEST_POLL, 0.0
        try:
            if isinstance(step := self._step(request, settings), str):
                self._handover.report(step)
            else:
                self._handover.end(step)
        except Exception as error:
            reason = one_line(describe(error), 600)
            if isinstance(error, Unreachable) or is_disk_full(error) or self._may_be_on_kaggle():
                self._handover.report(f"held up: {reason}")
                longest, least = _LONGEST_RETRY, getattr(error, "pause", 0)
            else:
                self._handover.end(Outcome(failure=Failure("set-up", reason.rstrip("."))))
        self._pause = min(max(1.5 * self._pause, _FIRST_POLL * back_off()), longest * back_off())
        self._due = time.monotonic() + max(self._pause, least)

    def _may_be_on_kaggle(self) -> bool:
        with suppress(UserError):
            return self._name in hours.read()
        return True

    def _step(self, request: Request, settings: Kaggle) -> str | Outcome:
        """How far it has come, or how it has ended."""
        client = Client()
        notebook, booking = Notebook(client, self._name), hours.read().get(self._name)
        state = notebook.state()
        if state.status in ("queued", "running"):
            if not booking or booking.status == "asked":
                self._note_push(booking or Booking(time.time(), request.limit))
            return f"{state.status} at {notebook.link}"
        if state.status != "absent":
            return self._fetch(notebook, state, request)
        waited = abs(time.time() - booking.at) if booking else math.inf
        if booking and booking.status != "asked":
            if waited < datasets.SECONDS_TO_APPEAR:
                return f"sent to {notebook.link}"
            hours.settle(self._name, None)
            return Outcome(failure=Failure("set-up", f"its notebook has gone from Kaggle: {notebook.link}"))
        if waited < _DOUBT * back_off():
            return "looking whether its notebook reached Kaggle"
        self._release()
        return self._push(client, notebook, request, settings)

    def _push(self, client: Client, notebook: Notebook, request: Request, settings: Kaggle) -> str:
        if not settings.gpu_hours:
            raise UserError("training on Kaggle's GPUs has been turned off (kaggle.gpu_hours).")
        _settle_ended(client)
        quota, wanted = notebooks.gpu_quota(client), min(request.limit + _OVERHEAD, _LONGEST_SESSION)
        waiting = "waiting for the GPU hours that an earlier notebook has booked"
        # Before any upload, and again under the lock.
        if not _granted(hours.read(), quota, settings, wanted):
            return waiting
        if not self._script:
            self._handover.report("packing and uploading what it needs")
            scratch = self._handover.scratch
            self._script = TrainingScript(self._workspace, self._competition, self._record, settings.python, scratch)
            with self._handover.folder.log.open("a", encoding="utf-8") as log:
                log.writelines(f"autokg: {warning}\n" for warning in self._script.warnings)
        if (attached := datasets.ready(client, self._script.archives, self._uploads)) is None:
            return "waiting for Kaggle to take in its files"
        # An upload takes time, in which it may have been cancelled.
        if self._handover.folder.result.exists():
            return ""
        with hours.changing() as bookings:
            if not (seconds := _granted(bookings, quota, settings, wanted)):
                return waiting
            code = self._script.write(replace(request, limit=min(request.limit, seconds - _OVERHEAD)))
            booking = bookings[self._name] = Booking(time.time(), seconds)
        try:
            slug = (self._competition.host or {})["slug"]
            notebook.push(code, slug, attached, code_requirements.GPU, int(seconds))
        except UserError as error:
            # Only where no answer came may the notebook be running.
            if not isinstance(error, Unreachable) or isinstance(error, notebooks.NoSession):
                self._release()
            raise
        self._note_push(booking)
        self._pause = 0
        return f"sent to {notebook.link}"

    def _fetch(self, notebook: Notebook, state: State, request: Request) -> Outcome:
        output, folder = notebook.output(), self._handover.folder
        hours.settle(self._name, output.seconds)
        earlier = folder.log.read_text(encoding="utf-8", errors="replace") if folder.log.exists() else ""
        heading = f"autokg: the log of {notebook.link}\n"
        statefile.write_text(folder.log, earlier.partition(heading)[0] + heading + output.log)
        if RESULT not in output.files:
            self._ended_at = self._ended_at or time.time()
            if state.status == "complete" and time.time() - self._ended_at < datasets.SECONDS_TO_APPEAR:
                raise Unreachable("Kaggle does not list its notebook's output yet.")
            return Outcome(output.seconds or 0, Failure("model", notebook.why_it_failed(state)))
        self._handover.report("fetching its results from Kaggle")
        notebook.download(output.files[RESULT], archive := self._handover.scratch / RESULT)
        try:
            return _unpack(archive, folder.path, request)
        except (zipfile.BadZipFile, KeyError):
            # A notebook that was stopped while it packed its results has left half an archive.
            if state.status == "complete":
                raise
            return Outcome(output.seconds or 0, Failure("model", notebook.why_it_failed(state)))

    def _note_push(self, booking: Booking) -> None:
        with hours.changing() as bookings:
            bookings[self._name] = replace(booking, status="pushed")

    def _release(self) -> None:
        if self._name in hours.read():
            with hours.changing() as bookings:
                bookings.pop(self._name, None)


def _granted(bookings: dict[str, Booking], quota: notebooks.GpuQuota | None, settings: Kaggle, wanted: float) -> float:
    """The seconds that a new notebook may have. 0 where more may be left once another has ended."""
    used = hours.used(bookings, (quota.renewed_at if quota else time.time()) - hours.WEEK)
    own, kaggles = 3600 * settings.gpu_hours - used, quota.seconds_left if quota else math.inf
    if min(own, kaggles) < wanted and any(one.is_open for one in bookings.values()):
        return 0
    if min(own, kaggles) >= min(wanted, _SHORTEST_SESSION):
        return min(own, kaggles, wanted)
    when = f"at {datetime.fromtimestamp(quota.renewed_at, UTC):%Y-%m-%d %H:%M} UTC" if quota else "within a week"
    if kaggles < own:
        raise Refused(f"Kaggle's weekly GPU quota is used up, and is renewed {when}. {_INSTEAD}.")
    raise Refused(
        f"too little is left of kaggle.gpu_hours: {duration(used)} of {duration(3600 * settings.gpu_hours)} are used "
        f"this week, and the next begins {when}. {_INSTEAD}."
    )


def _settle_ended(client: Client) -> None:
    """Nobody fetches the notebook of an experiment that was cancelled, or of a workspace that is at rest."""
    for name, booking in hours.read().items():
        if booking.is_open:
            notebook = Notebook(client, name)
            if (status := notebook.state().status) in ("complete", "failed"):
                hours.settle(name, notebook.output().seconds)
            elif status == "absent" and time.time() - booking.at > datasets.SECONDS_TO_APPEAR:
                _give_up(name, booking)


def _give_up(name: str, booking: Booking) -> None:
    """A push that never arrived has used nothing, and may be made again."""
    if booking.status == "pushed":
        return hours.settle(name, None)
    with hours.changing() as bookings:
        if bookings.get(name) == booking:
            del bookings[name]
    return None


def _unpack(path: Path, folder: Path, request: Request) -> Outcome:
    """The experiment's code could have written anything into the archive, so only what a fold leaves is taken."""
    of_folds = {
        f"{FOLDS}/{PurePosixPath(name).stem}{suffix}" for name in request.outputs for suffix in (".npy", ".json")
    }
    with zipfile.ZipFile(path) as archive:
        for name in archive.namelist():
            parts = PurePosixPath(name).parts
            if name in of_folds or (parts[0] == ARTIFACTS and ".." not in parts and not name.endswith("/")):
                with (
                    archive.open(name) as source,
                    statefile.replacing(folder / name) as draft,
                    draft.open("wb") as file,
                ):
                    shutil.copyfileobj(source, file)
        stored = json.loads(archive.read(OUTCOME))
    with suppress(OSError):
        path.unlink()
    return Outcome.from_json(stored)
