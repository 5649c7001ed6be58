"""What `init` needs to know of a competition on Kaggle: whether the user may take part, its terms and its pages."""

from dataclasses import dataclass
from datetime import UTC, datetime
from typing import Any

from kagglesdk.competitions.types import competition_api_service as wire

from autokg.base.errors import UserError
from autokg.base.text import one_line
from autokg.contest.hosts.kaggle import link, prose
from autokg.contest.hosts.kaggle.client import Client, Denied, iso_time

# The pages that say what the task is, in the order in which they are read.
_FIRST_PAGES = ("description", "evaluation", "data-description", "code requirements", "timeline")


@dataclass
class Pages:
    overview: str
    rules: str


def details(client: Client, slug: str) -> Any:
    try:
        return client.call("competitions.get_competition", wire.ApiGetCompetitionRequest, competition_name=slug)
    except Denied:
        raise UserError(
            f"Kaggle has no competition called {slug}, or none that you may see.",
            f"Check the name at https://www.kaggle.com/competitions?searchQuery={slug}",
        ) from None


def require_open(found: Any, slug: str) -> None:
    if found.submissions_disabled:
        raise UserError(
            f"{slug} is closed: it takes no submissions.",
            f"To practise on it, download the files from {link(slug, 'data')}\n"
            f"and run: autokg init {slug} --data {slug}.zip",
        )
    if found.user_has_entered:
        return
    if _is_past(found.new_entrant_deadline) and not _is_past(found.deadline):
        raise UserError(
            f"{slug} is closed to new entrants, since {found.new_entrant_deadline:%Y-%m-%d %H:%M} UTC.",
            f"Most competitions take late submissions once they have ended. See {link(slug)}",
        )
    raise rules_not_accepted(slug)


def rules_not_accepted(slug: str) -> UserError:
    return UserError(
        f"you have not accepted the rules of {slug}.",
        f"Accept them at {link(slug, 'rules')} and try again. Only a person can.",
    )


def terms(found: Any, slug: str) -> dict[str, str]:
    """The value of `Competition.host`."""
    return {
        "kind": "kaggle",
        "slug": slug,
        "title": one_line(found.title),
        "metric": one_line(found.evaluation_metric),
        "deadline": iso_time(found.deadline) or "",
        "daily_limit": str(found.max_daily_submissions or ""),
        "takes": "notebooks" if found.is_kernels_submissions_only else "files",
        "medals": "yes" if found.awards_points else "no",
    }


def pages(client: Client, slug: str) -> Pages:
    listed = client.call(
        "competitions.list_competition_pages", wire.ApiListCompetitionPagesRequest, competition_name=slug
    )
    texts = {one_line(page.name).lower(): prose.plain(page.content) for page in listed.pages or []}
    rules = texts.pop("rules", "")
    names = [*(name for name in _FIRST_PAGES if name in texts), *(name for name in texts if name not in _FIRST_PAGES)]
    overview = "\n\n".join(
        f"## {name.replace('-', ' ').capitalize()}\n\n{texts[name]}" for name in names if texts[name]
    )
    return Pages(*(f"{prose.notice(link(slug))}\n\n{text}\n" if text else "" for text in (overview, rules)))


def _is_past(naive: datetime | None) -> bool:
    return naive is not None and naive.replace(tzinfo=UTC) < datetime.now(UTC)
