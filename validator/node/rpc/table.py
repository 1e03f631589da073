"""Every call, under the headings that `help` shows. A new module of calls is one more line here."""

from validator.node.rpc import blocks, changes, generate, network, process, queries

SECTIONS = {
    "Blockchain": [
        *queries.CALLS,
        *blocks.CALLS,
        *changes.CALLS,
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
    "Rawtransactions": [],
    "Util": [],
}
