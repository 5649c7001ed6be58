"""What the agent tells its model: the files of prompts/api/, or the workspace's own copies."""

from autokg.base import prompts
from autokg.base.workspace import Workspace


class Wording:
    def __init__(self, workspace: Workspace) -> None:
        self._workspace = workspace

    def __call__(self, name: str, **values: object) -> str:
        return prompts.render(self._workspace, f"api/{name}", {key: str(values[key]) for key in values}).strip()
