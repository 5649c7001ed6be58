"""Writes what a task file's `render` returns as the host's file, and checks such a file against the sample."""

import gzip
import io
import json
import tarfile
import zipfile
from pathlib import Path, PurePosixPath
from typing import Any

import numpy as np
import pandas as pd

from autokg.base.errors import UserError
from autokg.base.text import counted, listing
from autokg.contest.competition import TaskFile
from autokg.contest.reading import tables
from autokg.contest.user_code import CodeFailed

ARCHIVES = (".zip", ".tar", ".tar.gz", ".tgz")


def as_bytes(rendered: Any, name: str) -> bytes:
    """The same content always gives the same bytes, so that a file is known again by its digest."""
    if isinstance(rendered, str | bytes):
        return rendered.encode() if isinstance(rendered, str) else rendered
    if isinstance(rendered, Path):
        return rendered.read_bytes()
    if isinstance(rendered, pd.DataFrame) and name.endswith(".parquet"):
        return rendered.to_parquet(index=False)
    if isinstance(rendered, pd.DataFrame) and name.endswith((".csv", ".tsv")):
        return rendered.to_csv(index=False, lineterminator="\n", sep="," if name.endswith(".csv") else "\t").encode()
    if isinstance(rendered, dict | list) and name.endswith(".json"):
        return json.dumps(rendered, default=lambda value: value.tolist()).encode()
    if isinstance(rendered, dict) and name.endswith(ARCHIVES):
        return _archive({str(member): as_bytes(one, str(member)) for member, one in rendered.items()}, name)
    raise CodeFailed(
        f"`render` returned a {type(rendered).__name__}, which cannot be written as {name}.",
        "Return a DataFrame, text or bytes; for JSON, its content; for an archive, a dictionary of its files. "
        "SUBMISSION names the file.",
    )


def from_bytes(content: bytes, name: str, like: Any) -> Any:
    """A file as `score` takes it. `like` is something that `render` returned."""
    if isinstance(like, pd.DataFrame) and name.endswith(".parquet"):
        return pd.read_parquet(io.BytesIO(content))
    if isinstance(like, pd.DataFrame):
        text = {column: str for column in like if not pd.api.types.is_numeric_dtype(like[column])}
        separator = "\t" if name.endswith(".tsv") else ","
        return pd.read_csv(io.BytesIO(content), sep=separator, dtype=text, keep_default_na=False)
    if isinstance(like, dict) and name.endswith(ARCHIVES):
        return {one: from_bytes(inner, one, like.get(one)) for one, inner in members(content, name).items()}
    if isinstance(like, dict | list):
        return json.loads(content)
    return content.decode() if isinstance(like, str) else content


def problems_of_file(path: Path, name: str) -> list[str]:
    """For a submission that is no CSV file: only whether it opens as what its name says."""
    content = path.read_bytes()
    try:
        if name.endswith(ARCHIVES) and not members(content, name):
            return ["the archive is empty"]
        if name.endswith(".json"):
            json.loads(content)
        if name.endswith(".parquet"):
            pd.read_parquet(io.BytesIO(content))
    except (ValueError, OSError, EOFError, zipfile.BadZipFile, tarfile.TarError) as error:
        return [f"it does not open as {name} ({error})"]
    return [] if content else ["it is empty"]


def problems_of_numbers(table: pd.DataFrame, frozen: TaskFile) -> list[str]:
    """`table` is the submission as text."""
    problems = []
    for name in frozen.numeric:
        is_bad = ~np.isfinite(pd.to_numeric(table[name], errors="coerce").to_numpy(float))
        if is_bad.any():
            first = f"line {is_bad.argmax() + 2}, {name}: {table[name].iloc[is_bad.argmax()]!r}"
            problems.append(f"{counted(int(is_bad.sum()), 'cell')} empty or not a finite number ({first})")
    return problems


def sample_ids(path: Path) -> pd.Series:
    sample = tables.read(path)
    return tables.as_text(sample.iloc[:, 0])


def _archive(members: dict[str, bytes], name: str) -> bytes:
    if unsafe := [one for one in members if PurePosixPath(one).is_absolute() or ".." in PurePosixPath(one).parts]:
        raise UserError(f"the archive would hold {listing(unsafe, 3)}.", "Give its files relative names.")
    buffer = io.BytesIO()
    if name.endswith(".zip"):
        with zipfile.ZipFile(buffer, "w") as zipped:
            for member, content in members.items():
                info = zipfile.ZipInfo(member)
                info.external_attr = 0o644 << 16
                zipped.writestr(info, content, zipfile.ZIP_DEFLATED)
        return buffer.getvalue()
    with tarfile.open(fileobj=buffer, mode="w") as tar:
        for member, content in members.items():
            header = tarfile.TarInfo(member)
            header.size = len(content)
            tar.addfile(header, io.BytesIO(content))
    return buffer.getvalue() if name.endswith(".tar") else gzip.compress(buffer.getvalue(), mtime=0)


def members(content: bytes, name: str) -> dict[str, bytes]:
    if name.endswith(".zip"):
        with zipfile.ZipFile(io.BytesIO(content)) as zipped:
            return {one: zipped.read(one) for one in zipped.namelist() if not one.endswith("/")}
    with tarfile.open(fileobj=io.BytesIO(content)) as tar:
        return {one.name: file.read() for one in tar if one.isfile() and (file := tar.extractfile(one))}
