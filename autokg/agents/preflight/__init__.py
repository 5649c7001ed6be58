"""Preflight checks: whether a run could start, before it costs anything."""

import io
import tempfile
from contextlib import redirect_stdout
from dataclasses import replace
from pathlib import Path

from autokg.agents import call
from autokg.agents.adapters import adapter_for, claude
from autokg.agents.adapters.program import Program
from autokg.agents.contract import Finding, Request
from autokg.agents.preflight import kaggle, mcp_servers, programs, sandbox
from autokg.base import config as settings
from autokg.base.config import ROLES, Config, Tool
from autokg.base.errors import UserError, describe
from autokg.base.text import counted
from autokg.base.workspace import Workspace, shipped
from autokg.sandbox import policy

_LIVE_MINUTES = 3
# These do not mean that the set-up is wrong, and a run would wait them out.
_TRANSIENT = ("rate_limited", "outage")

Report = dict[str, list[Finding]]


def inspect(tool: str | None, model: str | None, live: bool, mcp_seconds: float) -> Report:
    """The findings, under their headings. `tool` and `model` are --agent and --model."""
    with tempfile.TemporaryDirectory(prefix="autokg-check-") as temp:
        workspace, config, found = _settings(Path(temp), tool, model)
        report = {"Settings": found}
        if config:
            for (agent, its_model), roles in _agents(config).items():
                heading = f"Agent {agent} ({', '.join(roles)})"
                report[heading] = _agent(agent, Request(workspace, config, its_model, Path(temp)), live)
                if not set(roles) & set(ROLES):
                    report[heading] = [_as_warning(finding) for finding in report[heading]]
            report["Sandbox"] = sandbox.findings(workspace, config)
            report["MCP servers"] = mcp_servers.findings(Request(workspace, config, None, Path(temp)), mcp_seconds)
    config = config or Config()
    is_sandboxed = not policy.obstacle(workspace, config.sandbox)
    return report | {
        "Kaggle": kaggle.findings(workspace, config),
        "Dependencies": [*programs.dependencies(), programs.audits(config.audit, is_sandboxed)],
    }


def _settings(temp: Path, tool: str | None, model: str | None) -> tuple[Workspace, Config | None, list[Finding]]:
    try:
        workspace = Workspace.find()
    except UserError:
        return Workspace(temp), *_defaults(tool, model)
    try:
        config = settings.load(workspace)
    except UserError as error:
        return workspace, None, [Finding("config", "fail", error.cause, error.remedy)]
    config.override(tool, model)
    detail = str(workspace.config) if workspace.config.exists() else "there is no file, so the defaults hold"
    return workspace, config, [Finding("config", "ok", detail)]


def _defaults(tool: str | None, model: str | None) -> tuple[Config, list[Finding]]:
    """What `autokg init` would set up here."""
    config = Config(sandbox=policy.for_new_workspace())
    found = [Finding("config", "ok", "this is no workspace, so the defaults are checked")]
    if not tool and not claude.is_ready():
        config.agent.cli_tool = "autopilot"
        detail = "Claude Code is not installed or not logged in, so a new workspace would use autopilot"
        found.append(Finding("agent", "warn", detail, "See what it lacks: autokg check --agent claude"))
    config.override(tool, model)
    return config, found


def _agents(config: Config) -> dict[tuple[Tool, str | None], list[str]]:
    """Each distinct agent, with its roles."""
    agents: dict[tuple[Tool, str | None], list[str]] = {}
    for role in ROLES:
        agents.setdefault(config.agent_for(role), []).append(role)
    for role, fallback in config.agent.fallback_by_role.items():
        agents.setdefault((fallback.cli_tool, fallback.model), []).append(f"fallback {role}")
    return agents


def _as_warning(finding: Finding) -> Finding:
    """Downgrade a fallback agent's failure to a warning, since a run starts without it."""
    return replace(finding, status="warn") if finding.status == "fail" else finding


def _agent(tool: Tool, request: Request, live: bool) -> list[Finding]:
    with tempfile.TemporaryDirectory(dir=request.scratch) as scratch:
        adapter = adapter_for(tool, replace(request, scratch=Path(scratch)))
        if isinstance(adapter, Program) and not adapter.is_installed():
            return [Finding("program", "fail", f"`{tool}` is not on the PATH", adapter.install)]
        try:
            program = call.prepare(adapter).argv[0]
            found = adapter.checks()
        except UserError as error:
            return [Finding("set-up", "fail", error.cause, error.remedy)]
        except OSError as error:
            return [Finding("set-up", "fail", describe(error), "Mend that file, or its permissions.")]
    if not adapter.metered:
        return found or [Finding("program", "ok", "built in: it needs no model and no login, and costs nothing")]
    if tool == "command":
        # An arbitrary command might do anything with a prompt, so --live skips it.
        return found or [Finding("program", "ok", program)]
    if live and all(finding.status != "fail" for finding in found):
        found.append(_live(tool, request))
    return found


def _live(tool: Tool, request: Request) -> Finding:
    """One tiny prompt, in an empty folder with no MCP servers, so that it changes nothing in the workspace."""
    with tempfile.TemporaryDirectory(dir=request.scratch) as name:
        scratch, root = Path(name) / "scratch", Path(name) / "empty"
        scratch.mkdir()
        root.mkdir()
        agent = replace(request.config.agent, timeout_minutes=_LIVE_MINUTES, mcp_config=".mcp.json")
        config = replace(request.config, agent=agent)
        adapter = adapter_for(tool, Request(Workspace(root), config, request.model, scratch))
        with redirect_stdout(io.StringIO()):
            outcome = call.call(adapter, shipped("prompts") / "check.md", scratch / "transcript.txt")
        used = adapter.usage()
    if outcome.kind == "stopped":
        raise KeyboardInterrupt
    if outcome.kind == "ok":
        tokens = sum(u.prompt_tokens + u.output_tokens for u in used)
        who = ", ".join(dict.fromkeys(u.model for u in used)) or "the model"
        return Finding("live", "ok", f"{who} answered" + (f" ({counted(tokens, 'token')})" if tokens else ""))
    reason = outcome.reason.removesuffix(Program.check_remedy).strip()
    detail = f"{outcome.kind.replace('_', ' ')}: {reason}"
    if outcome.kind in _TRANSIENT:
        return Finding("live", "warn", detail, "A run would wait for this to pass.")
    remedy = "Check the model's name: agent.model, or --model." if outcome.kind == "misconfigured" else ""
    return Finding("live", "fail", detail, remedy or "Mend that, and check again.")
