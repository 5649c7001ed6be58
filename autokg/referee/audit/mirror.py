"""A replay's mirror: a copy of the workspace and of the data, without the validation labels."""

import os
import shutil
from collections.abc import Iterator, Mapping
from contextlib import suppress
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np

from autokg.base.workspace import Workspace
from autokg.contest.dataset import Dataset
from autokg.contest.folds import Folds
from autokg.contest.reading import tables
from autokg.contest.reading.archives import visible_files
from autokg.experiments.folder import CHOICES, FOLDS, LOG, OOF, PREDICTIONS, REQUEST, RESULT
from autokg.experiments.record import Record
from autokg.referee.audit import sandbox
from autokg.runtime.choices import FoldChoices
from autokg.runtime.confinement import Confinement, label_files
from autokg.runtime.spec import ARTIFACTS
from autokg.sandbox import links, policy
from autokg.sandbox.view import View

_RECORDS = (REQUEST, RESULT, *PREDICTIONS)
_OUTPUTS = (RESULT, *PREDICTIONS, CHOICES, LOG, ARTIFACTS, FOLDS)
_MAX_FOLDERS = 2000


def labelled_files(data: Dataset) -> set[Path]:
    """The train table and the table of labels, in each format that data/raw has them, such as csv and parquet."""
    files = data.competition.files
    if data.competition.task_file:
        return {data.files.folder / files.train}
    stems = {_stem(name) for name in (files.train, files.labels) if name and (data.files.folder / name).is_file()}
    copies = (name for name in data.files.paths if _stem(name) in stems and name != files.test)
    return {data.files.folder / name for name in (*copies, *data.competition.lag_files)}


def build(workspace: Workspace, data: Dataset, record: Record, mirror: Path) -> None:
    """Files are linked, not copied, where the file system allows."""
    confined = policy.of(workspace)
    view = confined and confined.for_experiment(None)
    for path in _visible(workspace, data, record):
        target = mirror / path.relative_to(workspace.root)
        target.parent.mkdir(parents=True, exist_ok=True)
        with suppress(FileNotFoundError, FileExistsError):
            if view and (path.is_relative_to(workspace.src) or path.is_relative_to(workspace.external)):
                _link_if_shown(path, target, view)
            else:
                _link(path.resolve(), target, workspace)
    for folder in (data.files.folder, workspace.external, workspace.src, workspace.state, *_folders(workspace, data)):
        (mirror / folder.relative_to(workspace.root)).mkdir(parents=True, exist_ok=True)


def move_files(workspace: Workspace, moved: Mapping[Path, Path], mirror: Path) -> None:
    """Each of these files gets the content of the one that it maps to."""
    for path, source in moved.items():
        (target := mirror / path.relative_to(workspace.root)).unlink(missing_ok=True)
        _link(source.resolve(), target, workspace)


def add_fold_files(workspace: Workspace, data: Dataset, rows: tuple[np.ndarray, np.ndarray], mirror: Path) -> None:
    """What a task file gives only to the fold with these train and validation rows: label files, and cut tables."""
    folder, confinement = mirror / data.files.folder.relative_to(workspace.root), Confinement(data, *rows)
    for name in set(label_files(data, rows[0])):
        named = data.files.folder / name
        for path in visible_files(named) if named.is_dir() else [named]:
            (target := folder / path.relative_to(data.files.folder)).parent.mkdir(parents=True, exist_ok=True)
            with suppress(FileExistsError):
                _link(path.resolve(), target, workspace)
    for path in map(Path, confinement.cuts):
        (target := folder / path.relative_to(data.files.folder)).unlink()
        table = tables.read(path)
        tables.copy_rows(path, table, confinement.visible(path, table), target)


def precomputed(data: Dataset, fitted: np.ndarray, choices: FoldChoices | None) -> dict[str, dict[int, Any]]:
    """What a fold took from `task.perfect` and `task.blank`, which a replay lacks the files to compute."""
    asked = {name for call in (choices, *choices.calls.values()) for name in call.values} if choices else set()
    if not data.competition.task_file:
        return {}
    train = data.numbers(data.train)
    wanted = {"perfect": train[fitted], "blank": np.r_[train, data.numbers(data.test)]}
    return {
        function: dict(zip(numbers, getattr(data.items, function)(numbers).flat, strict=True))
        for function, numbers in wanted.items()
        if f"task.{function}" in asked
    }


def without_labels(data: Dataset, folds: Folds, fold: int) -> Dataset:
    """Masks the held-out labels with those of the fold's first train row, which keeps every dtype."""
    fitted = folds.rows(fold)[0]
    source = np.full(len(data.train), fitted[0])
    source[fitted] = fitted
    train = data.train.copy(deep=False)
    for name in train.columns.difference(data.test.columns):
        train[name] = train[name].iloc[source].reset_index(drop=True)
    return replace(data, train=train, truth=data.truth[source])


def _visible(workspace: Workspace, data: Dataset, record: Record) -> Iterator[Path]:
    folder, labelled = workspace.models / record.id, labelled_files(data)
    yield workspace.competition
    yield from (path for name in data.files.paths if (path := data.files.folder / name) not in labelled)
    yield from (workspace.state / "folds").glob("*")
    yield from (workspace.models / other / name for other in record.stacked_on or [] for name in _RECORDS)
    for path in folder.iterdir():
        if path.name not in _OUTPUTS:
            yield from visible_files(path) if path.is_dir() else [path]
    # A file modified during the run is most likely the experiment's own cache, which the replay must rebuild.
    began, ended = ((folder / name).stat().st_mtime_ns for name in (REQUEST, OOF))
    for place in filter(Path.is_dir, (workspace.external, workspace.src)):
        for path in _every_file(place):
            with suppress(FileNotFoundError):
                if not began < path.stat().st_mtime_ns < ended:
                    yield path


def _folders(workspace: Workspace, data: Dataset) -> list[Path]:
    """The workspace's folders, nearest first, in any of which an experiment may leave a note or a plot."""
    found, closed = [workspace.root], (workspace.state, workspace.models, workspace.raw, data.files.folder)
    for folder in found:
        if len(found) < _MAX_FOLDERS and folder not in closed and folder.name not in (".git", ".venv"):
            with suppress(OSError), os.scandir(folder) as entries:
                found += [Path(entry.path) for entry in entries if entry.is_dir()]
    return found


def _every_file(folder: Path) -> Iterator[Path]:
    for parent, folders, names in os.walk(folder, followlinks=True):
        here = Path(parent).resolve()
        folders[:] = [name for name in folders if not here.is_relative_to((here / name).resolve())]
        yield from (Path(parent, name) for name in names)


def _link(source: Path, target: Path, workspace: Workspace) -> None:
    try:
        os.link(source, target)
    except (FileNotFoundError, FileExistsError):
        raise
    except OSError:
        # A link into the workspace, or into a folder that the sandbox hides, would lead nowhere.
        own = [workspace.root]
        if policy.of(workspace):
            own += [path.resolve() for path in (workspace.raw.parent, workspace.raw, workspace.models)]
        is_reachable = not any(map(source.is_relative_to, own)) and not sandbox.hides(source)
        target.symlink_to(source) if is_reachable else shutil.copy2(source, target)


def _link_if_shown(path: Path, target: Path, view: View) -> None:
    """An agent may be at work in this folder, and lay a link to a file that its sandbox hides."""
    with links.pinned(path, view.shows) as source:
        try:
            # Given a descriptor, Python calls linkat, which alone follows the name. An absolute path does not use it.
            os.link(source, target, src_dir_fd=0)
        except (FileNotFoundError, FileExistsError):
            raise
        except OSError:
            shutil.copy2(source, target)


def _stem(name: str) -> str:
    return name.rpartition("/")[2].partition(".")[0].casefold()
