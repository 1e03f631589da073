"""The room for orphans, and who loses theirs when it runs out."""

from random import Random

from p2p.relay.orphans import MAX_EFFORT, WEIGHT_PER_PEER, Orphanage
from script.transaction import Transaction, TxIn, TxOut, outpoint

PARENT = Transaction.build([TxIn(outpoint(b"p" * 32, 0))], [TxOut(1, b"\x51")] * 2)


def orphan(number, padding=0, inputs=1, parent=b"x" * 32, witness=()):
    spent = [TxIn(outpoint(parent, index), witness=witness) for index in range(inputs)]
    return Transaction.build(spent, [TxOut(number, bytes(padding))])


def holding(*announcements):
    orphanage = Orphanage(Random(0))
    for tx, peer in announcements:
        orphanage.add(tx, tx.serialize(), peer)
    return orphanage


def test_a_flood_of_small_orphans_costs_only_the_flooder_its_oldest():
    honest, flood = orphan(0, padding=5), [orphan(n) for n in range(MAX_EFFORT + 10)]
    orphanage = holding((honest, 1), *((tx, 2) for tx in flood))
    assert list(orphanage.orphans) == [tx.wtxid for tx in (honest, *flood[11:])]


def test_a_flood_of_heavy_orphans_stays_within_the_weight_for_each_peer():
    honest = orphan(0, padding=99_000)
    orphanage = holding((honest, 1), *((orphan(n, padding=25_000), 2) for n in range(40)))
    assert honest.wtxid in orphanage.orphans
    assert WEIGHT_PER_PEER < sum(o.weight for o in orphanage.orphans.values()) <= 2 * WEIGHT_PER_PEER


def test_the_room_shrinks_when_a_peer_leaves():
    orphanage = holding((orphan(0), 1), *((orphan(n, padding=25_000), 2) for n in range(7)))
    assert len(orphanage.orphans) == 8
    orphanage.remove_peer(1)
    assert len(orphanage.orphans) == 4


def test_inputs_count_against_the_room():
    orphanage = holding(*((orphan(n, inputs=10), 1 + n % 4) for n in range(MAX_EFFORT // 4)))
    assert len(orphanage.orphans) == MAX_EFFORT // 4
    spread = holding(*((orphan(n, inputs=10), n % 20) for n in range(MAX_EFFORT)))
    assert len(spread.orphans) == MAX_EFFORT // 2


def test_an_orphan_too_heavy_to_be_standard_is_not_kept():
    assert not holding((orphan(0, padding=100_000), 1)).orphans


def test_an_orphan_stays_while_any_announcer_does():
    tx = orphan(0)
    orphanage = holding((tx, 1), (tx, 2))
    orphanage.remove_peer(1)
    assert orphanage.orphans[tx.wtxid].announcers == {2}
    orphanage.remove_peer(2)
    assert not orphanage.orphans


def test_a_copy_with_another_witness_does_not_displace_the_first():
    copies = [orphan(0, witness=[item]) for item in (b"a", b"b")]
    assert len(holding(*((tx, 1) for tx in copies)).orphans) == 2


def test_a_parent_has_each_child_tried_once_by_one_announcer():
    child = orphan(0, inputs=2, parent=PARENT.txid)
    orphanage = holding((child, 1), (child, 2), (orphan(1), 3))
    orphanage.parent_arrived(PARENT)
    (peer,) = orphanage.peers_with_work()
    assert orphanage.take_to_retry(peer).wtxid == child.wtxid
    assert not orphanage.peers_with_work()


def test_children_are_those_of_one_peer_newest_first():
    old, new, foreign = (orphan(n, parent=PARENT.txid) for n in range(3))
    orphanage = holding((old, 1), (new, 1), (foreign, 2), (orphan(9), 1))
    assert [child.wtxid for child in orphanage.children(PARENT.txid, 1)] == [new.wtxid, old.wtxid]


def test_a_block_removes_the_orphans_that_spend_what_it_spent():
    kept = orphan(1)
    orphanage = holding((orphan(0, parent=PARENT.txid), 1), (kept, 1))
    orphanage.remove_spenders([outpoint(PARENT.txid, 0)])
    assert list(orphanage.orphans) == [kept.wtxid]
