"""The consensus rules as pure functions, and each network as a table.

A rule is a small function that raises `Rejection` with Core's reason. A block meets `headers` first, and then
`examination`, which runs `blocks`, `transactions`, `effects`, `spending` and `inputs` in Core's order.
`waiting` orders a block's scripts for speed, and still reports the failure that Core would.

This package does no I/O, keeps no chain and reads no clock: coins, times and the parent are arguments. Which
chain is best is decided in `validator.chain`, and what is relayed in `validator.policy`.
"""
