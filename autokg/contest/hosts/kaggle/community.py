"""What others have made public about a competition: notebooks, forum threads and the leaderboard."""

import csv
import io
import re
import zipfile
from collections.abc import Callable, Iterator
from contextlib import closing, suppress
from dataclasses import dataclass
from functools import partial
from typing import Any

from kagglesdk.competitions.types import competition_api_service as wire
from kagglesdk.kernels.types import kernels_api_service as kernels

from autokg.base.text import decode, one_line
from autokg.contest.hosts import Refused
from autokg.contest.hosts.kaggle import link, prose
from autokg.contest.hosts.kaggle.client import Client, iso_time, parse_score, translated

_NOTEBOOKS_OF_EACH_ORDER = 5
_THREADS_OF_EACH_ORDER = 6
_MESSAGES = 30


@dataclass
class Item:
    # Below research/.
    path: str
    title: str
    votes: int
    # Changes whenever the item does.
    stamp: str
    fetch: Callable[[], str]


def notebooks(client: Client, slug: str, higher_is_better: bool) -> Iterator[Item]:
    """The most upvoted notebooks, and the best scoring."""
    orders = kernels.KernelsListSortType
    for order in (orders.VOTE_COUNT, orders.SCORE_DESCENDING if higher_is_better else orders.SCORE_ASCENDING):
        listed = client.call(
            "kernels.list_kernels", kernels.ApiListKernelsRequest,
            competition=slug, sort_by=order, page=1, page_size=_NOTEBOOKS_OF_EACH_ORDER,
        )  # fmt: skip
        for one in (listed.kernels or [])[:_NOTEBOOKS_OF_EACH_ORDER]:
            if not one.is_private and (named := re.fullmatch(r"([\w.-]{1,80})/([\w.-]{1,120})", one.ref, re.ASCII)):
                stamp = f"{one.current_version_number} {iso_time(one.last_run_time)}"
                fetch = partial(_notebook, client, named[1], named[2], one.title)
                yield Item(f"notebooks/{named[1]}--{named[2]}.md", one.title, one.total_votes, stamp, fetch)


def threads(client: Client, slug: str) -> Iterator[Item]:
    """The top and the hot forum threads."""
    for order in (wire.TopicListSortBy.TOPIC_LIST_SORT_BY_TOP, wire.TopicListSortBy.TOPIC_LIST_SORT_BY_HOT):
        listed = client.call(
            "competitions.list_competition_topics", wire.ApiListCompetitionTopicsRequest,
            competition_name=slug, sort_by=order, page=1,
        )  # fmt: skip
        for one in (listed.topics or [])[:_THREADS_OF_EACH_ORDER]:
            fetch = partial(_thread, client, slug, int(one.id), one.title)
            yield Item(f"forum/{int(one.id)}.md", one.title, one.votes, str(one.comment_count), fetch)


def public_scores(client: Client, slug: str) -> list[float]:
    """Each team's public score. The leaderboard's download is one request, and paging through it is the fallback."""
    with suppress(Refused, zipfile.BadZipFile, csv.Error, IndexError):
        if scores := _downloaded_scores(client, slug):
            return scores
    rows = client.pages(
        "competitions.get_leaderboard", wire.ApiGetLeaderboardRequest, "submissions", max_pages=150,
        competition_name=slug, override_public=True, page_size=200,
    )  # fmt: skip
    return [score for row in rows if (score := parse_score(row.score)) is not None]


def _downloaded_scores(client: Client, slug: str) -> list[float]:
    response = client.call(
        "competitions.download_leaderboard", wire.ApiDownloadLeaderboardRequest, competition_name=slug
    )
    with translated(), closing(response):
        content = response.content
    with zipfile.ZipFile(io.BytesIO(content)) as zipped:
        table = decode(zipped.read(zipped.namelist()[0]))
    # The host's benchmarks are listed too, with the rank 0.
    rows = (row for row in csv.DictReader(io.StringIO(table)) if row.get("Rank") != "0")
    return [score for row in rows if (score := parse_score(row.get("Score"))) is not None]


def _notebook(client: Client, owner: str, name: str, title: str) -> str:
    found = client.call("kernels.get_kernel", kernels.ApiGetKernelRequest, user_name=owner, kernel_slug=name)
    source = found.blob.source if found.blob else ""
    return prose.quoted(f"https://www.kaggle.com/code/{owner}/{name}", title, prose.cells(source))


def _thread(client: Client, slug: str, topic: int, title: str) -> str:
    found = client.call(
        "competitions.list_topic_messages", wire.ApiListTopicMessagesRequest, competition_name=slug, topic_id=topic,
        sort_by=wire.CommentListSortBy.COMMENT_LIST_SORT_BY_TOP, page_size=_MESSAGES,
    )  # fmt: skip
    return prose.quoted(link(slug, f"discussion/{topic}"), title, "\n\n".join(_posts(found.messages, "")))


def _posts(messages: list[Any] | None, indent: str) -> Iterator[str]:
    for message in messages or []:
        if not message.is_deleted:
            text = message.raw_markdown or prose.plain(message.content)
            post = f"{one_line(message.author_name, 60) or 'Someone'} ({message.votes} votes):\n{text}"
            yield indent + post.replace("\n", f"\n{indent}")
        yield from _posts(message.replies, indent + "    ")
