"""JSON-RPC with Bitcoin Core's calls, results and errors. docs/rpc.md lists the differences.

`table` gathers the calls, `calls` and `values` read their parameters, and `protocol` turns a request's bytes
into a reply's. HTTP and passwords are left to `validator.node.web`.
"""
