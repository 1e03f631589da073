"""The HTTP server of `run`: JSON-RPC, the status page and metrics, on one port."""
