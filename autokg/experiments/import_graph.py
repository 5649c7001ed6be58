"""Reads what a module imports, and finds the files of those names. It runs none of them."""

import ast
from collections.abc import Iterable, Iterator
from pathlib import Path


def named(nodes: Iterable[ast.AST], place: str) -> Iterator[str]:
    """Dotted names, for a module at the path `place`. `from a import b` gives a and a.b, since b may be a module."""
    for node in nodes:
        if isinstance(node, ast.Import):
            yield from (alias.name for alias in node.names)
        elif isinstance(node, ast.ImportFrom):
            package = place.split("/")[: -node.level] if node.level else []
            base = [*package, *filter(None, [node.module])]
            yield ".".join(base)
            yield from (".".join([*base, alias.name]) for alias in node.names)


def files(parts: list[str], root: Path) -> Iterator[str]:
    """What importing this name would load from below `root`: its packages, and then itself."""
    for length in range(1, len(parts) + 1):
        stem = "/".join(parts[:length])
        for name in (f"{stem}/__init__.py", f"{stem}.py"):
            # On macOS a file answers to any case, and toolkit.Booster would be taken for toolkit/booster.py.
            if stem and (root / name).is_file() and root / name in (root / name).parent.iterdir():
                yield name
                break
