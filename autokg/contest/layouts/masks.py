"""Run-length masks: semantic or instance segmentation, with the labels in a table or in image files."""

import re
from dataclasses import dataclass
from pathlib import PurePosixPath

import numpy as np
import pandas as pd
from PIL import Image

from autokg.base.errors import UserError
from autokg.contest.layouts import image_patterns, mask_tables, own_metric
from autokg.contest.layouts import masks_template as template
from autokg.contest.layouts.download import Download
from autokg.contest.layouts.mask_tables import MaskTable
from autokg.contest.layouts.source import Code, fill, lines, literal, task_file, warning
from autokg.contest.reading import tables
from autokg.contest.reading.media import IMAGES

_IOU = r"iou|miou|intersection over union|jaccard"
_METRICS = {
    "f2_over_iou": rf"f ?2(?: \w+){{0,8}} (?:{_IOU})",
    "precision_over_iou": rf"average precision|map|(?:{_IOU})(?: \w+){{0,2}} thresholds",
    "global_dice": r"global dice",
    "dice": r"dice|f ?1",
    "iou": _IOU,
}
_OF_OBJECTS = {
    "f2_over_iou": "5 * hits / (5 * hits + 4 * missed + false)",
    "precision_over_iou": "hits / (hits + missed + false)",
}
_OF_WHOLES = {
    "global_dice": "[2 * common.item(), (union + common).item()]",
    "dice": "(2 * common / (union + common)).item() if union else 1.0",
    "iou": "(common / union).item() if union else 1.0",
}
_SAYS_RUNS = r"(?i)run[- ]length|(?<![a-z])rle(?![a-z])|encoded_?pixels"
_ASKS_TO_SCALE = r"(?i)\b(?:predict|submi|mask)\w*[^.]{0,60}\b(?:must|should|need to)\b[^.]{0,20}(?:scal|resiz|sampl)"
_WRITE_ONE = "Write a task file that decodes them."
_OWN_COLUMNS = ("id", "image", "width", "height", "objects", "group")
# All items' predictions together have at most about this many pixels.
_MAX_PIXELS, _SIDES = 250e6, (32, 192)
# From this many lines of pixels in all the train masks, scoring is slow, and fewer knobs are tried.
_MANY_LINES = 3e6
_MAX_TABLES = 20


@dataclass
class _Labels:
    ids: set[str]
    patterns: list[str]
    classes: list[str]
    # Makes `objects` in `prepare`.
    source: Code
    # Some objects' shares of their images.
    areas: list[float]
    # One image's height and width.
    shape: tuple[int, ...]
    table: MaskTable | None = None


def recognise(download: Download) -> str | None:
    index, name = download.index, download.files.sample
    if not name or not any(path.lower().endswith(IMAGES) for path in index.paths):
        return None
    shown = download.sample
    if shown is None or shown.shape[1] > 3 or not (sample := mask_tables.read(index, name, shown)):
        return None
    table = next(filter(None, (mask_tables.read(index, *one, sample) for one in _other_tables(download))), None)
    # A point or a box is two or four numbers too.
    if table and table.rows["runs"].str.count(" ").max() < 5:
        return None
    patterns = image_patterns.covering(download.raw, table.patterns, "train") if table else []
    pairs = mask_tables.probed(download.raw, table, patterns) if table else []
    first = mask_tables.first_pixel(table, download.overview)
    if table and not all(mask_tables.fit(*pair) for pair in pairs):
        if not re.search(_SAYS_RUNS, f"{table.runs} {download.overview}"):
            return None
        raise UserError(f"the runs in {table.name} are no rising starts and lengths within their images.", _WRITE_ONE)
    labels = _in_table(download, table, patterns, pairs, sample) if table else _in_files(download, sample)
    if labels is None:
        return None
    order, evidence = mask_tables.order(pairs, first, download.overview)
    return _written(download, sample, labels, order, evidence, first)


def _other_tables(download: Download) -> list[tuple[str, pd.DataFrame]]:
    """The train table first."""
    files = download.files
    names = [path for path in download.index.paths if path.lower().endswith(tables.WRITABLE) and path.count("/") < 3]
    names = [path for path in names if not re.search(r"(?i)test|solution|answer|submission", PurePosixPath(path).name)]
    ranked = sorted(
        {*names} - {files.sample}, key=lambda path: (path != files.train, "train" not in path.lower(), path)
    )
    return [
        (name, table) for name in ranked[:_MAX_TABLES] if (table := download.table(name)) is not None and len(table)
    ]


def _in_table(
    download: Download,
    table: MaskTable,
    patterns: list[str],
    pairs: list[tuple[np.ndarray, np.ndarray]],
    sample: MaskTable,
) -> _Labels:
    if not pairs:
        raise UserError("their images do not open.", _WRITE_ONE)
    source = fill(template.FROM_TABLE, table=_reader(download, table), rows=table.as_source())
    ids = set(table.rows["id"])
    if table.empty is None:
        source = lines(source, fill(template.UNLISTED, pattern=patterns[0], ending=_ending(patterns[0])))
    drawn = table.rows.loc[table.rows["runs"] != "", "kind"]
    classes = sample.classes if set(drawn) <= set(sample.classes) else sorted(set(drawn))
    if (classes != [""]) != bool(sample.class_column or sample.separator):
        raise UserError(f"only one of {table.name} and the sample has classes.", _WRITE_ONE)
    pixels = np.median([image.size for image, _ in pairs])
    some = table.rows["runs"][drawn.index[:: len(drawn) // 500 + 1]]
    areas = [mask_tables.numbers(runs)[:, 1].sum() / pixels for runs in some]
    return _Labels(ids, patterns, classes, source, areas, pairs[0][0].shape, table)


def _in_files(download: Download, sample: MaskTable) -> _Labels | None:
    """Pairs of an image and a mask, in two folders or by the ending of their names."""
    if not (sample.rows["runs"].any() or re.search(_SAYS_RUNS, f"{sample.runs} {download.overview}")):
        return None
    stems = {PurePosixPath(path).stem for path in download.index.paths if path.lower().endswith(IMAGES)}
    found = image_patterns.find(download.index, stems)
    tested = image_patterns.covering(download.raw, sample.patterns, "test")
    found = {one: ids for one, ids in found.items() if len(ids) >= 4 and not ("test" in one.lower() and one in tested)}
    masks = [one for one, ids in found.items() if image_patterns.holds_masks(download.raw, one, ids)]
    paired = {(mask, one): found[mask] & found[one] for mask in masks for one in found if one not in masks}
    best = max(paired, key=lambda pair: (len(paired[pair]), "test" not in pair[1].lower()), default=None)
    if not best or len(paired[best]) < 4:
        return None
    ids, pattern = paired[best], best[0]
    paths = [download.raw / pattern.format(name) for name in image_patterns.probes(ids, 40)]
    levels = [one for one in map(image_patterns.pixels, paths) if one is not None]
    cut = 127 if pattern.lower().endswith((".jpg", ".jpeg")) else 0
    converted, selected = '.convert("L")', f"levels > {cut}"
    if len(sample.classes) > 1:
        with Image.open(paths[0]) as image:
            values = {*map(str, np.unique(np.asarray(image)).tolist())}
            if len(image.getbands()) > 1 or not values <= {"0", *sample.classes}:
                raise UserError("the mask files' values are not the sample's classes.", _WRITE_ONE)
        converted, selected = "", "levels == int(kind)"
    source = fill(
        template.FROM_FILES,
        pattern=pattern,
        ending=_ending(pattern),
        converted=Code(converted),
        selected=Code(selected),
    )
    areas = [float((one > cut).mean()) / len(sample.classes) for one in levels if (one > cut).any()]
    return _Labels(ids, [best[1]], sample.classes, source, areas, levels[0].shape) if areas else None


def _written(
    download: Download, sample: MaskTable, labels: _Labels, order: str, evidence: str | None, first: int
) -> str:
    table, classes, test_ids = labels.table, labels.classes, set(sample.rows["id"])
    has_instances = any(one and one.rows.duplicated(["id", "kind"]).any() for one in (table, sample))
    metric, doubt = own_metric.chosen(download, _METRICS, "precision_over_iou" if has_instances else "dice")
    doubts = [doubt]
    splits = has_instances and metric in _OF_OBJECTS
    if not evidence and not table:
        doubts.append('That runs go down the columns is a guess: if they go along the rows, set ORDER to "C".')
    height, width = labels.shape
    if size := _submitted_size(download.overview, height, width):
        doubts.append(f"Masks are submitted {size[0]} pixels high and {size[1]} wide, as the overview seems to ask.")
    small = float(f"{np.quantile(labels.areas, 0.1) / 2:.1g}")
    knobs = {"threshold": [0.2, 0.3, 0.4, 0.5], "min_area": [0.0, small]}
    if len(labels.ids) * len(classes) * min(size or (height, width)) > _MANY_LINES:
        knobs["threshold"] = [0.3, 0.45]
    cells = {sample.key: "name", sample.runs: "runs"}
    cells |= {sample.key: f"name + {literal(sample.separator)} + kind"} if sample.separator else {}
    cells |= {sample.class_column: "kind"} if sample.class_column else {}
    is_free = splits or len(sample.rows) != len(test_ids) * len(classes)
    group = _group(labels.ids, test_ids)
    if metric in _OF_OBJECTS:
        compare = fill(template.AS_OBJECTS, formula=Code(_OF_OBJECTS[metric]))
    else:
        compare = fill(template.AS_WHOLES, result=Code(_OF_WHOLES[metric]))
    return task_file(
        template.TEMPLATE, metric=download.overrides.metric or metric, warning=warning(*doubts),
        knobs=knobs, classes=classes, empty=(table and table.empty) or sample.empty or "",
        imports=Code("from scipy import ndimage" * splits), free_rows=Code("FREE_ROWS = True" * is_free),
        order=order, order_evidence=Code(evidence or "a guess"), first=first,
        side=int(np.clip((_MAX_PIXELS / len(classes) / (len(labels.ids) + len(test_ids))) ** 0.5, *_SIDES)),
        located=fill(image_patterns.LOCATED), sample=_reader(download, sample), sample_rows=sample.as_source(classes),
        objects=labels.source, train_patterns=labels.patterns,
        test_patterns=image_patterns.covering(download.raw, sample.patterns, "test"),
        inputs=lines(fill(template.RESIZED, size=size) if size else "", *_inputs(download, labels, test_ids), group),
        group=Code(', group="group"' * bool(group)), planes=Code("len(CLASSES), " * (len(classes) > 1)),
        parts=fill(template.COMPONENTS) if splits else Code("parts = [mask]"),
        row=Code(f"({', '.join(cells[name] for name in sample.header)})"), header=sample.header, compare=compare,
        result=Code("np.divide(*np.sum(results, axis=0))" if metric == "global_dice" else "np.mean(results)"),
    )  # fmt: skip


def _inputs(download: Download, labels: _Labels, test_ids: set[str]) -> list[Code]:
    """Joins what the tables say of both sides' images: a table of them all, or a train and a test table's columns."""
    own = labels.table.columns if labels.table else []
    others = [name for name, _ in _other_tables(download) if not labels.table or name != labels.table.name]
    joins = []
    for first, second in dict.fromkeys(
        [*zip(others, others, strict=True), (download.files.train, download.files.test)]
    ):
        sides = {"train": _by_id(download, first, labels.ids), "test": _by_id(download, second, test_ids)}
        common = [name for name in sides["train"][1] if name in sides["test"][1] and name not in (*own, *_OWN_COLUMNS)]
        for side, (source, _) in sides.items() if common else ():
            joins.append(fill(template.JOINED, side=Code(side), source=source, columns=common))
    return joins


def _by_id(download: Download, name: str | None, ids: set[str]) -> tuple[Code, list[str]]:
    """The code of a table indexed by these ids, and its other columns. There are none unless it has the ids."""
    if (table := download.table(name)) is None:
        return Code(), []
    for key in table.columns[:3]:
        if len(ids & {*tables.as_text(table[key])}) > 0.9 * len(ids):
            source = fill("$table.drop_duplicates($key).set_index($key)", table=download.reader(name, [key]), key=key)
            return source, list(table.columns.drop(key))
    return Code(), []


def _group(train: set[str], test: set[str]) -> Code:
    """Where names such as case7_12 show groups that the test images do not share."""
    for separator in "_-":
        seen, unseen = (
            pd.Series([name.partition(separator)[0] for name in ids if separator in name]) for ids in (train, test)
        )
        if len(seen) == len(train) and 10 <= seen.nunique() <= len(train) / 2 and not unseen.isin(seen).any():
            return fill('train["group"] = train["id"].str.partition($separator)[0]', separator=separator)
    return Code()


def _submitted_size(overview: str, height: int, width: int) -> tuple[int, int] | None:
    """The height and width to which the overview says that predicted masks must be scaled."""
    for paragraph in overview.splitlines():
        if re.search(_ASKS_TO_SCALE, paragraph):
            for found in re.findall(r"(\d+) ?[x×] ?(\d+)", paragraph):
                short, long = sorted(map(int, found))
                if [short, long] != sorted([height, width]):
                    return (short, long) if height <= width else (long, short)
    return None


def _reader(download: Download, table: MaskTable) -> Code:
    read = download.reader(table.name, table.columns)
    return read if "dtype=str" in read or "assign" in read else Code(f'{read}.astype("string").fillna("")')


def _ending(pattern: str) -> str:
    return pattern.rpartition("{0}")[2].format()
