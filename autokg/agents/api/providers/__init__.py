"""One provider a file. Each imports its SDK, which takes seconds, so only the one in use is loaded."""

from importlib import import_module

from autokg.agents.api.contract import Provider
from autokg.agents.api.models import Model


def provider_for(model: Model, stall_seconds: float) -> Provider:
    return import_module(f"{__name__}.{model.provider}").PROVIDER(model, stall_seconds)
