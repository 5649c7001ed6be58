"""Model providers, one a file. Only the one in use is imported, since an SDK takes seconds to load."""

from autokg.agents.api.contract import Provider
from autokg.agents.api.models import Model
from autokg.base import imports


def provider_for(model: Model, stall_seconds: float) -> Provider:
    return imports.load(f"{__name__}.{model.provider}").PROVIDER(model, stall_seconds)
