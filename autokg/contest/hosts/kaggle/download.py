"""Downloads a competition's data. The download resumes after a failure, and its checksum is verified."""

import base64
import hashlib
import re
import shutil
import time
import zipfile
from collections.abc import Callable
from contextlib import closing, suppress
from pathlib import Path, PurePosixPath
from urllib.parse import urlsplit

import requests
from kagglesdk.competitions.types import competition_api_service as wire

from autokg.base import machine, statefile
from autokg.base.errors import UserError
from autokg.base.statefile import Json
from autokg.base.text import listing
from autokg.contest.hosts import Unreachable, back_off
from autokg.contest.hosts.kaggle import entering, link
from autokg.contest.hosts.kaggle.client import Client, Denied, translated

_MAX_STALLED_TRIES = 4
# An image competition lists every image, and the archive's own checksums cover those.
_LISTED_PAGES = 5

# Called with the bytes so far, and the total if it is known.
Progress = Callable[[int, int | None], None]


def fetch(client: Client, slug: str, folder: Path, progress: Progress) -> Path | None:
    """Returns the file, in `folder`, or None if there is no data. After a failure, a later call resumes."""
    part, stalled, furthest = folder / f"{slug}.part", 0, 0
    while True:
        try:
            info = _transfer(client, slug, part, progress)
            break
        except Denied as denied:
            if denied.is_forbidden:
                raise entering.rules_not_accepted(slug) from None
            return None
        except Unreachable as error:
            stalled, furthest = 1 if _size(part) > furthest else stalled + 1, max(furthest, _size(part))
            if stalled >= _MAX_STALLED_TRIES:
                raise Unreachable(
                    f"the download stopped after {_size(part):,} bytes: {error.cause}",
                    "Run the same command again, and it goes on from there.",
                ) from None
            time.sleep(min(error.pause, 60) or back_off() / 30 * 2 ** (stalled - 1))
    _verify(part, info)
    whole = folder / "whole" / (f"{slug}.zip" if zipfile.is_zipfile(part) else info["name"])
    whole.parent.mkdir(exist_ok=True)
    whole.unlink(missing_ok=True)
    # The part stays too, so that an init which fails later need not download anything again.
    try:
        whole.hardlink_to(part)
    except OSError:
        shutil.copyfile(part, whole)
    return whole


def differences(client: Client, slug: str, archive: Path) -> str:
    """How the archive differs from Kaggle's list of the files. Empty if it does not, or if that is unknown."""
    with suppress(UserError, zipfile.BadZipFile), zipfile.ZipFile(archive) as zipped:
        sizes = {item.filename: item.file_size for item in zipped.infolist()}
        listed = client.pages(
            "competitions.list_data_files", wire.ApiListDataFilesRequest, "files", max_pages=_LISTED_PAGES,
            competition_name=slug, page_size=200,
        )  # fmt: skip
        if bad := [one.name for one in listed if one.name not in sizes or one.total_bytes not in (0, sizes[one.name])]:
            return f"The download differs from Kaggle's list of files in {listing(bad, 3)}. See {link(slug, 'data')}"
    return ""


def _transfer(client: Client, slug: str, part: Path, progress: Progress) -> Json:
    note = part.with_suffix(".json")
    # The signed URL soon expires, so each try asks for a new one.
    response = client.call("competitions.download_data_files", wire.ApiDownloadDataFilesRequest, competition_name=slug)
    info, received = _file_info(response), 0
    with suppress(UserError):
        if info["size"] and info["stamp"] and statefile.read(note) == info and _size(part) <= info["size"]:
            received = _size(part)
    if received:
        response.close()
        if received == info["size"]:
            return info
        with translated():
            headers = {"Range": f"bytes={received}-", "If-Range": info["stamp"]}
            response = client.storage.get(response.url, headers=headers, stream=True)
            response.raise_for_status()
        received = received if response.status_code == 206 else 0
    part.parent.mkdir(parents=True, exist_ok=True)
    if (info["size"] or 0) - received > machine.free_disk(part.parent):
        raise UserError(f"the data has {info['size']:,} bytes, more than the disk has free.", "Make room first.")
    with translated(), closing(response), part.open("ab" if received else "wb") as file:
        statefile.write(note, info)
        progress(received, info["size"])
        for chunk in response.iter_content(1 << 16):
            received += file.write(chunk)
            progress(received, info["size"])
    if info["size"] and received != info["size"]:
        raise Unreachable("the connection ended early.")
    return info


def _file_info(response: requests.Response) -> Json:
    headers = response.headers
    # With an encoding, the length and the checksum are those of other bytes than the ones that are kept.
    is_plain = headers.get("Content-Encoding", "identity") == "identity"
    size, md5 = headers.get("Content-Length", ""), re.search(r"md5=([\w+/=]+)", headers.get("x-goog-hash", ""))
    name = re.sub(r"[^\w.-]", "_", PurePosixPath(urlsplit(response.url).path).name).lstrip(".")
    return {
        "name": name[-100:] or "data.zip",
        "size": int(size) if is_plain and size.isdecimal() else None,
        "md5": md5[1] if is_plain and md5 else None,
        "stamp": headers.get("ETag") or headers.get("Last-Modified"),
    }


def _verify(part: Path, info: Json) -> None:
    if info["md5"]:
        with part.open("rb") as file:
            digest = hashlib.file_digest(file, lambda: hashlib.md5(usedforsecurity=False)).digest()
        is_intact = base64.b64encode(digest).decode() == info["md5"]
    else:
        is_intact = not info["name"].endswith(".zip") or _is_intact_zip(part)
    if not is_intact:
        part.unlink()
        raise UserError("the download is damaged: its checksum is wrong.", "It was removed. Run the command again.")


def _is_intact_zip(path: Path) -> bool:
    # Damage shows as whatever error the decompressor happens to meet.
    with suppress(Exception), zipfile.ZipFile(path) as zipped:
        return zipped.testzip() is None
    return False


def _size(path: Path) -> int:
    return path.stat().st_size if path.exists() else 0
