"""Fills the template of a task file. Whatever comes from the data enters it as a literal, never as code."""

import re
import textwrap
from string import Template

_WIDTH = 120


class Code(str):
    """Source that goes into a template as it is."""


def fill(template: str, **values: object) -> Code:
    """Each `$name` becomes its value's `literal`. `Code` of several lines takes the indentation of its place.

    A line that is left empty by an empty `Code` is dropped.
    """
    lines = []
    for line in textwrap.dedent(template).strip("\n").split("\n"):
        indent = " " * (len(line) - len(line.lstrip(" ")))
        spelled = {name: _spelled(value, indent) for name, value in values.items() if name in line}
        filled = Template(line).substitute(spelled).rstrip()
        if filled or not line.strip():
            lines.append(re.sub(r"(?m)^ +$", "", filled))
    return Code("\n".join(lines))


def task_file(template: str, **values: object) -> str:
    return fill(template, **values) + "\n"


def lines(*parts: str) -> Code:
    """Several pieces of `Code`, one below the other. Empty ones are left out."""
    return Code("\n".join(filter(None, parts)))


def literal(value: object) -> Code:
    """`repr`, with double quotes wherever they change nothing else."""
    if isinstance(value, list):
        return Code(f"[{', '.join(map(literal, value))}]")
    if isinstance(value, dict):
        return Code(f"{{{', '.join(f'{literal(key)}: {literal(one)}' for key, one in value.items())}}}")
    is_plain = isinstance(value, str) and not {"'", '"'} & {*value}
    return Code(f'"{repr(value)[1:-1]}"' if is_plain else repr(value))


def _spelled(value: object, indent: str) -> str:
    if isinstance(value, Code):
        return value.replace("\n", f"\n{indent}")
    if not isinstance(value, list) or len(repr(value)) < _WIDTH - 20:
        return literal(value)
    rows = [""]
    for item in map(literal, value):
        if rows[-1] and len(indent + rows[-1] + item) > _WIDTH - 6:
            rows.append("")
        rows[-1] += f" {item},"
    return "[" + "".join(f"\n{indent}   {row}" for row in rows) + f"\n{indent}]"


def warning(*doubts: str) -> Code:
    """The line of a task file that has `init` and `task` show these."""
    return fill("WARNING = $text", text=" ".join(filter(None, doubts))) if any(doubts) else Code()
