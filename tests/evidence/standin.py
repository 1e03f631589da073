"""All six kinds of lane, and the storage evidence, on a small synthetic chain with a loopback peer."""

import json
import subprocess
import time
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

from script.block import Block
from script.hashes import to_hex
from script.transaction import outpoint
from tests.support.cli import command_line
from validator.chain.status import read_status
from validator.consensus.networks import REGTEST
from validator.node.blockserver import serve_blocks
from validator.synthetic.chains import SyntheticChain, build_chain
from validator.synthetic.mining import write_blocks

HEIGHTS = {"standin_baseline": 120, "standin_shakedown": 200, "standin_performance": 280}
TIP = 320
WINDOW = 3


def lane_file(chain: SyntheticChain) -> dict[str, Any]:
    """The expected figures come from the blocks themselves, not from the node."""
    lanes: list[dict[str, Any]] = [
        {"gate": gate, "height": height, "hash": to_hex(chain.mined[height].hash)}
        | {"utxo_count": _count_unspent(chain.blocks[1 : height + 1])}
        for gate, height in HEIGHTS.items()
    ]
    lanes += [
        {"gate": "standin_to_tip", "kind": "resume", "resumes": "standin_performance"},
        {"gate": "standin_tip_once", "kind": "tip"},
        {"gate": "standin_maintenance", "kind": "maintenance"},
    ]
    return {"network": REGTEST.name, "lanes": lanes}


def _count_unspent(blocks: list[bytes]) -> int:
    unspent: set[bytes] = set()
    for tx in (tx for raw in blocks for tx in Block.parse(raw).transactions):
        unspent -= set(tx.outpoints)
        scripts = enumerate(tx.script_pubkeys)
        unspent |= {outpoint(tx.txid, n) for n, script in scripts if script[:1] not in (b"", b"\x6a")}
    return len(unspent)


def run_standin_lanes(out: Path) -> None:
    chain = build_chain(TIP)
    with TemporaryDirectory() as scratch, serve_blocks(REGTEST, chain.blocks) as server:
        lanes, state = Path(scratch, "lanes.json"), Path(scratch, "state")
        lanes.write_text(json.dumps(lane_file(chain)))
        lane = ["lane", "--lanes", lanes, "--connect", server.address, "--out", out]
        run_t4node(*lane, "standin_performance", "--on-the-way", "--datadir", state)
        run_t4node(*lane, "standin_to_tip", "--datadir", state)
        run_t4node(*lane, "standin_tip_once")

        process = _start(*lane, "standin_maintenance", "--datadir", state, "--window", WINDOW)
        assert process.stderr
        lines = iter(process.stderr)
        next((line for line in lines if '"first_peer_byte"' in line), None)
        while process.poll() is None:  # the peer's chain grows for as long as the lane follows it
            if read_status(state, REGTEST.name)["validated_height"] == chain.tip.height:
                server.extend([chain.grow().tip.raw])
            time.sleep(0.5)
        _finish(process)

        blocks = write_blocks(Path(scratch, "standin.blk"), chain.blocks)
        run_t4node("evidence", "storage", blocks, "--network", REGTEST.name, "--out", out)


def run_t4node(*arguments: object) -> None:
    _finish(_start(*arguments))


def _start(*arguments: object) -> subprocess.Popen[str]:
    command = command_line(*arguments)
    return subprocess.Popen(command, stdout=subprocess.PIPE, stderr=subprocess.PIPE, text=True)


def _finish(process: subprocess.Popen[str]) -> None:
    result, log = process.communicate()
    if process.returncode:
        raise SystemExit(log + result)
    print(*(line for line in log.splitlines() if ": wrote " in line), sep="\n")
