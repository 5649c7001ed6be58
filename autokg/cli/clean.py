import sys
from dataclasses import asdict
from typing import Annotated

import typer

from autokg.base.errors import UserError
from autokg.base.text import counted
from autokg.base.workspace import Workspace
from autokg.cli import options
from autokg.lifecycle import cleanup
from autokg.referee import queue
from autokg.views import layout

_MOST_LINES = 30
_KINDS = {
    "empty": "an empty run",
    "saved_models": "a losing experiment's saved models",
    "predictions": "predictions too weak for the blend",
    "log": "a losing experiment's long log",
    "leftover": "left over from unfinished work",
    "cache": "the toolkit's cache, rebuilt on demand",
}


def command(
    yes: Annotated[bool, typer.Option("--yes", "-y", help="Remove them without asking.")] = False,
    dry_run: Annotated[bool, typer.Option("--dry-run", help="Only list them.")] = False,
    as_json: options.AsJson = False,
) -> None:
    """Remove empty runs and the bulky files of losing experiments. It lists them first, and asks.

    Every score, error and source is kept, and so are imports and all that the entry, a submission, a stack or an
    unfinished or unaudited experiment needs. With --json, or without a terminal, nothing is removed unless --yes is
    given.

    \b
    autokg clean
    autokg clean --yes
    """
    if yes and dry_run:
        raise UserError("--yes and --dry-run exclude each other.", "Give one of them.")
    workspace = Workspace.find()
    items = cleanup.find(workspace)
    if as_json:
        items = cleanup.remove(workspace, items) if yes else items
        options.show_json({"removed": yes, "bytes": _total(items), "items": [asdict(item) for item in items]})
        return
    options.show(_table(items) or "There is nothing to remove.")
    if queue.worker_pids(workspace) and (workspace.cache).exists():
        options.show("The cache stays while the worker runs. It stops with the run, or after two idle minutes.")
    if not items:
        return
    if yes or (not dry_run and _is_agreed(f"Remove {_summary(items)}?")):
        options.show(f"Removed {_summary(cleanup.remove(workspace, items))}.")
    else:
        options.show(f"Nothing was removed. To remove {_summary(items)}: autokg clean --yes")


def _is_agreed(question: str) -> bool:
    if not (sys.stdin.isatty() and sys.stdout.isatty()):
        return False
    print(f"{question} [y/N] ", end="", flush=True)
    return sys.stdin.readline().strip().lower() in ("y", "yes")


def _table(items: list[cleanup.Item]) -> str:
    largest = sorted(items, key=lambda item: -item.bytes)
    rows = [(item.path, _size(item.bytes), _KINDS[item.kind]) for item in largest[:_MOST_LINES]]
    rest = largest[_MOST_LINES:]
    return layout.table(None, rows) + (f"\nand {len(rest):,} smaller ones. To list all: --json" if rest else "")


def _summary(items: list[cleanup.Item]) -> str:
    return f"{counted(len(items), 'item')} ({_size(_total(items))})"


def _total(items: list[cleanup.Item]) -> int:
    return sum(item.bytes for item in items)


def _size(count: int) -> str:
    for unit, size in (("GB", 10**9), ("MB", 10**6), ("kB", 10**3)):
        if count >= size:
            return f"{count / size:.1f} {unit}"
    return f"{count} B"
