"""Provides the packages that an experiment's PEP 723 header asks for."""

import hashlib
import importlib
import importlib.metadata
import os
import re
import shutil
import subprocess
import sys
import tomllib
from pathlib import Path

from packaging.requirements import Requirement
from uv import find_uv_bin

from autokg.base import statefile
from autokg.base.workspace import home

_HEADER = re.compile(r"(?m)^# /// script\s*\n((?:#.*\n)+?)# ///\s*$")
# The worker has these in memory, so other versions of them could not be loaded.
_LOADED = ("numpy", "pandas", "scipy", "scikit-learn", "pyarrow", "lightgbm")


def declared(source: str) -> list[str]:
    header = _HEADER.search(source)
    return tomllib.loads(re.sub(r"(?m)^# ?", "", header[1])).get("dependencies", []) if header else []


def provide(source: str) -> None:
    """Put what the header asks for on this process's path."""
    if folder := installed(source):
        sys.path.insert(0, str(folder))
        os.environ["PYTHONPATH"] = os.pathsep.join(filter(None, [str(folder), os.environ.get("PYTHONPATH")]))
        importlib.invalidate_caches()


def installed(source: str) -> Path | None:
    """Install what is missing into a folder of its own, once. None where nothing is missing."""
    missing = sorted(text for text in declared(source) if not _is_met(Requirement(text)))
    if not missing:
        return None
    pins = [f"{name}=={importlib.metadata.version(name)}" for name in _LOADED]
    folder = home() / "packages" / hashlib.sha256(repr((missing, pins, sys.version)).encode()).hexdigest()[:16]
    with statefile.locked(folder.with_suffix(".lock")):
        if not folder.exists():
            draft, constraints = folder.with_suffix(".new"), folder.with_suffix(".txt")
            shutil.rmtree(draft, ignore_errors=True)
            constraints.write_text("\n".join(pins))
            command = [find_uv_bin(), "pip", "install", "--quiet", "--python", sys.executable, "--target", draft.name]
            done = subprocess.run(
                [*command, "--constraints", constraints.name, "--", *missing],
                cwd=folder.parent, capture_output=True, text=True, check=False,
            )  # fmt: skip
            if done.returncode:
                raise ImportError(f"uv could not install {', '.join(missing)}: {done.stderr.strip()}")
            draft.rename(folder)
    return folder


def _is_met(requirement: Requirement) -> bool:
    if requirement.name == "autokg" or (requirement.marker and not requirement.marker.evaluate()):
        return True
    try:
        version = importlib.metadata.version(requirement.name)
    except importlib.metadata.PackageNotFoundError:
        return False
    return not requirement.url and not requirement.extras and requirement.specifier.contains(version, prereleases=True)
