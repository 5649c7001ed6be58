"""scikit-learn transformers and estimators for experiments, and `fit_and_predict` to run them.

`registry.PARTS` lists the public names. Each is imported on first use, because scikit-learn takes seconds to load.
"""

from importlib import import_module
from importlib.util import find_spec
from typing import Any

from autokg.toolkit.registry import PARTS

__all__ = sorted(PARTS)


def __getattr__(name: str) -> Any:
    if name in PARTS:
        return getattr(import_module(f"{__name__}.{PARTS[name].module}"), name)
    if name.isidentifier() and find_spec(f"{__name__}.{name}"):
        return import_module(f"{__name__}.{name}")
    raise AttributeError(f"module {__name__!r} has no attribute {name!r}")


def __dir__() -> list[str]:
    return sorted({*globals(), *PARTS})
