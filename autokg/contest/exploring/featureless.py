"""Warns of inputs from which the toolkit can make no features."""

from pathlib import Path

import numpy as np
import pandas as pd
from PIL import Image

from autokg.base.text import listing, one_line
from autokg.contest.dataset import Dataset
from autokg.contest.reading import media

_FILES_A_SIDE = 30
_NOTABLE = 0.05


def find(data: Dataset) -> list[str]:
    kinds = data.competition.columns
    warnings = [text for name, kind in kinds.items() if kind == "file" and (text := _about_files(data, name))]
    if kinds and not any(_can_teach(data.train[name], kind) for name, kind in kinds.items()):
        warnings.append(
            f"No features come of {listing(kinds)}: the train rows hold one value, or a different name in each row. "
            "Models will do no better than a constant. If the cells name files, put those beside the tables."
        )
    return warnings


def _can_teach(cells: pd.Series, kind: str) -> bool:
    if kind in ("list", "file"):
        return True
    distinct = cells.nunique(dropna=False)
    return distinct > 1 and (kind != "category" or distinct < len(cells))


def _about_files(data: Dataset, name: str) -> str:
    for side, table in (("train", data.train), ("test", data.test)):
        cells = [cell for cell in table[name].iloc[:: len(table) // _FILES_A_SIDE + 1] if isinstance(cell, str)]
        faults = [f"{one_line(cell, 80)} {fault}" for cell in cells if (fault := _fault(data, cell))]
        if len(faults) > _NOTABLE * len(cells):
            return (
                f"No features come of {len(faults)} of the {len(cells)} {side} files of {name} that were tried: "
                f"{faults[0]}. Only an experiment that reads them itself, by task.path, can learn from them."
            )
    return ""


def _fault(data: Dataset, cell: str) -> str:
    if not (found := data.files.find(cell)):
        return "is a folder" if (data.files.folder / cell).is_dir() else "is not among the files"
    return _why_unreadable(data.files.folder / found[0])


def _why_unreadable(path: Path) -> str:
    kind = media.kind_of([path])
    try:
        if kind == "audio":
            import soundfile

            soundfile.info(path)
        elif kind == "array":
            np.load(path, mmap_mode="r")
        else:
            with Image.open(path) as image:
                image.draft("RGB", (32, 32))
                image.load()
    # A damaged file can raise almost anything.
    except Exception:
        is_known = kind != "image" or path.suffix.lower() in Image.registered_extensions()
        return f"is no readable {kind} file" if is_known else "is of no kind that the toolkit reads"
    return ""
