"""One adapter a file: how to start an agent program, and how to read what it prints."""

from importlib import import_module

from autokg.agents.contract import Adapter, Request
from autokg.base.config import Tool


def adapter_class(tool: Tool) -> type[Adapter]:
    """Each tool has a module of its own name here, whose `ADAPTER` is its class."""
    return import_module(f"{__name__}.{tool.replace('-', '_')}").ADAPTER


def adapter_for(tool: Tool, request: Request) -> Adapter:
    return adapter_class(tool)(request)
