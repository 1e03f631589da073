"""Both sides of the bounds in the encodings, where whole scripts seldom stand."""

import pytest

from script import flags
from script.curve import ORDER
from script.der import is_strict_der, parse_lax_der
from script.encoding import DecodeError, compact_size, read_compact_size, with_length
from script.errors import ScriptError, ScriptErrorCode
from script.machine import Machine
from script.program import count_sigops, is_push_only, push, push_number, pushed_data
from script.sighash import _legacy_script
from script.signatures import _check_encoding_policy, _check_tapscript


def der(r, s):
    body = b"\x02%c%b\x02%c%b" % (len(r), r, len(s), s)
    return b"\x30%c%b\x01" % (len(body), body)


def test_compact_sizes():
    for n, form in ((252, "fc"), (253, "fdfd00"), (0xFFFF, "fdffff"), (1 << 16, "fe00000100")):
        assert compact_size(n).hex() == form and with_length(bytes(n)).startswith(bytes.fromhex(form))
        assert read_compact_size(bytes.fromhex(form), 0) == (n, len(form) // 2)
    assert compact_size(1 << 32).hex() == "ff0000000001000000"
    assert read_compact_size(compact_size(0x0200_0000), 0)[0] == 0x0200_0000
    for data in (compact_size(0x0200_0001), b"", b"\xfd\xff", b"\xfd\xfc\x00"):
        with pytest.raises(DecodeError):
            read_compact_size(data, 0)


def test_pushes():
    forms = {75: "4b", 76: "4c4c", 255: "4cff", 256: "4d0001", 65_535: "4dffff", 65_536: "4e00000100"}
    for size, form in forms.items():
        assert push(data := b"x" * size) == bytes.fromhex(form) + data
        assert pushed_data(push(data)) == data
    assert [push_number(n).hex() for n in (-1, 0, 1, 16, 17)] == ["4f", "00", "51", "60", "0111"]
    assert is_push_only(b"\x60") and not is_push_only(b"\x61")


def test_an_accurate_multisig_count_runs_from_one_to_sixteen():
    counts = [count_sigops(bytes([before, 0xAE]), accurate=True) for before in (0x50, 0x51, 0x60, 0x61)]
    assert counts == [20, 1, 16, 20]


@pytest.mark.parametrize(
    ("number", "strict"),
    [("", False), ("00", True), ("7f", True), ("80", False), ("007f", False), ("0080", True)],
)
def test_strict_der_integers(number, strict):
    number, other = bytes.fromhex(number), b"\x01\x01"
    assert is_strict_der(der(number, other)) == is_strict_der(der(other, number)) == strict


def test_strict_der_sizes():
    sizes = {8: False, 9: True, 73: True, 74: False}
    assert {size: is_strict_der(der(b"\x01" * (size - 8), b"\x01")) for size in sizes} == sizes


def test_strict_der_has_room_for_its_r():
    assert not is_strict_der(bytes.fromhex("3006 0204 01020304 01"))


def test_lax_der_reads_an_empty_number_as_zero():
    assert parse_lax_der(bytes.fromhex("3000 020105 0200 01")) == (5, 0)
    assert parse_lax_der(bytes.fromhex("3000 0280 020105 01")) == (0, 5)


def test_high_s_ends_where_a_signature_overflows():
    def check(r, s):
        _check_encoding_policy(Machine(flags.LOW_S), der(r.to_bytes(33), s.to_bytes(33)), b"")

    for r, s in ((1, ORDER // 2), (1, ORDER), (ORDER, ORDER - 1)):
        check(r, s)
    for r, s in ((1, ORDER // 2 + 1), (ORDER - 1, ORDER - 1)):
        with pytest.raises(ScriptError):
            check(r, s)


def test_a_tapscript_key_of_unknown_size_is_refused_only_by_policy():
    assert _check_tapscript(Machine(flags.CONSENSUS), b"", bytes(33)) is False
    with pytest.raises(ScriptError) as caught:
        _check_tapscript(Machine(flags.DISCOURAGE_UPGRADABLE_PUBKEYTYPE), b"", bytes(33))
    assert caught.value.code is ScriptErrorCode.DISCOURAGE_UPGRADABLE_PUBKEYTYPE


def test_a_truncated_push_is_signed_as_far_as_its_length_bytes():
    for script, signed in (("4d05", "024d"), ("4d0500", "034d0500"), ("4d050000", "044d0500")):
        assert _legacy_script(bytes.fromhex(script)).hex() == signed
