"""Creates a workspace. Everything is prepared in a temporary folder, so a failure leaves the folder as it was."""

import filecmp
import json
import shutil
import tempfile
from contextlib import ExitStack
from dataclasses import dataclass, field, replace
from pathlib import Path

from autokg.base import config, statefile
from autokg.base.config import SandboxMode, Tool
from autokg.base.errors import UserError
from autokg.base.text import decode, listing
from autokg.base.workspace import Workspace, shipped
from autokg.contest.competition import Competition, Overrides
from autokg.contest.dataset import Dataset
from autokg.contest.hosts import local
from autokg.contest.inference import overview, positive_class
from autokg.contest.reading import archives
from autokg.contest.reading.media import FileIndex
from autokg.contest.stages import stage
from autokg.contest.understanding import NotUnderstood, understand, unknown
from autokg.lifecycle import practice
from autokg.referee import entry
from autokg.sandbox import policy


@dataclass
class Origin:
    """Where a competition comes from: a download, or one labelled table."""

    data: Path | None = None
    table: Path | None = None
    spec: Path | None = None
    answers: Path | None = None
    # Whether the download's files are symlinked, and not copied.
    link: bool = False
    # The host's metadata and pages.
    host: dict[str, str] | None = None
    overview: str = ""
    rules: str = ""
    warnings: list[str] = field(default_factory=list)


def require_room(workspace: Workspace) -> None:
    if workspace.competition.exists() or workspace.round_state.exists():
        raise UserError(
            f"{workspace.root} is already a workspace, and init never overwrites one.",
            "Go on with `autokg run`, correct it with `autokg task`, or run init in an empty folder.",
        )


def create(workspace: Workspace, name: str, origin: Origin, overrides: Overrides, tool: Tool) -> Competition:
    require_room(workspace)
    with tempfile.TemporaryDirectory(prefix=".autokg-init-", dir=workspace.root) as folder, ExitStack() as stack:
        draft, answers, notes = Workspace(Path(folder) / "workspace"), origin.answers, list[str]()
        sandbox = config.load(workspace).sandbox if workspace.config.exists() else policy.for_new_workspace()
        stack.enter_context(policy.assumed(draft, sandbox))
        with stage("files"):
            if origin.table:
                answers = Path(folder) / "answers.csv"
                notes = practice.cut(origin.table, overrides, draft.raw, answers)
            elif origin.data:
                # A host's download has been verified, so whatever is odd in it is meant to be.
                left_out, oddities = [answers] if answers else [], notes if origin.host else None
                archives.gather(origin.data, draft.raw, left_out, link=origin.link, notes=oddities)
            else:
                draft.raw.mkdir(parents=True)
            text = (not origin.spec and origin.overview) or _overview(draft.raw, origin.spec)
        try:
            data = understand(name, draft.raw, text, overrides, origin.host)
            competition = data.competition
        except UserError as why:
            is_as_hosted = origin.host and overrides == Overrides()
            if origin.table or not (isinstance(why, NotUnderstood) or is_as_hosted):
                raise
            data, competition = None, unknown(name, draft.raw, overrides, origin.host, why)
        competition.warnings += origin.warnings + notes
        if origin.table:
            # A practice competition defines these itself, so they are not inferred.
            for topic in ("id", "submission"):
                del competition.evidence[topic]
        _add_templates(draft, text, tool, sandbox.mode)
        if origin.rules:
            statefile.write_text(draft.research / "rules.md", origin.rules)
        moves = _moves(draft.root, workspace.root)
        if answers:
            competition.host = local.create(answers, data)
            if origin.data and answers.resolve().is_relative_to(origin.data.resolve()):
                competition.host["left_out"] = answers.resolve().relative_to(origin.data.resolve()).as_posix()
        for source, target in moves:
            source.rename(target)
    for name in ("gitignore", "gitattributes"):
        _append(workspace.root / f".{name}", (shipped("templates") / name).read_bytes())
    # Written last, since this is what makes the folder a workspace.
    competition.save(workspace)
    if not competition.is_known:
        entry.keep_sample(workspace, competition)
    return competition


def revised(workspace: Workspace, before: Competition, overrides: Overrides) -> Dataset:
    """The task as it would be with these overrides. Nothing is written."""
    page = workspace.research / "overview.md"
    text = decode(page.read_bytes()) if page.exists() else ""
    data = understand(before.name, workspace.raw, text, overrides, before.host)
    after = data.competition
    is_a_guess = after.evidence.get("positive", "").startswith(positive_class.GUESS)
    if is_a_guess and after.classes == before.classes[::-1] and after.metric == before.metric:
        # A guess is no reason to turn an entry round.
        data = understand(before.name, workspace.raw, text, replace(overrides, positive=before.classes[1]), before.host)
        data.competition.overrides, data.competition.evidence["positive"] = overrides, "a guess: as it was before"
    if before.is_saved(workspace) and _fold_inputs(data.competition) == _fold_inputs(before):
        # Another release may have inferred another number of folds, which is no reason to unrank every result.
        data.competition.validation = replace(before.validation)
    data.competition.changes, data.competition.set_by_agents = list(before.changes), list(before.set_by_agents)
    return data


def _fold_inputs(task: Competition) -> list[object]:
    """All that the folds follow from, besides the release that inferred them."""
    told, folds = task.overrides, task.validation
    column = folds.column, folds.before, task.columns.get(folds.column or ""), task.date_formats.get(folds.column or "")
    rows = task.data_hash, task.targets, task.train_rows
    return [*rows, folds.scheme, folds.file, *column, told.folds, told.seed, told.group, told.time]


def _overview(raw: Path, spec: Path | None) -> str:
    if spec and not spec.is_file():
        raise UserError(f"{spec} is no file.", "Give --spec the competition's description, as text or Markdown.")
    pages = [spec] if spec else [raw / name for name in overview.find(FileIndex(raw))]
    return "\n\n".join(map(overview.read, pages))


def _add_templates(draft: Workspace, overview_text: str, tool: Tool, sandbox: SandboxMode) -> None:
    shutil.copytree(shipped("templates") / "workspace", draft.root, copy_function=shutil.copyfile, dirs_exist_ok=True)
    for folder in ("rounds", "research", "data/external", "src", "models", "submissions"):
        (draft.root / folder).mkdir(exist_ok=True)
    if overview_text:
        statefile.write_text(draft.research / "overview.md", overview_text)
    settings = json.loads((shipped("templates") / "config.json").read_text())
    settings["agent"]["cli_tool"] = tool
    statefile.write(draft.config, settings | {"sandbox": {"mode": sandbox}})


def _append(path: Path, lines: bytes) -> None:
    """The folder may have a file of the user's already."""
    before = path.read_bytes() if path.is_file() else b""
    if lines not in before:
        with path.open("ab") as file:
            file.write(b"\n" * bool(before) + lines)


def _moves(draft: Path, root: Path) -> list[tuple[Path, Path]]:
    """The renames that lay the draft into a folder without replacing anything that is there."""
    moves, clashes = [], []
    for source in draft.iterdir():
        target = root / source.name
        if not target.exists():
            moves.append((source, target))
        elif source.is_dir() and target.is_dir():
            moves += _moves(source, target)
        elif source.name != "config.json" and not (target.is_file() and filecmp.cmp(source, target, shallow=False)):
            clashes.append(target)
    if clashes:
        raise UserError(
            f"init would overwrite {listing(clashes, 3)}.", "Move that away, or run init in an empty folder."
        )
    return moves
