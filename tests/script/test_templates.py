"""The edges of each output type. `tests/known` has Core's own answers for the common ones."""

from script import templates
from script.templates import OutputType, is_unspendable, redeem_script_of, solve
from tests.support.scripts import KEYS, asm

KEY = KEYS[0].public


def test_each_script_that_we_make_is_solved_into_its_parts():
    key_hash = bytes(range(20))
    assert solve(templates.pay_to_pubkey(KEY))[:2] == (OutputType.PUBKEY, KEY)
    assert solve(templates.pay_to_pubkey_hash(key_hash))[:2] == (OutputType.PUBKEYHASH, key_hash)
    assert solve(templates.pay_to_script_hash(key_hash))[:2] == (OutputType.SCRIPTHASH, key_hash)
    assert solve(templates.pay_to_witness_program(16, b"ab"))[:3] == (OutputType.WITNESS_UNKNOWN, b"ab", 16)
    for required, count in ((1, 1), (2, 3), (20, 20)):
        solution = solve(templates.pay_to_multisig(required, [KEY] * count))
        assert (solution.type, solution.required, solution.keys) == (
            OutputType.MULTISIG,
            required,
            (KEY,) * count,
        )


def test_near_misses_are_nonstandard():
    misses = [
        asm(needed, KEY, count, "CHECKMULTISIG") for needed, count in ((0, 1), (2, 1), (1, 2), ("0x0101", 1))
    ]
    misses += [
        asm(1, KEY[:-1], "1 CHECKMULTISIG"),
        asm(1, KEY, 1, b"\xae"),
        asm(1, KEY, "1 CHECKMULTISIG 0x02ae"),
    ]
    misses += [
        b"\x4c\x21" + KEY + b"\xac",
        asm(b"\x05" + KEY[1:], "CHECKSIG"),
        b"\x76\xa9\x14\x88\xac",
        b"\x6a\x01",
    ]
    assert {solve(script).type for script in misses} == {OutputType.NONSTANDARD}


def test_unspendable_scripts():
    scripts = (b"", b"\x6a", b"\x00\x6a", bytes(10_000), bytes(10_001))
    assert list(map(is_unspendable, scripts)) == [False, True, False, False, True]


def test_a_redeem_script_is_the_last_of_nothing_but_pushes():
    script_sigs = (asm(0, b"last"), asm("NOP", b"last"), asm(b"first", 1), b"", b"\x02a")
    assert list(map(redeem_script_of, script_sigs)) == [b"last", b"", b"", b"", b""]
