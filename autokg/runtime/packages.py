"""Provides the packages that an experiment needs and autokg's own environment lacks.

Each set goes into a folder of its own, which only the folds that need it put on their path. No running process ever
has a package changed under it.
"""

import hashlib
import importlib
import importlib.metadata
import os
import re
import shutil
import subprocess
import sys
import tomllib
from collections.abc import Iterable
from pathlib import Path
from typing import Any

from packaging.requirements import Requirement

from autokg.base import statefile
from autokg.base.text import listing, one_line
from autokg.base.workspace import home
from autokg.runtime import downloads, package_sources
from autokg.runtime.downloads import Report, Unavailable

_HEADER = re.compile(r"(?m)^# /// script\s*\n((?:#.*\n)+?)# ///\s*$")
# The worker has these in memory, so other versions of them could not be loaded.
_LOADED = ("numpy", "pandas", "scipy", "scikit-learn", "pyarrow", "lightgbm")
_REMEDY = "Do without it, or try again with a network. The manual's page on networks says how to install it by hand."


def header(source: str) -> dict[str, Any]:
    """The PEP 723 metadata."""
    found = _HEADER.search(source)
    return tomllib.loads(re.sub(r"(?m)^# ?", "", found[1])) if found else {}


def provide(requirements: Iterable[str], report: Report = str) -> None:
    """Put these packages on this process's path, and install them first if need be."""
    if folder := installed(requirements, report):
        sys.path.insert(0, str(folder))
        os.environ["PYTHONPATH"] = os.pathsep.join(filter(None, [str(folder), os.environ.get("PYTHONPATH")]))
        importlib.invalidate_caches()


def missing(requirements: Iterable[str], path: list[str] | None = None) -> list[str]:
    """Those that this environment, or `path`, does not meet."""
    return sorted({text for text in requirements if not _is_met(Requirement(text), path or sys.path)})


def cached(requirements: Iterable[str]) -> Path | None:
    """The folder that holds what this environment lacks: the one made for it, or else the oldest that has it all."""
    lacking = missing(requirements)
    if not lacking or (own := _folder(lacking)).exists():
        return own if lacking else None
    for pins in sorted(own.parent.glob("*.txt"), key=os.path.getmtime):
        if (folder := pins.with_suffix("")).exists() and pins.read_text() == _pins():
            if not missing(lacking, [str(folder)]):
                return folder
    return None


def installed(requirements: Iterable[str], report: Report = str) -> Path | None:
    """Install what is missing, once. None where nothing is missing."""
    lacking = missing(requirements)
    if (found := cached(lacking)) or not lacking:
        return found
    folder = _folder(lacking)
    with statefile.locked(folder.with_suffix(".lock")):
        if not folder.exists():
            _install(lacking, folder, report)
    return folder


def _install(lacking: list[str], folder: Path, report: Report) -> None:
    # An export carries this module, and installs nothing.
    from uv import find_uv_bin

    draft, names = folder.with_suffix(".new"), [Requirement(text).name for text in lacking]
    pins, constraints, overrides = (folder.with_suffix(suffix) for suffix in (".txt", ".constraints", ".overrides"))
    pins.write_text(_pins())
    # A torch that the user installed is the build that they want, so nothing may bring another.
    overrides.write_text("torch; python_version < '0'" * ("torch" not in names and not missing(["torch"])))
    # A fold writes no bytecode, and would otherwise compile a large library at every start.
    environment = {"UV_COMPILE_BYTECODE": "1"} | package_sources.environment()
    command = [find_uv_bin(), "pip", "install", "--python", sys.executable, "--target", draft.name]
    command += ["--color", "never", "--constraints", constraints.name, "--overrides", overrides.name]
    command += [] if downloads.are_allowed() else ["--offline"]
    report(f"installing {listing(names)}")
    for source in package_sources.in_order():
        shutil.rmtree(draft, ignore_errors=True)
        constraints.write_text("\n".join([_pins(), *source.constraints]))
        with subprocess.Popen(
            [*command, *source.arguments, "--", *lacking], cwd=folder.parent, env=environment,
            stdin=subprocess.DEVNULL, stdout=subprocess.PIPE, stderr=subprocess.STDOUT, text=True, errors="replace",
        ) as process:  # fmt: skip
            said = []
            for line in process.stdout or ():
                said += [] if line.startswith(("Using ", "warning: ")) else [line]
                if line.startswith(("Downloading", "Prepared", "Installed")):
                    report(f"installing {listing(names)} ({one_line(line, 60)})")
        if not process.returncode:
            draft.rename(folder)
            return
    shutil.rmtree(draft, ignore_errors=True)
    reason = f"uv said: {one_line(''.join(said[-8:]), 300)}" if downloads.are_allowed() else downloads.TURNED_OFF
    raise Unavailable(", ".join(lacking), reason, _REMEDY)


def _pins() -> str:
    return "\n".join(
        [f"# {sys.version.split()[0]}", *(f"{name}=={importlib.metadata.version(name)}" for name in _LOADED)]
    )


def _folder(lacking: list[str]) -> Path:
    pins = _pins().splitlines()[1:]
    return home() / "packages" / hashlib.sha256(repr((lacking, pins, sys.version)).encode()).hexdigest()[:16]


def _is_met(requirement: Requirement, path: list[str]) -> bool:
    if requirement.name == "autokg" or (requirement.marker and not requirement.marker.evaluate()):
        return True
    found = next(iter(importlib.metadata.distributions(name=requirement.name, path=path)), None)
    if not found or requirement.url or requirement.extras:
        return False
    return requirement.specifier.contains(found.version, prereleases=True)
