"""JSON-RPC with Bitcoin Core's calls, results and errors. docs/rpc.md lists the differences."""
