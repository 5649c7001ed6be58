"""Sets of tags in one cell. A small vocabulary becomes yes-or-no targets, and a large one opaque predictions."""

import ast
import re
from collections import Counter
from contextlib import suppress
from typing import Any

import pandas as pd

from autokg.contest import metrics
from autokg.contest.inference import overview
from autokg.contest.layouts import image_patterns, own_metric
from autokg.contest.layouts import tags_template as template
from autokg.contest.layouts.download import Download
from autokg.contest.layouts.source import Code, fill, lines, literal, task_file, warning
from autokg.contest.reading import tables
from autokg.contest.reading.media import IMAGES

# Up to this many tags are targets of their own. Most models are fitted once for each.
_MAX_TARGETS = 30
_MAX_CHANNELS = 4
_F = r"f ?(?:\d(?: \d+)?|beta|score|measure)"
_METRICS = {
    "map@k": r"(?:mean average precision|map) ?(?:@|at) ?(?:k|\d+)|mean average precision",
    "f1_macro": rf"macro(?: \w+)? {_F}|{_F} (?:\w+ ){{0,4}}macro",
    "f1_micro": rf"micro(?: \w+)? {_F}|{_F} (?:\w+ ){{0,4}}micro",
    "f1_samples": _F,
    "jaccard": r"jaccard",
}
_SAYS_TAGS = (
    r"(?i)multi-?\s?label|\btags\b|(?:delimited|separated) (?:list|set)|(?:one or more|multiple|several) (?:\w+ )?"
    r"(?:labels|classes|categories|genres)"
)
_OF_SEQUENCES = r"(?i)levenshtein|edit distance|error rate|\b(?:bleu|rouge|kendall|wer|cer)\b"
_THRESHOLDS = [0.05, 0.1, 0.15, 0.2, 0.25, 0.3, 0.4, 0.5]
# In the place of a separator: the cell spells a list, or is one.
_LITERAL, _LIST = "literal", "list"
_SPLITS = {_LITERAL: 'ast.literal_eval(cell or "[]")', _LIST: "[] if cell is None else cell"}


def recognise(download: Download) -> str | None:
    if download.plain and not any(re.search(r"[ ,;|]", one) for one in download.plain.competition.classes):
        return None
    train, sample = download.train, download.sample
    if train is None or sample is None or sample.shape[1] != 2:
        return None
    test = sample.iloc[:, :1] if download.test is None else download.test
    id_header, header = sample.columns
    key = tables.match(id_header, test.columns) or next(filter(tables.is_named_like_an_id, test.columns), None)
    if key is None:
        return None
    train_key = tables.match(key, train.columns) or (train.columns[0] if download.test is None else None)
    own = [name for name in train if name != train_key and (name not in test or name == header)]
    own = [name for name in own if tables.match(name, download.overrides.targets)] or own
    label = tables.match(header, own) or (own[0] if len(own) == 1 else None)
    if not label or not (separator := _separator(train[label])):
        return None
    sets = [_split(cell, separator) for cell in train[label]]
    if not _are_sets(download, sets, separator):
        return None
    inputs = [name for name in test if name not in (key, label) and name in train]
    steps = [fill("train = train.rename(columns={$old: ID})", old=train_key)] * (train_key not in (key, None))
    sides = {"train": train.rename(columns={train_key: key}), "test": test}
    pictures = _pictures(download, sides, [name for name in (key, *inputs) if name in sides["train"]], key)
    if not inputs and not pictures:
        return None
    steps += pictures
    steps += [Code("train[ID] = train.index.astype(str)")] * (not train_key or not train[train_key].is_unique)
    reading = {
        "key": key, "label": label, "train_split": _splitting(separator), "inputs": lines(*steps),
        "train": download.reader(download.files.train, filter(None, [train_key, label])),
        "test": fill("$table[$columns]", columns=[key, *inputs], table=download.reader(
            download.files.sample if download.test is None else download.files.test, [key])),
    }  # fmt: skip
    return _written(download, sample, sets, separator, reading, has_pictures=bool(pictures))


def _written(
    download: Download, sample: pd.DataFrame, sets: list[list[str]], separator: str, reading: dict[str, Any], *,
    has_pictures: bool,
) -> str:  # fmt: skip
    metric, doubt = own_metric.chosen(download, _METRICS, "f1_samples")
    said = metrics.plain(download.overrides.metric or own_metric.evaluation(download))
    counts, shown = Counter(tag for one in sets for tag in one), tables.as_text(sample.iloc[:, 1])
    joiner = _separator(shown) or (separator if separator not in _SPLITS else "," if " " in "".join(counts) else " ")
    joiner = separator if joiner == " " and " " in "".join(counts) and separator not in _SPLITS else joiner
    fewest, most = int(all(sets)), max(map(len, sets))
    if metric == "map@k":
        k = re.search(r"(?:@|\bat\b|\bk\b) ?([1-9]\d*)", said)
        fewest = most = int(k[1]) if k else max(most, len(_split(shown.iloc[0], joiner)))
    weight = re.search(r"\b(?:f|beta) ?(0 \d+|[1-9])\b", said)
    beta = float(weight[1].replace(" ", ".")) if weight else 1.0
    if metric == "f1_samples" and (re.search(rf"weighted {_F}|{_F} weighted", said) or ("beta" in said and not weight)):
        doubt = "The score is the mean of each row's F1, which is not quite the metric named. Edit the task file."
    functions = [fill(image_patterns.LOCATED)] * has_pictures
    if metric != "jaccard":
        functions.append(fill(template.AVERAGE_PRECISION if metric == "map@k" else template.F_BETA, beta=beta))
    constants = [fill("KNOBS = $knobs", knobs={"threshold": _THRESHOLDS})] * (metric != "map@k")
    if len(counts) <= _MAX_TARGETS:
        constants.append(fill('KIND = "multilabel"\nTAGS = $tags', tags=sorted(counts)))
        about = "Each tag is a yes-or-no target."
        returned, chances, truth = template.AS_TARGETS, template.TARGET_CHANCES, template.TARGET_TRUTH
    else:
        commonest = {tag: round(count / len(sets), 3) for tag, count in counts.most_common(min(most, 5))}
        functions.append(fill(template.OPAQUE, commonest=commonest))
        about = "A prediction is a dictionary of the likely tags' probabilities."
        returned, chances, truth = template.AS_LISTS, "predictions", 'items["tags"]'
    imports = lines(
        "import ast" * (_LITERAL in (separator, joiner)), "from collections import Counter" * (metric == "f1_macro"),
        "from pathlib import Path" * has_pictures,
    )  # fmt: skip
    return task_file(
        template.TEMPLATE, **reading, about=Code(about),
        imports=lines(imports, " " * bool(imports), "import numpy as np"),
        metric=download.overrides.metric or metric.replace("@k", f"@{most}").replace("f1", f"f{beta:g}"),
        warning=warning(doubt), constants=lines(*constants), fewest=fewest, most=most,
        functions=Code("\n\n\n".join(functions)), returned=fill(returned), chances=Code(chances), truth=Code(truth),
        joined=Code("repr" if joiner == _LITERAL else f"{literal(joiner)}.join"),
        given_split=Code(_SPLITS.get(joiner, f"cell.split({literal(joiner)})")),
        id_header=sample.columns[0], header=sample.columns[1],
        answered=Code(template.TARGET_ANSWERS if len(counts) <= _MAX_TARGETS else "items"),
        counts=fill(template.COUNTS) if metric == "f1_macro" else Code(), score=Code(template.SCORES[metric]),
    )  # fmt: skip


def _separator(cells: pd.Series) -> str | None:
    """None where hardly any cell holds several things."""
    filled = cells.dropna()
    if filled.dtype == object and not filled.map(lambda cell: isinstance(cell, str)).any():
        return _LIST if len(filled) and filled.map(pd.api.types.is_list_like).all() else None
    text = tables.as_text(filled)
    text = text[text != ""]
    if len(text) and text.str.fullmatch(r"\[.*\]").all():
        return _LITERAL
    return next((one for one in "|;, " if text.str.contains(one, regex=False).mean() > 0.02), None)


def _split(cell: Any, separator: str) -> list[str]:
    parts = cell
    if isinstance(cell, str):
        parts = cell.split(separator)
        with suppress(ValueError, SyntaxError):
            parts = ast.literal_eval(cell or "[]") if separator == _LITERAL else parts
    return [*filter(None, (str(part).strip() for part in parts))] if pd.api.types.is_list_like(parts) else []


def _splitting(separator: str) -> Code:
    return Code(_SPLITS.get(separator, f"cell.split({literal(separator)}) if isinstance(cell, str) else []"))


def _are_sets(download: Download, sets: list[list[str]], separator: str) -> bool:
    """As against sentences, sequences, lists of measurements, and classes whose names have several words."""
    counts, cells = Counter(tag for one in sets for tag in one), set(map(tuple, sets))
    sizes = pd.Series([*map(len, sets)])
    repeats = sum(len(set(one)) < len(one) for one in sets) / len(sets)
    are_measured = any(re.fullmatch(r"-?\d*\.\d+|[\[{(].*", tag) for tag in counts)
    if len(counts) < 3 or repeats > 0.01 or are_measured or sizes.max() < 2:
        return False
    if sum(count == 1 for count in counts.values()) > 0.25 * counts.total():
        return False
    # Tags combine freely, so there are more different cells than tags.
    combine = len(cells) > len(counts) and sizes.nunique() > 1
    is_said = bool(re.search(_SAYS_TAGS, download.overview))
    if own_metric.named(download, _METRICS):
        return is_said or (combine and (len(cells) > 2 * len(counts) or separator != " "))
    # Another metric, such as accuracy or an edit distance, takes the cell as a whole.
    is_whole = download.overrides.metric or overview.named_metrics(download.overview)
    if is_whole or re.search(_OF_SEQUENCES, download.overview):
        return False
    return combine and (is_said or len(cells) > 2 * len(counts))


def _pictures(download: Download, sides: dict[str, pd.DataFrame], columns: list[str], key: str) -> list[Code]:
    """Adds the images that a column names: one for each item, or one for each channel."""
    for name in columns if any(path.lower().endswith(IMAGES) for path in download.index.paths) else []:
        found = {side: image_patterns.find(download.index, tables.as_text(rows[name])) for side, rows in sides.items()}
        if any(len(set().union(*found[side].values())) < 0.9 * rows[name].nunique() for side, rows in sides.items()):
            continue
        channels = sorted({end for one in found["train"] if (end := re.sub(r".*\{0\}|\.\w+$", "", one))})
        steps = []
        for channel in channels[:_MAX_CHANNELS] if len(channels) > 1 else [""]:
            column = "image" + channel if "image" not in columns else f"image file{channel}"
            for side, patterns in found.items():
                own = {one: ids for one, ids in patterns.items() if "{0}" + channel in one}
                line = f"{side}[$column] = located(raw, $patterns, {side}[$name])"
                steps.append(
                    fill(line, column=column, patterns=image_patterns.covering(download.raw, own, side), name=name)
                )
        return steps + [fill("test = test.drop(columns=$name)", name=name)] * (name != key)
    return []
