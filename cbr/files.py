"""Versioned JSON files: validated on read, replaced atomically, changed under a lock, set aside when damaged."""

import fcntl
import json
import math
import os
import time
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import fields, is_dataclass
from datetime import UTC, datetime
from functools import cache
from pathlib import Path
from types import UnionType
from typing import Any, Literal, get_args, get_origin

from cbr.errors import CbrError, Warn

VERSION = 1


def now() -> str:
    return datetime.now(UTC).isoformat(timespec="seconds")


def parse(raw: bytes, name: object) -> dict[str, Any]:
    """Parse a versioned object. Raises ValueError for damage, and CbrError for a newer format, which is left alone."""
    try:
        content = json.loads(raw)
    except RecursionError:
        raise ValueError("it is nested too deeply") from None
    if not isinstance(content, dict) or not isinstance(content.get("version"), int):
        raise ValueError("it is not an object with a version")
    if content["version"] > VERSION:
        raise CbrError(
            f"{name} has format version {content['version']}, and this program knows {VERSION}.", "Upgrade autokg."
        )
    return content


def encode(content: Mapping[str, Any]) -> bytes:
    text = json.dumps({"version": VERSION, **content}, indent=1, ensure_ascii=False, allow_nan=False)
    return (text + "\n").encode(errors="backslashreplace")


def build(kind: Any, value: Any) -> Any:
    """Convert `value` to the annotation `kind`. Raises ValueError if it does not fit."""
    if kind is str and isinstance(value, str):
        return value if value.isascii() else value.encode(errors="backslashreplace").decode()
    if kind is Any:
        json.dumps(value, allow_nan=False)
        return value
    origin, arguments, members = _parts(kind)
    if origin is UnionType:
        return None if value is None else build(arguments[0], value)
    if origin is Literal and value in arguments:
        return value
    if origin is list and isinstance(value, list):
        return [build(arguments[0], item) for item in value]
    if origin is dict and isinstance(value, dict):
        return {build(str, name): build(arguments[1], item) for name, item in value.items()}
    if members and isinstance(value, dict):
        try:
            return kind(**{name: build(inner, value[name]) for name, inner in members.items() if name in value})
        except TypeError:
            raise ValueError(f"a field of its {kind.__name__.lower()} is missing") from None
    if kind is float and isinstance(value, float) and math.isfinite(value):
        return value
    if (kind is bool and isinstance(value, bool)) or (
        kind in (int, float) and type(value) is int and abs(value) < 1e18
    ):
        return value
    raise ValueError(f"the value {repr(value)[:40]} is out of place")


@cache
def _parts(kind: Any) -> tuple[Any, tuple[Any, ...], dict[str, Any]]:
    members = {one.name: one.type for one in fields(kind)} if is_dataclass(kind) else {}
    return get_origin(kind), get_args(kind), members


def write(path: Path, content: bytes) -> None:
    draft = path.with_name(f".{path.name}.{os.getpid()}.draft")
    try:
        with draft.open("wb") as file:
            file.write(content)
            file.flush()
            os.fsync(file.fileno())
        draft.replace(path)
    finally:
        draft.unlink(missing_ok=True)


@contextmanager
def locked(path: Path) -> Iterator[None]:
    """An exclusive `flock`, which never outlives its holder. It is not re-entrant."""
    path.parent.mkdir(parents=True, exist_ok=True)
    with path.open("a") as lock:
        fcntl.flock(lock, fcntl.LOCK_EX)
        yield


def set_aside(path: Path, why: object, warn: Warn) -> None:
    aside = path.with_name(f"{path.name}.damaged-{time.time_ns()}")
    path.rename(aside)
    warn(f"{path} is damaged ({why}), and was set aside as {aside.name}.")


def read_lists(path: Path, names: Sequence[str], kind: type, warn: Warn) -> dict[str, list[Any]]:
    """Read named lists of records, keeping the valid records of a damaged file. The caller holds the lock."""
    lists: dict[str, list[Any]] = {name: [] for name in names}
    try:
        content, damage = parse(path.read_bytes(), path), ""
    except FileNotFoundError:
        return lists
    except ValueError as error:
        content, damage = {}, str(error)
    for name in names:
        items = content.get(name, [])
        for item in items if isinstance(items, list) else [None]:
            try:
                lists[name].append(build(kind, item))
            except ValueError as error:
                damage = f"in {name}, {error}"
    if damage:
        set_aside(path, damage, warn)
        write_lists(path, lists)
    return lists


def write_lists(path: Path, lists: Mapping[str, Sequence[Any]]) -> None:
    """Write named lists, with a record on each line."""
    dumps = json.JSONEncoder(ensure_ascii=False, allow_nan=False, default=vars).encode
    parts = [f'"version": {VERSION}']
    for name, records in lists.items():
        lines = ",".join(f"\n  {dumps(record)}" for record in records)
        parts.append(f"{dumps(name)}: [{lines}]")
    write(path, ("{\n " + ",\n ".join(parts) + "\n}\n").encode(errors="backslashreplace"))
