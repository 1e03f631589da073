"""Every answer to seeded traffic is the one that bitcoind gave."""

import json
from collections import Counter

import pytest

from tests.mempool.differential import RECORDED, RECORDING, comparable, digest, our_node, session
from tests.mempool.traffic import Traffic
from tests.support.bitcoind import needs_bitcoind


@pytest.mark.parametrize("seed", RECORDED)
async def test_answers_are_cores_recorded_ones(tmp_path, seed):
    recorded = "".join(json.loads(RECORDING.read_text())[str(seed)])
    cores = [recorded[start : start + 8] for start in reversed(range(0, len(recorded), 8))]
    async with our_node(tmp_path, seed) as local:

        async def ask(method, *params):
            answer = await local.ask(method, *params)
            hint = f"`make pool-differential COUNT={RECORDED[seed]} SEED={seed}` shows Core's"
            assert digest(comparable(method, answer)) == cores.pop(), f"{method}: {answer}; {hint}"
            return answer

        await Traffic(seed, local, ask).run(RECORDED[seed])
    assert not cores


@needs_bitcoind
async def test_answers_are_cores(tmp_path):
    tally = Counter()
    assert await session(tmp_path, 7, 400, tally) >= 400
    assert tally["accepted"] and tally["insufficient fee"] and tally["package: success"]
