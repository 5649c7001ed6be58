"""What an offline run needs beyond Kaggle's image and the members' own files: pretrained models and packages."""

import importlib.metadata
from contextlib import suppress
from dataclasses import dataclass, field
from pathlib import Path

from autokg.base.errors import UserError
from autokg.base.home import hub_cache
from autokg.base.text import listing
from autokg.export import wheels
from autokg.export.contents import Contents
from autokg.export.program.inputs import HUB, PACKAGES
from autokg.runtime import weights


@dataclass
class Attachments:
    # The files of each model, and of the packages, by their paths in the unpacked export.
    groups: dict[str, dict[str, Path]] = field(default_factory=dict)
    # What could not be attached, and why.
    warnings: list[str] = field(default_factory=list)


def gather(contents: Contents, python: str | None) -> Attachments:
    """`python` is the version that packages are attached for. With none, they are left to whoever runs the export."""
    found = Attachments()
    for name in sorted({name for member in contents.members for name in member.pretrained}):
        if files := _pretrained(name):
            found.groups[name] = files
        else:
            found.warnings.append(f"the model {name} is no longer in {hub_cache()}, and so is not attached.")
    if python:
        _add_packages(found, contents, python)
    return found


def _pretrained(name: str) -> dict[str, Path]:
    """Laid out as Hugging Face's cache, so that any library finds the model by its name."""
    if not (cached := weights.cached(name)):
        return {}
    files = [path for path in cached.rglob("*") if path.is_file()] if cached.is_dir() else [cached]
    files.append(weights.repository(name) / "refs" / "main")
    # Experiments can write to the cache, and must not have any other file sent.
    if not all(path.resolve().is_relative_to(weights.repository(name).resolve()) for path in files):
        return {}
    return {f"{HUB}/{path.relative_to(hub_cache()).as_posix()}": path for path in sorted(files)}


def _add_packages(found: Attachments, contents: Contents, python: str) -> None:
    declared = [text for member in contents.members for text in member.requirements]
    lacking = wheels.lacking([*declared, *filter(_is_installed, contents.needs)], python)
    if stuck := [text for text in lacking if not wheels.is_replaceable(text)]:
        found.warnings.append(f"Kaggle's image does not meet {listing(stuck)}, and its own version will be used.")
    if not (wanted := [text for text in lacking if text not in stuck]):
        return
    try:
        folder = wheels.unpacked(wanted, python)
    except UserError as error:
        found.warnings.append(
            f"Kaggle's image may lack {listing(wanted)}, and no wheels for its Python {python} could be attached: "
            f"{error.cause.rstrip('.')}."
        )
        return
    paths = sorted(path for path in folder.rglob("*") if path.is_file())
    found.groups[listing(wanted, 3)] = {f"{PACKAGES}/{python}/{path.relative_to(folder)}": path for path in paths}


def _is_installed(name: str) -> bool:
    """An import of anything else is optional, and its name may be a stranger's on PyPI."""
    with suppress(importlib.metadata.PackageNotFoundError):
        return bool(importlib.metadata.distribution(name))
    return False
