"""`getoutlook`, a call of our own, through which `verify-tx` and `trace` work beside a running node."""

from typing import Any

from script.transaction import Transaction
from validator.node.rpc.calls import Call
from validator.node.rpc.context import Context
from validator.node.rpc.errors import ErrorCode, RpcError
from validator.node.rpc.values import expect


async def getoutlook(context: Context, hexstring: str, ancestors: list[str]) -> dict[str, Any]:
    """What a transaction spends, whether the next block could hold it if its scripts pass, and whether it
    would be relayed after its unconfirmed ancestors. It changes nothing. Core has no such call."""
    from validator.spends.outlook import outlook

    try:
        family = [Transaction.parse(bytes.fromhex(expect(text, str))) for text in [*ancestors, hexstring]]
    except ValueError:
        raise RpcError(ErrorCode.DESERIALIZATION, "TX decode failed") from None
    await context.node.prepare_for(family)
    return outlook(context.node.admission, family[-1], family[:-1]).to_json()


CALLS = [Call(getoutlook)]
