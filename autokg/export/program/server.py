"""The export as the inference server of Kaggle's evaluation API."""

import importlib
import os
import shutil
import sys
import time
import traceback
from collections.abc import Callable
from multiprocessing import Pipe
from pathlib import Path
from typing import Any

from autokg.base.errors import UserError
from autokg.base.text import duration, one_line
from autokg.contest.evaluation_api import OUTPUT, EvaluationApi
from autokg.runtime.forks import Fork


class Helper:
    """A process that answers questions in turn. `start` runs in it, and returns the function that answers."""

    def __init__(self, name: str, start: Callable[[], Callable[[Any], Any]]) -> None:
        self._name, (self._pipe, theirs) = name, Pipe()
        self._is_ready = False

        def work() -> None:
            try:
                answer = start()
                theirs.send((None, None))
                while True:
                    theirs.send((answer(theirs.recv()), None))
            except UserError as error:
                theirs.send((None, error.cause))
            except Exception as error:
                traceback.print_exc()
                theirs.send((None, one_line(f"{name} failed: {type(error).__name__}: {error}", 500)))

        self._fork = Fork(work)
        theirs.close()

    def wait_until_ready(self) -> None:
        if not self._is_ready:
            self.answer()
            self._is_ready = True

    def ask(self, question: Any) -> None:
        self.wait_until_ready()
        self._pipe.send(question)

    def answer(self) -> Any:
        try:
            # Its own children may hold the pipe open.
            while not self._pipe.poll(1):
                if self._fork.exit_code is not None and not self._pipe.poll():
                    raise EOFError
            value, failure = self._pipe.recv()
        except EOFError:
            raise UserError(f"{self._name} died, perhaps for lack of memory.") from None
        if failure:
            raise UserError(failure)
        return value

    def end(self) -> None:
        self._fork.end()


def run(api: EvaluationApi, work: Path, output: Path, start: Callable[[], Callable[[Any], Any]]) -> None:
    """Serves Kaggle's gateway where the notebook is being scored, and otherwise runs the local one.

    The models load in another process. The server must listen within 15 minutes, whereas its first answer has no
    deadline; and a process cannot fork once gRPC has started in it.
    """
    models, seconds = Helper("the entry", start), list[float]()

    def predict(*arguments: Any) -> Any:
        began = time.monotonic()
        models.ask([one.to_pandas() if hasattr(one, "to_pandas") else one for one in arguments])
        reply = models.answer()
        seconds.append(time.monotonic() - began)
        return reply

    try:
        folder = _package_folder(work / "data" / "raw", api)
        sys.path.append(str(folder))
        sys.dont_write_bytecode = True
        server = getattr(importlib.import_module(api.module), api.server)(predict)
        if os.environ.get("KAGGLE_IS_COMPETITION_RERUN"):
            server.serve()
            return
        models.wait_until_ready()
        os.chdir(work)
        try:
            server.run_local_gateway(tuple(str(folder / name) for name in api.data_paths))
        except Exception as error:
            reason = f"{getattr(getattr(error, 'error_type', None), 'name', type(error).__name__)}: "
            reason += str(getattr(error, "error_details", None) or error).strip()[-1500:]
            raise UserError(f"the competition's gateway stopped at batch {len(seconds) + 1}. {reason}") from None
    finally:
        models.end()
    shutil.move(OUTPUT, output)
    print(f"The local gateway accepted all {len(seconds):,} replies.{_timing(seconds, api)}")
    print(f"Wrote {output.name}.")


def _package_folder(raw: Path, api: EvaluationApi) -> Path:
    """A download may have had a folder around its files, which Kaggle's mount has not, or the other way round."""
    module = f"{api.module.replace('.', '/')}.py"
    for path in (raw / api.folder / module, raw / module, *raw.glob(f"*/{module}")):
        if path.is_file():
            return path.parent.parent.resolve()
    raise UserError(f"the data has no {module}.", "Give the folder that holds all of the competition's files.")


def _timing(seconds: list[float], api: EvaluationApi) -> str:
    if len(seconds) < 2:
        return ""
    allowed = f" of the {duration(api.seconds)} allowed" if api.seconds else ""
    slowest, per_hour = max(seconds[1:]), 3600 * (len(seconds) - 1) / sum(seconds[1:])
    return f" After the first, the slowest took {slowest:.2f}s{allowed}. An hour serves about {per_hour:,.0f} batches."
