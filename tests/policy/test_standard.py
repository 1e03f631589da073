import pytest

from script import flags
from script.errors import ScriptErrorCode
from script.templates import PAY_TO_ANCHOR
from script.transaction import TxOut
from tests.support.policy import P2WPKH, refusal, tx_of, verdict, weighing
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
from validator.policy import standard
from validator.policy.options import PoolOptions
from validator.policy.refusal import Category

ODD_INPUTS = "bad-txns-nonstandard-inputs, "


def form(tx, **options):
    return verdict(standard.check_standard, tx, PoolOptions(**options))


def spending(*programs):
    """A transaction that spends these, and the scripts that it spends."""
    tx = tx_of(*range(len(programs)))
    scripts, tx.script_sigs[:], tx.witnesses[:] = zip(
        *(program.wrapped() for program in programs), strict=True
    )
    return tx.parse(tx.serialize()), scripts


def inputs(*programs):
    return verdict(standard.check_standard_inputs, *spending(*programs))


def multisig(keys):
    return asm(1, *[KEYS[0].public] * keys, keys, "CHECKMULTISIG")


def test_has_a_standard_version():
    assert [form(tx_of(version=version)) for version in range(5)] == ["version", None, None, None, "version"]


def test_has_a_standard_weight():
    assert [form(weighing(weight)) for weight in (400_000, 400_001)] == [None, "tx-size"]


def test_has_standard_script_sigs():
    assert [form(tx_of(script_sig=bytes(size))) for size in (1650, 1651)] == [None, "scriptsig-size"]
    assert form(tx_of(script_sig=asm("1 NOP"))) == "scriptsig-not-pushonly"


def test_has_standard_outputs():
    assert form(tx_of(outputs=[multisig(3), PAY_TO_ANCHOR, asm(2, bytes(20))])) is None
    assert form(tx_of(outputs=[multisig(4)])) == form(tx_of(outputs=[asm(1)])) == "scriptpubkey"
    assert form(tx_of(outputs=[multisig(1)]), permit_bare_multisig=False) == "bare-multisig"
    data = tx_of(outputs=[P2WPKH, asm("RETURN", bytes(8)), asm("RETURN")])
    assert form(data, max_data_carrier=11, permit_bare_multisig=False) is None
    assert form(data, max_data_carrier=10) == "datacarrier"
    assert form(tx_of(outputs=[TxOut(0, P2WPKH)] * 2)) == "dust"


def test_is_not_tiny():
    sizes = {
        tx.base_size: verdict(standard.is_not_tiny, tx) for n in (4, 5) for tx in [tx_of(outputs=[bytes(n)])]
    }
    assert sizes == {64: "tx-size-small", 65: None}


def test_runs_few_legacy_sigops():
    most = [Program(P2SH, asm("CHECKSIG " * 15))] * 166 + [Program(BARE, multisig(10))]
    assert inputs(*most) is None
    assert inputs(*most, Program(BARE, multisig(1))) == ODD_INPUTS + "non-witness sigops exceed bip54 limit"


def test_spends_standard_outputs():
    fine = Program(P2SH, asm("15 CHECKMULTISIG"))
    assert inputs(fine, Program(NATIVE, PAY_TO_ANCHOR)) is None
    assert inputs(fine, Program(BARE, asm(1))) == ODD_INPUTS + "input 1 script unknown"
    assert inputs(Program(NATIVE, asm(2, bytes(20)))) == ODD_INPUTS + "input 0 witness program is undefined"
    assert inputs(Program(BARE, fine.wrapped()[0])) == ODD_INPUTS + "input 0 P2SH redeemscript missing"
    assert inputs(Program(P2SH, bytes(521))) == (
        ODD_INPUTS + "p2sh scriptsig malformed (input 0: Push value size limit exceeded)"
    )
    assert inputs(Program(P2SH, asm("16 CHECKMULTISIG"))) == (
        ODD_INPUTS + "p2sh redeemscript sigops exceed limit (input 0: 16 > 15)"
    )


TAPROOT = asm(1, bytes(32))


@pytest.mark.parametrize(
    ("fine", "odd"),
    [
        *((Program(w, bytes(3600)), Program(w, bytes(3601))) for w in (P2WSH, NESTED_P2WSH)),
        (Program(P2WSH, b"", [b""] * 100), Program(P2WSH, b"", [b""] * 101)),
        *((Program(w, bytes(99), [bytes(80)]), Program(w, b"", [bytes(81)])) for w in (P2WSH, TAPSCRIPT)),
        (Program(TAPSCRIPT, b"", [bytes(81)], leaf_version=0xC2), Program(TAPSCRIPT, b"", annex=b"\x50")),
        (Program(NATIVE, TAPROOT, [b"\x50" * 99]), Program(NATIVE, TAPROOT, [b"", b"\x50"])),
        (Program(NESTED, TAPROOT, [b"", b"\x50"]), Program(NATIVE, TAPROOT, [b"", b""])),
        (Program(NESTED, PAY_TO_ANCHOR, [b"a"]), Program(NATIVE, PAY_TO_ANCHOR, [b"a"])),
        (Program(NATIVE, P2WPKH, [bytes(99), bytes(4000)]), Program(NESTED, asm(1), [b"a"])),
    ],
)
def test_has_standard_witnesses(fine, odd):
    assert inputs(fine) is None
    assert inputs(fine, odd) == "bad-witness-nonstandard"


def test_has_a_standard_sigops_cost():
    assert verdict(standard.has_a_standard_sigops_cost, 16_000) is None
    assert verdict(standard.has_a_standard_sigops_cost, 16_001) == "bad-txns-too-many-sigops, 16001"


def test_passes_the_standard_flags():
    def failing(*programs):
        return refusal(
            standard.passes_the_standard_flags, *spending(*programs), (0, ScriptErrorCode.EVAL_FALSE)
        )

    assert verdict(standard.passes_the_standard_flags, tx_of(), [P2WPKH], None) is None
    for stripped in Program(NATIVE, P2WPKH), Program(NESTED, P2WPKH), Program(NESTED, PAY_TO_ANCHOR):
        assert failing(stripped).category is Category.WITNESS_STRIPPED
    for whole in Program(P2WSH, b""), Program(NATIVE, PAY_TO_ANCHOR), Program(P2SH, b""), Program(BARE, b""):
        assert failing(whole).category is Category.NOT_STANDARD
    assert failing(whole).reason == f"mempool-script-verify-flag-failed ({ScriptErrorCode.EVAL_FALSE.value})"
    assert failing(whole).detail.endswith(f"spending {'0' * 64}:0")


def test_the_standard_flags_are_all_but_one():
    assert sum(flags.BY_NAME.values()) - flags.SIGPUSHONLY == standard.STANDARD_FLAGS == 0x1FFFDF
