"""Downloads the wheels that Kaggle's image lacks, for Kaggle's Python, and unpacks them once under $AUTOKG_HOME."""

import hashlib
import importlib.metadata
import shutil
import subprocess
import sys
from collections.abc import Iterable
from functools import partial
from itertools import product
from pathlib import Path

from packaging.requirements import Requirement
from packaging.utils import canonicalize_name
from uv import find_uv_bin

from autokg.base import statefile
from autokg.base.errors import UserError
from autokg.base.text import clip, one_line
from autokg.base.workspace import home
from autokg.contest.hosts.kaggle import image
from autokg.runtime import downloads, package_sources, packages

_SECONDS = 900


def lacking(requirements: Iterable[str], python: str) -> list[str]:
    """Those that the image does not meet, on Kaggle's platform."""
    there = {"python_version": python, "python_full_version": f"{python}.0", "sys_platform": "linux",
             "platform_system": "Linux", "platform_machine": "x86_64"}  # fmt: skip
    wanted = (one for one in map(Requirement, requirements) if not one.marker or one.marker.evaluate(there))
    return sorted({str(one) for one in wanted if not image.meets(one)})


def is_replaceable(requirement: str) -> bool:
    return canonicalize_name(Requirement(requirement).name) not in image.FIXED | image.FRAMEWORKS


def unpacked(requirements: list[str], python: str) -> Path:
    """A folder to put on the path: these packages, and what they depend on beyond the image."""
    pins = _as_scored(requirements)
    digest = hashlib.sha256(repr((requirements, pins, python, image.VERSIONS)).encode()).hexdigest()[:16]
    folder = home() / "wheels" / digest
    with statefile.locked(folder.with_suffix(".lock")):
        if not folder.exists():
            draft = folder.with_suffix(".new")
            shutil.rmtree(draft, ignore_errors=True)
            (draft / "site").mkdir(parents=True)
            try:
                _install(requirements, pins, python, draft)
                (draft / "site").rename(folder)
            finally:
                shutil.rmtree(draft, ignore_errors=True)
    return folder


def _as_scored(requirements: list[str]) -> list[str]:
    """The installed versions, in which saved models are surest to load."""
    extra = packages.cached(requirements)
    path = [*([str(extra)] if extra else []), *sys.path]
    names = (Requirement(text).name for text in requirements)
    found = (next(iter(importlib.metadata.distributions(name=name, path=path)), None) for name in names)
    return [f"{one.name}=={one.version.partition('+')[0]}" for one in found if one]


def _install(requirements: list[str], pins: list[str], python: str, draft: Path) -> None:
    def write(name: str, lines: Iterable[str]) -> str:
        (draft / name).write_text("\n".join(lines), encoding="utf-8")
        return name

    fixed = [f"{name}=={version}" for name, version in image.FIXED.items()]
    overrides = write("overrides", (f"{name}; python_version < '0'" for name in image.FRAMEWORKS))

    def install(environment: dict[str, str], constraints: list[str]) -> None:
        uv = partial(_uv, draft, python, environment)
        # uv keeps the versions that its output file already has, wherever it can.
        write("resolved", (f"{name}=={version}" for name, version in image.VERSIONS.items()))
        uv("compile", write("wanted", requirements), "--output-file", "resolved", "--no-header", "--no-annotate",
           "--constraints", write("constraints", constraints), "--overrides", overrides)  # fmt: skip
        resolved = (draft / "resolved").read_text(encoding="utf-8").splitlines()
        if chosen := [line for line in resolved if not _is_in_image(Requirement(line))]:
            uv("install", "--no-deps", "--target", "site", "--requirements", write("chosen", chosen))

    # An extra index may have a version's wheels only for this machine, and so hide PyPI's.
    usual = package_sources.environment()
    plain = {name: value for name, value in usual.items() if name != "UV_EXTRA_INDEX_URL"}
    # The version that was scored may have no wheel for Kaggle's Python, or need newer libraries than Kaggle's.
    ways = list(product([[*fixed, *pins], fixed], [plain] if plain == usual else [plain, usual]))
    for number, (constraints, environment) in enumerate(ways, 1):
        try:
            install(environment, constraints)
            break
        except UserError:
            if number == len(ways):
                raise
    # Scripts name this machine's Python.
    shutil.rmtree(draft / "site" / "bin", ignore_errors=True)


def _is_in_image(pinned: Requirement) -> bool:
    version = image.VERSIONS.get(canonicalize_name(pinned.name))
    return bool(version and not pinned.url and pinned.specifier.contains(version))


def _uv(folder: Path, python: str, environment: dict[str, str], step: str, *arguments: str) -> None:
    # With wheels only, nothing that is downloaded is run on this machine.
    command = [find_uv_bin(), "pip", step, "--python", sys.executable, "--python-version", python, "--python-platform",
               image.PLATFORM, "--only-binary", ":all:", "--quiet", "--color", "never", *arguments]  # fmt: skip
    command += [] if downloads.are_allowed() else ["--offline"]
    try:
        done = subprocess.run(
            command, cwd=folder, env=environment, stdin=subprocess.DEVNULL, capture_output=True,
            text=True, errors="replace", timeout=_SECONDS, check=False,
        )  # fmt: skip
    except subprocess.TimeoutExpired:
        raise UserError(f"uv took more than {_SECONDS // 60} minutes") from None
    if done.returncode:
        said = one_line(clip(done.stderr, 400), 450)
        raise UserError(f"uv said: {said}" if downloads.are_allowed() else downloads.TURNED_OFF)
