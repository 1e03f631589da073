"""The call that says where each soft fork stands."""

from script.flags import BY_NAME
from script.hashes import to_hex
from validator.chain.tree import Entry
from validator.chain.view import TipView
from validator.consensus.spending import script_flags_for
from validator.mining.versionbits import Signalling, Stage
from validator.node.rpc.calls import Call
from validator.node.rpc.context import Context
from validator.node.rpc.describe import Facts

_RPC_NAMES = {"dersig": "bip66", "cltv": "bip65"}


def getdeploymentinfo(context: Context, blockhash: str | None = None) -> Facts:
    """The script flags of a block, by default the tip, and the state of each soft fork after it."""
    entry = context.view.tip if blockhash is None else context.entry(blockhash)
    flags = script_flags_for(entry.hash, entry.height, context.network)
    buried = {
        _RPC_NAMES.get(name, name): {"type": "buried", "active": entry.height + 1 >= height, "height": height}
        for name, height in context.network.activations.items()
    }
    signalled = {
        each.deployment.name: _describe_signalled(each, entry, context.view)
        for each in context.node.miner.deployments
    }
    return {
        "hash": to_hex(entry.hash),
        "height": entry.height,
        "script_flags": sorted(name for name, flag in BY_NAME.items() if flags & flag),
        "deployments": buried | signalled,
    }


def _describe_signalled(signalling: Signalling, entry: Entry, view: TipView) -> Facts:
    def stage_at(height: int) -> Stage:
        return signalling.stage_after(view.ancestor(entry, height - 1)) if height else Stage.DEFINED

    deployment, stage, following = signalling.deployment, stage_at(entry.height), stage_at(entry.height + 1)
    period = deployment.period
    since = period_start = entry.height - entry.height % period
    while since and stage_at(since - period) is stage:
        since -= period
    is_signalled = stage in (Stage.STARTED, Stage.LOCKED_IN)
    bip9: Facts = {
        **({"bit": deployment.bit} if is_signalled else {}),
        "start_time": deployment.start_time,
        "timeout": deployment.timeout,
        "min_activation_height": deployment.min_activation_height,
        "status": stage.value,
        "since": since,
        "status_next": following.value,
    }
    if is_signalled:
        blocks = view.path(view.ancestor(entry, period_start - 1), entry)
        signals = "".join("#" if signalling.signals(block) else "-" for block in blocks)
        bip9["statistics"] = {"period": period, "elapsed": len(signals), "count": signals.count("#")}
        if stage is Stage.STARTED:
            possible = signals.count("-") <= period - deployment.threshold
            bip9["statistics"] |= {"threshold": deployment.threshold, "possible": possible}
        bip9["signalling"] = signals
    active = following is Stage.ACTIVE
    height = {"height": since if stage is Stage.ACTIVE else entry.height + 1} if active else {}
    return {"type": "bip9", **height, "active": active, "bip9": bip9}


CALLS = [Call(getdeploymentinfo)]
