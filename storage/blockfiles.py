"""Reading block files from elsewhere: plain, compressed with xz, or a Bitcoin Core `blocks` folder."""

import lzma
import os
import tempfile
from collections.abc import Iterator, Mapping
from contextlib import ExitStack
from pathlib import Path
from typing import NamedTuple

from script.block import HEADER_SIZE, Block, merkle_root
from script.encoding import DecodeError

MAX_RECORD_SIZE = 4_000_000
_FRAME = 8
_CHUNK = 1 << 20


class UnreadableInput(Exception):
    """The path holds no blocks that we can use."""


class BlockRecord(NamedTuple):
    header: bytes
    file: "BlockFile"
    offset: int
    size: int

    def read(self) -> bytes:
        return self.file.read(self.offset, self.size)


class BlockFile:
    def __init__(self, path: Path, data: Path, mask: bytes, in_folder: bool) -> None:
        self.path = path
        self.in_folder = in_folder  # Core leaves gaps and torn records there in normal use
        self.faults: list[str] = []  # parts that should have been a block
        self.notes: list[str] = []
        self._data, self._mask = data, mask
        self._size = data.stat().st_size

    def read(self, offset: int, size: int, unmask: bool = True) -> bytes:
        descriptor = os.open(self._data, os.O_RDONLY)
        try:
            data = os.pread(descriptor, size, offset)
        finally:
            os.close(descriptor)
        if not (unmask and any(self._mask)):
            return data
        import numpy as np

        shift = offset % len(self._mask)
        mask = (self._mask * (len(data) // len(self._mask) + 2))[shift : shift + len(data)]
        return (np.frombuffer(data, np.uint8) ^ np.frombuffer(mask, np.uint8)).tobytes()

    def scan(self, magic: bytes, networks: Mapping[bytes, str]) -> Iterator[BlockRecord]:
        """Every whole record. After anything else, look for the next magic, as Core does."""
        start, head = 0, self.read(0, _FRAME + HEADER_SIZE)
        if head[:4] != magic and head[:4] in networks:
            found = networks[head[:4]]
            raise UnreadableInput(f"{self.path} holds {found} blocks, not {networks[magic]}; see --network")
        while start < self._size:
            size = int.from_bytes(head[4:_FRAME], "little")
            end = start + _FRAME + size
            following = self.read(end, _FRAME + HEADER_SIZE)
            framed = head[:4] == magic and size >= HEADER_SIZE and end <= self._size
            followed = end == self._size or following[:4] == magic
            if framed and size > MAX_RECORD_SIZE and followed:
                self.notes.append(f"skipped a record of {size} bytes at byte {start}: no block is that large")
            elif framed and size <= MAX_RECORD_SIZE and (followed or self._is_whole(start + _FRAME, size)):
                yield BlockRecord(head[_FRAME:], self, start + _FRAME, size)
            else:
                end, is_padding = self._find(magic, start)
                if head[:4] == magic or magic.startswith(head):
                    self.faults.append(f"the block at byte {start} is torn")
                elif not is_padding:
                    self.faults.append(f"bytes {start} to {end} are not a block")
                following = self.read(end, _FRAME + HEADER_SIZE)
            start, head = end, following

    def _is_whole(self, offset: int, size: int) -> bool:
        """A torn record's length reaches over whatever was written after it, so ask the block itself."""
        try:
            block = Block.parse(self.read(offset, size))
        except DecodeError:
            return False
        return merkle_root([tx.txid for tx in block.transactions])[0] == block.header.merkle_root

    def _find(self, magic: bytes, start: int) -> tuple[int, bool]:
        """The next magic after `start` or the end of the file, and whether only zeros come before it."""
        is_padding = True
        for offset in range(start, self._size, _CHUNK):
            found = self.read(offset + 1, _CHUNK + len(magic) - 1).find(magic)
            skipped = self.read(offset, _CHUNK if found < 0 else found + 1, unmask=False)
            is_padding = is_padding and skipped.count(0) == len(skipped)
            if found >= 0:
                return offset + 1 + found, is_padding
        return self._size, is_padding


def open_block_files(path: Path, cleanup: ExitStack, scratch: Path) -> list[BlockFile]:
    """The files at `path`. A compressed one is unpacked into `scratch` until `cleanup` closes."""
    if path.is_dir():
        paths = sorted(path.glob("blk*.dat"))
        if not paths:
            hint = f"; did you mean {path / 'blocks'}?" if (path / "blocks").is_dir() else ""
            raise UnreadableInput(f"{path} has no blk*.dat files{hint}")
        return [BlockFile(file, file, _mask_in(path), in_folder=True) for file in paths]
    if not path.is_file():
        raise UnreadableInput(f"{path} is not a regular file or a folder")
    if path.suffix.lower() == ".xz":
        return [_unpack(path, cleanup, scratch)]
    return [BlockFile(path, path, _mask_in(path.parent) if path.match("blk*.dat") else b"", in_folder=False)]


def _mask_in(folder: Path) -> bytes:
    key_file = folder / "xor.dat"
    if not key_file.exists():
        return b""
    if key_file.stat().st_size != 8:
        raise UnreadableInput(f"{key_file} should hold 8 bytes")
    return key_file.read_bytes()


def _unpack(path: Path, cleanup: ExitStack, scratch: Path) -> BlockFile:
    # Without a name, so that it is gone however we end.
    unpacked = cleanup.enter_context(tempfile.TemporaryFile(dir=scratch))  # noqa: SIM115
    faults = []
    try:
        with lzma.open(path) as packed:
            while chunk := packed.read1(_CHUNK):
                unpacked.write(chunk)
    except (lzma.LZMAError, EOFError) as error:
        faults.append(f"the xz data is torn or damaged ({error})")
    unpacked.flush()
    file = BlockFile(path, Path(f"/dev/fd/{unpacked.fileno()}"), b"", in_folder=False)
    file.faults += faults
    return file
