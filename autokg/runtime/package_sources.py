"""Where uv looks for packages: in the places that the user has given pip, and for the torch that suits the machine."""

import configparser
import os
import sys
from contextlib import suppress
from dataclasses import dataclass, field
from pathlib import Path

from packaging import tags
from packaging.utils import InvalidWheelFilename, parse_wheel_filename

from autokg.base import machine

# pip's settings, which uv does not read, by the variables that it does.
_VARIABLES = {
    "index-url": "UV_INDEX_URL", "extra-index-url": "UV_EXTRA_INDEX_URL", "find-links": "UV_FIND_LINKS",
    "cert": "SSL_CERT_FILE", "client-cert": "SSL_CLIENT_CERT", "proxy": "ALL_PROXY", "trusted-host": "UV_INSECURE_HOST",
}  # fmt: skip
# Each of these is compiled for one build of torch.
_TORCH_FAMILY = ("torch", "torchvision", "torchaudio")


@dataclass
class Source:
    """One way to install: arguments for `uv pip install`, and constraints."""

    arguments: list[str] = field(default_factory=list)
    constraints: list[str] = field(default_factory=list)


def environment() -> dict[str, str]:
    """uv's own variables win over pip's settings."""
    settings = _pip_settings()
    found = {name: " ".join(settings[key].split()) for key, name in _VARIABLES.items() if settings.get(key)}
    if "UV_FIND_LINKS" in found:
        found["UV_FIND_LINKS"] = ",".join(_links(settings))
    if "UV_EXTRA_INDEX_URL" in found:
        # As pip does, it then takes the best version from all of them.
        found["UV_INDEX_STRATEGY"] = "unsafe-best-match"
    return found | dict(os.environ)


def in_order() -> list[Source]:
    """The ways to try. PyPI's torch for Linux is a CUDA build of several GB, which only a GPU justifies."""
    settings = _pip_settings()
    common = [word for name in settings.get("constraint", "").split() for word in ("--constraints", name)]
    is_closed = settings.get("no-index", "").lower() in ("1", "true", "yes", "on")
    common += ["--no-index"] * is_closed
    if sys.platform != "linux":
        return [Source(common)]
    if machine.gpus():
        return [Source([*common, "--torch-backend", "auto"]), Source(common)][is_closed:]
    local = _cpu_wheels(_links(settings))
    only_local = Source(common, [f"{name}=={local.get(name, '0')}" for name in _TORCH_FAMILY])
    from_pytorch = Source([*common, "--torch-backend", "cpu"])
    return [only_local] if is_closed else [only_local, from_pytorch] if local else [from_pytorch]


def _pip_settings() -> dict[str, str]:
    shared = [Path(folder, "pip") for folder in os.environ.get("XDG_CONFIG_DIRS", "/etc/xdg").split(os.pathsep)]
    own = [".pip", "Library/Application Support/pip", (os.environ.get("XDG_CONFIG_HOME") or ".config") + "/pip"]
    folders = [*shared, Path("/etc"), *(Path.home() / name for name in own), Path(sys.prefix)]
    named, parser = os.environ.get("PIP_CONFIG_FILE", ""), configparser.RawConfigParser(strict=False)
    with suppress(configparser.Error, UnicodeError):
        parser.read([] if named == os.devnull else [*(folder / "pip.conf" for folder in folders), named])
    pairs = [pair for section in ("global", "install") if parser.has_section(section) for pair in parser.items(section)]
    pairs += [(name[4:], value) for name, value in os.environ.items() if name.startswith("PIP_")]
    return {name.lower().replace("_", "-"): value for name, value in pairs}


def _links(settings: dict[str, str]) -> list[str]:
    """pip passes over a folder that is missing, where uv would fail."""
    places = (os.path.expanduser(place.removeprefix("file://")) for place in settings.get("find-links", "").split())
    return [
        place if "://" in place else os.path.abspath(place)
        for place in places
        if "://" in place or os.path.exists(place)
    ]


def _cpu_wheels(folders: list[str]) -> dict[str, str]:
    """The newest CPU build for this Python of each of torch's packages that lies in one of the folders."""
    wheels = []
    for path in (path for folder in folders for path in Path(folder).glob("torch*+cpu-*.whl")):
        with suppress(InvalidWheelFilename):
            name, version, _, platforms = parse_wheel_filename(path.name)
            wheels += [(version, name)] * (not platforms.isdisjoint(tags.sys_tags()))
    return {name: str(version) for version, name in sorted(wheels)}
