"""Every RPC call, REST path and page, timed beside bitcoind: `python -m benchmarks.rpc`.

Throughput under load is left to `benchmarks.pool` and `benchmarks.mining`, and long chains to
`benchmarks.tools` and `benchmarks.indexes`.
"""

import json


def request(method: str, *params: object) -> bytes:
    return json.dumps({"method": method, "params": params}).encode()
