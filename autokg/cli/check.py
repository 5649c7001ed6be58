"""autokg check: says whether a run could start, and how to fix what is wrong."""

import os
import sys
from dataclasses import asdict, replace
from typing import Annotated

import typer

from autokg.agents import preflight
from autokg.agents.contract import Finding
from autokg.base.errors import UserError
from autokg.base.secrets import redactor
from autokg.base.text import counted, one_line, printable
from autokg.base.workspace import Workspace
from autokg.cli import options
from autokg.views import brief

_COLOURS = {"ok": "green", "warn": "yellow", "fail": "red"}
_TOPIC_WIDTH = 11


def command(
    live: Annotated[bool, typer.Option("--live", help="Also send each model one tiny prompt.")] = False,
    agent: Annotated[str | None, typer.Option(metavar="A", help="Check this agent, for every role.")] = None,
    model: Annotated[str | None, typer.Option(metavar="M", help="Check this model, for every role.")] = None,
    mcp_timeout: Annotated[
        int, typer.Option(metavar="SECONDS", min=1, max=3600, help="How long an MCP server may take to answer.")
    ] = 30,
    as_json: options.AsJson = False,
) -> None:
    """Check the agents, their logins and who is billed, MCP servers, Kaggle and dependencies.

    Exits with 1 if a run could not start.

    \b
    autokg check
    autokg check --agent codex --live
    """
    found = preflight.inspect(agent, model, live, mcp_timeout)
    if all(finding.status != "fail" for finding in found["Settings"]):
        found["Settings"] += _prompt_findings()
    report = {heading: [_sanitized(finding) for finding in findings] for heading, findings in found.items()}
    statuses = [finding.status for findings in report.values() for finding in findings]
    if as_json:
        rows = [{"section": heading, **asdict(one)} for heading, findings in report.items() for one in findings]
        options.show_json({"ok": "fail" not in statuses, "findings": rows})
    else:
        _show(report)
        print(_verdict(statuses.count("fail"), statuses.count("warn")))
    if "fail" in statuses:
        raise typer.Exit(1)


def _prompt_findings() -> list[Finding]:
    try:
        workspace = Workspace.find()
    except UserError:
        return []
    try:
        brief.check_templates(workspace)
    except UserError as error:
        return [Finding("prompts", "fail", error.cause, error.remedy)]
    return []


def _sanitized(finding: Finding) -> Finding:
    """Redact secrets and escape control characters, since findings quote programs and files."""
    redact = redactor()
    texts = (finding.topic, finding.detail, finding.remedy)
    topic, detail, remedy = (printable(one_line(redact(text), 600)) for text in texts)
    return replace(finding, topic=topic, detail=detail, remedy=remedy)


def _show(report: preflight.Report) -> None:
    coloured = sys.stdout.isatty() and not os.environ.get("NO_COLOR") and os.environ.get("TERM") != "dumb"
    for heading, findings in report.items():
        typer.secho(heading, bold=True, color=coloured)
        for finding in findings:
            mark = typer.style(f"{finding.status:<4}", fg=_COLOURS[finding.status])
            typer.echo(f"  {mark}  {finding.topic:<{_TOPIC_WIDTH}}  {finding.detail}", color=coloured)
            if finding.remedy:
                print(f"{'':{_TOPIC_WIDTH + 10}}{finding.remedy}")
        print()


def _verdict(failures: int, warnings: int) -> str:
    if failures:
        return f"A run could not start: {counted(failures, 'problem')} to mend."
    return f"A run can start, with {counted(warnings, 'warning')}." if warnings else "A run can start."
