import sys

import pytest
import samples
import warm
from sandbox import ENVIRONMENT, WARM_START, Sandbox


def pytest_addoption(parser):
    parser.addoption("--all", action="store_true", help="run the tests marked `thorough` too")
    parser.addoption("--cold", action="store_true", help="start every process afresh, without the fork server")


def pytest_collection_modifyitems(config, items):
    if not config.getoption("--all"):
        config.hook.pytest_deselected(items=[item for item in items if item.get_closest_marker("thorough")])
        items[:] = [item for item in items if not item.get_closest_marker("thorough")]


@pytest.fixture(autouse=True, scope="session")
def no_downloads():
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("AUTOKG_DOWNLOADS", "off")
        # The starter cases are rebuilt from time to time, and no other test should depend on what they hold.
        patch.setenv("CBR_DISABLE_STARTER", "1")
        yield


@pytest.fixture(scope="session", autouse=True)
def warm_starts(request):
    if sys.platform != "linux" or request.config.getoption("--cold"):
        yield
        return
    with warm.serving(ENVIRONMENT) as variables:
        WARM_START.update(variables)
        yield


@pytest.fixture
def box(tmp_path):
    """An empty folder to run autokg in."""
    sandbox = Sandbox(tmp_path)
    yield sandbox
    sandbox.close()


@pytest.fixture(scope="session")
def after_round_0(tmp_path_factory):
    """A sandbox to copy: `samples.init`'s competition with a local host, two folds and a baseline."""
    box = Sandbox(tmp_path_factory.mktemp("round0"))
    samples.init(box, "--answers", box.base / "answers.csv", "--folds", "2")
    box.run("run", "--max-rounds", "0", code=21)
    return box
