import html
import re
import shutil

import pytest
import samples

from autokg.base.workspace import Workspace
from autokg.referee import exploration
from autokg.views import report


@pytest.fixture(autouse=True)
def no_real_home(tmp_path, monkeypatch):
    """The page is cleared of the user's keys, which it looks for in their home."""
    monkeypatch.setenv("HOME", str(tmp_path / "home"))


@pytest.fixture(scope="session")
def explored(tmp_path_factory):
    base = tmp_path_factory.mktemp("report")
    data = samples.understood(samples.write(base / "download", overview="AUC"))
    workspace = Workspace(next(base.glob("raw-*")))
    data.competition.save(workspace)
    exploration.sketch(workspace, data)
    return workspace


@pytest.fixture
def workspace(explored, tmp_path):
    """One in which the data has been explored, and nothing else has happened."""
    return Workspace(shutil.copytree(explored.root, tmp_path / "made"))


class Page:
    def __init__(self, workspace, **options):
        self.problems = report.write(workspace, workspace.report, **options)
        self.html = workspace.report.read_text()
        self.body = self.html.partition("<body>")[2]
        self.text = " ".join(html.unescape(re.sub(r"<[^>]*>", " ", self.body)).split())


@pytest.fixture
def built(workspace):
    """Builds the workspace's page."""
    return lambda **options: Page(workspace, **options)


@pytest.fixture(scope="session")
def chromium():
    program = next(filter(None, map(shutil.which, ("chromium", "chromium-browser", "google-chrome"))), None)
    if program is None:
        pytest.skip("neither Chromium nor Chrome is installed")
    from playwright.sync_api import sync_playwright

    with sync_playwright() as playwright:
        # Offline, and with no name to resolve, nothing can leave the browser whatever a page asks for.
        browser = playwright.chromium.launch(executable_path=program, args=["--host-resolver-rules=MAP * ~NOTFOUND"])
        yield browser
        browser.close()


@pytest.fixture
def visit(chromium):
    """Opens a file. When the test ends, no page may have logged, asked or fetched anything."""
    contexts, events = [], []

    def opened(path, width=1200, scheme="light"):
        contexts.append(
            chromium.new_context(viewport={"width": width, "height": 800}, color_scheme=scheme, offline=True)
        )
        page = contexts[-1].new_page()
        page.set_default_timeout(120_000)
        page.on("console", lambda message: events.append(message.text))
        page.on("pageerror", lambda error: events.append(str(error)))
        page.on("dialog", lambda dialog: (events.append(dialog.message), dialog.dismiss()))
        page.on("request", lambda request: request.url == path.as_uri() or events.append(request.url))
        page.goto(path.as_uri())
        return page

    yield opened
    for context in contexts:
        context.close()
    assert events == []
