"""`scantxoutset` on a long chain, beside bitcoind: `python -m benchmarks.tools FOLDER [SHAPE]`."""

import sys
from contextlib import closing
from pathlib import Path
from tempfile import TemporaryDirectory

from benchmarks.measure import measure, t4node
from benchmarks.rpc.chain import scans
from benchmarks.rpc.timing import Bench, Side
from benchmarks.running import running_t4node
from benchmarks.shapes import block_file
from benchmarks.speed import core_import
from p2p.address import Address
from tests.support.bitcoind import HOST, running_bitcoind


def main(folder: Path, shape: str = "tenth") -> None:
    blocks = block_file(folder, shape)
    with TemporaryDirectory() as scratch:
        measure(t4node("import", Path(scratch, "ours"), blocks))
        core_import(blocks, Path(scratch, "core"))
        with (
            running_t4node(Path(scratch, "ours")) as node,
            running_bitcoind(Path(scratch, "core"), "-rpcdoccheck=0") as core,
            closing(Side(node.address, node.folder)) as ours,
            closing(Side(Address(HOST, core.rpc_port), core.folder)) as cores,
        ):
            bench = Bench(ours, cores)
            print(f"{bench.core('gettxoutsetinfo', 'none')['txouts']:,} coins")
            scans(bench)
            bench.show()


if __name__ == "__main__":
    main(Path(sys.argv[1]), *sys.argv[2:])
