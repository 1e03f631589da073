"""A running node: the chain joined to its peers, and for a full node also to the pool, the indexes and RPC.

`node.Node` is all that `sync` needs, and `assembly` adds the rest. `standing` says where the node stands. The
rules are in `validator.consensus` and `validator.policy`, and arguments are read in `validator.cli`.
"""
