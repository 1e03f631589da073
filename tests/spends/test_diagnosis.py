"""Each mistake, planted in each script type where it can occur."""

import json
from itertools import islice, product

import pytest
from btclib_secp256k1 import xonly

from script.curve import ORDER
from script.flags import CONSENSUS, LOW_S
from script.hashes import hash160, hash256, sha256, tagged_hash
from script.sighash import TAPROOT_HASH_TYPES, SignatureHasher
from script.taproot import leaf_hash, tweak_hash
from script.templates import pay_to_pubkey_hash
from script.trace import trace_input
from script.transaction import Transaction, TxIn, TxOut
from tests.differential.harness import case_from, tapes
from tests.differential.targets import Spending
from tests.support.data import SPENDS, data_path
from tests.support.scripts import (
    BARE,
    KEYS,
    NATIVE,
    NESTED,
    NESTED_P2WSH,
    P2SH,
    P2WSH,
    TAPSCRIPT,
    Draft,
    Key,
    Program,
    asm,
    der,
    tweaked,
)
from validator.spends.diagnosis import diagnose
from validator.spends.inquiry import Inquiry
from validator.spends.inspector import Inspector
from validator.spends.reader import read_spends
from validator.spends.records import Hints, Line
from validator.spends.spend import Spend
from validator.spends.trace_view import TraceText, trace_json

A, B, C = KEYS[1:]
ROOT = b"r" * 32
KEY_HASH = pay_to_pubkey_hash(hash160(A.public))
ONE, TWO_OF_THREE = asm(A.public, "CHECKSIG"), asm(2, A.public, B.public, C.public, "3 CHECKMULTISIG")
WRAPPERS = {BARE: "legacy", P2SH: "legacy", P2WSH: "segwit", NESTED_P2WSH: "segwit"}


def tweaked_key(key, root, negate=True):
    secret = ORDER - key._key if negate and key.public[0] == 3 else key._key
    return Key((secret + int.from_bytes(tweak_hash(key.xonly, root))) % ORDER)


class Lock:
    """A script type, which input 1 of 3 spends. `sign` signs rightly unless it is told not to."""

    def __init__(self, version, code, program, key=A):
        self.version, self.code, self.program, self.key = version, code, program, key
        self.hasher = self.draft(b"").hasher()

    def draft(self, sig):
        return Draft(inputs=3, outputs=3).spend(self.program(self, sig), 1)

    def sign(
        self, key=None, version=None, index=1, used=1, declared=1, amount=1001, change=bytes, high=False
    ):
        hasher = SignatureHasher(self.hasher.tx, [1000, amount, 1002], self.hasher.scripts)
        if (version := version or self.version) == "taproot":
            digest = hasher.taproot(index, used, b"", leaf_hash(self.code) if self.code else b"")
        else:
            digest = getattr(hasher, version)(index, self.code or hasher.scripts[1], used)
        key = key or self.key
        if self.version == "taproot":
            return key.schnorr(change(digest)) + bytes([declared] * bool(declared))
        r, s = key.numbers(change(digest))
        return der(r, ORDER - s if high else s, declared)


def _multisig(wrapper):
    def program(lock, sig):
        return Program(wrapper, TWO_OF_THREE, [b"", sig, sig and lock.sign(C)])

    return program


LEAF, TWO_LEAF = asm(A.xonly, "CHECKSIG"), asm(A.xonly, "CHECKSIG", B.xonly, "CHECKSIGADD 2 EQUAL")
LOCKS = {
    "p2pkh": Lock("legacy", KEY_HASH, lambda _, sig: Program(BARE, KEY_HASH, [sig, A.public])),
    **{
        f"{w} p2wpkh": Lock(
            "segwit", KEY_HASH, lambda _, sig, w=w: Program(w, asm(0, hash160(A.public)), [sig, A.public])
        )
        for w in (NATIVE, NESTED)
    },
    **{f"{w} p2pk": Lock(v, ONE, lambda _, sig, w=w: Program(w, ONE, [sig])) for w, v in WRAPPERS.items()},
    **{f"{w} multisig": Lock(v, TWO_OF_THREE, _multisig(w)) for w, v in WRAPPERS.items()},
    "key path": Lock(
        "taproot",
        b"",
        lambda _, sig: Program(NATIVE, asm(1, tweaked(A.xonly, ROOT)[0]), [sig]),
        tweaked_key(A, ROOT),
    ),
    "tapscript": Lock("taproot", LEAF, lambda _, sig: Program(TAPSCRIPT, LEAF, [sig])),
    "tapscript multisig": Lock(
        "taproot", TWO_LEAF, lambda lock, sig: Program(TAPSCRIPT, TWO_LEAF, [sig and lock.sign(B), sig])
    ),
}
ECDSA = [name for name, lock in LOCKS.items() if lock.version != "taproot"]


def examined(draft, flags=CONSENSUS, hints=None, index=1):
    prevouts = list(map(TxOut, draft.amounts, draft.scripts))
    spend = Spend(Transaction.parse(draft.tx.serialize()), prevouts, flags)
    trace = trace_input(spend.hasher(), index, flags)
    return trace, diagnose(spend, index, trace, hints or Hints())


def causes(draft, **options):
    return [cause.code for cause in examined(draft, **options)[1].causes]


@pytest.mark.parametrize("name", LOCKS)
def test_mistakes_in_the_message(name):
    lock = LOCKS[name]
    planted = [
        *[("hash-type", {"used": used}) for used in sorted(TAPROOT_HASH_TYPES - {1})],
        *[("sighash-version", {"version": v}) for v in ("legacy", "segwit") if v != lock.version],
        *[("input-index", {"index": index}) for index in (0, 2)],
        *[("amount", {"amount": amount}) for amount in (0, 1000) if lock.version != "legacy"],
        ("digest-reversed", {"change": lambda digest: digest[::-1]}),
        ("digest-hashed-again", {"change": sha256}),
    ]
    for code, mistake in planted:
        assert causes(lock.draft(lock.sign(**mistake))) == [code], mistake


@pytest.mark.parametrize("name", LOCKS)
def test_no_cause_is_named_unless_it_makes_the_signature_verify(name):
    lock = LOCKS[name]
    trace, diagnosis = examined(lock.draft(lock.sign()))
    assert trace.error is None and diagnosis is None
    assert causes(lock.draft(lock.sign(Key(77)))) == []
    assert causes(lock.draft(lock.sign(index=0, used=2))) == []


@pytest.mark.parametrize("name", LOCKS)
def test_the_fields_are_the_message_that_was_hashed(name):
    lock = LOCKS[name]
    finish = tagged_hash("TapSighash") if lock.version == "taproot" else hash256
    for declared in TAPROOT_HASH_TYPES:
        trace, diagnosis = examined(lock.draft(lock.sign(Key(77), declared=declared)))
        message, fields = diagnosis.message, {field.name: field for field in diagnosis.message.fields}
        assert finish(b"".join(field.data for field in message.fields)) == message.digest
        assert message.digest == trace.steps[message.step].checks[-1].digest
        assert (fields["version"].meaning, fields["hash type"].data[0]) == ("2", declared)
        assert "amount" not in fields or fields["amount"].meaning == "1001 sat"
        assert "outpoint" not in fields or fields["outpoint"].data == lock.hasher.tx.outpoints[1]


@pytest.mark.parametrize("name", ECDSA)
def test_mistakes_in_an_ecdsa_signature(name):
    lock = LOCKS[name]
    assert causes(lock.draft(lock.sign()[:-1])) == ["hash-type"]
    assert causes(lock.draft(lock.sign(version="taproot", change=lambda _: lock.hasher.taproot(1, 1)))) == [
        "sighash-version"
    ]
    high = lock.draft(lock.sign(high=True))
    assert examined(high)[1] is None
    assert causes(high, flags=CONSENSUS | LOW_S) == ["high-s"]
    if lock.code != lock.hasher.scripts[1]:
        digest = getattr(lock.hasher, lock.version)(1, lock.hasher.scripts[1], 1)
        assert causes(lock.draft(A.ecdsa(digest))) == ["script-code"]


@pytest.mark.parametrize("wrapper", [*WRAPPERS, TAPSCRIPT])
def test_signatures_out_of_order(wrapper):
    lock = LOCKS[f"{wrapper} multisig"]
    draft, a, b = lock.draft(b""), lock.sign(A), lock.sign(B)
    if wrapper == TAPSCRIPT:
        assert causes(draft.spend(Program(wrapper, TWO_LEAF, [a, b]), 1)) == ["signature-order"]
    else:
        assert causes(draft.spend(Program(wrapper, lock.code, [b"", b, a]), 1)) == ["signature-order"]
        assert causes(draft.spend(Program(wrapper, lock.code, [b"", a, a]), 1)) == ["signature-repeated"]


def test_keys_on_the_key_path(run):
    lock, hints = LOCKS["key path"], Hints((A.xonly,), (ROOT,))
    untweaked = lock.draft(lock.sign(A))
    assert causes(untweaked, hints=hints) == ["untweaked-key"]
    assert "internal key" in examined(untweaked)[1].hint
    assert causes(lock.draft(lock.sign(tweaked_key(A, b""))), hints=hints) == ["wrong-tweak"]
    assert causes(lock.draft(lock.sign(tweaked_key(lock.key, b"")))) == ["wrong-tweak"]
    assert causes(lock.draft(lock.sign(used=0, declared=0) + b"\0")) == ["hash-type"]
    assert causes(lock.draft(lock.sign(declared=0))) == ["hash-type"]

    odd = next(key for key in map(Key, range(1, 20)) if key.public[0] == 3)
    lock = Lock(
        "taproot",
        b"",
        lambda _, sig: Program(
            NATIVE, asm(1, xonly.tweak_add(odd.xonly, tweak_hash(odd.xonly, b""))[0]), [sig]
        ),
    )
    not_negated = lock.draft(lock.sign(tweaked_key(odd, b"", negate=False)))
    assert "not first negated" in examined(not_negated, hints=Hints((odd.xonly,)))[1].causes[0].text

    line = untweaked.line()
    assert (
        "tweak was left out"
        in run("verify-tx", "-", "--internal-key", A.public.hex(), lines=[line], status=1).stdout
    )
    line["prevouts"][1]["internal_key"] = A.xonly.hex()
    record = json.loads(run("verify-tx", "-", "--json", lines=[line], status=1).stdout)
    assert record["inputs"][1]["diagnosis"]["causes"][0]["code"] == "untweaked-key"


def test_keys_on_the_script_path():
    lock = LOCKS["tapscript"]
    for key in (tweaked_key(A, b""), tweaked_key(A, leaf_hash(LEAF)), tweaked_key(KEYS[0], leaf_hash(LEAF))):
        assert causes(lock.draft(lock.sign(key))) == ["wrong-tweak"]
    assert causes(lock.draft(A.schnorr(lock.hasher.taproot(1, 0)))) == ["sighash-version"]

    draft = lock.draft(lock.sign())
    for output_key, code in (
        (KEYS[0].xonly, "untweaked-key"),
        (tweaked(KEYS[0].xonly, b"")[0], "wrong-tweak"),
    ):
        draft.scripts[1] = asm(1, output_key)
        assert causes(draft) == [code]
    draft = lock.draft(lock.sign())
    control = draft.tx.witnesses[1][-1]
    draft.tx.witnesses[1][-1] = bytes([control[0] ^ 1]) + control[1:]
    assert causes(draft) == ["control-parity"]


@pytest.mark.parametrize(
    ("script", "fields", "words"),
    [
        (
            "500 CHECKLOCKTIMEVERIFY",
            {"locktime": 499},
            "is height 499. With that lock time, it opens at height 501",
        ),
        ("500 CHECKLOCKTIMEVERIFY", {"locktime": 500, "sequence": 2**32 - 1}, "switches the lock time off"),
        ("1700000000 CHECKLOCKTIMEVERIFY", {"locktime": 9}, "2023-11-14 22:13:20 UTC"),
        (
            "144 CHECKSEQUENCEVERIFY",
            {"sequence": 143},
            "144 blocks, but the sequence number gives 143 blocks",
        ),
        ("144 CHECKSEQUENCEVERIFY", {"sequence": 144, "version": 1}, "version 1 has no relative locks"),
        (f"{2**22 + 2} CHECKSEQUENCEVERIFY", {"sequence": 9}, "1024 seconds, but"),
    ],
)
def test_a_scripts_lock(script, fields, words):
    for wrapper in (P2SH, P2WSH, TAPSCRIPT):
        (cause,) = examined(Draft(**fields).spend(Program(wrapper, asm(script))), index=0)[1].causes
        assert words in cause.text


def test_a_long_tapscript_is_traced_alike_wherever_it_fails():
    padding, lock = asm("NOP") * 12_000, LOCKS["tapscript"]
    for before, after in product((b"", padding), repeat=2):
        script = before + lock.code + after
        long = Lock("taproot", script, lambda _, sig, script=script: Program(TAPSCRIPT, script, [sig]))
        trace, diagnosis = examined(long.draft(long.sign(used=2)))
        assert (trace.step_count, trace.steps[-1].offset) == (len(before) + 4, len(before) + 33)
        assert trace.steps[-1].checks and diagnosis.causes[0].code == "hash-type"
        assert examined(long.draft(long.sign()))[0].step_count == len(before + after) + 4


@pytest.mark.parametrize("name", SPENDS)
def test_no_real_spend_gets_a_diagnosis(name):
    for line in read_spends(data_path(f"spends/{name}.jsonl.xz")):
        spend = Spend(line.tx, line.prevouts)
        hasher = spend.hasher()
        for index in range(len(line.prevouts)):
            assert diagnose(spend, index, trace_input(hasher, index, CONSENSUS, range(0), 0)) is None


def test_any_generated_spend_can_be_explained():
    inspector = Inspector(range(50), 8)
    for case in map(case_from, islice(tapes("explain"), 600)):
        if isinstance(case, Spending):
            line = Line(
                1, Transaction.parse(case.data), case.data, [TxOut(*out) for out in case.prevouts], {}
            )
            inspection = inspector.inspect(Inquiry(iter([]), lambda: None).report(line), 0)
            lines, facts = list(TraceText(80).lines(inspection)), trace_json(inspection)
            assert max(map(len, lines)) <= 80
            assert facts["input_valid"] == inspection.report.verdict.inputs[0].valid
            assert not (facts["input_valid"] and facts["diagnosis"])


KEY_PROGRAM, SCRIPT_PROGRAM = asm(0, hash160(A.public)), asm(0, sha256(ONE))


@pytest.mark.parametrize(
    ("spent", "script_sig", "witness", "hint"),
    [
        *(
            (spent, b"", [], "is not signed")
            for spent in (KEY_HASH, KEY_PROGRAM, SCRIPT_PROGRAM, asm(1, A.xonly))
        ),
        (KEY_PROGRAM, asm(A.public), [], "the scriptSig must be empty"),
        (asm(1), b"", [b"x"], "the witness must be empty"),
        (KEY_PROGRAM, b"", [b"x"], "This one has 1."),
        (asm("HASH160", hash160(KEY_PROGRAM), "EQUAL"), asm(KEY_PROGRAM), [], "This one has 0."),
        (TWO_OF_THREE, asm(b"one", b"two"), [], "an empty one, before the first signature"),
        (SCRIPT_PROGRAM, b"", [ONE, b"x"], "must be the last item"),
        (SCRIPT_PROGRAM, b"", [b"x"], f"whose SHA-256 is {sha256(ONE).hex()}"),
    ],
)
def test_an_input_of_the_wrong_shape(run, spent, script_sig, witness, hint):
    tx = Transaction.build([TxIn(b"p" * 36, script_sig, 0, witness)], [TxOut(1, b"")], 2, 0)
    line = {"tx": tx.serialize().hex(), "prevouts": [{"amount": 1, "script_pubkey": spent.hex()}]}
    for command in ("verify-tx", "trace"):
        said = " ".join(run(command, "-", lines=[line], status=1).stdout.split())
        assert hint in said and "usual mistakes" not in said


def test_a_signature_that_nothing_explains_leads_to_the_trace(run):
    lock = LOCKS["p2pkh"]
    line = lock.draft(lock.sign(Key(77))).line()
    assert "`trace --input 1` shows" in run("verify-tx", "-", lines=[line], status=1).stdout


@pytest.mark.parametrize("name", ECDSA)
def test_a_signature_that_is_not_strict_der(name):
    sig = LOCKS[name].sign()
    padded = bytes([0x30, sig[1] + 1, 2, sig[3] + 1, 0]) + sig[4:]
    assert causes(LOCKS[name].draft(padded)) == ["encoding"]


@pytest.mark.parametrize("name", LOCKS)
def test_a_message_that_was_hashed_once(name):
    lock = LOCKS[name]
    fields = examined(lock.draft(lock.sign(Key(77))))[1].message.fields
    once = sha256(b"".join(field.data for field in fields))
    assert causes(lock.draft(lock.sign(change=lambda _: once))) == ["message-hashed-once"]


def test_an_annex_that_was_added_after_signing():
    lock = LOCKS["key path"]
    program = Program(NATIVE, lock.hasher.scripts[1], [lock.sign(), b"\x50annex"])
    assert causes(Draft(inputs=3, outputs=3).spend(program, 1)) == ["annex"]


def test_a_leaf_that_was_signed_with_another_known_key():
    lock = LOCKS["tapscript"]
    assert causes(lock.draft(lock.sign(C)), hints=Hints((C.xonly,))) == ["wrong-key"]
