"""Reads JSON that people edit into dataclasses, and names whatever does not fit.

The loop loads these files at every step, which is why this does not use pydantic: importing it takes longer
than the rest of a step.
"""

import json
import math
import re
from dataclasses import MISSING, fields, is_dataclass
from pathlib import Path
from types import NoneType, UnionType
from typing import Annotated, Any, Literal, Union, get_args, get_origin

from autokg.base.errors import UserError
from autokg.base.statefile import VERSION, Json
from autokg.base.text import decode, one_line, size

POSITIVE = "positive"

LARGEST_BYTES = 32 << 20

_STRING = r'("(?:[^"\\\n]|\\.)*")'
_STRING_OR_COMMENT = re.compile(_STRING + r"|(?://|#)[^\n]*|/\*(?s:.*?)(?:\*/|\Z)")
_STRING_OR_TRAILING_COMMA = re.compile(_STRING + r"|,(?=\s*[}\]])")
_NAMES = {str: "text in quotes", bool: "true or false", list: "a list", dict: "an object in braces"}


def read_edited(path: Path) -> Json:
    """Parse a hand-edited file, forgiving its encoding and line ends, comments and trailing commas."""
    if path.stat().st_size > LARGEST_BYTES:
        raise UserError(f"{path} is larger than the limit of {size(LARGEST_BYTES)}.", "Put the right file there.")
    text = decode(path.read_bytes()).replace("\r\n", "\n").replace("\r", "\n")
    for forgiven in (_STRING_OR_COMMENT, _STRING_OR_TRAILING_COMMA):
        # Blanked and not removed, so that a fault keeps its line and column.
        text = forgiven.sub(lambda found: found[1] or re.sub(r".", " ", found[0]), text)

    def without_twins(pairs: list[tuple[str, Any]]) -> Json:
        content: Json = {}
        for name, value in pairs:
            if content.setdefault(name, value) is not value:
                raise UserError(f"{path} has the key {name} twice in one object.", "Merge the two, or remove one.")
        return content

    try:
        content = json.loads(text, object_pairs_hook=without_twins)
    except json.JSONDecodeError as error:
        line = one_line(text.split("\n")[error.lineno - 1], 80)
        raise UserError(
            f"{path} is not valid JSON: {error.msg} at line {error.lineno}, column {error.colno}.", _remedy(line, text)
        ) from None
    except (RecursionError, ValueError):
        raise UserError(
            f"{path} is nested too deeply, or has an endless number.", "Put the right file there."
        ) from None
    _expect(dict, content, str(path))
    version = content.pop("version", VERSION)
    if version not in (VERSION, str(VERSION)):
        raise UserError(f"{path} has format version {version}, and this autokg knows {VERSION}.", "Upgrade autokg.")
    return content


def convert(kind: Any, value: Any, key: str) -> Any:
    """Check `value` against the annotation `kind`. `key` is its dotted name, for messages."""
    origin, arguments = get_origin(kind), get_args(kind)
    if origin in (Union, UnionType):
        (inner,) = (argument for argument in arguments if argument is not NoneType)
        return None if value is None else convert(inner, value, key)
    if origin is Annotated:
        number = convert(arguments[0], value, key)
        if number == 0:
            raise _wrong(key, "a number above 0", value)
        return number
    if origin is Literal:
        if isinstance(value, str) and value not in arguments and value.strip().lower() in arguments:
            return value.strip().lower()
        if value not in arguments:
            raise _wrong(key, f"one of {', '.join(arguments)}", value)
        return value
    if origin is list:
        return [convert(arguments[0], item, f"{key}[{at}]") for at, item in enumerate(_expect(list, value, key))]
    if origin is dict:
        return {
            convert(arguments[0], name, f"each key of {key}"): convert(arguments[1], item, f"{key}.{name}")
            for name, item in _expect(dict, value, key).items()
        }
    if is_dataclass(kind):
        return _instance(kind, _expect(dict, value, key), f"{key}." if key else "")
    if kind is bool and isinstance(value, str) and value.strip().lower() in ("true", "false"):
        return value.strip().lower() == "true"
    return _number(kind, value, key) if kind in (int, float) else _expect(kind, value, key)


def _remedy(line: str, text: str) -> str:
    if not text.strip():
        return "It is empty. The least that it can hold is {}."
    if re.search("[“”‘’']", line):
        return f'Use straight double quotes (") in that line: {line}'
    return f"Mend that line: {line}" if line else "Mend that line."


def _instance(kind: Any, given: Json, prefix: str) -> Any:
    known = {entry.name: entry for entry in fields(kind)}
    for name in given.keys() - known.keys():
        from difflib import get_close_matches

        close = get_close_matches(name, known, n=1)
        remedy = f"Did you mean {prefix}{close[0]}?" if close else f"The keys here are {', '.join(known)}."
        raise UserError(f"unknown key {prefix}{name}.", remedy)
    for name, entry in known.items():
        if name not in given and entry.default is MISSING and entry.default_factory is MISSING:
            raise UserError(f"the key {prefix}{name} is missing.", "Put it back.")
    return kind(**{name: convert(known[name].type, value, prefix + name) for name, value in given.items()})


def _number(kind: type, value: Any, key: str) -> float:
    if kind is int and isinstance(value, str) and re.fullmatch(r"\s*\d{1,3}[.,]\d{3}\s*", value):
        raise _wrong(key, "a whole number with no separator", value)
    try:
        number = math.nan if isinstance(value, bool) else float(value)
    except (TypeError, ValueError, OverflowError):
        number = math.nan
    if not 0 <= number < 1e15 or (kind is int and not number.is_integer()):
        raise _wrong(key, f"a {'whole ' if kind is int else ''}number that is not negative", value)
    return int(number) if number.is_integer() else number


def _expect(kind: type, value: Any, key: str) -> Any:
    if not isinstance(value, kind):
        raise _wrong(key, _NAMES[kind], value)
    return value


def _wrong(key: str, expected: str, value: Any) -> UserError:
    return UserError(f"{key} should be {expected}, not {json.dumps(value, ensure_ascii=False)[:80]}.", "Correct it.")
