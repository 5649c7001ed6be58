import gc
import sys
from collections import Counter

import pytest
import samples
import warm
from sandbox import ENVIRONMENT, TURNED_OFF, WARM_START, Sandbox
from threadpoolctl import threadpool_limits

from autokg.base import machine


def pytest_addoption(parser):
    parser.addoption("--all", action="store_true", help="run the tests marked `thorough` too")
    parser.addoption("--cold", action="store_true", help="start every process afresh, without the fork server")


def pytest_configure():
    # With every library loaded, the collector's passes are long and find little.
    gc.set_threshold(50_000)


@pytest.hookimpl(optionalhook=True)
def pytest_xdist_auto_num_workers():
    """One more than there are cores, since many tests spend part of their time waiting."""
    return machine.cores() + 1


def pytest_collection_modifyitems(config, items):
    """`thorough(after=2)` leaves a parametrized test's first two cases among the quick ones."""
    if config.getoption("--all"):
        return
    cases, quick, thorough = Counter(), [], []
    for item in items:
        cases[item.function] += 1
        is_thorough = any(cases[item.function] > mark.kwargs.get("after", 0) for mark in item.iter_markers("thorough"))
        (thorough if is_thorough else quick).append(item)
    config.hook.pytest_deselected(items=thorough)
    items[:] = quick


@pytest.fixture(scope="session", autouse=True)
def one_thread():
    """Each core has a pytest worker, so a library's further threads would only spin."""
    with threadpool_limits(1):
        yield


@pytest.fixture(autouse=True, scope="session")
def turned_off_in_this_process_too():
    with pytest.MonkeyPatch.context() as patch:
        for name, value in TURNED_OFF.items():
            patch.setenv(name, value)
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
