"""Prompt templates. A workspace's prompts/ folder overrides the shipped one, file by file.

`{{name}}` is a value, `{{#name}}…{{/name}}` is kept only if that value is not empty, `{{^name}}…{{/name}}` only if it
is, and `{{> file}}` is another template. Values are put in last and once, so none is ever read as a template.
"""

import re
from collections.abc import Mapping

from autokg.base.errors import UserError
from autokg.base.text import decode
from autokg.base.workspace import Workspace, shipped

_INCLUDE = re.compile(r"\{\{> *([\w/-]+) *\}\}\n?")
_SECTION = re.compile(r"\{\{([#^])(\w+)\}\}\n?(.*?)\{\{/\2\}\}\n?", re.DOTALL)
_VALUE = re.compile(r"\{\{ *(\w+) *\}\}")
_DEEPEST_INCLUDE = 5


def render(workspace: Workspace, name: str, values: Mapping[str, str]) -> str:
    def value(key: str) -> str:
        if key not in values:
            raise UserError(
                f"the prompt {name}.md uses {{{{{key}}}}}, which is undefined.", f"Use: {', '.join(values)}."
            )
        return values[key]

    text, changes = _expanded(workspace, name, 0), 1
    while changes:
        text, changes = _SECTION.subn(
            lambda found: found[3] if bool(value(found[2])) == (found[1] == "#") else "", text
        )
    return _VALUE.sub(lambda found: value(found[1]), text)


def _expanded(workspace: Workspace, name: str, depth: int) -> str:
    paths = [folder / f"{name}.md" for folder in (workspace.root / "prompts", shipped("prompts"))]
    path = next((path for path in paths if path.is_file()), None)
    if path is None or depth > _DEEPEST_INCLUDE:
        raise UserError(
            f"the prompt {name}.md is missing, or includes itself.", "Check the workspace's prompts/ folder."
        )
    text = decode(path.read_bytes()).replace("\r\n", "\n")
    return _INCLUDE.sub(lambda found: _expanded(workspace, found[1], depth + 1), text)
