"""Agent adapters, one a file: how to start an agent program, and how to parse its output."""

from importlib import import_module

from autokg.agents.contract import Adapter, Request
from autokg.base.config import Tool


def adapter_class(tool: Tool) -> type[Adapter]:
    """`ADAPTER` in the module that is named after the tool."""
    return import_module(f"{__name__}.{tool.replace('-', '_')}").ADAPTER


def adapter_for(tool: Tool, request: Request) -> Adapter:
    return adapter_class(tool)(request)
