"""A network's stored state, opened: the parts, and the order in which they are committed."""

from collections.abc import Callable, Iterator, Sequence
from contextlib import ExitStack, contextmanager
from pathlib import Path
from typing import Any

from script.coin import split_coins
from script.hashes import to_hex
from storage.coins import Coins
from storage.datadir import MARKER, Datadir, sync_directory
from storage.errors import REBUILD_ADVICE, Damaged, DatadirRefused, StateDamaged, StorageError
from storage.flatfiles import FRAME_SIZE, FilesInPlace, FlatFiles
from storage.index import BlockIndex
from validator.chain.inspection import BLOCKS, inspect
from validator.chain.tree import Entry, HeaderTree
from validator.consensus.networks import NETWORKS, REGTEST, Network

_SAMPLE_STEP = 32  # a full file holds more blocks than this


class Store:
    """Holds the directory's lock, its files and databases, and the header tree that the index describes.

    Opening it checks the databases before it touches them, and raises `StateDamaged` if they are not whole.
    """

    def __init__(self, root: Path, network: Network, rebuilding: bool = False) -> None:
        self.datadir = Datadir(root, network.name)
        self._commit_failed = False
        path = self.datadir.path
        with ExitStack() as stack:
            stack.callback(self.datadir.unlock)
            self.marker = self.datadir.claim(marker_settings(network))
            self.network = network = as_created(network, self.marker, path)
            found = inspect(path, rebuilding)
            self.blocks = (FilesInPlace if rebuilding else FlatFiles)(path / BLOCKS, "blk", network.magic)
            stack.callback(self.blocks.close)
            self.undo = FlatFiles(path / BLOCKS, "rev", network.magic)
            stack.callback(self.undo.close)
            self.index = BlockIndex(found.block_index)
            stack.callback(self.index.close)
            self.coins = Coins(found.coins)
            stack.callback(self.coins.close)

            tip_hash = self.coins.committed.hash if self.coins.committed else network.genesis_hash
            self.tree = HeaderTree(network, self.index.records(), tip_hash)
            tip = self.tree.get(tip_hash)
            if tip is None or (tip.parent and tip.undo is None):
                raise StateDamaged(f"the block index in {path} has lost the tip, {to_hex(tip_hash)}")
            self.committed_tip = tip
            if self.coins.committed is None:
                self._start(tip)
            self.close = stack.pop_all().close

    def _start(self, genesis: Entry) -> None:
        """The genesis block is stored like any other, but its output never enters the UTXO set."""
        if not genesis.stored:
            genesis.tx_count = 1
            if isinstance(self.blocks, FilesInPlace):
                self.blocks.note(0, FRAME_SIZE, self.network.genesis)
            self.tree.note_body(genesis, self.blocks.append(self.network.genesis))
            self.write_undo(genesis, [])
        sync_directory(self.datadir.path)
        self.commit(genesis)

    def read_block(self, entry: Entry) -> bytes:
        if entry.body is None:
            raise LookupError(f"{entry} is not stored")
        if entry.parent is None:  # so that it never needs fetching again
            return self.network.genesis
        with _naming(entry, "", f"`sync` fetches it again; to go on without it, {REBUILD_ADVICE}"):
            return self.blocks.read(entry.body)

    def read_undo(self, entry: Entry) -> list[bytes]:
        """The coins that the block took from earlier blocks, in input order."""
        if entry.undo is None:
            raise LookupError(f"{entry} has never been connected")
        with _naming(entry, "the undo data of ", REBUILD_ADVICE):
            return split_coins(self.undo.read(entry.undo))

    def losses(self, active: Sequence[Entry]) -> Iterator[str]:
        """Name the files that a sample of the chain shows to be missing or cut. It reads no record."""
        sample = active[:0:-_SAMPLE_STEP]
        for files, locations, cure in (
            (self.blocks, [e.body for e in sample if e.body], "run `t4node sync --repair`"),
            (self.undo, [e.undo for e in sample if e.undo], REBUILD_ADVICE),
        ):
            if lost := files.too_short_for(locations):
                others = f", as are {len(lost) - 1} more" if lost[1:] else ""
                yield f"{lost[0]} is missing or cut short{others}; {cure}"

    def write_undo(self, entry: Entry, coins: list[bytes]) -> None:
        entry.undo = self.undo.append_joined(coins)
        self.tree.dirty.add(entry)

    def summary(self) -> dict[str, Any]:
        header, stored = self.tree.best_header, self.tree.best_stored
        return {
            "header_height": header.height,
            "header_hash": to_hex(header.hash),
            "stored_block_height": stored.height,
            "stored_block_hash": to_hex(stored.hash),
            "block_gap_count": header.height - self.tree.fork(header, stored).height,
        }

    def commit(self, tip: Entry) -> None:
        """Make the coins, which must be those of `tip`, durable."""
        self.prepare_commit(tip)()

    def prepare_commit(self, tip: Entry) -> Callable[[], None]:
        """Returns the writing, which another thread may do while further blocks are stored and connected.

        Each step refers only to what earlier steps have synced, so a crash between any two loses nothing but
        work: blocks that the index knows and the coins do not are simply connected again.

        A commit that failed is never tried again. LevelDB would append behind the torn record in its log, and
        then refuse to open; and a second fsync may report success for data that the first one lost.
        """
        if self._commit_failed:
            raise StorageError(f"an earlier write to {self.datadir.path} failed; start again to go on")
        self._commit_failed = True
        records, summary = [entry.record() for entry in self.tree.dirty], self.summary()
        self.tree.dirty = set()
        self.coins.seal()

        def write() -> None:
            self.blocks.sync()
            self.undo.sync()
            self.index.write(records, summary)
            records.clear()
            self.coins.flush(tip.hash, tip.height)
            self._commit_failed = False
            self.committed_tip = tip

        return write


def marker_settings(network: Network) -> dict[str, Any]:
    return {"genesis": to_hex(network.genesis_hash), **network.activations}


def as_created(network: Network, marker: dict[str, Any], path: Path) -> Network:
    """Stored verdicts hold only under the rules that gave them. Moved soft forks need not be repeated."""
    wanted = marker_settings(network)
    differences = {name for name, value in wanted.items() if marker.get(name) != value}
    movable = {
        name for name in network.activations if isinstance(marker.get(name), int) and marker[name] >= 0
    }
    # Without a checksum, only regtest's activation heights can differ for a good reason.
    if "checksum" not in marker and differences - (movable if network.name == REGTEST.name else set()):
        raise StateDamaged(f"{path / MARKER} is damaged")
    created = network.with_activations(f"{name}@{marker[name]}" for name in network.activations)
    if "genesis" in differences:
        raise DatadirRefused(f"{path} holds a chain with another genesis block")
    if network not in (created, NETWORKS.get(network.name)):
        settings = " ".join(f"{name}@{height}" for name, height in created.activations.items())
        raise DatadirRefused(f"{path} was created with other activation heights: {settings}")
    return created


@contextmanager
def _naming(entry: Entry, part: str, cure: str) -> Iterator[None]:
    try:
        yield
    except Damaged as error:
        raise Damaged(f"{part}{entry} is damaged: {error}; {cure}") from None
