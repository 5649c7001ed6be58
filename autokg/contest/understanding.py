"""From a folder of files to a Competition: by the given task file, by a known layout's, or as plain tables."""

import hashlib
import os
from pathlib import Path

from autokg.base.errors import DamagedFile, UserError
from autokg.base.text import one_line
from autokg.contest import layouts
from autokg.contest.competition import Competition, Files, Format, Overrides, Validation
from autokg.contest.dataset import Dataset
from autokg.contest.exploring import inventory
from autokg.contest.inference import from_tables, from_task_file, gateway
from autokg.contest.items import folder as items_layout
from autokg.contest.layouts.download import Download
from autokg.contest.reading import media, sources
from autokg.contest.reading.media import FileIndex
from autokg.contest.stages import StageError, stage


class NotUnderstood(UserError):
    """The files are whole and no flag is to blame, but the task cannot be inferred from them."""


def understand(name: str, raw: Path, overview: str, told: Overrides, host: dict[str, str] | None = None) -> Dataset:
    data = _understood(name, raw, overview, told, host)
    for column in (column for column, kind in data.competition.columns.items() if kind == "file"):
        names = items_layout.files_in(data.train[[column]].head(50))
        if (kind := media.kind_of(path for one in names for path in data.files.find(one))) != "image":
            data.competition.media[column] = kind
    with stage("validation"):
        gateway.assign(data, overview)
    return data


def _understood(name: str, raw: Path, overview: str, told: Overrides, host: dict[str, str] | None) -> Dataset:
    if told.task_source is not None:
        return from_task_file.understand(name, raw, overview, told, host, told.task_name or "task.py", told.task_source)
    try:
        return _infer(name, raw, overview, told, host)
    except StageError as failure:
        if isinstance(failure.error, DamagedFile) or _is_due_to_flags(failure, name, raw, overview, told, host):
            raise
        raise NotUnderstood(failure.cause, failure.remedy) from None


def unknown(name: str, raw: Path, told: Overrides, host: dict[str, str] | None, why: UserError) -> Competition:
    """A task that waits for its task file."""
    index = FileIndex(raw)
    # A game on Kaggle may have pages and no files.
    if not index.paths and not host:
        raise why
    files = Files("", None, sources.find_sample(index, told.sample))
    listed = hashlib.sha256("\n".join(index.paths).encode(errors="surrogateescape")).hexdigest()[:16]
    return Competition(
        name, "unknown", "", [], [], "none", files, Format(None, [], False, []), Validation("none", 1), columns={},
        train_only={}, date_formats={}, train_rows=0, test_rows=0, data_hash=listed,
        evidence={"unknown": why.cause, "remedy": why.remedy, "files": inventory.tree(raw, index.paths, 12)},
        overrides=told, host=host,
    )  # fmt: skip


def _infer(name: str, raw: Path, overview: str, told: Overrides, host: dict[str, str] | None) -> Dataset:
    """By the first layout whose task file passes its trials, and otherwise as plain tables."""
    plain, failure = None, None
    try:
        plain = from_tables.understand(name, raw, overview, told, host)
    except StageError as error:
        if isinstance(error.error, DamagedFile):
            raise
        failure = error
    download, seen = Download(raw, plain.files if plain else FileIndex(raw), overview, told, plain), []
    notes: list[str] = []
    for layout in layouts.LAYOUTS:
        try:
            if source := _recognised(layout, download, notes):
                data = from_task_file.understand(name, raw, overview, told, host, "task.py", source)
                data.competition.evidence["layout"] = layout.title
                return data
        except StageError as error:
            seen.append(StageError(error.stage, error.error, f"the files look like {layout.title}, but "))
            if not layout.may_fall_back:
                raise seen[-1] from None
    if plain is None:
        assert failure
        raise seen[0] if seen else failure
    plain.competition.warnings += [f"Read as plain tables: {error.cause}" for error in seen] + notes
    return plain


def _recognised(layout: layouts.Layout, download: Download, notes: list[str]) -> str | None:
    try:
        with stage("files"):
            return layout.recognise(download)
    except (ValueError, TypeError, LookupError, AttributeError, ArithmeticError) as error:
        # Files may hold anything, and must still get a workspace.
        if os.environ.get("AUTOKG_DEBUG"):
            raise
        cause = f"{type(error).__name__}: {one_line(str(error), 80)}"
        notes.append(f"The files could not be checked for {layout.title} ({cause}).")
        return None


def _is_due_to_flags(
    failure: StageError, name: str, raw: Path, overview: str, told: Overrides, host: dict[str, str] | None
) -> bool:
    """Whether inference goes otherwise without the flags."""
    if told == Overrides():
        return False
    try:
        _infer(name, raw, overview, Overrides(), host)
    except StageError as flagless:
        return flagless.cause != failure.cause
    return True
