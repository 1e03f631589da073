"""Standardness: valid transactions that Core still does not relay, for their form or for their coins."""

from collections.abc import Sequence

from script import flags, taproot
from script.errors import ScriptError, ScriptErrorCode
from script.hashes import to_hex
from script.interpreter import run_script
from script.machine import LEGACY, Machine
from script.program import count_sigops, is_p2sh, is_push_only, is_witness_program
from script.templates import PAY_TO_ANCHOR, OutputType, redeem_script_of, solve
from script.transaction import Transaction, format_outpoint
from validator.consensus.sigops import MAX_BLOCK_SIGOPS_COST
from validator.policy.dust import dust_of, has_one_dust_output_at_most
from validator.policy.options import PoolOptions
from validator.policy.refusal import Category, Refusal

STANDARD_VERSIONS = (1, 2, 3)
MAX_STANDARD_WEIGHT = 400_000
MIN_BASE_SIZE = 65
MAX_SCRIPT_SIG_SIZE = 1650
MAX_BARE_MULTISIG_KEYS = 3
MAX_LEGACY_SIGOPS = 2500
MAX_P2SH_SIGOPS = 15
MAX_STANDARD_SIGOPS_COST = MAX_BLOCK_SIGOPS_COST // 5
MAX_WITNESS_SCRIPT_SIZE = 3600
MAX_WITNESS_ARGUMENTS = 100
MAX_WITNESS_ARGUMENT_SIZE = 80

STANDARD_FLAGS = (
    flags.CONSENSUS
    | flags.STRICTENC
    | flags.MINIMALDATA
    | flags.DISCOURAGE_UPGRADABLE_NOPS
    | flags.CLEANSTACK
    | flags.MINIMALIF
    | flags.NULLFAIL
    | flags.LOW_S
    | flags.DISCOURAGE_UPGRADABLE_WITNESS_PROGRAM
    | flags.WITNESS_PUBKEYTYPE
    | flags.CONST_SCRIPTCODE
    | flags.DISCOURAGE_UPGRADABLE_TAPROOT_VERSION
    | flags.DISCOURAGE_OP_SUCCESS
    | flags.DISCOURAGE_UPGRADABLE_PUBKEYTYPE
)


def has_a_standard_version(tx: Transaction) -> None:
    """The version is 1, 2 or 3."""
    if tx.version not in STANDARD_VERSIONS:
        raise Refusal(Category.NOT_STANDARD, "version")


def has_a_standard_weight(tx: Transaction) -> None:
    """The weight is at most 400,000."""
    if tx.weight > MAX_STANDARD_WEIGHT:
        raise Refusal(Category.NOT_STANDARD, "tx-size")


def has_standard_script_sigs(tx: Transaction) -> None:
    """Each input's script has at most 1,650 bytes, and only pushes."""
    for script in filter(None, tx.script_sigs):
        if len(script) > MAX_SCRIPT_SIG_SIZE:
            raise Refusal(Category.NOT_STANDARD, "scriptsig-size")
        if not is_push_only(script):
            raise Refusal(Category.NOT_STANDARD, "scriptsig-not-pushonly")


def has_standard_outputs(tx: Transaction, options: PoolOptions) -> None:
    """Each output is of a known type, a bare multisig has at most three keys and is permitted, and the data
    outputs fit `-datacarriersize` together."""
    room_for_data = options.max_data_carrier
    for script in tx.script_pubkeys:
        solution = solve(script)
        if solution.type is OutputType.NONSTANDARD or len(solution.keys) > MAX_BARE_MULTISIG_KEYS:
            raise Refusal(Category.NOT_STANDARD, "scriptpubkey")
        if solution.type is OutputType.NULL_DATA:
            room_for_data -= len(script)
            if room_for_data < 0:
                raise Refusal(Category.NOT_STANDARD, "datacarrier")
        elif solution.keys and not options.permit_bare_multisig:
            raise Refusal(Category.NOT_STANDARD, "bare-multisig")


def check_standard(tx: Transaction, options: PoolOptions) -> tuple[bytes, ...]:
    """Core's IsStandardTx. Returns the outpoint of its dust, if it has any."""
    has_a_standard_version(tx)
    has_a_standard_weight(tx)
    has_standard_script_sigs(tx)
    has_standard_outputs(tx, options)
    dust = dust_of(tx, options.dust_relay_fee)
    has_one_dust_output_at_most(dust)
    return dust


def is_not_tiny(tx: Transaction) -> None:
    """Without witnesses it has at least 65 bytes, so that it cannot pass for a node of a merkle tree."""
    if tx.base_size < MIN_BASE_SIZE:
        raise Refusal(Category.NOT_STANDARD, "tx-size-small")


def runs_few_legacy_sigops(tx: Transaction, spent_scripts: Sequence[bytes]) -> None:
    """BIP54: input, spent and redeem scripts hold at most 2,500 signature operations."""
    count = 0
    for script_sig, script in zip(tx.script_sigs, spent_scripts, strict=True):
        count += count_sigops(redeem_script_of(script_sig) if is_p2sh(script) else script, accurate=True)
    if count > MAX_LEGACY_SIGOPS:  # an input's own script, being only pushes, adds none
        detail = "non-witness sigops exceed bip54 limit"
        raise Refusal(Category.INPUTS_NOT_STANDARD, "bad-txns-nonstandard-inputs", detail)


def spends_standard_outputs(tx: Transaction, spent_scripts: Sequence[bytes]) -> None:
    """Each spent output is of a known type, and a redeem script has at most 15 signature operations."""
    for index, script in enumerate(spent_scripts):
        kind, fault = solve(script).type, ""
        if kind is OutputType.NONSTANDARD:
            fault = f"input {index} script unknown"
        elif kind is OutputType.WITNESS_UNKNOWN:
            fault = f"input {index} witness program is undefined"
        elif kind is OutputType.SCRIPTHASH:
            fault = _fault_of_redeem_script(tx.script_sigs[index], index)
        if fault:
            raise Refusal(Category.INPUTS_NOT_STANDARD, "bad-txns-nonstandard-inputs", fault)


def _fault_of_redeem_script(script_sig: bytes, index: int) -> str:
    stack: list[bytes] = []
    try:
        run_script(Machine(0), script_sig, stack, LEGACY, "script_sig")
    except ScriptError as error:
        return f"p2sh scriptsig malformed (input {index}: {error.code.value})"
    if not stack:
        return f"input {index} P2SH redeemscript missing"
    if (count := count_sigops(stack[-1], accurate=True)) > MAX_P2SH_SIGOPS:
        return f"p2sh redeemscript sigops exceed limit (input {index}: {count} > {MAX_P2SH_SIGOPS})"
    return ""


def has_standard_witnesses(tx: Transaction, spent_scripts: Sequence[bytes]) -> None:
    """Only a witness program other than the anchor has a witness. A witness script has at most 3,600 bytes
    and 100 arguments, its arguments and a tapscript's have at most 80 bytes, and there is no annex."""
    for witness, script_sig, script in zip(tx.witnesses, tx.script_sigs, spent_scripts, strict=True):
        if witness and not _is_standard_witness(witness, script_sig, script):
            raise Refusal(Category.WITNESS_MUTATED, "bad-witness-nonstandard")


def _is_standard_witness(witness: Sequence[bytes], script_sig: bytes, script: bytes) -> bool:
    program = redeem_script_of(script_sig) if is_p2sh(script) else script
    if script == PAY_TO_ANCHOR or not is_witness_program(program):
        return False
    if program.startswith(b"\x00\x20"):
        *arguments, witness_script = witness
        is_small = len(witness_script) <= MAX_WITNESS_SCRIPT_SIZE and len(arguments) <= MAX_WITNESS_ARGUMENTS
        return is_small and _are_small(arguments)
    if script.startswith(b"\x51\x20") and len(witness) > 1:
        control = witness[-1]
        if not control or control.startswith(taproot.ANNEX_TAG):
            return False
        return control[0] & 0xFE != taproot.TAPSCRIPT_LEAF or _are_small(witness[:-2])
    return True


def _are_small(arguments: Sequence[bytes]) -> bool:
    return all(len(argument) <= MAX_WITNESS_ARGUMENT_SIZE for argument in arguments)


def check_standard_inputs(tx: Transaction, spent_scripts: Sequence[bytes]) -> None:
    """Core's ValidateInputsStandardness and IsWitnessStandard, for one that has passed `check_standard`."""
    runs_few_legacy_sigops(tx, spent_scripts)
    spends_standard_outputs(tx, spent_scripts)
    has_standard_witnesses(tx, spent_scripts)


def has_a_standard_sigops_cost(cost: int) -> None:
    """Its signature operations cost at most 16,000, a fifth of what a block may hold."""
    if cost > MAX_STANDARD_SIGOPS_COST:
        raise Refusal(Category.NOT_STANDARD, "bad-txns-too-many-sigops", str(cost))


def passes_the_standard_flags(
    tx: Transaction, spent_scripts: Sequence[bytes], failure: tuple[int, ScriptErrorCode] | None
) -> None:
    """Each input's scripts succeed under the consensus flags and policy's stricter ones.

    `failure` is the first input that does not, and its error.
    """
    if failure is None:
        return
    index, code = failure
    is_stripped = not tx.has_witness and any(map(_needs_a_witness, tx.script_sigs, spent_scripts))
    spending = format_outpoint(tx.outpoints[index])
    raise Refusal(
        Category.WITNESS_STRIPPED if is_stripped else Category.NOT_STANDARD,
        f"mempool-script-verify-flag-failed ({code.value})",
        f"input {index} of {to_hex(tx.txid)} (wtxid {to_hex(tx.wtxid)}), spending {spending}",
    )


def _needs_a_witness(script_sig: bytes, script: bytes) -> bool:
    if is_p2sh(script):
        return is_witness_program(redeem_script_of(script_sig))
    return is_witness_program(script) and script != PAY_TO_ANCHOR
