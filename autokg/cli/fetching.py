"""The part of `autokg init` that gets a competition from Kaggle."""

import sys
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from rich.console import Console
from rich.progress import BarColumn, DownloadColumn, Progress, TimeRemainingColumn, TransferSpeedColumn

from autokg.base.errors import UserError
from autokg.base.kaggle_login import HOW_TO_LOG_IN
from autokg.base.text import printable
from autokg.contest.hosts import kaggle
from autokg.contest.hosts.kaggle import download, entering
from autokg.contest.hosts.kaggle.client import Client, LoggedOut
from autokg.lifecycle.creation import Origin


def fetch(slug: str, folder: Path) -> Origin:
    """Download a competition. A partial download stays in `folder`, to be resumed."""
    try:
        client = Client()
        found = entering.details(client, slug)
        entering.require_open(found, slug)
        terms, pages = entering.terms(found, slug), entering.pages(client, slug)
        print(printable(f"{terms['title'] or slug}: downloading the data, with {client.login.source}"), file=sys.stderr)
        with _progress() as progress:
            archive = download.fetch(client, slug, folder, progress)
    except LoggedOut as error:
        raise UserError(
            error.cause,
            f"{HOW_TO_LOG_IN}\n`kaggle auth login` and ~/.kaggle/kaggle.json work too.\n\n"
            f"Or go on without one:\n  1. Download the data from {kaggle.link(slug, 'data')}\n"
            f"  2. autokg init {slug} --data {slug}.zip\n"
            f"  3. After a run, upload submissions/best.csv at {kaggle.link(slug, 'submissions')}",
        ) from None
    no_data = f"Kaggle has no data to download. If {kaggle.link(slug, 'data')} has some, put it in data/raw."
    odd = download.differences(client, slug, archive) if archive else no_data
    return Origin(archive, host=terms, overview=pages.overview, rules=pages.rules, warnings=[odd] if odd else [])


@contextmanager
def _progress() -> Iterator[download.Progress]:
    """A bar in a terminal, and elsewhere a line for each tenth."""
    console = Console(stderr=True)
    if console.is_terminal:
        with Progress(
            BarColumn(), DownloadColumn(), TransferSpeedColumn(), TimeRemainingColumn(), console=console
        ) as bar:
            task = bar.add_task("", total=None)
            yield lambda done, total: bar.update(task, completed=done, total=total)
        return
    shown = 0

    def line(done: int, total: int | None) -> None:
        nonlocal shown
        if total and done * 10 // total > shown:
            shown = done * 10 // total
            print(f"  {done / total:4.0%} of {total:,} bytes", file=sys.stderr, flush=True)

    yield line
