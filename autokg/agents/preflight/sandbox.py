"""Says whether the sandbox is in force, what it lets through, and how to get it."""

import os

from autokg.agents.contract import Finding
from autokg.base.config import Config
from autokg.base.text import listing
from autokg.base.workspace import Workspace
from autokg.sandbox import policy


def findings(workspace: Workspace, config: Config) -> list[Finding]:
    settings = config.sandbox
    if obstacle := policy.obstacle(workspace, settings):
        if settings.mode == "required":
            return [Finding("sandbox", "fail", f"required, but {obstacle.cause}", obstacle.remedy)]
        detail = f"none, since {obstacle.cause}: agents and experiments can read and write all that you can"
        return [Finding("sandbox", "warn", detail, obstacle.remedy)]
    network = "agents and experiments have it" if settings.network else "only agents have it"
    found = [
        Finding("sandbox", "ok", "bubblewrap holds agents, experiments, task files and metric files"),
        Finding("network", "ok", network),
    ]
    for key in ("read", "write", "agent_write"):
        names = getattr(settings, key)
        if missing := [name for name in names if not (workspace.root / os.path.expanduser(name)).exists()]:
            found.append(Finding(key, "warn", f"missing: {listing(missing)}", f"Correct sandbox.{key}."))
        elif names:
            found.append(Finding(key, "ok", listing(names, 10)))
    if config.experiment.ray_address:
        detail = "folds on the Ray cluster have no sandbox"
        found.append(Finding("cluster", "fail" if settings.mode == "required" else "warn", detail, policy.NO_CLUSTER))
    return found
