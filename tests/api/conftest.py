import io
import json
import os
from dataclasses import dataclass

import pytest
from standins.model_server import ModelServer, in_order

from autokg.agents.api import fallback, loop
from autokg.agents.api.events import Events
from autokg.agents.contract import Outcome
from autokg.base import config, schema
from autokg.base.workspace import Workspace

ADDRESSES = {"ANTHROPIC_BASE_URL": "", "GOOGLE_GEMINI_BASE_URL": "", "OPENAI_BASE_URL": "/v1"}
KEYS = {"ANTHROPIC_API_KEY": "made-up-claude", "GEMINI_API_KEY": "made-up-gemini", "OPENAI_API_KEY": "made-up-openai"}


@dataclass
class Ran:
    outcome: Outcome
    events: list
    requests: list
    waits: list

    def said(self, kind):
        return [event["text"] for event in self.events if event["type"] == kind]

    @property
    def usage(self):
        return {event["model"]: event for event in self.events if event["type"] == "usage"}

    @property
    def models(self):
        return [request.model for request in self.requests]


@pytest.fixture(params=["claude-opus-5-6", "gemini-3.8-flash", "gpt-5", "gpt-6-astra"])
def model(request):
    """One model for each wire format."""
    return request.param


@pytest.fixture
def server():
    with ModelServer(None) as running:
        yield running


@pytest.fixture
def keyed(box, server):
    """The sandbox, with a made-up key for each provider and the stand-in as its address."""
    box.env |= KEYS | {name: server.url + path for name, path in ADDRESSES.items()}
    return box


@pytest.fixture
def clean(keyed, monkeypatch):
    """Gives this very process the sandbox's environment and nothing else."""
    for name in list(os.environ):
        monkeypatch.delenv(name)
    for name, value in keyed.env.items():
        monkeypatch.setenv(name, value)


@pytest.fixture
def agent(box, server, clean, monkeypatch):
    """Runs the agent in this process, through the real SDKs, against the replies given. Waits take no time."""

    def run(model, *replies, task="Do the task.", cost_left=None, agent=None, **api):
        waits, out = [], io.StringIO()
        monkeypatch.setattr(fallback, "sleep", waits.append)
        server.script, server.requests = in_order(*replies), []
        settings = schema.convert(config.Config, {"agent": {"model": model, **(agent or {})}, "api": api}, "")
        outcome = loop.run(task, Workspace(box.workspace), settings, Events(out), cost_left)
        return Ran(outcome, [json.loads(line) for line in out.getvalue().splitlines()], server.requests, waits)

    return run
