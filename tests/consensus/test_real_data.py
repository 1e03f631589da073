"""The rules accept real testnet4 headers and blocks."""

from dataclasses import replace

import pytest

from script.block import Block, Header, block_hash
from script.hashes import to_hex
from script.numbers import decode_number
from script.program import pushed_data, split
from tests.support.data import data_blocks, data_bytes
from validator.chain.tree import HeaderTree
from validator.consensus.blocks import Position, check_block, check_block_in_context
from validator.consensus.headers import Link, check_header_in_context, check_proof_of_work, required_bits
from validator.consensus.networks import NETWORKS, TESTNET4
from validator.consensus.rejection import Rejection

NOW = 2**32
PERIOD = 2016
MINIMUM = 0x1D00FFFF


def real_headers(first, last):
    data = data_bytes(f"headers/testnet4-{first}-{last}.bin")
    return {first + n: data[80 * n : 80 * n + 80] for n in range(last - first + 1)}


def follow(headers, start):
    """Checks the headers after `start`, which begins a period, and returns a link for each height."""
    links, link = {}, None
    for height, raw in headers.items():
        header = Header.parse(raw)
        check_proof_of_work(block_hash(raw), header.bits, TESTNET4)
        if link:
            assert header.parent_hash == block_hash(headers[height - 1])
        if height > start:
            assert header.bits == required_bits(link, header.time, TESTNET4)
        if height > start and len(links) >= 11:  # the median needs eleven
            check_header_in_context(header, link, TESTNET4, NOW)
        link = links[height] = Link(link, height, header.time, header.bits, TESTNET4)
    return links


@pytest.mark.parametrize(
    ("name", "expected"),
    [
        ("testnet4", "00000000da84f2bafbbc53dee25a72ae507ff4914b867c565be350b0da8bf043"),
        ("testnet3", "000000000933ea01ad0ee984209779baaec3ced90fa3f408719526f8d77f4943"),
        ("regtest", "0f9188f13cb7b2c71f2a335e3a4fc328bf5beb436012afca590b1a11466e2206"),
    ],
)
def test_genesis_blocks(name, expected):
    network = NETWORKS[name]
    assert to_hex(network.genesis_hash) == expected
    check_block(Block.parse(network.genesis), network)


def test_the_first_thousand_headers():
    tree = HeaderTree(TESTNET4)
    for raw in real_headers(0, 1000).values():
        tree.accept(raw, NOW)
    assert tree.best_header.height == 1000
    assert tree.best_header.work == 1001 * 0x1_0001_0001


@pytest.mark.parametrize(("first", "last", "start"), [(40310, 42346, 40320), (141120, 143136, 141120)])
def test_a_whole_period_and_its_retarget(first, last, start):
    links = follow(real_headers(first, last), start)
    assert links[start + PERIOD].bits not in (links[start].bits, MINIMUM)
    assert {links[height].bits for height in range(start, start + PERIOD)} == {links[start].bits, MINIMUM}


def test_retargeting_from_the_last_block_would_leave_the_real_chain():
    headers = real_headers(141120, 143136)
    parent, header = follow(headers, 141120)[143135], Header.parse(headers[143136])
    assert parent.bits == MINIMUM
    without_bip94 = replace(TESTNET4, bip94=False)
    with pytest.raises(Rejection, match="bad-diffbits"):
        check_header_in_context(header, parent, without_bip94, NOW)


def test_isolated_blocks():
    heights = []
    for raw in data_blocks("chains/testnet4-isolated.blk"):
        block = Block.parse(raw)
        assert block.serialize() == raw
        check_block(block, TESTNET4)
        heights.append(decode_number(pushed_data(split(block.transactions[0].script_sigs[0])[0][0])))
        # The true median is not at hand; it is earlier than the block's own time.
        check_block_in_context(block, Position(heights[-1], block.header.time), TESTNET4)
    assert heights == [2067, 20090, 46698, 47029, 53800, 72041, 81672, 144054]
