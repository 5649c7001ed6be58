"""A train table that names files whose paths hold the label too, as train/cat/1.jpg does."""

from autokg.contest.exploring import suspicions
from autokg.contest.layouts import answers, path_parts, paths
from autokg.contest.layouts.download import Download
from autokg.contest.layouts.source import Code, fill, lines, task_file
from autokg.contest.reading import tables

_MOST_ROWS = 2000

_TEMPLATE = '''
"""The files' paths give the label away, so experiments get the files under neutral names."""

import pandas as pd

from autokg.items import Items

LAYOUT = "labels_in_paths"
ID = $id
$constants


def prepare(raw, out):
    train = $train
    test = $test
    # With a mark in front, since text that is a file's path would be given a neutral name.
    train["submitted_id"], test["submitted_id"] = "#" + train[ID].astype(str), "#" + test[ID].astype(str)
    $steps
    # Shuffled, since the order may go by the label too.
    train = train.sample(frac=1, random_state=0)
    return Items(train, test[$inputs], labels=LABELS, ids=$hidden$shared)


def render(items, predictions):
    submission = $columns
    submission.insert(0, $header, items["submitted_id"].str[1:])
    return submission[$order]
'''


def recognise(download: Download) -> str | None:
    plain = download.plain
    if plain is None or not (download.raw / plain.competition.files.train).is_file():
        return None
    task, rows = plain.competition, plain.train.iloc[:: len(plain.train) // _MOST_ROWS + 1]
    files = [name for name, kind in task.columns.items() if kind == "file"]
    found = {name: paths.resolved(download.index, rows[name], "train").dropna().astype("str") for name in files}
    parts = [values for cells in found.values() for values in path_parts.recurring(cells).values()]
    is_named = any(path_parts.are_alike(values, rows[label]) for values in parts for label in task.targets)
    if not files or not (is_named or any(leak.kind == "path" for leak in suspicions.examine(plain).leaks)):
        return None
    train, test, form, key = download.train, download.test, task.submission, task.id_column
    if train is None or not form.id_header:
        return None
    read_test = download.reader(task.files.test or task.files.sample, [form.id_header if test is None else key, *files])
    if test is None and download.sample is not None:
        test = download.sample[[form.id_header]].set_axis([key], axis=1)
        read_test = fill("$read[[$header]].set_axis([ID], axis=1)", read=read_test, header=form.id_header)
    assert test is not None
    # Plain inference pairs a bare list of test files with the train table's first column.
    own = key if key in train.columns else tables.match(key, train.columns) or train.columns[0]
    read_train = download.reader(task.files.train, [own, *files, *(task.targets if task.classes else [])])
    if own != key:
        read_train = fill("$read.rename(columns={$own: ID})", read=read_train, own=own)
    steps = [
        fill(f"{side}[$name] = {side}[$name].map($files)", name=name, files=paths.lookup(download.index, cells, side))
        for name in files
        for side, cells in (("train", train.rename(columns={own: key})[name]), ("test", test[name]))
    ]
    wanted = answers.Answers(task.targets, form.headers, task.classes if form.per_class else [])
    named = [path for name in files for path in (*found[name], *paths.resolved(download.index, test[name], "test"))]
    listed, shared = paths.sharing(paths.shared(download, task.targets, [one for one in named if isinstance(one, str)]))
    return task_file(
        _TEMPLATE, id=key, constants=lines(wanted.constants, listed), train=read_train, test=read_test,
        steps=lines(*steps), inputs=[*task.columns, "submitted_id"], shared=shared, columns=wanted.columns,
        header=form.id_header, order=form.order,
        hidden=Code('["submitted_id"]' if key in task.columns else '["submitted_id", ID]'),
    )  # fmt: skip
