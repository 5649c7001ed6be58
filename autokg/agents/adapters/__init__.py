"""Agent adapters, one a file: how to start an agent program, and how to parse its output."""

from importlib import import_module

from autokg.agents.contract import Adapter, Request
from autokg.base.config import Tool


def adapter_for(tool: Tool, request: Request) -> Adapter:
    """Instantiate `ADAPTER` from the module that is named after the tool."""
    return import_module(f"{__name__}.{tool.replace('-', '_')}").ADAPTER(request)
