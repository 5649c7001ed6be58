"""Reads tables of run-length masks: which cells name the image and the class, and how the pixels are numbered."""

import re
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import pandas as pd
from numpy import ndarray

from autokg.contest import outlines
from autokg.contest.layouts import image_patterns
from autokg.contest.layouts.image_patterns import Patterns
from autokg.contest.layouts.source import Code, fill
from autokg.contest.reading import tables
from autokg.contest.reading.media import FileIndex

RUNS, _NOTHING = r"\d+ +\d+(?: +\d+ +\d+)*", r"|-1?|0|\d+ 0|(?i:nan?)"
_MAX_CLASSES, _PROBED_ROWS, _PROBED_IMAGES = 100, 2000, 80
_STANDARD_ERRORS = 3
_DOWN, _ACROSS = r"top to bottom", r"left to right"


@dataclass
class MaskTable:
    name: str
    header: list[str]
    # With the columns `id`, `kind` and `runs`. An empty mask's runs are "".
    rows: pd.DataFrame
    key: str
    runs: str
    # The column of the classes, or what stands between an image's id and its class in `key`.
    class_column: str | None
    separator: str | None
    # How it spells an empty mask, if it has one.
    empty: str | None
    patterns: Patterns

    @property
    def classes(self) -> list[str]:
        return list(self.rows["kind"].unique())

    @property
    def columns(self) -> list[str]:
        return [self.key, self.runs, *filter(None, [self.class_column])]

    def as_source(self, classes: list[str] | None = None) -> Code:
        """The ids, classes and runs of a variable called `table`."""
        if self.separator:
            pattern = _suffixed(self.separator, [*dict.fromkeys(self.classes + (classes or []))])
            return fill("*table[$key].str.extract($split).values.T, table[$runs]", split=pattern, **vars(self))
        kinds = fill("table[$class_column]", **vars(self)) if self.class_column else Code('[""] * len(table)')
        return fill("table[$key], $kinds, table[$runs]", kinds=kinds, **vars(self))


def read(index: FileIndex, name: str, table: pd.DataFrame, sample: MaskTable | None = None) -> MaskTable | None:
    """None unless one column holds runs, and one names images. Only the sample may hold no runs at all."""
    text = table.apply(tables.as_text)
    probed = text.iloc[:: len(text) // _PROBED_ROWS + 1]
    fitting = [one for one in text if probed[one].str.fullmatch(f"{RUNS}|{_NOTHING}").all()]
    filled = [one for one in fitting if probed[one].str.fullmatch(RUNS).any()]
    runs = next(iter(filled or ([] if sample else fitting[::-1])), None)
    if runs is None:
        return None
    is_empty = text[runs].str.fullmatch(_NOTHING)
    # A train column of small numbers would otherwise be taken to name the numbered test images.
    known = sample.patterns if sample else {}
    of_test = {one: known[one] for one in image_patterns.covering(index.folder, known, "test")}
    for key in [one for one in text if one != runs][:3]:
        for separator, ids, kinds in _readings(text[key]):
            patterns = image_patterns.find(index, ids)
            named = (found - of_test.get(one, set()) for one, found in patterns.items())
            if len(set().union(*named)) < 0.9 * ids.nunique():
                continue
            class_column = None if separator else _class_column(text.drop(columns=[key, runs]), ids, sample)
            rows = pd.DataFrame({"id": ids, "kind": text[class_column] if class_column else kinds})
            rows["runs"] = text[runs].mask(is_empty, "")
            empty = text[runs][is_empty].mode().iloc[0] if is_empty.any() else None
            return MaskTable(name, list(table), rows, key, runs, class_column, separator, empty, patterns)
    return None


def _readings(keys: pd.Series) -> list[tuple[str | None, pd.Series, pd.Series | str]]:
    """A key is an image's id, or that and a class, which may itself hold the separator."""
    found: list[tuple[str | None, pd.Series, pd.Series | str]] = [(None, keys, "")]
    for separator in "_-":
        parts = keys.str.split(separator)
        for count in range(1, parts.str.len().min()):
            for cut in (-count, count):
                ids, kinds = parts.str[:cut].str.join(separator), parts.str[cut:].str.join(separator)
                if kinds.nunique() <= min(_MAX_CLASSES, len(keys) / 2):
                    found.append((separator, ids, kinds))
    return found


def _suffixed(separator: str, classes: list[str]) -> str:
    return f"(.*?){separator}({'|'.join(map(re.escape, classes))})$"


def _class_column(others: pd.DataFrame, ids: pd.Series, sample: MaskTable | None) -> str | None:
    """A train column counts only where the submission has classes too."""
    if sample is None:
        return next(iter(others), None)
    if not (sample.class_column or sample.separator):
        return None
    few = [name for name in others if others[name].nunique() <= _MAX_CLASSES]
    alike = (name for name in few if set(others[name]) - {""} <= set(sample.classes))
    varying = (name for name in few if others[name].groupby(ids).nunique().max() > 1)
    return tables.match(sample.class_column or "", few) or next(alike, None) or next(varying, None)


def numbers(runs: str) -> ndarray:
    """As rows of a start and a length."""
    return np.array(runs.split(), int).reshape(-1, 2)


def fit(image: ndarray, runs: ndarray) -> bool:
    return bool((np.diff(runs[:, 0]) > 0).all() and runs.sum(axis=1).max() <= image.size + 1)


def probed(raw: Path, table: MaskTable, patterns: list[str]) -> list[tuple[ndarray, ndarray]]:
    """Some images, each with one of its masks' `numbers`."""
    drawn = table.rows[table.rows["runs"] != ""].drop_duplicates("id").set_index("id")["runs"]
    found = []
    for name in image_patterns.probes(set(drawn.index) & table.patterns[patterns[0]], _PROBED_IMAGES):
        if (image := image_patterns.pixels(raw / patterns[0].format(name))) is not None:
            found.append((image, numbers(drawn[name])))
        # Large images are slow to read, and each is much evidence.
        if len(found) >= 12 and sum(image.size for image, _ in found) > 2e7:
            break
    return found


def first_pixel(table: MaskTable | None, overview: str) -> int:
    if table and table.rows["runs"].str.match(r"0 ").any():
        return 0
    said = re.findall(r"(?i)[^.\n]{0,100}\b(?:zero|0)[- ](?:indexed|based)[^.\n]*", overview)
    return 0 if re.search(r"(?i)pixel|\bruns?\b", " ".join(said)) else 1


def order(pairs: list[tuple[ndarray, ndarray]], first: int, overview: str) -> tuple[str, str | None]:
    """The order, F or C, and the evidence, if there is any. Overviews have had it wrong, so the images come first."""
    gains = []
    for image, runs in pairs:
        flat = np.zeros(image.size + 1, bool)
        for start, length in runs:
            flat[start - first : start - first + length] = True
        down, across = flat[:-1].reshape(image.shape, order="F"), flat[:-1].reshape(image.shape)
        # Read the wrong way, an oblong mask falls apart into stripes.
        outline = [np.diff(one, axis=0).sum() + np.diff(one, axis=1).sum() for one in (down, across)]
        is_square = len(set(image.shape)) == 1
        gains.append(outlines.gain_by_transposing(image, down) if is_square else np.sign(outline[0] - outline[1]))
    if sign := outlines.significant_sign(gains, _STANDARD_ERRORS):
        return "C" if sign > 0 else "F", "so the masks fit the images"
    text = re.sub(r"[\s\-]+", " ", overview.lower())
    if said := re.search(rf"({_DOWN}|{_ACROSS}).{{0,20}}(?:{_DOWN}|{_ACROSS})|(row|column) (?:major|wise)", text):
        return "F" if (said[1] or said[2]) in (_DOWN, "column") else "C", "as the overview says"
    return "F", None
