"""Imports a large library without the garbage collector, whose passes find nothing and take up to half the time."""

import gc
import sys
from importlib import import_module
from types import ModuleType


def load(name: str) -> ModuleType:
    if name in sys.modules:
        return import_module(name)
    gc.disable()
    try:
        return import_module(name)
    finally:
        # Later passes skip what is frozen: the one at exit, and a fork's, which would copy each page that it touched.
        gc.freeze()
        gc.enable()
