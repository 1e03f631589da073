"""The calls that start a PSBT (BIP174). Filling one in, signing it and finishing it are left to wallets."""

from base64 import b64encode
from dataclasses import replace
from typing import Any

from script.encoding import with_length
from validator.node.rpc.calls import Call
from validator.node.rpc.context import Context
from validator.node.rpc.errors import ErrorCode, RpcError
from validator.node.rpc.transactions import createrawtransaction, decode_transaction
from validator.node.rpc.work import work_on

_UNSIGNED_TRANSACTION = b"\x00"  # its key in the global map
_END_OF_MAP = b"\x00"


async def createpsbt(
    context: Context,
    inputs: list[Any],
    outputs: object,
    locktime: int = 0,
    replaceable: bool | None = None,
    version: int = 2,
) -> str:
    """What createrawtransaction makes of the same parameters, as a PSBT in base64."""
    unsigned = await createrawtransaction(context, inputs, outputs, locktime, replaceable, version)
    return await converttopsbt(context, unsigned, iswitness=False)


async def converttopsbt(
    context: Context, hexstring: str, permitsigdata: bool = False, iswitness: bool | None = None
) -> str:
    """A transaction, given in hex, as a PSBT in base64. One with input scripts or witnesses is refused,
    unless `permitsigdata` lets them be dropped. `iswitness` is as for decoderawtransaction."""
    from validator.spends.psbt import MAGIC

    def convert() -> str:
        tx = decode_transaction(hexstring, iswitness)
        if not permitsigdata and (any(tx.script_sigs) or tx.has_witness):
            raise RpcError(ErrorCode.DESERIALIZATION, "Inputs must not have scriptSigs and scriptWitnesses")
        unsigned = replace(tx, script_sigs=[b""] * len(tx.outpoints)).serialize(with_witness=False)
        maps = 1 + len(tx.outpoints) + len(tx.outputs)  # all but the global one are empty
        psbt = MAGIC + with_length(_UNSIGNED_TRANSACTION) + with_length(unsigned) + _END_OF_MAP * maps
        return b64encode(psbt).decode()

    return await work_on(context, len(hexstring) // 20, convert)


CALLS = [Call(converttopsbt), Call(createpsbt)]
