"""Imports an experiment's frozen source."""

import importlib.util
import sys
from functools import partial
from importlib.machinery import FileFinder, SourceFileLoader
from pathlib import Path
from types import ModuleType

from autokg.runtime.spec import MODULES


def load(source: Path, src: Path) -> ModuleType:
    """An experiment, which must define its functions."""
    module = imported(source, src)
    has_fit, has_predict = _defines(module, "fit"), _defines(module, "predict")
    if is_split(module) and not (has_fit and has_predict):
        if has_fit or has_predict:
            missing = "predict(model, test, task)" if has_fit else "fit(train, task)"
            raise AttributeError(f"the file defines {'fit' if has_fit else 'predict'}, but no function {missing}")
        raise AttributeError("the file defines no function fit_predict(train, test, task), nor fit and predict")
    return module


def imported(source: Path, src: Path, name: str = "") -> ModuleType:
    """The source can import the modules that were frozen beside it, and none from `src`."""
    frozen = source.with_name(MODULES)
    sys.path += [str(source.parent), str(frozen)]
    sys.path_hooks.insert(0, partial(_in_place_of, src.resolve(), frozen))
    sys.path_importer_cache.pop(str(src), None)
    sys.dont_write_bytecode = True
    # As if it were run as a script with no arguments, so that argparse gives its defaults.
    sys.argv = [str(source)]
    spec = importlib.util.spec_from_file_location(name or source.stem, source)
    assert spec and spec.loader
    module = sys.modules[spec.name] = importlib.util.module_from_spec(spec)
    spec.loader.exec_module(module)
    return module


def is_split(module: ModuleType) -> bool:
    """Whether it defines separate `fit` and `predict`. Beside a `fit_predict`, those names are only helpers."""
    return not _defines(module, "fit_predict")


def _in_place_of(src: Path, frozen: Path, entry: str) -> FileFinder:
    """Where an experiment puts src/ on the path itself, or the workspace, it still gets what was frozen."""
    place = Path(entry).resolve()
    if not place.is_relative_to(src) and place != src.parent:
        raise ImportError
    return FileFinder(
        str(frozen / place.relative_to(src) if place != src.parent else frozen), (SourceFileLoader, [".py"])
    )


def _defines(module: ModuleType, name: str) -> bool:
    return callable(getattr(module, name, None))
