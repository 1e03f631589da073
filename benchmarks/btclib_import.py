"""Feeds a regtest block file to btclib-node, under its own interpreter: btclib_import.py FILE DATADIR"""

import os
import sys

os.environ["PYTEST_XDIST_WORKER_COUNT"] = "1"  # its only way to ask for one worker a core, and not eight

from btclib_node import Node
from btclib_node.config import Config
from btclib_node.rpc.callbacks import submit_block


def main(blocks: str, datadir: str) -> None:
    node = Node(Config(chain="regtest", data_dir=datadir, allow_p2p=False, allow_rpc=False))
    node.load()
    with open(blocks, "rb") as file:
        while frame := file.read(8):
            answer = submit_block(node, None, [file.read(int.from_bytes(frame[4:], "little")).hex()])
            if answer not in (None, "duplicate"):  # it knows the genesis block
                sys.exit(f"btclib-node answered {answer}")
    node.chainstate.flush()


if __name__ == "__main__":
    main(*sys.argv[1:3])
