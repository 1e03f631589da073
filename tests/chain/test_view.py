"""Readers see the tip and nothing ahead of it, and events carry what their listeners asked for."""

import pytest

from script.block import Block
from script.transaction import TxOut, outpoint
from tests.support.forge import ANYONE, BASE, MATURE, assert_at, churn, extend, feed, mine, spend
from validator.chain import jobs
from validator.chain.chain import Chain
from validator.chain.contents import Need
from validator.chain.events import Connected, Disconnected, Settled
from validator.chain.submit import submit_block
from validator.consensus.networks import REGTEST

FUNDING = spend(MATURE[1], TxOut(5, b"\x60\x02\x01\x01"), TxOut(7, ANYONE))
BUSY = mine(BASE, FUNDING, spend(FUNDING, witness=[b"x"]), spend(MATURE[2]))


def parts_of(contents):
    raws = [contents.transaction(index) for index in range(len(contents.txids))]
    lists = contents.txids, contents.wtxids, contents.spends, contents.output_scripts, contents.spent_coins()
    return contents.raw, raws, *lists


def parts_expected():
    txs, before = BUSY.transactions, BASE.coins()
    own = (2 * BUSY.height).to_bytes(4, "little") + FUNDING.outputs[0]
    return (
        BUSY.raw,
        [tx.serialize() for tx in txs],
        [tx.txid for tx in txs],
        [tx.wtxid for tx in txs],
        [[], *(tx.outpoints for tx in txs[1:])],
        [tx.script_pubkeys for tx in txs],
        [[], [before[outpoint(MATURE[1].txid, 0)]], [own], [before[outpoint(MATURE[2].txid, 0)]]],
    )


@pytest.fixture
def chain(tmp_path):
    with Chain(str(tmp_path), REGTEST) as chain:
        feed(chain, BASE.line())
        yield chain


def test_the_main_process_parses_no_block_but_a_small_one(tmp_path, monkeypatch):
    monkeypatch.setattr(jobs, "SMALL_BYTES", 100)
    heard = []

    def hear(event):
        if isinstance(event, Connected | Disconnected) and event.entry.hash == BUSY.hash:
            heard.append(parts_of(event.contents))

    with Chain(tmp_path, REGTEST, workers=1) as chain:
        feed(chain, BASE.line())
        chain.subscribe(hear, Need.EVERYTHING)
        monkeypatch.delattr(Block, "parse")
        assert submit_block(chain, BUSY.raw + b"trailing") is None
        rival = extend(BASE, 2)
        assert [submit_block(chain, block.raw) for block in rival.line()[-2:]] == ["inconclusive", None]
        assert_at(chain, rival)
    assert heard == [parts_expected()] * 2


def test_parts_that_nobody_asked_for_are_still_right(chain):
    events = []
    with chain.subscribe(events.append, Need.WTXIDS):
        feed(chain, [BUSY])
    feed(chain, [mine(BUSY)])
    assert [type(event) for event in events] == [Connected, Settled]
    assert parts_of(events[0].contents) == parts_of(chain.view.contents(events[0].entry)) == parts_expected()


def test_coins_are_the_tips_while_blocks_run_ahead(chain):
    blocks = churn(BASE, 6, width=4).line()[-6:]
    points = {point for block in (BASE, *blocks) for point in block.coins()}
    by_hash, leads = {block.hash: block for block in (BASE, *blocks)}, []

    def compare(_=None):
        expected = by_hash[chain.view.tip.hash].coins()
        assert {point: coin for point in points if (coin := chain.view.coin(point))} == expected
        assert chain.view.coin_count == len(expected)
        leads.append(chain.view.progress().head_height - chain.tip.height)

    for block in [*blocks, mine(blocks[-1], outputs=[TxOut(10**10, ANYONE)])]:
        chain.offer(chain.accept_header(block.raw), block.raw)
    with chain.subscribe(compare):
        while chain.poll():
            compare()
    assert max(leads) == 7 and chain.tip.hash == blocks[-1].hash


def test_the_tip_settles_once_for_a_reorganisation_whether_or_not_it_succeeds(chain):
    old, events = extend(BASE, 2), []
    feed(chain, old.line())
    chain.subscribe(events.append)

    def moves():
        signs = {Connected: "+", Disconnected: "-", Settled: "="}
        return "".join(signs.get(type(events.pop(0)), "") for _ in range(len(events)))

    feed(chain, mine(extend(BASE, 2), outputs=[TxOut(10**10, ANYONE)]).line())
    assert moves() == "--++--++="
    feed(chain, extend(BASE, 3).line())
    assert moves() == "--+++="
    chain.invalidate(chain.tip)
    chain.settle()
    assert moves() == "---++="


def test_a_task_gives_its_result_or_its_error(tmp_path):
    with Chain(tmp_path, REGTEST, workers=1) as chain:
        assert chain.wait_for(chain.delegate(int, "7").then(lambda n: chain.delegate(pow, n, 2))) == 49
        with pytest.raises(ValueError, match="seven"):
            chain.wait_for(chain.delegate(int, "seven").then(abs))
