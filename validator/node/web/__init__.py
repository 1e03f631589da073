"""The HTTP server of a full node: JSON-RPC, REST, the status page and metrics, on one port.

It decides who may ask and where a request goes. What the calls mean is left to `validator.node.rpc`.
"""
