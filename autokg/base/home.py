"""The folders that all workspaces share."""

import os
from pathlib import Path


def home() -> Path:
    return Path(os.environ.get("AUTOKG_HOME") or Path.home() / ".local" / "share" / "autokg").expanduser().absolute()


def cache(name: str) -> Path:
    return Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache", name)


def hub_cache() -> Path:
    """Where huggingface_hub keeps its downloads. It is spelled out, since that library comes only on demand."""
    named = os.environ.get("HF_HUB_CACHE") or Path(os.environ.get("HF_HOME") or cache("huggingface"), "hub")
    return Path(named).expanduser()
