"""Checks the Kaggle login and, in a workspace that came from Kaggle, that Kaggle would take a submission.

A run goes on without Kaggle, so nothing here is worse than a warning.
"""

from contextlib import suppress

from autokg.agents.contract import Finding
from autokg.agents.preflight import programs
from autokg.base.config import Config
from autokg.base.errors import UserError
from autokg.base.text import counted, duration
from autokg.base.workspace import Workspace
from autokg.contest.competition import Competition
from autokg.contest.hosts import NeedsUser, kaggle


def findings(workspace: Workspace, config: Config) -> list[Finding]:
    competition = None
    with suppress(UserError, OSError):
        competition = Competition.load(workspace)
    if competition is None or not kaggle.is_host_of(competition):
        return [programs.kaggle()]
    from autokg.contest.hosts.kaggle import entering, notebooks

    slug, found = (competition.host or {})["slug"], []
    try:
        host = kaggle.open_host(workspace, competition)
        details = entering.details(host.client, slug)
        found.append(Finding("login", "ok", f"Kaggle accepts {host.client.login.source}"))
        entering.require_open(details, slug)
        counts = host.allowance()
        if config.kaggle.gpu_hours and (quota := notebooks.gpu_quota(host.client)):
            allowed = f"kaggle.gpu_hours lets experiments use {config.kaggle.gpu_hours:g} hours a week"
            found.append(Finding("GPUs", "ok", f"{duration(max(0, quota.seconds_left))} of quota is left; {allowed}"))
    except UserError as error:
        topic = "login" if isinstance(error, NeedsUser) and not found else "competition"
        return [*found, Finding(topic, "warn", f"{error.cause} A run would send nothing for now", error.remedy)]
    left = f"Kaggle allows {counted(counts.left, 'more submission')} today; " if counts else ""
    return [
        *found,
        Finding("competition", "ok", f"{slug} is open to you; {left}kaggle.submit is {config.kaggle.submit}"),
    ]
