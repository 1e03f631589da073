"""The calls about following the peers' chain."""

from p2p.messages import Service
from validator.node.rpc.calls import Call
from validator.node.rpc.context import Context
from validator.node.rpc.errors import ErrorCode, RpcError
from validator.node.rpc.values import parse_hash


def getsyncinfo(context: Context) -> dict[str, object]:
    """Where the node stands, and why. Bitcoin Core has no such call."""
    standing = context.node.standing
    return {"sync_status": standing.sync_status} | standing.to_json()


def getblockfrompeer(context: Context, blockhash: str, peer_id: int) -> dict[str, object]:
    """Asks one peer for a block whose header is known, on any branch. Answers once the request is sent."""
    entry = context.view.lookup(parse_hash(blockhash, "blockhash"))
    peer = context.node.engine.peers.get(peer_id)
    if entry is None:
        raise RpcError(ErrorCode.MISC, "Block header missing")
    if entry.stored and entry not in context.view.damaged:
        raise RpcError(ErrorCode.MISC, "Block already downloaded")
    if peer is None:
        raise RpcError(ErrorCode.MISC, "Peer does not exist")
    if not peer.services & Service.WITNESS:
        raise RpcError(ErrorCode.MISC, "Pre-SegWit peer")
    if not peer.ready or peer.ended:
        raise RpcError(ErrorCode.MISC, "Peer not fully connected")
    context.node.downloader.fetch(peer, entry)
    return {}


CALLS = [Call(getsyncinfo), Call(getblockfrompeer)]
