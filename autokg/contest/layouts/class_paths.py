"""Images, audio or arrays with no train table: each file's class is in the name of its folder, or in its own."""

import os
import re
from contextlib import suppress
from pathlib import PurePosixPath

import pandas as pd

from autokg.base.errors import UserError
from autokg.base.text import listing
from autokg.contest.layouts import answers, path_parts, paths
from autokg.contest.layouts.download import Download
from autokg.contest.layouts.path_parts import Part
from autokg.contest.layouts.source import Code, fill, lines, task_file, warning
from autokg.contest.reading import columns, media, tables
from autokg.contest.reading.sources import SHORT_SAMPLE

_LABEL, _NAME, _GROUP = "label", "name", "group"
# Folders of these names hold the inputs and the labels of the same items.
_NO_CLASSES = {"image", "images", "mask", "masks", "label", "labels", "annotations", "input", "inputs", "targets"}
_GROUP_WORDS = {"subject", "patient", "speaker", "driver", "user", "author", "person", "participant", "session", "site",
                "recording", "video", "group", "study"}  # fmt: skip
_FEWEST_GROUPS = 3
# How well a part of the paths suits the sample: it shows those classes, it could stand for them, or neither.
_SHOWN, _POSSIBLE, _UNLIKE = 2, 1, 0

_TEMPLATE = '''
"""Each file's class is in its path. Experiments get the files under neutral names."""

import pandas as pd

from autokg.items import Items

LAYOUT = "classes_in_paths"
$constants


def prepare(raw, out):
    folder = $folder
    files = sorted(path for path in folder.rglob("*") if path.suffix.lower() in $suffixes)
    names = pd.Series([path.relative_to(folder).as_posix() for path in files])
    train = pd.DataFrame({"name": names, FILE: files, "label": names.str.extract(CLASS)[0]})
    $steps
    # Shuffled, or an item's number would tell its class.
    train = train.dropna(subset="label").sample(frac=1, random_state=0)

    test_files = $lookup
    test = pd.DataFrame({"name": $names})
    test[FILE] = test["name"].map(test_files)
    return Items(train, test, labels=LABELS, ids=["name"]$group)


def render(items, predictions):
    submission = $columns
    submission.insert(0, $id, items["name"])
    return submission
'''
_GROUPS_BY_TABLE = """
    groups = $table.set_index($key)[$group]
    train["group"] = [groups.get(path.name) for path in files]
"""


def recognise(download: Download) -> str | None:
    if (download.raw / download.files.train).is_file() or not (folder := _train_folder(download)):
        return None
    files = [path for path in download.index.paths if path.startswith(f"{folder}/") and _is_media(path)]
    names = pd.Series([path.removeprefix(f"{folder}/") for path in files], dtype="str")
    sample = download.sample
    if names.empty or (sample is not None and sample.shape[1] < 2) or not (tested := _test_names(download)):
        return None
    test_names, listed = tested
    test_paths = paths.resolved(download.index, test_names, "test").dropna().astype("str")
    if test_paths.isin(files).any():
        return None
    parts = path_parts.recurring(names)
    if not (chosen := _class_part(parts, test_paths, sample)):
        return None
    labels = parts.pop(chosen)
    renaming, labels = _renaming(labels, sample, download.overview)
    header, *headers = ["file", _LABEL] if sample is None else sample.columns
    _check_flags(download, header, headers)
    wanted = answers.find(labels.dropna().to_frame(_LABEL), [], headers, [])
    grouping = _groups_in_paths(parts, labels, test_paths) or _groups_in_a_table(download, names, labels)
    constants = lines(
        fill("FILE = $file", file=header if header not in (_LABEL, _NAME, _GROUP) else "file"),
        fill("CLASS = $pattern", pattern=chosen.code),
        wanted.constants,
        _doubt(labels, sample),
    )
    return task_file(
        _TEMPLATE, constants=constants, folder=paths.under_raw(folder, bare=True), steps=lines(renaming, grouping),
        suffixes=sorted({PurePosixPath(path).suffix.lower() for path in files}), names=listed, id=header,
        lookup=paths.lookup(download.index, test_names, "test"), columns=wanted.columns,
        group=Code(', group="group"' if grouping else ""),
    )  # fmt: skip


def _is_media(path: str) -> bool:
    return path.lower().endswith(media.MEDIA)


def _train_folder(download: Download) -> str | None:
    """The one that is named so, or else the only one with files that are not the test's."""
    index = download.index
    if named := (download.overrides.train and download.files.train) or index.media_folder("train"):
        return named.rstrip("/")
    test = index.media_folder("test")
    others = {os.path.dirname(path) for path in index.paths if _is_media(path) and not path.startswith(f"{test}/")}
    return os.path.commonpath([*others]) if test and others else None


def _test_names(download: Download) -> tuple[pd.Series, Code] | None:
    """The test files as a submission names them, and the source that lists them."""
    index, files, sample = download.index, download.files, download.sample
    told = download.overrides.test if download.test is None else None
    folder = told.rstrip("/") if told else index.media_folder("test")
    found = [
        PurePosixPath(path) for path in index.paths if folder and path.startswith(f"{folder}/") and _is_media(path)
    ]
    for name, table in ((files.sample, sample), (files.test, download.test)):
        # A short sample only shows the form.
        if table is not None and not len(table) < min(SHORT_SAMPLE + 1, len(found)):
            first, names = table.columns[0], tables.as_text(table.iloc[:, 0])
            listed = fill("$table[$first]", table=download.reader(name, [first]), first=first)
            return (names, listed) if index.holds(names) else None
    has_suffix = sample is None or sample.empty or _is_media(str(sample.iloc[0, 0]))
    names = pd.Series([path.name if has_suffix else path.stem for path in found], dtype="str")
    return (names, Code("list(test_files)")) if found and names.is_unique else None


def _class_part(parts: dict[Part, pd.Series], test_paths: pd.Series, sample: pd.DataFrame | None) -> Part | None:
    """The topmost folder that varies, unless the sample shows the classes of another part."""
    fits = {
        part: _fit(values, sample)
        for part, values in parts.items()
        if not (part.is_folder and values.str.lower().isin(_NO_CLASSES).any())
    }
    if shown := [part for part in fits if fits[part] == _SHOWN]:
        return shown[0]
    if any(part.is_folder for part in parts):
        return max((part for part in fits if part.is_folder), key=fits.__getitem__, default=None)
    # What the test files' names have too is no label.
    hidden = [part for part in fits if part.of(test_paths).isin(parts[part].dropna()).mean() < 0.5]
    return next((part for part in hidden if fits[part] == _POSSIBLE), None)


def _fit(labels: pd.Series, sample: pd.DataFrame | None) -> int:
    if sample is None:
        return _POSSIBLE
    if sample.shape[1] > 2:
        with suppress(UserError):
            answers.find(labels.dropna().to_frame(_LABEL), [], list(sample.columns[1:]), [])
            return _SHOWN
        return _UNLIKE
    classes, cells = set(labels.dropna()), tables.as_text(sample.iloc[:, 1]).drop_duplicates()
    are_numbers = columns.as_numbers(cells) is not None and (cells != "").any()
    if cells.map(lambda cell: cell in classes or {*cell.split()} <= classes).all() and (cells != "").any():
        return _POSSIBLE if are_numbers else _SHOWN
    return _POSSIBLE if are_numbers and len(classes) == 2 else _UNLIKE


def _renaming(labels: pd.Series, sample: pd.DataFrame | None, text: str) -> tuple[Code, pd.Series]:
    """The overview may number the classes, or list some and call the rest unknown. Returns the new labels too."""
    classes = sorted(labels.dropna().unique())
    if sample is None or sample.shape[1] > 2:
        return Code(), labels
    if columns.as_numbers(sample.iloc[:, 1]) is not None:
        said = {name: rf"(?i)\b(\d+) ?(?:[=:]|for) ?{re.escape(name)}\b|\b{re.escape(name)} ?[=:] ?(\d+)\b"
                for name in classes}  # fmt: skip
        numbers = {name: found[1] or found[2] for name in classes if (found := re.search(said[name], text))}
        if len(set(numbers.values())) == len(classes):
            return fill('train["label"] = train["label"].map($numbers)', numbers=numbers), labels.map(numbers)
    for run in re.findall(r"\b\w+(?:, (?:and |or )?\w+){2,}", re.sub(r"[`\"'*]", "", text)):
        words = re.split(", (?:and |or )?", run)
        kept, rest = [name for name in classes if name in words], {"unknown", "other"} & {*words}
        if rest and max(2, len(words) / 2) <= len(kept) < len(classes):
            step = 'listed = $kept\ntrain["label"] = train["label"].dropna().where(train["label"].isin(listed), $rest)'
            return fill(step, kept=kept, rest=min(rest)), labels.where(labels.isin(kept) | labels.isna(), min(rest))
    return Code(), labels


def _doubt(labels: pd.Series, sample: pd.DataFrame | None) -> Code:
    if sample is None or _fit(labels, sample) != _UNLIKE or not (cell := tables.as_text(sample.iloc[:, 1]).iloc[0]):
        return Code()
    classes = listing(sorted(labels.dropna().unique()), 4)
    doubt = f"The sample answers {cell[:40]!r}, which is none of the classes in the paths ({classes})."
    return warning(f"{doubt} If the host names them otherwise, map them in the task file.")


def _check_flags(download: Download, header: str, headers: list[str]) -> None:
    told = download.overrides
    if odd := [name for name in told.targets if not tables.match(name, {_LABEL, *headers})]:
        raise UserError(f"--target names {listing(odd)}, and the only label is the class in the path.", "Leave it out.")
    if told.id_column and not tables.match(told.id_column, [header]):
        raise UserError(f"--id names {told.id_column}, and the files are named by {header}.", "Leave it out.")


def _groups_in_paths(parts: dict[Part, pd.Series], labels: pd.Series, test_paths: pd.Series) -> Code:
    """A part such as the speaker: one that recurs among the train files, and that the test files do not share."""
    for part, values in parts.items():
        theirs = pd.Series(test_paths.str.split("/").explode()) if part.is_folder else part.of(test_paths)
        is_apart = theirs.isin(values.dropna()).sum() < 0.05 * len(test_paths)
        if is_apart and not path_parts.is_counter(part, values) and _can_be_held_out(values, labels):
            return fill('train["group"] = names.str.extract($pattern)[0]', pattern=part.code)
    return Code()


def _groups_in_a_table(download: Download, names: pd.Series, labels: pd.Series) -> Code:
    """A table that lists the train files, with a column such as the subject."""
    own = names.str.replace(".*/", "", regex=True)
    for name in download.table_names if own.is_unique else []:
        group = next((column for column in download.columns(name) if tables.words(column) & _GROUP_WORDS), None)
        if group is None or (table := download.table(name)) is None:
            continue
        for key in table.columns:
            if (keys := tables.as_text(table[key])).is_unique and own.isin(keys).mean() > 0.9:
                if _can_be_held_out(own.map(table[group].set_axis(keys)), labels):
                    return fill(_GROUPS_BY_TABLE, table=download.reader(name, [key, group]), key=key, group=group)
    return Code()


def _can_be_held_out(groups: pd.Series, labels: pd.Series) -> bool:
    """Nearly all files must be of a class that several groups have, or a fold could not learn it."""
    is_learnable = (groups.groupby(labels).transform("nunique") >= _FEWEST_GROUPS).mean() > 0.9
    return bool(is_learnable and groups.value_counts(normalize=True).max() <= 0.5)
