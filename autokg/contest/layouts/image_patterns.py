"""Finds where ids' images lie, as patterns such as `train/images/{0}.png`."""

import re
from collections import defaultdict
from collections.abc import Iterable
from pathlib import Path

import numpy as np
from PIL import Image

from autokg.contest.reading.media import IMAGES, FileIndex

Patterns = dict[str, set[str]]
_NAMED_LIKE_MASKS = re.compile(r"(?i)mask|label|annotation|segmentation|(?<![a-z])(?:gt|seg)(?![a-z])")
_PROBES, _FEW_LEVELS = 12, 16

# For a task file.
LOCATED = """
def located(raw, patterns, names):
    return [next(filter(Path.exists, (raw / one.format(name) for one in patterns)), None) for name in names]
"""


def find(index: FileIndex, ids: Iterable[str]) -> Patterns:
    """Each pattern, with the ids that it has a file for. A file's name is an id and an ending, such as `_red.png`."""
    wanted, found = set(ids), defaultdict(set)
    for path in index.paths:
        if not path.lower().endswith(IMAGES):
            continue
        *folders, name = path.split("/")
        stem = name.rpartition(".")[0]
        for one in wanted.intersection([name, stem, re.sub(r"[_.\-][^\W\d_]+$", "", stem)]):
            parts = ["{0}" if folder == one else _escaped(folder) for folder in folders]
            found["/".join([*parts, "{0}" + _escaped(name[len(one) :])])].add(one)
        for start in range(len(folders)):
            if (one := "/".join([*folders[start:], name])) in wanted:
                found["/".join([*map(_escaped, folders[:start]), "{0}"])].add(one)
    return dict(sorted(found.items()))


def covering(raw: Path, patterns: Patterns, side: str) -> list[str]:
    """The patterns that together give the ids' input images: not masks, nor the other side's files of the same name."""
    other = "test" if side == "train" else "train"

    def rank(pattern: str) -> tuple[object, ...]:
        is_foreign = other in pattern.lower() and side not in pattern.lower()
        is_rival = sum(bool(patterns[pattern] & ids) for ids in patterns.values()) > 1
        is_mask = is_rival and holds_masks(raw, pattern, patterns[pattern])
        is_tiff = pattern.lower().endswith((".tif", ".tiff"))
        return is_mask, is_foreign, bool(_NAMED_LIKE_MASKS.search(pattern)), is_tiff, -len(patterns[pattern])

    chosen, covered = [], set[str]()
    for pattern in sorted(patterns, key=rank):
        if patterns[pattern] - covered:
            chosen.append(pattern)
            covered |= patterns[pattern]
    return chosen


def holds_masks(raw: Path, pattern: str, ids: set[str]) -> bool:
    """Whether the files have only a few levels, or are black and white but for the artefacts of JPEG."""
    for name in probes(ids, _PROBES):
        grey = pixels(raw / pattern.format(name))
        if grey is None or (len(np.unique(grey)) > _FEW_LEVELS and ((grey > 24) & (grey < 232)).mean() > 0.01):
            return False
    return True


def probes(ids: Iterable[str], count: int) -> list[str]:
    ordered = sorted(ids)
    return [ordered[at] for at in np.random.RandomState(0).permutation(len(ordered))[:count]]


def pixels(path: Path) -> np.ndarray | None:
    try:
        with Image.open(path) as image:
            return np.asarray(image.convert("F"))
    except (OSError, ValueError, Image.DecompressionBombError):
        return None


def _escaped(text: str) -> str:
    return text.replace("{", "{{").replace("}", "}}")
