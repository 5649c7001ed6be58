"""Runs an exported entry on Kaggle: its models are uploaded as a private dataset, its code as a private notebook.

Each submission has a name of its own on Kaggle. So what Kaggle holds under that name shows which step is next, and
a step that was cut short is simply taken again.
"""

import json
import shutil
import tempfile
import time
from pathlib import Path
from typing import Any

from kagglesdk.blobs.types.blob_api_service import ApiBlobType, ApiStartBlobUploadRequest
from kagglesdk.datasets.types import dataset_api_service as datasets
from kagglesdk.kernels.types import kernels_api_service as kernels

from autokg.base.text import listing, one_line
from autokg.contest.hosts import Payload, Refused, Unreachable
from autokg.contest.hosts.kaggle.client import Client, Denied

_SECONDS_TO_APPEAR = 900


def run(client: Client, competition: str, payload: Payload) -> str | None:
    """Take the next step. Returns OWNER/NAME/VERSION once the notebook has run to its end."""
    owner = client.username()
    notebook = {"user_name": owner, "kernel_slug": payload.name}
    if "version" not in payload.notes:
        try:
            known = client.call("kernels.get_kernel", kernels.ApiGetKernelRequest, **notebook).metadata
            payload.notes.update(version=(known and known.current_version_number) or 1, made=time.time())
        except Denied:
            if payload.models is None or _is_dataset_ready(client, owner, payload):
                _push(client, competition, owner, payload)
            return None
    try:
        state = client.call("kernels.get_kernel_session_status", kernels.ApiGetKernelSessionStatusRequest, **notebook)
    except Denied:
        if _may_yet_appear(payload):
            return None
        raise
    if state.status.name == "COMPLETE":
        return f"{owner}/{payload.name}/{payload.notes['version']:.0f}"
    if state.status.name == "ERROR" or state.status.name.startswith("CANCEL"):
        why = one_line(state.failure_message, 400) or state.status.name.lower().replace("_", " ")
        raise Refused(
            f"the notebook failed on Kaggle: {why}. Its log: https://www.kaggle.com/code/{owner}/{payload.name}"
        )
    return None


def _push(client: Client, competition: str, owner: str, payload: Payload) -> None:
    assert payload.code
    is_notebook, text = payload.code.suffix == ".ipynb", payload.code.read_text(encoding="utf-8")
    saved = client.call(
        "kernels.save_kernel", kernels.ApiSaveKernelRequest,
        slug=f"{owner}/{payload.name}", new_title=payload.name.replace("-", " "),
        text=_with_joined_sources(text) if is_notebook else text,
        language="python", kernel_type="notebook" if is_notebook else "script",
        is_private=True, enable_internet=False, enable_gpu=False, enable_tpu=False,
        competition_data_sources=[competition],
        dataset_data_sources=[f"{owner}/{_dataset(payload)}"] if payload.models else [],
    )  # fmt: skip
    if "session count" in saved.error.lower():
        raise Unreachable(f"Kaggle has no room for the notebook yet: {one_line(saved.error, 400)}")
    if saved.error:
        raise Refused(f"Kaggle refused the notebook: {one_line(saved.error, 400)}")
    if invalid := [*(saved.invalid_competition_sources or []), *(saved.invalid_dataset_sources or [])]:
        raise Refused(f"Kaggle would not attach {listing(invalid)} to the notebook.")
    payload.notes.update(version=saved.version_number or 1, made=time.time())


def _with_joined_sources(text: str) -> str:
    """The format allows a cell to be a list of lines, but Kaggle wants one string."""
    notebook = json.loads(text)
    for cell in notebook["cells"]:
        cell["source"] = "".join(cell["source"])
    return json.dumps(notebook)


def _is_dataset_ready(client: Client, owner: str, payload: Payload) -> bool:
    try:
        state = client.call(
            "datasets.get_dataset_status", datasets.ApiGetDatasetStatusRequest,
            owner_slug=owner, dataset_slug=_dataset(payload),
        )  # fmt: skip
    except Denied:
        if "made" not in payload.notes:
            _create_dataset(client, owner, payload)
        elif not _may_yet_appear(payload):
            raise
        return False
    if state.status.name in ("FAILED", "DELETED"):
        raise Refused(f"Kaggle could not make the dataset {owner}/{_dataset(payload)} of the models.")
    return state.status.name == "READY"


def _create_dataset(client: Client, owner: str, payload: Payload) -> None:
    assert payload.models
    # Kaggle unpacks an archive, which is how a dataset comes to have folders.
    with tempfile.TemporaryDirectory(prefix=".packing-", dir=payload.models.parent) as folder:
        archive = Path(shutil.make_archive(str(Path(folder) / "models"), "zip", payload.models))
        place = client.call(
            "blobs.start_blob_upload", ApiStartBlobUploadRequest, type=ApiBlobType.DATASET, name=archive.name,
            content_length=archive.stat().st_size, last_modified_epoch_seconds=int(time.time()),
        )  # fmt: skip
        client.upload(archive, place.create_url)
    file: Any = datasets.ApiDatasetNewFile()
    file.token = place.token
    made = client.call(
        "datasets.create_dataset", datasets.ApiCreateDatasetRequest, owner_slug=owner, slug=_dataset(payload),
        title=_dataset(payload).replace("-", " "), license_name="other", is_private=True, files=[file],
    )  # fmt: skip
    # An earlier try may have made it.
    if made.error and "already in use" not in made.error:
        raise Refused(f"Kaggle refused the dataset of the models: {one_line(made.error, 400)}")
    payload.notes["made"] = time.time()


def _may_yet_appear(payload: Payload) -> bool:
    """A new notebook or dataset takes a while to become visible."""
    return time.time() - payload.notes["made"] < _SECONDS_TO_APPEAR


def _dataset(payload: Payload) -> str:
    return f"{payload.name}-models"
