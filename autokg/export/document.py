"""Renders an export as a script or a notebook: the entry, its members' code, the packed library and the launcher."""

import ast
import base64
import json
import lzma
import pprint
import textwrap
from dataclasses import asdict, replace
from pathlib import Path

import numpy as np

from autokg.base.statefile import Json
from autokg.base.text import counted, figure, listing, one_line, printable
from autokg.export import launcher
from autokg.export.contents import MAIN, Contents
from autokg.export.program import items
from autokg.export.shipment import Shipments
from autokg.runtime.spec import MODULES

_MARK = "Written by `autokg export`"
_RUN = f"from {MAIN} import main\n\nif __name__ == '__main__':\n    main()\n"
_WIDTH = 118


def is_export(path: Path) -> bool:
    with path.open("rb") as file:
        return _MARK.encode() in file.read(2000)


def script(contents: Contents, shipments: Shipments) -> str:
    usage = "Usage: python submission.py [DATA] [--models DIR] [--output FILE]"
    header = "#!/usr/bin/env python3\n#\n" + _comment([*_header(contents, shipments), usage])
    blocks = [f"{_comment([note])}\n{code}" for note, code in _blocks(contents, shipments)]
    ending = 'if __name__ == "__main__":\n    launch(ENTRY, CODE, PACKED, [] if is_notebook() else sys.argv[1:])'
    return "\n\n\n".join([header, *blocks, ending]) + "\n"


def notebook(contents: Contents, shipments: Shipments) -> str:
    ending = "launch(ENTRY, CODE, PACKED, ARGUMENTS)"
    arguments = 'Away from Kaggle, name the data here, as in ["path/to/data", "--models", "saved_models"].'
    blocks = [
        (arguments, "ARGUMENTS = []"),
        *_blocks(contents, shipments),
        (f"Writes {_plain(contents.competition.output_name)}.", ending),
    ]
    cells: list[Json] = [{"cell_type": "markdown", "source": "\n\n".join(_header(contents, shipments))}]
    cells += (
        {"cell_type": "code", "source": f"{_comment([note])}\n{code}", "execution_count": None, "outputs": []}
        for note, code in blocks
    )
    for at, cell in enumerate(cells):
        cell |= {"source": cell["source"].splitlines(keepends=True), "id": f"cell-{at}", "metadata": {}}
    kernel = {"name": "python3", "display_name": "Python 3", "language": "python"}
    metadata = {"kernelspec": kernel, "language_info": {"name": "python"}}
    return json.dumps({"cells": cells, "metadata": metadata, "nbformat": 4, "nbformat_minor": 5}, indent=1) + "\n"


def _header(contents: Contents, shipments: Shipments) -> list[str]:
    competition, entry = contents.competition, contents.entry
    members = counted(len(contents.members), "experiment")
    if contents.training:
        return [f"Written by autokg. It trains the folds of {entry['id']}, which autokg then fetches and scores."]
    how, file = "an exact" if competition.kind == "puzzle" else "a cross-validated", _plain(competition.output_name)
    if entry["cv"] is not None:
        members += f", with {how} {_plain(competition.metric)} of {figure(entry['cv'], entry['se'] or None)}"
    does = (
        "answers the evaluation API's gateway, which"
        if competition.evaluation_api
        else ("predicts whatever test set it finds there, and")
    )
    return [
        f"{_MARK}. It needs neither autokg nor the internet.",
        f"The entry {entry['id']} for {_plain(competition.name)}: {members}. It reads the competition's files "
        f"under /kaggle/input, {does} writes {file}.",
        *([f"Attach {listing(shipments, 20)} as datasets, or put their folder beside this file."] if shipments else []),
        f"Needs: {', '.join(contents.needs)}.",
    ]


def _blocks(contents: Contents, shipments: Shipments) -> list[tuple[str, str]]:
    """The (comment, code) pairs that make a script's sections or a notebook's cells."""
    entry = textwrap.indent(pprint.pformat(contents.entry, width=_WIDTH - 8, compact=True, sort_dicts=False), " " * 8)
    blocks = [("The ensemble's weights, and its decision rule.", f"ENTRY = {entry.lstrip()}\nCODE = {{}}")]
    if task := contents.task_file:
        note = "The task file, which prepares the items and renders the submission."
        blocks.append((note, f"CODE[{f'{items.FOLDER}/{task.name}'!r}] = {_literal(task.text)}"))
    for member in contents.members:
        how = "predicts with its saved models" if member.models else "is trained here"
        how += ", before those that are stacked on it" if member.is_base else ""
        path = f"models/{member.id}/{member.source.name}"
        blocks.append((f"{member.id} {how}.", f"CODE[{path!r}] = {_literal(member.source.text)}"))
    # Members freeze their own copies of a module, and identical copies are written once.
    first: dict[str, str] = {}
    for member in contents.members:
        for module in member.modules:
            path = f"models/{member.id}/{MODULES}/{module.name}"
            original = first.setdefault(module.text, path)
            text = _literal(module.text) if original == path else f"CODE[{original!r}]"
            blocks.append((f"A module that {member.id} imports.", f"CODE[{path!r}] = {text}"))

    files = {f"lib/{module.name}": module.text for module in contents.library}
    files |= {"lib/run.py": _RUN, "plan.json": json.dumps(_plan(contents, shipments))}
    packed = base64.b64encode(lzma.compress(json.dumps(files).encode())).decode()
    lines = "\n".join(packed[start : start + _WIDTH] for start in range(0, len(packed), _WIDTH))
    note = "The task, the folds, what each fold chose, and the parts of autokg that run them: JSON, in xz, in base64."
    blocks.append((note, f'PACKED = """\n{lines}\n"""'))
    docstring, _, code = Path(launcher.__file__).read_text(encoding="utf-8").partition('"""\n\n')
    return [*blocks, (docstring.strip('"'), code.strip())]


def _plan(contents: Contents, shipments: Shipments) -> Json:
    competition = contents.competition
    # `host` would reveal where a practice competition's answers are. Predicting needs no metric file.
    overrides = replace(competition.overrides, metric_source=None, task_source=None)
    frozen = competition.task_file and replace(competition.task_file, source="")
    bare = replace(competition, host=None, evidence={}, warnings=[], changes=[], overrides=overrides, task_file=frozen)
    task = bare.as_json()
    del task["direction"]
    return {
        "competition": task,
        "slug": (competition.host or {}).get("slug", competition.name),
        "landmarks": contents.landmarks,
        "folds": base64.b64encode(contents.packed_folds).decode() if contents.folds_fit else None,
        "folds_shape": np.shape(contents.folds.assignment),
        "shipments": shipments,
        "training": contents.training,
        "imports": sorted({name for member in contents.members for name in member.imports}),
        "members": {
            member.id: {
                "choices": {fold: one and asdict(one) for fold, one in member.choices.items()},
                "saved": list(member.models),
                "added": member.added,
                "is_base": member.is_base,
                "wants_gpu": member.wants_gpu,
                "test_predictions": member.test_predictions,
            }
            for member in contents.members
        },
    }


def _literal(text: str) -> str:
    """A string literal that keeps the code in it readable."""
    text = text if text.endswith("\n") else f"{text}\n"
    for quotes in ("'''", '"""'):
        if quotes not in text and printable(text) == text:
            return f"r{quotes}{text}{quotes}"
    escaped = printable(text.replace("\\", "\\\\")).replace("'''", "\\'\\'\\'")
    return f"'''{escaped}'''" if ast.literal_eval(f"'''{escaped}'''") == text else repr(text)


def _comment(paragraphs: list[str]) -> str:
    wrapped = (textwrap.fill(text, _WIDTH, initial_indent="# ", subsequent_indent="# ") for text in paragraphs)
    return "\n#\n".join(wrapped)


def _plain(text: str) -> str:
    return printable(one_line(text)).replace("<", " ").replace("[", " ")
