"""Signed transactions of up to three inputs, some with one thing changed afterwards."""

from itertools import combinations

from script import flags
from script.hashes import hash160
from script.machine import Machine
from script.templates import pay_to_pubkey_hash
from script.transaction import TxOut
from tests.differential.programs import any_annex, any_item, random_program, separated_program, signed
from tests.differential.signing import Blanks, ecdsa_key, padded_to, schnorr_key
from tests.differential.targets import Spending
from tests.support.limits import LIMITS
from tests.support.scripts import BARE, KEYS, NATIVE, NESTED, P2SH, Draft, Program, asm, outcome

_BITS = [bit for bit in flags.BY_NAME.values() if bit & flags.CONSENSUS]
_FLAG_SETS = [sum(chosen) for count in range(len(_BITS) + 1) for chosen in combinations(_BITS, count)]
LEGAL_FLAG_SETS = [chosen for chosen in _FLAG_SETS if chosen & flags.P2SH or not chosen & flags.WITNESS]
_WITH_WITNESS = [chosen for chosen in LEGAL_FLAG_SETS if chosen & flags.WITNESS]

_VERSIONS = [2, 2, 2, 1, 0, 3, 2**31, 2**32 - 1]
_LOCKTIMES = [0, 1, 100, 499_999_999, 500_000_000, 2**31, 2**32 - 1]
_SEQUENCES = [0, 1, 0xFFFF, 0x1_0005, 1 << 22, 1 << 22 | 9, 1 << 31 | 9, 2**32 - 2, 2**32 - 1]


def _key_hash(tape, blanks, draft, index):
    key = ecdsa_key(tape, KEYS[0])
    arguments, wrapper = [blanks.new_ecdsa(KEYS[0]), key], tape.pick([NATIVE, NESTED, BARE, P2SH])
    if wrapper in (NATIVE, NESTED):
        return Program(wrapper, asm(0, hash160(key)), arguments)
    return Program(wrapper, asm("DUP HASH160", hash160(key), "EQUALVERIFY CHECKSIG"), arguments)


def _nearly_key_hash(tape, blanks, draft, index):
    """On either side of each thing that the shortcut for P2PKH looks for."""
    key = tape.take(tape.pick([1, 2, 75, 76])) if tape.one_in(8) else ecdsa_key(tape, KEYS[0])
    script, before, after = pay_to_pubkey_hash(hash160(key)), [], []
    sig = blanks.new_ecdsa(KEYS[0], padded_to(tape.pick([75, 76, 77])) if tape.one_in(4) else None)
    match tape.below(8):
        case 1:
            sig = tape.pick([hash160(key), hash160(key) + b"\x01"])
        case 2:
            key = f"0x4c{len(key):02x}{key.hex()}"
        case 3:
            before = [tape.pick(["0", "NOP", "RETURN", key])]
        case 4:
            after = [tape.pick(["0", "NOP", "RETURN", "0x01"])]
        case 5:
            script += asm(tape.pick(["NOT", "NOP", "RETURN"]))
        case 6:
            script = script[:-2] + asm(
                tape.pick(["EQUAL CHECKSIG", "EQUALVERIFY CHECKSIGVERIFY", "2DROP NOP"])
            )
    return Program(BARE, script, [*before, sig, key, *after])


def _key_path(tape, blanks, draft, index):
    wrapper, script = NESTED if tape.one_in(16) else NATIVE, asm(1, schnorr_key(tape, KEYS[0]))
    return Program(wrapper, script, [blanks.new_schnorr(KEYS[0])], any_annex(tape))


def _any_witness_program(tape, blanks, draft, index):
    size = tape.pick([1, 2, 19, 20, 21, 31, 32, 33, 40, 41])
    program = tape.pick([b"\x01" * size, bytes(size), bytes(size - 1) + b"\x80", b"\x4e\x73"])
    script = asm(tape.pick([0, 0, 1, 1, 2, 16, -1, "RESERVED", "NOP"]), program)
    return Program(tape.pick([NATIVE, NESTED]), script, [any_item(tape) for _ in range(tape.below(4))])


def _at_a_limit(tape, blanks, draft, index):
    function, wrapper, _ = tape.pick(LIMITS)
    return function(wrapper, tape.pick([0, 1, 0, 1, -1]))


_KINDS = [
    *[random_program] * 23,
    *[separated_program] * 2,
    _nearly_key_hash,
    _key_hash,
    _key_path,
    _key_path,
    _key_hash,
    _any_witness_program,
    _at_a_limit,
]


def spending(tape, before_signing=lambda draft: None):
    count = tape.pick([1, 1, 2, 3])
    draft, blanks = (
        Draft(count, tape.pick([1, 2, 3, 0]), tape.pick(_VERSIONS), tape.pick(_LOCKTIMES)),
        Blanks(tape),
    )
    draft.tx.sequences = [tape.pick(_SEQUENCES) for _ in range(count)]
    changed, flag_sets = tape.one_in(5), any_flag_sets(tape)
    programs = [tape.pick(_KINDS)(tape, blanks, draft, index) for index in range(count)]
    for index, program in enumerate(programs):
        draft.spend(program, index)
    before_signing(draft)

    # Legacy first: such a script may hold its own signature, and a taproot signature covers that script.
    for index in sorted(range(count), key=lambda index: programs[index].wrapper not in (BARE, P2SH)):
        blanks.forget_digests()
        outcome(draft.hasher(), index, machine=Machine(flags.CONSENSUS, blanks))
        draft.spend(signed(programs[index], blanks), index)
    if changed:
        change_one_thing(tape, draft)
    return case_of(draft, flag_sets)


def case_of(draft, flag_sets):
    return Spending(draft.tx.serialize(), list(map(TxOut, draft.amounts, draft.scripts)), flag_sets)


def any_flag_sets(tape):
    """All flags first. Now and then every set, illegal ones too; otherwise a few different ones."""
    if tape.one_in(64):
        return _FLAG_SETS[::-1]
    chosen = [tape.pick(sets) for sets in (_WITH_WITNESS, LEGAL_FLAG_SETS) * 3]
    return list(dict.fromkeys([flags.CONSENSUS, *chosen]))


def change_one_thing(tape, draft):
    tx, index = draft.tx, tape.below(len(draft.amounts))
    witness = tx.witnesses[index] = list(tx.witnesses[index])
    match tape.below(16):
        case 0:
            tx.version ^= 1 << tape.below(32)
        case 1:
            tx.locktime ^= 1 << tape.below(32)
        case 2:
            tx.sequences[index] ^= 1 << tape.below(32)
        case 3:
            tx.outpoints[index] = tx.outpoints[index][:-1] + b"\x01"
        case 4:
            draft.amounts[index] += 1
        case 5:
            draft.scripts[index] = tape.damage(draft.scripts[index])
        case 6 if tx.amounts:
            tx.amounts[tape.below(len(tx.amounts))] += 1
        case 7 if tx.amounts:
            del tx.amounts[-1], tx.script_pubkeys[-1]
        case 6 | 7 | 8:
            tx.amounts.append(0)
            tx.script_pubkeys.append(b"")
        case 9:
            extra = asm(tape.pick(["0", "1", "NOP", "0x4c", "1 TOALTSTACK", "1 IF", "CODESEPARATOR"]))
            tx.script_sigs[index] = tape.pick([extra + tx.script_sigs[index], tx.script_sigs[index] + extra])
        case 10:
            witness.insert(tape.below(len(witness) + 1), tape.pick([b"", b"\x50", b"\x01"]))
        case 11 if witness:
            del witness[tape.below(len(witness))]
        case 12 | 13 | 14 if witness:
            item = tape.below(len(witness))
            witness[item] = tape.damage(witness[item])
        case _:
            tx.script_sigs[index] = tape.damage(tx.script_sigs[index])
