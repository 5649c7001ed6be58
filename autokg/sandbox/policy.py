"""Whether a workspace has a sandbox, and what each kind of code sees in it."""

import os
import re
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from pathlib import Path

from autokg.base import config, schema
from autokg.base.backup import Backup
from autokg.base.errors import UserError
from autokg.base.home import cache
from autokg.base.statefile import stamp
from autokg.base.workspace import Workspace, home
from autokg.sandbox import outside, places, probe
from autokg.sandbox.view import INSIDE, View, stand_in

TURN_ON = 'Turn it on with "sandbox": {"mode": "auto"} in .autokg/config.json.'
NO_CLUSTER = "Remove experiment.ray_address, or run the cluster in containers and set sandbox.mode to auto."

# By workspace: the stamp of its config, and the settings in that.
_loaded: dict[Path, tuple[object, config.Sandbox]] = {}
_assumed: list[tuple[Workspace, config.Sandbox]] = []


@dataclass(frozen=True)
class Policy:
    workspace: Workspace
    settings: config.Sandbox

    def for_experiment(self, scratch: Path | None, *writable: Path, copy: Workspace | None = None) -> View:
        """For folds, task files and metric files. A replay has a `copy` of the workspace in the real one's place.

        The working directory is private, since libraries such as CatBoost write there unasked. With a `scratch`, so are
        its folders that hold no input.
        """
        workspace, seen = self.workspace, copy or self.workspace
        view = self._begin(scratch, network=self.settings.network)
        view.make_private(workspace.root)
        folders = [path for path in seen.root.glob("*/") if not path.name.startswith(".")]
        if scratch:
            inputs = (seen.raw.parent, seen.models, seen.src, seen.clones)
            for path in set(folders).difference(inputs):
                (stand_in(scratch, workspace.root) / path.name).mkdir(exist_ok=True)
            folders = [*inputs]
        for path in filter(os.path.exists, (*folders, seen.state, seen.competition, seen.controls, seen.leaderboard)):
            if copy:
                view.substitute(workspace.root / path.relative_to(seen.root), path, is_writable=False)
            else:
                view.allow_reading(path)
        view.allow_reading(*(() if copy else (workspace.raw, workspace.external)))
        for folder in places.model_caches():
            with suppress(OSError):
                folder.mkdir(parents=True, exist_ok=True)
        view.allow_writing(*places.model_caches(), *writable)
        return self._finish(view)

    def for_agent(self, scratch: Path, *, private: list[Path], shown: list[Path], writable: list[Path]) -> View:
        """Its .autokg/ is private, so that it can write its answer there and replace nothing else."""
        workspace = self.workspace
        view = self._begin(scratch, may_link=True)
        view.allow_reading(*shown, workspace.root, workspace.raw, workspace.models, *places.model_caches())
        for folder in (*private, workspace.state):
            view.make_private(folder)
        view.allow_reading(workspace.config, workspace.heartbeat, workspace.state / "worker.log")
        view.allow_reading(workspace.tasks, workspace.state / "folds")
        view.allow_writing(*writable, *self._listed(self.settings.agent_write))
        # Caches of its own: the user's hold code that later runs outside, and uv's files are hard links into it.
        for theirs in (Path.home() / ".npm", cache("uv"), cache("pip")):
            (own := home() / "sandbox" / theirs.name.lstrip(".")).mkdir(parents=True, exist_ok=True)
            view.substitute(theirs, own, is_writable=True)
        return self._finish(view)

    def for_command(self) -> View:
        """For autokg's own code, when it serves an agent: whatever file it is pointed at, it can find no secret."""
        workspace, backup = self.workspace, Backup.of(self.workspace.root)
        view = self._begin(None, may_link=True)
        view.allow_reading(*places.model_caches(), workspace.raw)
        for folder in (shared := [home() / "memory", home() / "quota"]):
            folder.mkdir(parents=True, exist_ok=True)
        view.allow_writing(workspace.root, workspace.raw.parent, workspace.models, workspace.external, *shared)
        view.allow_writing(*([backup.folder] if backup else []))
        return self._finish(view)

    def _begin(self, scratch: Path | None, *, network: bool = True, may_link: bool = False) -> View:
        view = View(self.workspace.root, scratch, network=network, may_link=may_link)
        view.allow_reading(home() / "packages", *places.linked_data(self.workspace.raw))
        for folder in places.scratch_folders():
            view.make_private(folder)
        return view

    def _finish(self, view: View) -> View:
        view.allow_reading(*self._listed(self.settings.read))
        view.allow_writing(*self._listed(self.settings.write))
        view.hide(*places.secrets())
        return view

    def _listed(self, names: list[str]) -> list[Path]:
        return [self.workspace.root / os.path.expanduser(name) for name in names]


def obstacle(workspace: Workspace, settings: config.Sandbox) -> UserError | None:
    """Why there is no sandbox, and how to get one."""
    if found := probe.obstacle():
        return UserError(found.cause, found.remedy + f" {TURN_ON}" * (settings.mode == "off"))
    if settings.mode == "off":
        return UserError("sandbox.mode is off", TURN_ON)
    if Path.home().resolve() == workspace.root.resolve():
        return UserError("the workspace is your home folder", "Give the workspace a folder of its own.")
    return None


def decide(workspace: Workspace, settings: config.Sandbox) -> Policy | None:
    """None where code runs as it is: with no sandbox, or inside one already. Raises if one is required and lacking."""
    if outside.channel:
        # A command that serves an agent is inside, but can write too much to run the agent's code itself.
        return Policy(workspace, settings)
    if settings.mode == "off" or os.environ.get(INSIDE):
        return None
    if (found := obstacle(workspace, settings)) and settings.mode == "required":
        raise UserError(f"sandbox.mode is required, and there is no sandbox: {found.cause}.", found.remedy)
    return None if found else Policy(workspace, settings)


def of(workspace: Workspace) -> Policy | None:
    """By the config as it is now. While that cannot be read, a sandbox that it asks for stays."""
    now, (before, settings) = stamp(workspace.config), _loaded.get(workspace.root, ("never", None))
    if now != before or settings is None:
        try:
            settings = config.load(workspace).sandbox if now or settings is None else settings
        except (UserError, OSError):
            settings = settings or _guess(workspace)
        _loaded[workspace.root] = now, settings
    return decide(workspace, settings)


def current() -> Policy | None:
    """For code that is not told its workspace."""
    if _assumed:
        return decide(*_assumed[-1])
    try:
        workspace = Workspace.find()
    except (UserError, OSError):
        return None
    return of(workspace)


@contextmanager
def assumed(workspace: Workspace, settings: config.Sandbox) -> Iterator[None]:
    """What `current` goes by, while a workspace is being made."""
    _assumed.append((workspace, settings))
    try:
        yield
    finally:
        _assumed.pop()


def in_force(workspace: Workspace, settings: config.Config) -> Policy | None:
    """As `decide`, at the start of a run or a job. A sandbox that is required must hold all the folds too."""
    if settings.sandbox.mode == "required" and settings.experiment.ray_address:
        raise UserError("sandbox.mode is required, and folds on a Ray cluster have no sandbox.", NO_CLUSTER)
    return decide(workspace, settings.sandbox)


def refuse_builds() -> None:
    """Packages are installed outside, with the user's settings for pip. Building one would run its code there."""
    os.environ["UV_NO_BUILD"] = "1"


def for_new_workspace() -> config.Sandbox:
    mode = schema.convert(config.SandboxMode, os.environ.get("AUTOKG_SANDBOX") or "auto", "AUTOKG_SANDBOX")
    return config.Sandbox(mode)


def _guess(workspace: Workspace) -> config.Sandbox:
    with suppress(OSError):
        if re.search(rb'"sandbox"(?![^}]*"off")', workspace.config.read_bytes()):
            return config.Sandbox("auto", network=False)
    return config.Sandbox()
