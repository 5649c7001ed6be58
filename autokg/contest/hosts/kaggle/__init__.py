"""Kaggle as a host. Importing this package loads none of Kaggle's client, which its modules do."""

import re
from typing import TYPE_CHECKING

from autokg.base.errors import UserError
from autokg.base.text import one_line
from autokg.base.workspace import Workspace
from autokg.contest.competition import Competition

if TYPE_CHECKING:
    from autokg.contest.hosts.kaggle.submissions import KaggleHost

_ADDRESS = re.compile(r"(?:https?://)?(?:www\.)?kaggle\.com/(?:competitions|c)/([^/?#]+)(?:[/?#].*)?", re.IGNORECASE)


def open_host(workspace: Workspace, competition: Competition, until: float | None = None) -> "KaggleHost":
    from autokg.contest.hosts.kaggle.client import Client
    from autokg.contest.hosts.kaggle.submissions import KaggleHost

    assert competition.host
    return KaggleHost(Client(until), competition.host["slug"], competition.output_name)


def is_host_of(competition: Competition) -> bool:
    return competition.host is not None and competition.host["kind"] == "kaggle"


def runs_code(competition: Competition) -> bool:
    return (competition.host or {}).get("takes") == "notebooks"


def slug_of(ref: str) -> str:
    """A competition's name, from that name or the URL of any of its pages."""
    address = _ADDRESS.fullmatch(ref.strip())
    slug = address[1] if address else ref.strip()
    if not re.fullmatch(r"[A-Za-z0-9][A-Za-z0-9_-]{0,199}", slug):
        raise UserError(
            f"{one_line(ref, 100)!r} is neither the name nor the address of a Kaggle competition.",
            f"The name is the last part of {link('NAME')}. For files of your own, add --data DIR|ZIP.",
        )
    return slug


def notebook_name(competition: Competition, key: str, number: int) -> str:
    """Kaggle allows 50 characters."""
    short = re.sub(r"[^a-z0-9]+", "-", competition.name.lower())[:20].strip("-")
    return "-".join(filter(None, ["autokg", short, key[:8], str(number)]))


def link(slug: str, page: str = "") -> str:
    return f"https://www.kaggle.com/competitions/{slug}/{page}".rstrip("/")
