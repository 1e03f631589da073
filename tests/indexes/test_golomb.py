"""BIP158's coded sets."""

import random

from siphashc import siphash

from script.block import Block
from validator.consensus.networks import NETWORKS
from validator.indexes import golomb


def test_the_filter_of_testnet3s_genesis_block():
    block = Block.parse(NETWORKS["testnet3"].genesis)
    assert golomb.encode(block.hash, block.transactions[0].script_pubkeys).encoded.hex() == "019dfca8"


def test_values_are_exact_for_more_items_than_a_block_can_hold():
    items, counts = [bytes([n]) for n in range(200)], [1, 253, 2_000_000]
    assert golomb._hashed([bytes(32)] * 3, items, counts).tolist() == [
        [siphash(bytes(16), item) * count * golomb.M >> 64 for item in items] for count in counts
    ]


def test_an_empty_filter_matches_nothing():
    empty = golomb.encode(bytes(32), [])
    assert empty.encoded == b"\x00" and golomb.matching([(bytes(32), empty)], [b"x"]) == []


def test_many_filters_in_step_match_as_each_does_alone():
    rng, filters, contents = random.Random(0), [], []
    for count in [0, 1, 300, 253, 0, 32, 33] + [rng.randrange(120) for _ in range(100)]:
        key, items = rng.randbytes(32), [rng.randbytes(22) for _ in range(count)]
        filters.append((key, golomb.encode(key, items)))
        contents.append(items)
    # Items chosen to fall into the top third leave a gap whose code is too long for one window.
    key, candidates = rng.randbytes(32), [rng.randbytes(22) for _ in range(400)]
    items = [item for item in candidates if golomb._hashed([key], [item], [3])[0, 0] > 2 * golomb.M][:60]
    filters.append((key, golomb.encode(key, items)))
    contents.append(items)
    assert golomb._gaps(filters[-1][1].encoded)[0] >> golomb.P > 57
    filters += [(key, golomb.encode(key, [b"last"])), filters[0]]
    contents += [[b"last"], []]

    for pick, parity in ((0, 0), (-1, 0), (0, 1), (-1, 1)):
        places = [place for place, items in enumerate(contents) if items and place % 2 == parity]
        assert golomb.matching(filters, [contents[place][pick] for place in places]) == places
    assert all(len(filters) - 3 in golomb.matching(filters[:-1], [item]) for item in items)
    assert golomb.matching(filters, [contents[2][7]]) == [2]
    assert golomb.matching(filters, []) == []
