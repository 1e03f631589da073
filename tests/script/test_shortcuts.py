"""Forgeries aimed at each shortcut in `script`. The batch has its own file, and so has the script code."""

from itertools import product

import pytest

from script import flags, sighash, taproot
from script.batch import BatchVerifier
from script.curve import ORDER
from script.encoding import with_length
from script.hashes import hash160, sha256
from script.machine import Machine
from script.numbers import decode_number, encode_number
from script.sighash import TAPROOT_HASH_TYPES
from script.templates import pay_to_pubkey_hash
from script.transaction import serialize_witness, witness_size
from tests.support.scripts import BARE, KEYS, NATIVE, NESTED, TAPSCRIPT, Draft, Program, asm, der, outcome
from tests.support.work import need_source

KEY = KEYS[1]
EVERY_FLAG = sum(flags.BY_NAME.values())
FLAG_SETS = [flags.P2SH | flags.WITNESS, flags.CONSENSUS, EVERY_FLAG]
FLAG_SETS += [flags.CONSENSUS | flag for flag in flags.BY_NAME.values() if not flag & flags.CONSENSUS]


def p2wpkh_forgeries():
    """As (key hash, witness). Each key is given with the right hash and with a wrong one."""
    hasher = Draft().hasher()
    for key in (KEY.public, KEY.uncompressed, KEY.hybrid, KEY.xonly, b"", bytes(520), bytes(521)):
        key_hash = hash160(key)
        code = pay_to_pubkey_hash(key_hash)
        r, s = KEY.numbers(hasher.segwit(0, code, 1))
        sigs = [der(r, s), der(r, ORDER - s), der(r, s ^ 1), der(r, s, 2), der(r, s, padding=1), b"", b"\x01"]
        sigs += [KEY.ecdsa(hasher.segwit(0, code, 0x44), 0x44), KEY.ecdsa(hasher.legacy(0, code, 1))]
        sigs += [KEY.ecdsa(hasher.segwit(0, asm(0, key_hash), 1)), KEYS[2].ecdsa(hasher.segwit(0, code, 1))]
        sigs += [
            der(r, s)[:-1].ljust(size, b"\x01") for size in (520, 521)
        ]  # fine before BIP66, but for size
        for sig, given in product(sigs, (key_hash, hash160(key_hash))):
            yield given, [sig, key]


@pytest.mark.parametrize("wrapper", [NATIVE, NESTED])
def test_p2wpkh_ends_as_its_script_does(wrapper, verdict):
    """With a tracer the script really runs. The kernel has its say too."""
    seen = set()
    for key_hash, witness in p2wpkh_forgeries():
        draft = Draft().spend(Program(wrapper, asm(0, key_hash), witness))
        verdict(draft)
        for chosen in FLAG_SETS if wrapper == NATIVE else FLAG_SETS[:3]:
            ran = outcome(draft.hasher(), machine=Machine(chosen, tracer=lambda m, role: m.instructions))
            assert outcome(draft.hasher(), flags=chosen) == ran
            seen.add(ran)
    consensus = {"OK", "EVAL_FALSE", "EQUALVERIFY", "PUSH_SIZE", "SIG_DER"}
    assert seen == consensus | {"NULLFAIL", "SIG_HIGH_S", "SIG_HASHTYPE", "PUBKEYTYPE", "WITNESS_PUBKEYTYPE"}


def p2pkh_forgeries():
    """As (output script, input script, witness), on both sides of each thing that the shortcut looks for."""
    hasher = Draft().hasher()
    odd_keys = [bytes(size) for size in (0, 2, 75, 76)]
    for key in (KEY.public, KEY.uncompressed, KEY.hybrid, b"\x01", *odd_keys):
        code = pay_to_pubkey_hash(hash160(key))
        r, s = KEY.numbers(hasher.legacy(0, code, 1))
        good = der(r, s)
        sigs = [good, der(r, ORDER - s), der(r, s ^ 1), der(r, s, 2), der(r, s, padding=1), b"", b"\x01"]
        sigs += [KEY.ecdsa(hasher.legacy(0, code, 0x44), 0x44), KEY.ecdsa(hasher.segwit(0, code, 1))]
        sigs += [hash160(key), *(good[:-1].ljust(size, b"\x01") for size in (75, 76))]
        yield from ((code, asm(sig, key), []) for sig in sigs)
    code = pay_to_pubkey_hash(hash160(KEY.public))
    sig = KEY.ecdsa(hasher.legacy(0, code, 1))
    good = asm(sig, KEY.public)
    yield code, good, [b""]
    yield code, asm(sig, KEYS[2].public), []
    for edited in (b"", asm(sig), good[:-1], good + b"\x61", good + b"\x00", b"\x00" + good, b"\x4c" + good):
        yield code, edited, []
    yield code, asm(sig) + b"\x20" + KEY.public, []
    yield code, asm(sig) + b"\x4c\x4b" + bytes(75), []
    yield code, b"\x4c\x4b" + bytes(75) + asm(bytes(32)), []
    for place in (0, 1, 2, 23, 24):
        yield code[:place] + b"\x6a" + code[place + 1 :], good, []
    yield code + b"\x6a", good, []
    yield pay_to_pubkey_hash(bytes(5)), good, []


def test_p2pkh_ends_as_its_script_does(verdict):
    seen = set()
    for script, script_sig, witness in p2pkh_forgeries():
        draft = Draft()
        draft.scripts[0], draft.tx.script_sigs[0], draft.tx.witnesses[0] = script, script_sig, witness
        verdict(draft)
        for chosen in (0, *FLAG_SETS):
            ran = outcome(draft.hasher(), machine=Machine(chosen, tracer=lambda m, role: m.instructions))
            assert outcome(draft.hasher(), flags=chosen) == ran
            seen.add(ran)
    assert seen > {"OK", "EVAL_FALSE", "EQUALVERIFY", "SIG_DER", "SIG_FINDANDDELETE", "WITNESS_UNEXPECTED"}


def test_a_tracer_sees_both_scripts_of_p2pkh():
    program = Program(BARE, pay_to_pubkey_hash(hash160(KEY.public)), [der(1 << 200, 1), KEY.public])
    roles = []
    machine = Machine(flags.CONSENSUS, tracer=lambda m, role: roles.append(role) or m.instructions)
    assert outcome(Draft().spend(program).hasher(), machine=machine) == "EVAL_FALSE"
    assert roles == ["script_sig", "script_pubkey"]


def test_a_tracer_sees_the_implied_script():
    key_hash, seen = hash160(KEY.public), []
    machine = Machine(flags.CONSENSUS, tracer=lambda m, role: seen.extend(m.instructions) or m.instructions)
    outcome(Draft().spend(Program(NATIVE, asm(0, key_hash), [b"", KEY.public])).hasher(), machine=machine)
    assert b"".join(seen) == pay_to_pubkey_hash(key_hash)


def test_p2wpkh_is_segwit_whatever_ran_before_it():
    machine, draft = Machine(flags.CONSENSUS | flags.WITNESS_PUBKEYTYPE), Draft(inputs=2)
    draft.spend(Program(NATIVE, asm(0, hash160(KEY.uncompressed)), [b"", KEY.uncompressed]), 1)
    assert [outcome(draft.hasher(), n, machine=machine) for n in range(2)] == ["OK", "WITNESS_PUBKEYTYPE"]


def test_a_hasher_keeps_nothing_that_fits_only_the_last_hash_type():
    draft = Draft(inputs=3, outputs=2)
    kept, hash_types = draft.hasher(), sorted(TAPROOT_HASH_TYPES)
    for first, second, index in product(hash_types, hash_types, range(2)):
        for hash_type in (first, second):
            assert kept.segwit(index, b"", hash_type) == draft.hasher().segwit(index, b"", hash_type)
            assert kept.taproot(index, hash_type) == draft.hasher().taproot(index, hash_type)


@pytest.mark.parametrize("inputs", [2, 32, 33])
def test_each_list_of_sequence_numbers_has_its_own_hash(inputs):
    for last in (0, 1, 0):
        draft = Draft(inputs=inputs)
        draft.tx.sequences[-1] = last
        once = sha256(bytes(4 * inputs - 4) + last.to_bytes(4, "little"))
        assert draft.hasher().segwit_message(0, b"", 1)[36:68] == sha256(once)
        assert draft.hasher().taproot(0, 0, finish=bytes)[106:138] == once


def test_a_change_of_hash_type_hashes_no_list_or_output_again(monkeypatch):
    """Or signatures that take turns would cost their number times the transaction's size."""
    need_source()
    hasher, hashed = Draft(inputs=3, outputs=2).hasher(), []
    monkeypatch.setattr(sighash, "sha256", lambda data: hashed.append(data) or sha256(data))
    for _ in range(2):
        hashed.clear()
        for hash_type in TAPROOT_HASH_TYPES:
            hasher.segwit(1, b"", hash_type)
            hasher.taproot(1, hash_type)
    assert set(map(len, hashed)) == {32}


def leaf_forgeries():
    """Each reuses the script or the control block of the spend that comes first."""
    output, _, (script, control) = Program(TAPSCRIPT, asm(1), path=bytes(32)).wrapped()
    yield output, [script, control]
    yield asm(1, KEY.xonly), [script, control]
    yield output, [asm(2), control]
    yield output, [script + control[:32], control[32:]]
    for place, bit in ((0, 1), (0, 2), (1, 1), (64, 1)):
        yield output, [script, control[:place] + bytes([control[place] ^ bit]) + control[place + 1 :]]
    yield output, [script, control[:33]]


def test_a_kept_leaf_vouches_for_nothing(verdict):
    for _ in range(2):  # the second time, the forgeries have been kept too
        for number, (output, witness) in enumerate(leaf_forgeries()):
            program, batch = Program(NATIVE, output, witness), BatchVerifier(min_batch=1)
            assert verdict(program) == ("WITNESS_PROGRAM_MISMATCH" if number else "OK")
            deferred = outcome(Draft().spend(program).hasher(), machine=Machine(flags.CONSENSUS, batch))
            assert (deferred == "OK" and batch.settle()) == (number == 0)


def test_a_kept_leaf_runs_again_on_each_spends_own_stack(verdict):
    answers = [verdict(Program(TAPSCRIPT, asm("5 EQUAL"), [item])) for item in (b"\x05", b"\x06", b"\x05")]
    assert answers == ["OK", "EVAL_FALSE", "OK"]


def test_only_so_many_small_leaves_are_kept():
    control = b"\xc0" + KEY.xonly
    assert taproot.read_leaf(bytes(767), control) is taproot.read_leaf(bytes(767), control)
    assert taproot.read_leaf(bytes(768), control) is not taproot.read_leaf(bytes(768), control)
    sizes = {len(taproot._recent_leaves) for n in range(2100) if taproot.read_leaf(n.to_bytes(2), control)}
    assert max(sizes) == 1024


def test_a_witness_is_as_long_as_its_serialisation():
    assert with_length(bytes(253))[:3] == b"\xfd\xfd\x00"
    for count, size in product((0, 1, 252, 253), (0, 252, 253, 0xFFFF, 0x10000)):
        witness = [bytes(size), *[b""] * count]
        assert witness_size(witness) == len(serialize_witness(witness))


def test_small_numbers_are_like_any_other():
    for n in range(-300, 300):
        item = encode_number(n)
        assert len(item) == (n != 0) + (abs(n) > 127) and decode_number(item, minimal=1) == n
        assert int.from_bytes(item, "little") == abs(n) + (n < 0) * (128 if len(item) == 1 else 32768)
    assert [decode_number(item) for item in (b"\x00", b"\x80")] == [0, 0]


def test_a_witness_program_that_starts_with_zero_may_still_be_false(verdict):
    programs = {bytes(2): "EVAL_FALSE", b"\x00\x80": "EVAL_FALSE", b"\x00\x01": "OK", b"\x80\x00": "OK"}
    assert {program: verdict(Program(NATIVE, asm(2, program))) for program in programs} == programs
