"""The call that shows transactions from peers which are waiting for their parents."""

from p2p.relay.orphans import Orphan
from script.hashes import to_hex
from validator.node.rpc.calls import Call
from validator.node.rpc.context import Context
from validator.node.rpc.describe import Facts
from validator.node.rpc.errors import ErrorCode, RpcError
from validator.node.rpc.values import verbosity_level


def getorphantxs(context: Context, verbosity: object = 0) -> list[str] | list[Facts]:
    """The orphans' txids. Verbosity 1 adds their sizes and the peers that have them, and 2 their bytes."""
    level = verbosity_level(verbosity, allow_bool=False)
    if level not in (0, 1, 2):
        raise RpcError(ErrorCode.INVALID_PARAMETER, f"Invalid verbosity value {level}")
    orphans = [orphan for _, orphan in sorted(context.node.relay.orphans.items())]
    if level == 0:
        return [to_hex(orphan.txid) for orphan in orphans]
    return [_describe(orphan) | ({"hex": orphan.raw.hex()} if level == 2 else {}) for orphan in orphans]


def _describe(orphan: Orphan) -> Facts:
    return {
        "txid": to_hex(orphan.txid),
        "wtxid": to_hex(orphan.wtxid),
        "bytes": len(orphan.raw),
        "vsize": -(-orphan.weight // 4),
        "weight": orphan.weight,
        "from": sorted(orphan.announcers),
    }


CALLS = [Call(getorphantxs, hidden=True)]
