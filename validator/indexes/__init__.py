"""The optional indexes: transactions by txid, spenders by outpoint, and BIP158 filters by block.

Each is derived from validated blocks, lives in its own folder with its own cursor, and may be deleted. No
verdict depends on one. Answering RPC calls and peers from them is left to `validator.node` and `p2p`.
"""
