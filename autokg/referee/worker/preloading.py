"""Imports libraries into the worker when they are first needed, so that no fork has to."""

import gc
import importlib
from contextlib import suppress

_MODELS = ("lightgbm", "sklearn.ensemble", "sklearn.linear_model", "autokg.toolkit")
# Each of these is imported once a source has the word.
_BY_WORD = {"lightgbm": ("lightgbm",), "sklearn": _MODELS[1:3], "autokg": _MODELS, "catboost": ("catboost",),
            "xgboost": ("xgboost",), "optuna": ("optuna",), "tuned(": ("optuna",)}  # fmt: skip
_tried: set[str] = set()


def for_experiment(source: bytes) -> None:
    text = source.decode(errors="replace").lower()
    _import(*(module for word, modules in _BY_WORD.items() if word in text for module in modules))


def for_models() -> None:
    _import(*_MODELS)


def for_blending() -> None:
    _import("scipy.optimize")


def _import(*modules: str) -> None:
    """One that is missing or broken fails only the experiments that use it."""
    for module in (module for module in modules if module not in _tried):
        _tried.add(module)
        # Collecting while modules load finds nothing, and takes a fifth of the time.
        gc.disable()
        with suppress(Exception):
            importlib.import_module(module)
        # Otherwise each fork's first collection would touch, and so copy, all that it inherited.
        gc.freeze()
        gc.enable()
