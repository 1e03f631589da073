import pytest

from script.transaction import TxOut, outpoint
from tests.support.policy import P2WPKH, tx_of, verdict
from tests.support.scripts import KEYS, asm
from validator.policy import dust


@pytest.mark.parametrize(
    ("script", "least"),
    [
        (asm("DUP HASH160", bytes(20), "EQUALVERIFY CHECKSIG"), 546),
        (asm("HASH160", bytes(20), "EQUAL"), 540),
        (asm(KEYS[0].uncompressed, "CHECKSIG"), 672),
        (P2WPKH, 294),
        (asm(1, bytes(32)), 330),
        (asm(1, b"\x4e\x73"), 240),
        (asm("RETURN"), 0),
    ],
)
def test_the_threshold_of_each_type(script, least):
    tx = tx_of(outputs=[TxOut(least, script), TxOut(least - 1, script)])
    assert dust.dust_of(tx, 3000) == (outpoint(tx.txid, 1),)


def test_has_one_dust_output_at_most():
    assert verdict(dust.has_one_dust_output_at_most, (b"a",)) is None
    assert verdict(dust.has_one_dust_output_at_most, (b"a", b"b")) == "dust"


def test_pays_nothing_if_it_has_dust():
    rule = dust.pays_nothing_if_it_has_dust
    assert verdict(rule, (b"a",), 0, 0) is verdict(rule, (), 1, 1) is None
    assert (
        verdict(rule, (b"a",), 1, 0)
        == verdict(rule, (b"a",), 0, -1)
        == "dust, tx with dust output must be 0-fee"
    )


def test_spends_its_parents_dust():
    tx = tx_of(1, 2)
    assert verdict(dust.spends_its_parents_dust, tx, tx.outpoints[1:]) is None
    assert verdict(dust.spends_its_parents_dust, tx, [bytes(36)]).startswith("missing-ephemeral-spends, tx ")
