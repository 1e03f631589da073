"""Core's functional-test blocks through `submitblock` and `invalidateblock`, with Core's answer to each."""

from contextlib import closing

import pytest

from tests.support.data import STREAMS, data_blocks, data_json
from tests.support.running import running


@pytest.mark.parametrize("name", STREAMS)
def test_each_answer_and_tip_is_cores(name, tmp_path):
    stream, blocks = data_json(f"streams/{name}.json"), iter(data_blocks(f"streams/{name}.blk.xz"))
    options = [f"--testactivationheight={setting}" for setting in stream["testactivationheight"]]
    with running(tmp_path / "node", "--workers", 2, *options) as node, closing(node.client()) as client:
        for number, step in enumerate(stream["steps"]):
            if "invalidate" in step:
                assert client.call("invalidateblock", step["invalidate"]) is None
            else:
                assert client.call("submitblock", next(blocks).hex()) == step["result"], f"step {number}"
            assert client.call("getbestblockhash") == step["tip"], f"step {number}"
        assert client.call("gettxoutsetinfo", "both").items() >= stream["final"].items()
