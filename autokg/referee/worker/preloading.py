"""Imports libraries into the worker when they are first needed, so that no fork has to."""

from contextlib import suppress

from autokg.base import imports
from autokg.toolkit.registry import PARTS

_SKLEARN = ("sklearn.ensemble", "sklearn.linear_model")
_tried: set[str] = set()


def for_experiment(source: bytes) -> None:
    text = source.decode(errors="replace").lower()
    if "autokg" in text:
        for_models()
    _import(*(_SKLEARN if "sklearn" in text else ()))
    named = (part for part in PARTS.values() if part.library in text or f"{part.name.lower()}(" in text)
    _import(*(part.library for part in named if "preload" in part.traits))


def for_models() -> None:
    _import("lightgbm", *_SKLEARN, *(f"autokg.toolkit.{part.module}" for part in PARTS.values()))


def for_blending() -> None:
    _import("scipy.optimize")


def _import(*modules: str) -> None:
    """One that is missing or broken fails only the experiments that use it."""
    for module in (module for module in modules if module not in _tried):
        _tried.add(module)
        with suppress(Exception):
            imports.load(module)
