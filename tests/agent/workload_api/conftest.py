import pytest

from tests.agent.workload_api.support import short_path


@pytest.fixture
def path():
    with short_path() as socket_path:
        yield socket_path
