"""Key paths, commitments and tapscripts."""

import pytest

from script import flags
from script.curve import Verifier
from script.encoding import with_length
from script.errors import PrevoutsMissing
from script.hashes import sha256
from script.sighash import SignatureHasher
from script.taproot import leaf_hash
from script.transaction import serialize_witness
from tests.support.scripts import KEYS, NATIVE, NESTED, TAPSCRIPT, Draft, Program, asm, outcome

KEY = KEYS[1]
KEY_PATH = Program(NATIVE, asm(1, KEY.xonly))
LEAF = Program(TAPSCRIPT, asm(KEY.xonly, "CHECKSIG"))
SUCCESS = [
    80,
    98,
    126,
    127,
    128,
    129,
    131,
    132,
    133,
    134,
    137,
    138,
    141,
    142,
    *range(149, 154),
    *range(187, 255),
]


def sign(program, hash_type=0, draft=None, index=0, **position):
    hasher = (draft or Draft()).spend(program, index).hasher()
    annex = sha256(with_length(program.annex)) if program.annex else b""
    leaf = leaf_hash(program.script) if program.wrapper == TAPSCRIPT else b""
    return KEY.schnorr(hasher.taproot(index, hash_type, annex, leaf, **position)) + bytes(
        [hash_type] * bool(hash_type)
    )


def given(program, *arguments):
    return program._replace(arguments=arguments)


@pytest.mark.parametrize("program", [KEY_PATH, LEAF])
@pytest.mark.parametrize("hash_type", [0, 1, 2, 3, 0x81, 0x82, 0x83])
@pytest.mark.parametrize("annex", [b"", b"\x50", b"\x50annex"])
def test_a_signature_covers_its_hash_type_and_annex(verdict, program, hash_type, annex):
    program = program._replace(annex=annex)
    sig = sign(program, hash_type)
    assert verdict(given(program, sig)) == "OK"
    assert verdict(given(program, sig)._replace(annex=b"\x50other")) == "SCHNORR_SIG"
    assert verdict(given(program, sig[:64] + bytes([2 if hash_type == 1 else 1]))) == "SCHNORR_SIG"
    assert verdict(given(program, sig[:63] + bytes([sig[63] ^ 1]) + sig[64:])) == "SCHNORR_SIG"


@pytest.mark.parametrize("program", [KEY_PATH, LEAF])
def test_signature_sizes_and_hash_types(verdict, program):
    sig = sign(program)
    assert (
        verdict(given(program, sig[:63])) == verdict(given(program, sig + b"\x01\x01")) == "SCHNORR_SIG_SIZE"
    )
    for hash_type in (0, 4, 0x80, 0x84, 0x41):
        assert verdict(given(program, sig + bytes([hash_type]))) == "SCHNORR_SIG_HASHTYPE"


@pytest.mark.parametrize("hash_type", [b"\x03", b"\x83"])
def test_single_without_its_output_fails(verdict, hash_type):
    draft = Draft(inputs=2, outputs=1).spend(given(KEY_PATH, KEY.schnorr(b"\x01" + bytes(31)) + hash_type), 1)
    assert verdict(draft, 1) == "SCHNORR_SIG_HASHTYPE"


def test_other_prevouts_are_signed_unless_anyone_can_pay(verdict):
    for hash_type, expected in [(1, "SCHNORR_SIG"), (0x81, "OK")]:
        draft = Draft(inputs=2)
        draft.spend(given(KEY_PATH, sign(KEY_PATH, hash_type, draft))).amounts[1] += 1
        assert verdict(draft) == expected


def test_unknown_prevouts_give_no_verdict():
    draft = Draft(inputs=2)
    draft.spend(given(KEY_PATH, sign(KEY_PATH, 0, draft)))
    with pytest.raises(PrevoutsMissing):
        outcome(SignatureHasher(draft.tx, draft.amounts, draft.scripts, complete=False))


def test_what_is_an_annex(verdict):
    assert verdict(KEY_PATH) == "WITNESS_PROGRAM_WITNESS_EMPTY"
    assert verdict(given(KEY_PATH, b"")) == verdict(given(KEY_PATH, b"\x50")) == "SCHNORR_SIG_SIZE"
    assert verdict(given(KEY_PATH, sign(KEY_PATH), b"")) == "TAPROOT_WRONG_CONTROL_SIZE"


def test_taproot_binds_neither_inside_p2sh_nor_without_its_flag(verdict):
    assert verdict(KEY_PATH._replace(wrapper=NESTED)) == "OK"
    assert verdict(KEY_PATH, chosen=flags.CONSENSUS & ~flags.TAPROOT) == "OK"


@pytest.mark.parametrize("leaf_version", [0xC0, 0xC2])
@pytest.mark.parametrize("position", [0, 1, 32, 33, 64])  # parity, internal key, path
def test_the_commitment_is_checked_whatever_the_leaf_version(verdict, leaf_version, position):
    draft = Draft().spend(Program(TAPSCRIPT, asm(1), path=bytes(32), leaf_version=leaf_version))
    assert verdict(draft) == "OK"
    control = bytearray(draft.tx.witnesses[0][-1])
    control[position] ^= 1
    draft.tx.witnesses[0][-1] = bytes(control)
    assert verdict(draft) == "WITNESS_PROGRAM_MISMATCH"


def test_an_unknown_leaf_version_runs_nothing(verdict):
    program = Program(TAPSCRIPT, asm("RETURN"), leaf_version=0xC2)
    assert verdict(program) == "OK"
    policy = flags.CONSENSUS | flags.DISCOURAGE_UPGRADABLE_TAPROOT_VERSION
    assert verdict(program, chosen=policy) == "DISCOURAGE_UPGRADABLE_TAPROOT_VERSION"


@pytest.mark.parametrize("padded", ["annex", "path", "argument", "script"])
def test_the_budget_counts_the_whole_witness_and_unknown_keys_pay_too(verdict, padded):
    def spend(signatures):
        padding = {name: bytes(64 * (name == padded)) for name in ("annex", "path", "argument", "script")}
        script = asm(
            "DROP", padding["script"], "DROP 1", "2DUP CHECKSIGVERIFY " * (signatures - 1), "CHECKSIG"
        )
        arguments = [b"not parsed", padding["argument"]]
        return Program(TAPSCRIPT, script, arguments, b"\x50" + padding["annex"], padding["path"])

    assert 100 <= len(serialize_witness(spend(4).wrapped()[2])) < 150
    assert (verdict(spend(3)), verdict(spend(4))) == ("OK", "TAPSCRIPT_VALIDATION_WEIGHT")


def test_a_signature_covers_the_position_of_the_last_separator_run(verdict):
    check = asm(KEY.xonly, "CHECKSIGVERIFY")
    program = Program(TAPSCRIPT, check + asm("CODESEPARATOR 0 IF CODESEPARATOR ENDIF") + check + asm(1))
    first, second = sign(program), sign(program, codeseparator=2)
    assert verdict(given(program, second, first)) == "OK"
    assert verdict(given(program, first, first)) == "SCHNORR_SIG"
    assert verdict(given(program, sign(program, codeseparator=5), first)) == "SCHNORR_SIG"


@pytest.mark.parametrize(
    ("parts", "expected"),
    [
        ((0, KEY.xonly, "CHECKSIG NOT"), "OK"),
        ((bytes(64), KEY.xonly, "CHECKSIG NOT"), "SCHNORR_SIG"),
        ((bytes(64), bytes(32), "CHECKSIG NOT"), "SCHNORR_SIG"),
        ((0, KEY.xonly, "CHECKSIGVERIFY 1"), "CHECKSIGVERIFY"),
        ((bytes(64), KEY.public, "CHECKSIG"), "OK"),  # 33 bytes: an unknown kind of key
        (("0 0 CHECKSIG NOT",), "TAPSCRIPT_EMPTY_PUBKEY"),
        (("0 1 CHECKSIG DROP " * 50, 1), "OK"),  # empty signatures are free
        (("1 5 1 CHECKSIGADD 0 SWAP 1 CHECKSIGADD 6 EQUAL",), "OK"),
        (("1 2147483648 1 CHECKSIGADD",), "SCRIPTNUM"),
        (("0 0 0 CHECKMULTISIG",), "TAPSCRIPT_CHECKMULTISIG"),
        (("0 IF CHECKMULTISIGVERIFY ENDIF 1",), "OK"),
        (("2 IF 1 ENDIF",), "TAPSCRIPT_MINIMALIF"),
        (("0x0100 NOTIF 1 ENDIF",), "TAPSCRIPT_MINIMALIF"),
        (("1 1",), "CLEANSTACK"),
        (("0",), "EVAL_FALSE"),
        (("RETURN VERIF", bytes(521), "0x50 0x4c"), "OK"),
        (("0x4c02 0x50",), "BAD_OPCODE"),
        (("RETURN 0x4c",), "BAD_OPCODE"),  # found before anything runs
        (("0x01 0x50 RETURN",), "OP_RETURN"),
    ],
)
def test_tapscript_outcome(verdict, parts, expected):
    assert verdict(Program(TAPSCRIPT, asm(*parts))) == expected


def test_just_these_opcodes_mean_success(verdict):
    passing = [n for n in range(256) if verdict(Program(TAPSCRIPT, asm("RETURN") + bytes([n]))) == "OK"]
    assert passing == SUCCESS


def test_success_beats_the_stack_limits(verdict):
    program = Program(TAPSCRIPT, b"\x50", [bytes(521)] + [b""] * 1000)
    assert verdict(program) == "OK"
    assert verdict(program, chosen=flags.CONSENSUS | flags.DISCOURAGE_OP_SUCCESS) == "DISCOURAGE_OP_SUCCESS"


def test_the_verifier_checks_lengths_that_the_library_does_not():
    sig, verifier = KEY.schnorr(bytes(32)), Verifier()
    assert verifier.schnorr(sig, KEY.xonly, bytes(32))
    assert not verifier.schnorr(sig, KEY.xonly + b"\x00", bytes(32))
    assert not verifier.schnorr(sig + b"\x00", KEY.xonly, bytes(32))
