"""Uploads a file as a private dataset. Its name tells its content, so a file that Kaggle has is not sent again."""

import time
from pathlib import Path
from typing import Any

from kagglesdk.blobs.types.blob_api_service import ApiBlobType, ApiStartBlobUploadRequest
from kagglesdk.datasets.types import dataset_api_service as wire

from autokg.base.text import one_line
from autokg.contest.hosts import Refused
from autokg.contest.hosts.kaggle.client import Client, Denied

# A new dataset or notebook takes a while to become visible.
SECONDS_TO_APPEAR = 900
# The name of a dataset that failed, or was deleted, stays taken.
_SUFFIXES = ("", "-2", "-3")


def ready(client: Client, files: list[Path], notes: dict[str, float]) -> list[str] | None:
    """Takes the next step for each file. Returns OWNER/NAME for each once all can be attached.

    `notes` gets the time at which each was made, and is to be given to the next call.
    """
    found = [_ready(client, path, notes) for path in files]
    return None if None in found else [ref for ref in found if ref]


def _ready(client: Client, path: Path, notes: dict[str, float]) -> str | None:
    owner = client.username()
    for slug in (path.stem + suffix for suffix in _SUFFIXES):
        try:
            request = wire.ApiGetDatasetStatusRequest
            status = client.call(
                "datasets.get_dataset_status", request, owner_slug=owner, dataset_slug=slug
            ).status.name
        except Denied:
            if slug not in notes:
                _create(client, owner, slug, path)
                notes[slug] = time.time()
            elif time.time() - notes[slug] > SECONDS_TO_APPEAR:
                raise Refused(f"the dataset {owner}/{slug} was uploaded, and has not appeared on Kaggle.") from None
            return None
        if status not in ("FAILED", "DELETED"):
            return f"{owner}/{slug}" if status == "READY" else None
    raise Refused(f"Kaggle could not make a dataset of {path.name}, in {len(_SUFFIXES)} tries.")


def _create(client: Client, owner: str, slug: str, path: Path) -> None:
    place = client.call(
        "blobs.start_blob_upload", ApiStartBlobUploadRequest, type=ApiBlobType.DATASET, name=path.name,
        content_length=path.stat().st_size, last_modified_epoch_seconds=int(time.time()),
    )  # fmt: skip
    client.upload(path, place.create_url)
    file: Any = wire.ApiDatasetNewFile()
    file.token = place.token
    made = client.call(
        "datasets.create_dataset", wire.ApiCreateDatasetRequest, owner_slug=owner, slug=slug,
        title=slug.replace("-", " "), license_name="other", is_private=True, files=[file],
    )  # fmt: skip
    # An earlier try may have made it.
    if made.error and "already in use" not in made.error:
        raise Refused(f"Kaggle refused the dataset {slug}: {one_line(made.error, 400)}")
