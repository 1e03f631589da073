"""The calls that sign a transaction with keys given in the request, and that join half-signed copies."""

from dataclasses import replace
from typing import TYPE_CHECKING, Any

from script import sighash
from script.coin import amount_of, script_of
from script.encoding import DecodeError
from script.errors import ScriptErrorCode
from script.hashes import hash160, sha256
from script.templates import OutputType, pay_to_script_hash, pay_to_witness_program, solve
from script.transaction import Transaction, TxOut, outpoint
from validator.consensus.networks import COIN
from validator.consensus.transactions import MAX_BLOCK_WEIGHT, MAX_MONEY
from validator.descriptors.text import read_hex
from validator.node.rpc.addresses import private_key
from validator.node.rpc.calls import Call
from validator.node.rpc.context import Context
from validator.node.rpc.describe import Facts, describe_outpoint
from validator.node.rpc.errors import ErrorCode, RpcError
from validator.node.rpc.scripts import assembly
from validator.node.rpc.values import check_fields, expect, integer, parse_amount, parse_hash, parse_hex
from validator.node.rpc.work import work_on
from validator.policy.standard import STANDARD_FLAGS

if TYPE_CHECKING:
    from validator.descriptors.signing import Knowledge

MAX_SIZE = 4_000_000  # bytes of transactions in one call: no block holds more

_HASH_TYPES = {"DEFAULT": sighash.DEFAULT} | {
    name + suffix: number | flag
    for name, number in (("ALL", sighash.ALL), ("NONE", sighash.NONE), ("SINGLE", sighash.SINGLE))
    for suffix, flag in (("", 0), ("|ANYONECANPAY", sighash.ANYONECANPAY))
}
_TOO_FEW_ITEMS = "Unable to sign input, invalid stack size (possibly missing key)"
_TOO_FEW_SIGNATURES = "CHECK(MULTI)SIG failing with non-zero signature (possibly need more signatures)"
_HINTS = {
    ScriptErrorCode.INVALID_STACK_OPERATION: _TOO_FEW_ITEMS,
    ScriptErrorCode.NULLFAIL: _TOO_FEW_SIGNATURES,
}
_NO_INPUT = "Input not found or already spent"
_INPUT_COST = 1000  # signing or checking an input takes as long as describing this many bytes


async def signrawtransactionwithkey(
    context: Context,
    hexstring: str,
    privkeys: list[str],
    prevtxs: list[Any] | None = None,
    sighashtype: str = "DEFAULT",
) -> Facts:
    """Signs what these private keys, in WIF, can sign of a transaction; they are not kept. `prevtxs`
    describes spent outputs that are not in the chain or the mempool, or that hide a script: objects with
    `txid`, `vout`, `scriptPubKey`, and where needed `redeemScript`, `witnessScript` and `amount`."""
    from validator.descriptors.signing import Knowledge, TransactionSigner

    _check_size(len(hexstring))
    tx, known = await _decode(context, hexstring, "TX decode failed"), Knowledge()
    outputs = _spent_outputs(context, tx)

    def sign() -> Facts:
        for text in privkeys:
            known.add_key(private_key(text, context.network))
        for fields in prevtxs or ():
            _read_previous_output(fields, outputs, known)
        if sighashtype not in _HASH_TYPES:
            raise RpcError(ErrorCode.INVALID_PARAMETER, f"'{sighashtype}' is not a valid sighash parameter.")
        known.hash_type = _HASH_TYPES[sighashtype]
        spent = list(map(outputs.get, tx.outpoints))
        signer, errors = TransactionSigner(tx, spent, STANDARD_FLAGS), []
        for index, output in enumerate(spent):
            if output is None:
                errors.append(_describe_error(tx, index, _NO_INPUT))
                continue
            failure = signer.sign(index, known)
            if output.amount == MAX_MONEY and tx.witnesses[index]:
                shown = f"nValue={MAX_MONEY // COIN}.00000000, scriptPubKey={output.script_pubkey.hex()[:30]}"
                raise RpcError(ErrorCode.TYPE, f"Missing amount for CTxOut({shown})")
            if failure:
                errors.append(_describe_error(tx, index, _HINTS.get(failure, failure.value)))
        return {"hex": tx.serialize().hex(), "complete": not errors, **({"errors": errors} if errors else {})}

    items = len(tx.outpoints) + len(privkeys) + len(prevtxs or ())
    return await work_on(context, tx.size + _INPUT_COST * items, sign)


async def combinerawtransaction(context: Context, txs: list[str]) -> str:
    """One transaction with the signatures of all these copies of it, which are in hex. What it spends must be
    in the chain or the mempool."""
    from validator.descriptors.signing import TransactionSigner

    _check_size(sum(len(text) for text in txs if isinstance(text, str)))
    copies = [
        await _decode(context, expect(text, str), f"TX decode failed for tx {n}")
        for n, text in enumerate(txs)
    ]
    if not copies:
        raise RpcError(ErrorCode.DESERIALIZATION, "Missing transactions")
    merged = replace(copies[0], script_sigs=list(copies[0].script_sigs), witnesses=list(copies[0].witnesses))
    spent = list(map(_spent_outputs(context, merged).get, merged.outpoints))
    if not all(spent):
        raise RpcError(ErrorCode.VERIFY, _NO_INPUT)

    def combine() -> str:
        signer = TransactionSigner(merged, spent, STANDARD_FLAGS)
        # As in Core, inputs are matched by position, even if a copy has more of them or fewer.
        others = [
            TransactionSigner(tx, (spent + [None] * len(tx.outpoints))[: len(tx.outpoints)], STANDARD_FLAGS)
            for tx in copies
        ]
        for index in range(len(spent)):
            signer.merge(index, [other for other in others if index < len(other.tx.outpoints)])
        return merged.serialize().hex()

    return await work_on(context, sum(tx.size + _INPUT_COST * len(tx.outpoints) for tx in copies), combine)


def _check_size(digits: int) -> None:
    if digits > 2 * MAX_SIZE:
        raise RpcError(
            ErrorCode.INVALID_PARAMETER, f"One call takes at most {MAX_SIZE} bytes of transactions"
        )


async def _decode(context: Context, text: str, fault: str) -> Transaction:
    try:
        tx = await work_on(context, len(text) // 20, lambda: Transaction.parse(read_hex(text) or b""))
    except DecodeError:
        raise RpcError(
            ErrorCode.DESERIALIZATION, f"{fault}. Make sure the tx has at least one input."
        ) from None
    if tx.weight > MAX_BLOCK_WEIGHT:  # hashing for old-style inputs takes the square of the size
        raise RpcError(ErrorCode.INVALID_PARAMETER, "The transaction is too large for any block")
    return tx


def _spent_outputs(context: Context, tx: Transaction) -> dict[bytes, TxOut]:
    coins = ((point, context.node.pool.coin(point)) for point in tx.outpoints)
    return {point: TxOut(amount_of(coin), script_of(coin)) for point, coin in coins if coin}


def _read_previous_output(fields: object, outputs: dict[bytes, TxOut], known: "Knowledge") -> None:
    if not isinstance(fields, dict):
        raise RpcError(ErrorCode.DESERIALIZATION, """expected object with {"txid'","vout","scriptPubKey"}""")
    check_fields(fields, {"txid": str, "vout": int, "scriptPubKey": str})
    txid, index = parse_hash(fields["txid"], "txid"), integer(fields["vout"])
    if index < 0:
        raise RpcError(ErrorCode.DESERIALIZATION, "vout cannot be negative")
    point, script = outpoint(txid, index), parse_hex(fields["scriptPubKey"], "scriptPubKey")
    if point in outputs and (other := outputs[point].script_pubkey) != script:
        message = f"Previous output scriptPubKey mismatch:\n{assembly(other)}\nvs:\n{assembly(script)}"
        raise RpcError(ErrorCode.DESERIALIZATION, message)
    # As in Core, all the money there is stands for an amount that was left out.
    outputs[point] = TxOut(parse_amount(fields["amount"]) if "amount" in fields else MAX_MONEY, script)
    if solve(script).type in (OutputType.SCRIPTHASH, OutputType.WITNESS_V0_SCRIPTHASH):
        _read_hidden_script(fields, script, known)


def _read_hidden_script(fields: dict[str, Any], outer: bytes, known: "Knowledge") -> None:
    """Either name will do for the innermost script. Given both, the redeem script may be its P2WSH."""
    check_fields(fields, {"redeemScript": str, "witnessScript": str}, allow_null=True)
    given = [name for name in ("witnessScript", "redeemScript") if fields.get(name) is not None]
    if not given:
        raise RpcError(ErrorCode.INVALID_PARAMETER, "Missing redeemScript/witnessScript")
    script, *redeem = (parse_hex(fields[name], name) for name in given)
    program = pay_to_witness_program(0, sha256(script))
    if redeem and redeem[0] not in (script, program):
        raise RpcError(ErrorCode.INVALID_PARAMETER, "redeemScript does not correspond to witnessScript")
    if outer not in (program, pay_to_script_hash(hash160(script)), pay_to_script_hash(hash160(program))):
        raise RpcError(ErrorCode.INVALID_PARAMETER, "redeemScript/witnessScript does not match scriptPubKey")
    known.add_script(script)
    known.add_script(program)


def _describe_error(tx: Transaction, index: int, error: str) -> Facts:
    return describe_outpoint(tx.outpoints[index]) | {
        "witness": [item.hex() for item in tx.witnesses[index]],
        "scriptSig": tx.script_sigs[index].hex(),
        "sequence": tx.sequences[index],
        "error": error,
    }


CALLS = [Call(combinerawtransaction), Call(signrawtransactionwithkey)]
