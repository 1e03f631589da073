import pytest

from tests.support.peers import Net


@pytest.fixture
def net(nursery, tmp_path):
    return Net(nursery, tmp_path)
