"""Asking t4node and bitcoind the same thing."""

import json
from contextlib import closing, contextmanager

from p2p.address import Address
from tests.support.bitcoind import HOST, running_bitcoind
from tests.support.running import running
from validator.node.rpc.client import RpcClient

# Facts about each node's own files
OWN_FIELDS = ("size_on_disk", "disk_size")


def ask(client, method, *params, **named):
    """The status and the reply, with numbers as they were written."""
    status, body = client.post(json.dumps({"method": method, "params": named or params, "id": 1}).encode())
    return status, json.loads(body, parse_float=str)


class Pair:
    def __init__(self, ours, cores):
        self.ours, self.cores = ours, cores

    def same(self, method, *params, **named):
        """Checks that both give the same fields in the same order. Returns the result or the error code."""
        answers = [ask(client, method, *params, **named) for client in (self.ours, self.cores)]
        results = [reply["result"] for _, reply in answers]
        if all(isinstance(result, dict) for result in results):
            for name in results[1].keys() & OWN_FIELDS:
                assert results[0].pop(name) >= 0 and results[1].pop(name) >= 0
            if name := next(iter(results[1].keys() & {"verificationprogress"}), None):  # it reads the clock
                progress = [float(result.pop(name)) for result in results]
                assert abs(progress[0] - progress[1]) <= 1e-4 * progress[1]
            results[1].pop("warnings", None)  # a development build of Core warns of itself
            results[0].pop("warnings", None)
        elif method == "getchaintips":  # Core orders tips of one height by their place in memory
            for result in results:
                assert [tip["height"] for tip in result] == sorted(
                    (tip["height"] for tip in result), reverse=True
                )
                result.sort(key=lambda tip: tip["hash"])
        texts = [json.dumps(answer) for answer in answers]
        if texts[0] != texts[1]:
            at = next(n for n, pair in enumerate(zip(*texts, strict=False)) if len(set(pair)) > 1)
            ours, cores = (text[max(at - 200, 0) : at + 200] for text in texts)
            raise AssertionError(f"{method} {str(params or named)[:200]}\nours:   {ours}\nCore's: {cores}")
        reply = answers[0][1]
        return reply["error"]["code"] if reply["error"] else reply["result"]


def client_of(core):
    return RpcClient(Address(HOST, core.rpc_port), core.folder)


@contextmanager
def beside_core(folder, activations=(), network="regtest"):
    ours = [f"--testactivationheight={setting}" for setting in activations]
    # Nothing can be dialled at port 0, and naming a peer turns discovery off.
    with (
        running(folder / "ours", "--workers", 1, "--connect", "127.0.0.1:0", *ours, network=network) as node,
        running_bitcoind(
            folder / "core", "-par=1", *[option[1:] for option in ours], network=network
        ) as core,
        closing(node.client()) as our_client,
        closing(client_of(core)) as core_client,
    ):
        yield Pair(our_client, core_client)
