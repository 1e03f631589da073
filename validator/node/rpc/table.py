"""Every call, under the headings that `help` shows. A new module of calls is one more line here."""

from validator.node.rpc import (
    addresses,
    blocks,
    blockstats,
    changes,
    descriptors,
    generate,
    network,
    process,
    proofs,
    queries,
    scanning,
    transactions,
)

SECTIONS = {
    "Blockchain": [
        *queries.CALLS,
        *blocks.CALLS,
        *blockstats.CALLS,
        *changes.CALLS,
        *proofs.CALLS,
        *scanning.CALLS,
    ],
    "Control": [
        *process.CALLS,
    ],
    "Mining": [
        *generate.CALLS,
    ],
    "Network": [
        *network.CALLS,
    ],
    "Rawtransactions": [
        *transactions.CALLS,
    ],
    "Util": [
        *addresses.CALLS,
        *descriptors.CALLS,
    ],
}
