"""Has Kaggle run an exported entry: its models go up as a private dataset, and its code as a private notebook.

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
from autokg.contest.hosts import Parcel, Refused, Unreachable
from autokg.contest.hosts.kaggle.client import Client, Denied

_SECONDS_TO_APPEAR = 900


def run(client: Client, competition: str, parcel: Parcel) -> str | None:
    """Take the next step. Returns OWNER/NAME/VERSION once the notebook has run to its end."""
    owner = client.username()
    notebook = {"user_name": owner, "kernel_slug": parcel.name}
    if "version" not in parcel.notes:
        try:
            known = client.call("kernels.get_kernel", kernels.ApiGetKernelRequest, **notebook).metadata
            parcel.notes.update(version=(known and known.current_version_number) or 1, made=time.time())
        except Denied:
            if parcel.models is None or _is_shipped(client, owner, parcel):
                _push(client, competition, owner, parcel)
            return None
    try:
        state = client.call("kernels.get_kernel_session_status", kernels.ApiGetKernelSessionStatusRequest, **notebook)
    except Denied:
        if _may_yet_appear(parcel):
            return None
        raise
    if state.status.name == "COMPLETE":
        return f"{owner}/{parcel.name}/{parcel.notes['version']:.0f}"
    if state.status.name == "ERROR" or state.status.name.startswith("CANCEL"):
        why = one_line(state.failure_message, 400) or state.status.name.lower().replace("_", " ")
        raise Refused(
            f"the notebook failed on Kaggle: {why}. Its log: https://www.kaggle.com/code/{owner}/{parcel.name}"
        )
    return None


def _push(client: Client, competition: str, owner: str, parcel: Parcel) -> None:
    assert parcel.code
    is_notebook, text = parcel.code.suffix == ".ipynb", parcel.code.read_text(encoding="utf-8")
    saved = client.call(
        "kernels.save_kernel", kernels.ApiSaveKernelRequest,
        slug=f"{owner}/{parcel.name}", new_title=parcel.name.replace("-", " "),
        text=_with_whole_cells(text) if is_notebook else text,
        language="python", kernel_type="notebook" if is_notebook else "script",
        is_private=True, enable_internet=False, enable_gpu=False, enable_tpu=False,
        competition_data_sources=[competition],
        dataset_data_sources=[f"{owner}/{_dataset(parcel)}"] if parcel.models else [],
    )  # fmt: skip
    if "session count" in saved.error.lower():
        raise Unreachable(f"Kaggle has no room for the notebook yet: {one_line(saved.error, 400)}")
    if saved.error:
        raise Refused(f"Kaggle refused the notebook: {one_line(saved.error, 400)}")
    if invalid := [*(saved.invalid_competition_sources or []), *(saved.invalid_dataset_sources or [])]:
        raise Refused(f"Kaggle would not attach {listing(invalid)} to the notebook.")
    parcel.notes.update(version=saved.version_number or 1, made=time.time())


def _with_whole_cells(text: str) -> str:
    """The format allows a cell to be a list of lines, but Kaggle wants one string."""
    notebook = json.loads(text)
    for cell in notebook["cells"]:
        cell["source"] = "".join(cell["source"])
    return json.dumps(notebook)


def _is_shipped(client: Client, owner: str, parcel: Parcel) -> bool:
    try:
        state = client.call(
            "datasets.get_dataset_status", datasets.ApiGetDatasetStatusRequest,
            owner_slug=owner, dataset_slug=_dataset(parcel),
        )  # fmt: skip
    except Denied:
        if "made" not in parcel.notes:
            _ship(client, owner, parcel)
        elif not _may_yet_appear(parcel):
            raise
        return False
    if state.status.name in ("FAILED", "DELETED"):
        raise Refused(f"Kaggle could not make the dataset {owner}/{_dataset(parcel)} of the models.")
    return state.status.name == "READY"


def _ship(client: Client, owner: str, parcel: Parcel) -> None:
    assert parcel.models
    # Kaggle unpacks an archive, which is how a dataset comes to have folders.
    with tempfile.TemporaryDirectory(prefix=".packing-", dir=parcel.models.parent) as folder:
        archive = Path(shutil.make_archive(str(Path(folder) / "models"), "zip", parcel.models))
        place = client.call(
            "blobs.start_blob_upload", ApiStartBlobUploadRequest, type=ApiBlobType.DATASET, name=archive.name,
            content_length=archive.stat().st_size, last_modified_epoch_seconds=int(time.time()),
        )  # fmt: skip
        client.upload(archive, place.create_url)
    file: Any = datasets.ApiDatasetNewFile()
    file.token = place.token
    made = client.call(
        "datasets.create_dataset", datasets.ApiCreateDatasetRequest, owner_slug=owner, slug=_dataset(parcel),
        title=_dataset(parcel).replace("-", " "), license_name="other", is_private=True, files=[file],
    )  # fmt: skip
    # An earlier try may have made it.
    if made.error and "already in use" not in made.error:
        raise Refused(f"Kaggle refused the dataset of the models: {one_line(made.error, 400)}")
    parcel.notes["made"] = time.time()


def _may_yet_appear(parcel: Parcel) -> bool:
    """What has just been made takes a while to show."""
    return time.time() - parcel.notes["made"] < _SECONDS_TO_APPEAR


def _dataset(parcel: Parcel) -> str:
    return f"{parcel.name}-models"
