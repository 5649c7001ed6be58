"""Finds a pretrained model: in a folder, in Hugging Face's cache, or on its hub.

A model's name is OWNER/NAME, or OWNER/NAME/FILE where one file of a repository is the whole model.
"""

import re
import threading
from concurrent.futures import ThreadPoolExecutor, wait
from contextlib import suppress
from pathlib import Path

from autokg.base.errors import UserError
from autokg.base.home import hub_cache
from autokg.base.text import one_line
from autokg.runtime import downloads
from autokg.runtime.downloads import Report, Unavailable

HUB_NAME = re.compile(r"\w[\w.-]*/\w[\w.-]*(/\w[\w.-]*\.\w+)?")

_HUB_SECONDS = 15
_SETTINGS = re.compile(r"(\d_\w+/)?[^/]+\.(json|txt|model)")
_SHARD = r"(-(?P<part>\d+)-of-(?P<parts>\d+))?"
_WEIGHTS = (rf"model{_SHARD}\.safetensors", rf"pytorch_model{_SHARD}\.bin")
_ELSEWHERE = "Use a model that is cached already, or put its folder in data/external and pass task.path(FOLDER)."


def repository(name: str) -> Path:
    return hub_cache() / "--".join(["models", *name.split("/")[:2]])


def cached(name: str) -> Path | None:
    """The folder, or the one file, of a model that has been downloaded in full."""
    with suppress(OSError):
        folder = repository(name) / "snapshots" / (repository(name) / "refs" / "main").read_text().strip()
        if (file := name.split("/")[2:]) or not _has_weights(folder):
            return folder / file[0] if file and (folder / file[0]).exists() else None
        return folder
    return None


def find(model: str | Path, report: Report = str) -> Path:
    """Downloads the model if need be."""
    if model and (path := Path(model).expanduser()).exists():
        return path.resolve()
    if not HUB_NAME.fullmatch(name := str(model)):
        raise UserError(f"the model {name!r} is neither a folder nor a hub name.", "A hub name is OWNER/NAME.")
    if found := cached(name):
        return found
    require_hub(name)
    with ThreadPoolExecutor(1) as pool:
        download = pool.submit(_download, name)
        while not download.done():
            with suppress(OSError):
                size = sum(path.stat().st_size for path in repository(name).glob("blobs/*"))
                report(f"downloading {name} ({size / 1e6:.0f} MB so far)")
            wait([download], 2)
    if not (found := cached(name)):
        reason = one_line(str(download.exception() or "it has no weights for torch"), 200)
        raise Unavailable(name, reason, _ELSEWHERE)
    return found


def require_hub(name: str) -> None:
    """Fails within seconds where the hub's own client would wait and retry for minutes."""
    if not downloads.are_allowed():
        raise Unavailable(name, downloads.TURNED_OFF, _ELSEWHERE)
    from huggingface_hub import errors, get_hf_file_metadata, hf_hub_url

    owner, title, *file = name.split("/")
    outcome: list[Exception | None] = [TimeoutError(f"no answer within {_HUB_SECONDS} s")]

    def ask() -> None:
        try:
            get_hf_file_metadata(hf_hub_url(f"{owner}/{title}", *file or ["config.json"]))
            outcome.append(None)
        except Exception as error:
            outcome.append(None if isinstance(error, errors.EntryNotFoundError) and not file else error)

    # A thread, because no timeout covers looking up the host's name.
    asking = threading.Thread(target=ask, daemon=True)
    asking.start()
    asking.join(_HUB_SECONDS)
    problem = outcome[-1]
    status = getattr(getattr(problem, "response", None), "status_code", None)
    if status in (401, 403, 404) or isinstance(problem, errors.HFValidationError):
        raise Unavailable(name, "it is no folder, and the hub does not offer it", f"Check its name. {_ELSEWHERE}")
    if problem:
        raise Unavailable(name, f"the model hub cannot be reached ({one_line(str(problem), 150)})", _ELSEWHERE)


def _download(name: str) -> None:
    """Only one format of weights, and those last, so that their presence shows a complete download."""
    from huggingface_hub import hf_hub_download, list_repo_files

    owner, title, *files = name.split("/")
    if not files:
        listed = list_repo_files(f"{owner}/{title}")
        safe, pickled = ([one for one in listed if re.fullmatch(kind, one)] for kind in _WEIGHTS)
        files = [*filter(_SETTINGS.fullmatch, listed), *sorted(safe or pickled)]
    for file in files:
        hf_hub_download(f"{owner}/{title}", file)


def _has_weights(folder: Path) -> bool:
    """Whether the only file of weights is there, or the last of several."""
    found = (re.fullmatch(kind, path.name) for path in folder.iterdir() if path.exists() for kind in _WEIGHTS)
    return any(match and match["part"] == match["parts"] for match in found)
