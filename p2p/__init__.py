"""The Bitcoin peer-to-peer protocol, for a node that wants blocks and no transactions.

Only `connection`, `dialing` and `swarm` do I/O. Everything else is driven by `engine`, which takes
messages and the time, and leaves its answers in each peer's outbox. The package holds no consensus
rules: it sees the chain through `view.ChainView`.
"""
