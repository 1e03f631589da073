"""Every call, under the headings that `help` shows. A new module of calls is one more line here."""

from validator.node.rpc import (
    activity,
    addresses,
    blocks,
    blockstats,
    changes,
    deployments,
    descriptors,
    estimates,
    generate,
    indexes,
    mempool,
    mining,
    network,
    orphans,
    peer_lists,
    process,
    progress,
    proofs,
    queries,
    scanning,
    signing,
    submission,
    transactions,
    waiting,
)

SECTIONS = {
    "Blockchain": [
        *queries.CALLS,
        *progress.CALLS,
        *deployments.CALLS,
        *blocks.CALLS,
        *waiting.CALLS,
        *blockstats.CALLS,
        *changes.CALLS,
        *mempool.CALLS,
        *orphans.CALLS,
        *proofs.CALLS,
        *scanning.CALLS,
        *indexes.CALLS,
        *activity.CALLS,
    ],
    "Control": [
        *process.CALLS,
    ],
    "Mining": [
        *generate.CALLS,
        *mining.CALLS,
        *mempool.MINING_CALLS,
    ],
    "Network": [
        *network.CALLS,
        *peer_lists.CALLS,
    ],
    "Rawtransactions": [
        *submission.CALLS,
        *transactions.CALLS,
        *signing.CALLS,
    ],
    "Util": [
        *addresses.CALLS,
        *descriptors.CALLS,
        *estimates.CALLS,
        *indexes.UTIL_CALLS,
    ],
}
