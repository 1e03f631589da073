"""Seeded transactions of every script type, sound or with one fault, that spend what a node really has."""

from typing import NamedTuple

from script.sighash import SignatureHasher
from script.templates import PAY_TO_ANCHOR
from script.transaction import Transaction, TxIn, TxOut, outpoint
from tests.support.scripts import (
    BARE,
    KEYS,
    NATIVE,
    NESTED,
    NESTED_P2WSH,
    P2SH,
    P2WSH,
    TAPSCRIPT,
    Program,
    asm,
)
from validator.policy.dust import dust_threshold
from validator.synthetic.keys import Signer
from validator.synthetic.locks import ScriptType, new_lock, unlock

KEY = KEYS[0].public
PLAIN = Program(P2WSH, asm(1)).wrapped()
ANCHOR = PAY_TO_ANCHOR, b"", []


def _sigops(wrapper, count):
    """They are counted, but never run."""
    return Program(
        wrapper, asm("0 IF", "CHECKSIG " * (count % 20), "CHECKMULTISIG " * (count // 20), "ENDIF 1")
    )


# Each lies just inside or just outside a policy rule for inputs.
ODD = [
    program.wrapped()
    for program in [
        *(_sigops(P2SH, count) for count in (15, 16, 1300)),
        *(_sigops(P2WSH, count) for count in (19, 200, 3900)),
        *(Program(w, asm("DROP 1"), [bytes(n)]) for w in (P2WSH, NESTED_P2WSH, TAPSCRIPT) for n in (80, 81)),
        *(Program(P2WSH, asm("DROP " * n, 1), [b""] * n) for n in (100, 101)),
        *(Program(P2WSH, asm(*[bytes(510), "DROP"] * 7, 1) + b"\x61" * n) for n in (1, 2)),
        *(Program(P2SH, asm("2DROP 2DROP 1"), [bytes(520)] * 3 + [bytes(n)]) for n in (75, 76, 77)),
        *(Program(w, asm("NOP1 1")) for w in (P2SH, P2WSH, TAPSCRIPT)),
        *(Program(w, asm("IF 1 ENDIF"), [b"\x02\x00"]) for w in (P2SH, P2WSH)),
        *(Program(w, asm("CODESEPARATOR 1")) for w in (P2SH, P2WSH)),
        *(Program(w, asm(KEYS[0].uncompressed, "CHECKSIG NOT"), [b""]) for w in (P2SH, P2WSH)),
        Program(P2SH, asm(KEYS[0].hybrid, "CHECKSIG NOT"), [b""]),
        Program(P2SH, asm(KEY, "CHECKSIG NOT"), [KEYS[0].ecdsa(bytes(range(32)))]),
        Program(P2SH, asm("0x0101")),
        Program(P2SH, asm("1 1")),
        Program(P2SH, asm("1"), [bytes(521)]),
        Program(TAPSCRIPT, asm("RESERVED")),
        Program(TAPSCRIPT, asm(KEY, "CHECKSIG"), [b"\x01"]),
        Program(TAPSCRIPT, asm(1), annex=b"\x50"),
        Program(TAPSCRIPT, asm(1), [bytes(81)], leaf_version=0xC2),
        Program(NATIVE, asm(2, b"\x01" * 20)),
        Program(NATIVE, PAY_TO_ANCHOR, [b"\x01"]),
        Program(NESTED, PAY_TO_ANCHOR),
        Program(NESTED, PAY_TO_ANCHOR, [b"\x01"]),
        Program(NESTED, asm(1, KEYS[0].xonly), [b"\x01", b"\x50"]),
        Program(BARE, asm(1)),
    ]
]
ODD_OUTPUTS = [
    b"",
    asm(0, bytes(21)),
    asm(16, bytes(40)),
    asm("RETURN NOP"),
    asm("0xff"),
    *(asm(1, *[KEY] * count, count, "CHECKMULTISIG") for count in (1, 3, 4)),
    *(asm("RETURN", bytes(size)) for size in (0, 40, 80, 81, 200)),
]


class Coin(NamedTuple):
    outpoint: bytes
    amount: int
    lock: object  # a synthetic Lock, or the output script, input script and witness of one without keys


def script_of(lock):
    return lock[0] if len(lock) == 3 else lock.script_pubkey


class Made(NamedTuple):
    tx: Transaction
    hex: str
    spent: list[Coin]
    coins: list[Coin]
    dust: list[Coin]


class Wallet:
    def __init__(self, rng):
        self._rng, self._signer = rng, Signer(rng.random())
        self._keyed = [new_lock(self._signer, kind) for kind in ScriptType for _ in range(3)]

    def any_lock(self):
        rng = self._rng
        return (
            rng.choice(ODD)
            if (roll := rng.random()) < 0.04
            else rng.choice(self._keyed)
            if roll < 0.7
            else PLAIN
        )

    def pay(self, spent, fee, *, outputs=2, dust=0, padding=0, fault=None, lock=None, **fields):
        """`fields` are `version`, `locktime` and `sequence`."""
        rng, sequence = self._rng, fields.pop("sequence", 0xFFFF_FFFD)
        locks = [lock or self.any_lock() for _ in range(outputs)]
        share, rest = divmod(sum(coin.amount for coin in spent) - fee - dust, outputs)
        paid = [TxOut(share, script_of(lock)) for lock in locks]
        paid[0] = paid[0]._replace(amount=share + rest)
        paid += [TxOut(1, PAY_TO_ANCHOR)] * dust
        if padding:
            paid.append(TxOut(0, asm("RETURN", bytes(padding))))
        inputs = [TxIn(coin.outpoint, sequence=sequence) for coin in spent]
        if fault == "output":
            script = rng.choice([*ODD_OUTPUTS, script_of(self.any_lock())])
            edge = dust_threshold(bytes(9) + script, script, 3000)
            for _ in range(rng.randint(1, 2)):
                paid.append(TxOut(max(edge + rng.randint(-1, 1), 0), script))
                paid[0] = paid[0]._replace(amount=paid[0].amount - paid[-1].amount)
        elif fault == "amount":
            paid[0] = paid[0]._replace(
                amount=rng.choice([-1, share + rest + fee + 1, 21 * 10**14, 21 * 10**14 + 1])
            )
        elif fault == "input":
            extra = rng.choice([spent[0].outpoint, rng.randbytes(36), bytes(32) + b"\xff" * 4])
            inputs.append(TxIn(rng.choice([extra, spent[0].outpoint[:32] + b"\xff\x00\x00\x00"])))
        elif fault == "tiny":
            paid = [TxOut(0, b"\x6a" + bytes(rng.randint(3, 4)))] * rng.choice([0, 1, 1])

        tx = Transaction.build(inputs, paid, **fields)
        padded = [*spent, spent[0]][: len(inputs)]
        hasher = SignatureHasher(
            tx, [coin.amount for coin in padded], [script_of(coin.lock) for coin in padded]
        )
        victim = rng.randrange(len(spent))
        for index, (_, _, lock) in enumerate(spent):
            forge = fault == "signature" and index == victim
            script, witness = lock[1:] if len(lock) == 3 else unlock(self._signer, lock, hasher, index, forge)
            if index == victim and fault == "witness":
                witness = rng.choice([[], [*witness, b""], [*witness, b"\x50"], [b"", *witness]])
            elif index == victim and fault == "script":
                script = rng.choice(
                    [b"", b"\x51" + script, b"\x61" + script, b"\x50" + script, script + b"\x4c"]
                )
            tx.script_sigs[index], tx.witnesses[index] = script, witness
        raw = tx.serialize()
        tx = Transaction.parse(raw)
        made = [] if fault == "tiny" else [*locks, *[ANCHOR] * dust]
        coins = [Coin(outpoint(tx.txid, n), tx.amounts[n], lock) for n, lock in enumerate(made)]
        return Made(tx, raw.hex(), spent, coins[:outputs], coins[outputs:])
