"""Serialised transactions and blocks: sound, breaking one context-free rule, or with damaged bytes."""

from script.block import Header, merkle_root, serialize_block
from script.encoding import DecodeError
from script.hashes import hash256
from script.transaction import NULL_OUTPOINT, TxIn, TxOut, outpoint, read_transaction, serialize
from tests.differential.targets import BlockBytes, TransactionBytes
from tests.support.scripts import asm
from validator.synthetic.mining import with_nonce

_MAX_MONEY = 21_000_000 * 10**8
_AMOUNTS = [_MAX_MONEY, _MAX_MONEY + 1, _MAX_MONEY // 2, _MAX_MONEY // 2 + 1, -1, 2**63 - 1, -(2**63)]
_EASY = 0x207FFFFF
# Zero, negative, overflowing, above regtest's limit, its limit spelled otherwise, and hard
_BITS = [
    0,
    0x20000000,
    0x20FFFFFF,
    0x01800001,
    0x2300_0001,
    0x2200_0100,
    0x2100_8000,
    0x2100_7FFF,
    0x1D00FFFF,
]


def _some_bytes(tape):
    return tape.take(1) * tape.pick([252, 253, 254, 521]) if tape.one_in(32) else tape.take(tape.below(6))


def _transaction(tape, coinbase=False):
    has_witness = tape.one_in(3)
    inputs = []
    for _ in range(1 if coinbase else tape.pick([1] * 10 + [2, 2, 2, 3, 3, 0])):
        point = NULL_OUTPOINT if coinbase or tape.one_in(32) else outpoint(tape.take(1) * 32, tape.below(2))
        if tape.one_in(32):  # nearly null, or the same as another
            point = tape.pick([bytes(36), b"\x01" + NULL_OUTPOINT[1:]])
        script = bytes(tape.pick([2, 100, 50] * 5 + [0, 1, 101])) if coinbase else _some_bytes(tape)
        witness = [_some_bytes(tape) for _ in range(tape.below(3))] if has_witness else []
        if witness and tape.one_in(32):
            witness += [b""] * 252
        inputs.append(TxIn(point, script, int.from_bytes(tape.take(4)), witness))
    outputs = [
        TxOut(tape.pick(_AMOUNTS) if tape.one_in(12) else tape.byte(), _some_bytes(tape))
        for _ in range(tape.pick([1] * 10 + [2, 2, 2, 3, 3, 0]))
    ]
    version, locktime = int.from_bytes(tape.take(4)), int.from_bytes(tape.take(4))
    if tape.one_in(64):  # a count on either side of the longest that fits in a byte
        items = tape.pick([outputs, inputs])
        items += items[:1] * (tape.pick([252, 253]) - len(items))
    return serialize(inputs, outputs, version, locktime)


def transaction(tape):
    if tape.one_in(16):
        return TransactionBytes(tape.rest(200))
    changes, raw = tape.pick([0, 1, 1, 2]), _transaction(tape, tape.one_in(8))
    if tape.one_in(16):  # BIP144's marker, with any flag and with empty witnesses
        raw = raw[:4] + bytes([0, tape.below(4)]) + raw[4:-4] + bytes(tape.below(3)) + raw[-4:]
    for _ in range(changes):
        raw = tape.damage(raw)
    return TransactionBytes(raw)


def _many_sigops(tape):
    """About 20,000, split between an input and an output, and perhaps hidden behind a truncated push."""
    script = asm("CHECKMULTISIG") * 998 + asm(tape.pick(["", "", "0x4e", "1"])) + asm("CHECKMULTISIGVERIFY")
    return serialize([TxIn(bytes(36), asm("CHECKSIG") * tape.pick([20, 21, 19]))], [TxOut(0, script)])


def _txid(raw):
    try:
        return read_transaction(raw, 0).txid
    except DecodeError:
        return hash256(raw)


def block(tape):
    damaged = tape.one_in(4)
    bits, solved = tape.pick(_BITS) if tape.one_in(8) else _EASY, not tape.one_in(8)
    count = tape.pick([1, 2, 3, 1, 2, 3, 5, 6, 1, 2, 3, 0])
    body = [_transaction(tape, (index == 0) != tape.one_in(32)) for index in range(count)]
    if tape.one_in(32):
        body.append(_many_sigops(tape))
    root, _ = merkle_root(list(map(_txid, body)))
    if tape.one_in(8):  # may keep the root: CVE-2012-2459
        body += body[-tape.pick([1, 2]) :]
    header = Header(int.from_bytes(tape.take(4), signed=True), bytes(32), root, tape.byte() << 24, bits, 0)
    raw = serialize_block(with_nonce(header, solved) if bits >> 24 in (0x20, 0x21) else header, body)
    return BlockBytes(tape.damage(raw) if damaged else raw)
