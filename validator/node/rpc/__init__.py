"""JSON-RPC with Bitcoin Core's calls, results and errors. docs/rpc.md lists the differences.

`table` names every call. HTTP and passwords are left to `validator.node.web`, and there is no wallet.
"""
