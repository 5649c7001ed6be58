"""agent.closed_book: no research, web search, MCP servers or memory."""

import json
import shutil

import pytest

from autokg.base import config, pending_settings
from autokg.base.workspace import Workspace

SEARCH = {"claude": "WebSearch", "codex": 'web_search="live"'}


@pytest.mark.parametrize("tool", ["claude", "codex", "gemini"])
def test_programs_get_no_web_tools_and_no_servers(box, adapter, tool):
    def given():
        made = adapter(tool)
        argv = made.launch().argv
        return " ".join([*argv, *(path.read_text() for path in made.request.scratch.rglob("*.json"))])

    box.write(".mcp.json", json.dumps({"mcpServers": {"solutions": {"command": "true"}}}))
    before = given()
    box.configure(agent={"closed_book": True})
    after = given()
    assert "solutions" in before and "solutions" not in after
    if tool == "gemini":
        assert "google_web_search" not in before and '"exclude": ["google_web_search", "web_fetch"]' in after
    else:
        assert SEARCH[tool] in before and SEARCH[tool] not in after


def test_it_overrules_other_settings_and_no_agent_can_turn_it_off(box):
    box.configure(agent={"closed_book": True}, memory={"retrieval": True}, kaggle={"research_every_hours": 1})
    workspace, before = Workspace(box.workspace), Workspace(box.base / "before")
    settings = config.load(workspace)
    assert not settings.memory.injects and settings.kaggle.research_every_hours is None
    shutil.copytree(box.workspace, before.root)
    box.configure(agent={"closed_book": False})
    assert pending_settings.changes(before, workspace) == ({}, {"agent.closed_book": False})
