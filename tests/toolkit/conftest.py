import pytest
import toolkit_tasks
from threadpoolctl import threadpool_limits


@pytest.fixture(autouse=True)
def one_thread_and_the_same_seed():
    toolkit_tasks.random.seed(0)
    with threadpool_limits(1):
        yield
