"""Recognises common layouts from the files' structure, and writes their task files. docs/layouts.md is the manual.

A layout is a module with `recognise(download) -> str | None`, and a row in `LAYOUTS`. It returns a task file's source,
or None for files of another shape. It raises UserError where the shape is its own but something stands in the way.

It is also asked where the files read well as plain tables. It must then answer from `download.plain`, without reading
them again, and give a task file only if that reading is wrong.
"""

from collections.abc import Callable
from dataclasses import dataclass

from autokg.contest.layouts import class_paths, compound_ids, labelled_paths, masks, positions, spans, tags, wide_series
from autokg.contest.layouts.download import Download


@dataclass(frozen=True)
class Layout:
    # Completes "The files look like ...".
    title: str
    recognise: Callable[[Download], str | None]
    # Whether the plain reading, where there is one, still gives a right entry if this layout's task file fails.
    may_fall_back: bool = True


# The first whose task file passes its trials is taken.
LAYOUTS = [
    Layout("run-length masks", masks.recognise, may_fall_back=False),
    Layout("classes in the names of folders or files", class_paths.recognise),
    Layout("a table of files whose paths hold the label", labelled_paths.recognise),
    Layout("a row for each position of a sequence", positions.recognise),
    Layout("series with a column for each period", wide_series.recognise),
    Layout("a table whose submission has compound ids", compound_ids.recognise, may_fall_back=False),
    Layout("spans of a text", spans.recognise),
    Layout("sets of tags", tags.recognise),
]
