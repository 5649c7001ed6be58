"""The packages and pretrained models that an experiment needs, read from its source, and where they are cached."""

import ast
import warnings
from collections.abc import Iterable, Iterator
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

from autokg.runtime import packages, weights
from autokg.runtime.downloads import Report
from autokg.toolkit.registry import PARTS, TIMM_RESNETS


@dataclass(frozen=True)
class Needs:
    # Requirements beyond autokg's own, whether or not this environment meets them.
    packages: tuple[str, ...] = ()
    # Names on the Hugging Face hub.
    models: tuple[str, ...] = ()
    # The toolkit's parts that have asked for them.
    parts: tuple[str, ...] = ()

    @property
    def package_folder(self) -> Path | None:
        """What a fold puts on its path. None where the environment has them all, or they are not yet installed."""
        return packages.cached(self.packages)

    @property
    def model_folders(self) -> dict[str, Path | None]:
        """Each model's place in Hugging Face's cache, or None if it is not yet downloaded."""
        return {name: weights.cached(name) for name in self.models}

    @property
    def lacking(self) -> list[str]:
        """What has still to be downloaded."""
        requirements = [] if self.package_folder else packages.missing(self.packages)
        return [*requirements, *(name for name, folder in self.model_folders.items() if not folder)]

    def provide(self, report: Report = str) -> None:
        """Downloads what is lacking, and puts the packages on this process's path."""
        packages.provide(self.packages, report)
        for name in self.models:
            weights.find(name, report)


def of(sources: Iterable[bytes | str]) -> Needs:
    """For an experiment's source, followed by its modules'. They ask by naming a part, or by the first one's header:
    its `dependencies`, and the `models` of its table [tool.autokg].
    """
    texts = [one if isinstance(one, str) else one.decode("utf-8-sig", "replace") for one in sources]
    header = packages.header(texts[0].replace("\r\n", "\n")) if texts else {}
    models = list(header.get("tool", {}).get("autokg", {}).get("models", []))
    required = [*header.get("dependencies", []), *["huggingface-hub"] * bool(models)]
    uses = [use for text in texts for use in _uses(text)]
    required += [text for part, _ in uses for text in PARTS[part].packages]
    # A folder in the workspace may look like a hub name.
    models += [name for _, names in uses for name in names if weights.HUB_NAME.fullmatch(name) and not _is_local(name)]
    required += ["timm"] * any(_needs_timm(name) for _, names in uses for name in names)
    return Needs(*(tuple(sorted(set(names))) for names in (required, models, [part for part, _ in uses])))


def _uses(text: str) -> Iterator[tuple[str, tuple[str, ...]]]:
    """Each mention of a part that has needs, with the models that are given to it as text or else its default ones."""
    wanted, nodes = {name for name, part in PARTS.items() if part.packages}, []
    if "autokg" in text and any(name in text for name in wanted):
        with suppress(SyntaxError, ValueError, RecursionError), warnings.catch_warnings(action="ignore"):
            nodes = list(ast.walk(ast.parse(text)))
    assigned = {ast.unparse(node.targets[0]): node.value for node in nodes if isinstance(node, ast.Assign)}
    calls = {node.func: node for node in nodes if isinstance(node, ast.Call)}
    for node in nodes:
        name = getattr(node, "attr", None) or getattr(node, "id", None) or getattr(node, "name", None)
        if name not in wanted or not isinstance(node, ast.Attribute | ast.Name | ast.alias):
            continue
        if not isinstance(node, ast.expr) or not (call := calls.get(node)):
            yield name, ()
        elif given := [*call.args[1:2], *(one.value for one in call.keywords if one.arg in ("model", None))]:
            value = getattr(assigned.get(ast.unparse(given[0]), given[0]), "value", None)
            yield name, (value,) if isinstance(value, str) else ()
        else:
            yield name, PARTS[name].models


def _needs_timm(name: str) -> bool:
    return name.startswith("timm/") and name.removeprefix("timm/").partition(".")[0] not in TIMM_RESNETS


def _is_local(name: str) -> bool:
    return name.startswith(("data/", "src/", "models/")) or Path(name).exists()
