"""Renders the agent's prompt templates: the files of prompts/api/, or the workspace's overrides."""

from autokg.base import prompts
from autokg.base.workspace import Workspace


class Templates:
    def __init__(self, workspace: Workspace) -> None:
        self._workspace = workspace

    def __call__(self, name: str, **values: object) -> str:
        return prompts.render(self._workspace, f"api/{name}", {key: str(values[key]) for key in values}).strip()
