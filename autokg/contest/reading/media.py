"""Finds the files that a table's cells name, and makes tables out of folders of images."""

import re
from collections import defaultdict
from collections.abc import Iterable
from functools import cached_property
from pathlib import Path, PurePosixPath

import pandas as pd

from autokg.base.errors import UserError
from autokg.contest.reading.archives import visible_files

IMAGES = (".jpg", ".jpeg", ".png", ".bmp", ".gif", ".tif", ".tiff", ".webp")
AUDIO = (".wav", ".flac", ".ogg", ".mp3", ".aif", ".aiff", ".au", ".opus")
ARRAYS = (".npy", ".npz")
MEDIA = (*IMAGES, *AUDIO, *ARRAYS)


def kind_of(paths: Iterable[object]) -> str:
    """Whether most of these files are audio or arrays. Any others are taken for images."""
    suffixes = [PurePosixPath(str(path)).suffix.lower() for path in paths if path]
    kinds = ["audio" if suffix in AUDIO else "array" if suffix in ARRAYS else "image" for suffix in suffixes]
    return max(("image", "audio", "array"), key=kinds.count)


def normalised(name: str) -> str:
    return name.replace("\\", "/").removeprefix("./")


class FileIndex:
    """The files under a folder, by path, by the end of their path, by name and by name without the suffix."""

    def __init__(self, folder: Path) -> None:
        self.folder = folder

    @cached_property
    def paths(self) -> list[str]:
        return [path.relative_to(self.folder).as_posix() for path in visible_files(self.folder)]

    @cached_property
    def _by_name(self) -> dict[str, list[str]]:
        index = defaultdict(list)
        for path in self.paths:
            parts = path.split("/")
            for name in {PurePosixPath(path).stem, *("/".join(parts[start:]) for start in range(len(parts)))}:
                index[name].append(path)
        return dict(index)

    @cached_property
    def has_numbered_files(self) -> bool:
        """Whether a column of numbers could name files."""
        return any(PurePosixPath(path).name[0] in "0123456789-" for path in self.paths)

    @cached_property
    def numbers(self) -> int:
        """How many different numbers name a file."""
        return sum(map(str.isdecimal, self._by_name))

    def find(self, name: str) -> list[str]:
        return self._by_name.get(normalised(name), [])

    def holds(self, names: pd.Series) -> bool:
        """Whether nearly all of these name files."""
        return (
            len(names) > 0 and names.nunique() > 1 and sum(bool(self.find(name)) for name in names) > 0.9 * len(names)
        )

    def unambiguous(self, names: pd.Series, side: str) -> pd.Series:
        """Where train/1.jpg and test/1.jpg both exist, put the path of this side's file in place of the name."""

        def choose(name: str) -> str:
            found = self.find(name)
            return name if len(found) < 2 else next((path for path in found if side in path.lower()), found[0])

        return names.map(choose, na_action="ignore")

    def image_folder(self, side: str) -> str | None:
        return self.media_folder(side, IMAGES)

    def media_folder(self, side: str, suffixes: tuple[str, ...] = MEDIA) -> str | None:
        """The topmost folder with such files whose name says `train` or `test`."""
        folders = {
            parent.as_posix()
            for path in self.paths
            if path.lower().endswith(suffixes)
            for parent in PurePosixPath(path).parents
            if parent.name.lower().startswith(side)
        }
        return min(folders, key=lambda folder: (len(folder), folder), default=None)


def folder_table(folder: Path, *, labelled: bool) -> pd.DataFrame:
    """One row for each image. Its label is the folder that it lies in, or else the word that its name starts with."""
    images = [path for path in visible_files(folder) if path.suffix.lower() in IMAGES]
    if not labelled:
        return pd.DataFrame({"file": [path.name for path in images]})
    labels = [path.parent.name for path in images]
    if len(set(labels)) < 2:
        labels = [re.split(r"[._\- ]", path.name)[0] for path in images]
    if not 2 <= len(set(labels)) <= len(images) / 2:
        raise UserError(
            f"the images in {folder.name}/ have no labels: there is no train table, and no folder for each class.",
            "Name the table of labels with --train FILE.",
        )
    return pd.DataFrame({"file": [path.relative_to(folder.parent).as_posix() for path in images], "label": labels})
