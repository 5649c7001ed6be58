"""What the agent tells its model: the files of prompts/api/, or the workspace's own copies."""

import re

from autokg.base.errors import UserError
from autokg.base.text import decode
from autokg.base.workspace import Workspace, shipped

_VARIABLE = re.compile(r"\{\{(\w+)\}\}")
_HEADING = re.compile(r"^## (\w+)[ \t]*$", re.MULTILINE)


class Wording:
    def __init__(self, workspace: Workspace) -> None:
        self._texts: dict[str, str] = {}
        for folder in (shipped("prompts") / "api", workspace.root / "prompts" / "api"):
            for path in folder.glob("*.md"):
                text = decode(path.read_bytes()).replace("\r\n", "\n")
                _, *sections = _HEADING.split(text)
                self._texts[path.stem] = text
                for name, body in zip(sections[::2], sections[1::2], strict=True):
                    self._texts[f"{path.stem}/{name}"] = body

    def __call__(self, name: str, **values: object) -> str:
        """A file, such as `system`, or a section of one, such as `tools/read`, with each {{variable}} filled in."""

        def value(found: re.Match[str]) -> str:
            if found[1] not in values:
                file = f"prompts/api/{name.partition('/')[0]}.md"
                raise UserError(f"{file} uses {found[0]}, which is not defined there.", "Take it out.")
            return str(values[found[1]])

        return _VARIABLE.sub(value, self._texts[name].strip())
