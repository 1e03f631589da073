import json

import pytest

from tests.evidence.standin import TIP, lane_file
from validator.synthetic.chains import build_chain


@pytest.fixture(scope="session")
def standin():
    return build_chain(TIP)


@pytest.fixture
def lanes(standin, tmp_path):
    path = tmp_path / "lanes.json"
    path.write_text(json.dumps(lane_file(standin)))
    return path
