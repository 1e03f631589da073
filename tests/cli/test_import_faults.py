"""Input that is missing, garbled, masked or compressed is read, or is named with its cause."""

import bz2
import gzip
import lzma
import resource

import pytest

from storage.blockfiles import UnreadableInput
from storage.flatfiles import frame
from tests.faults.test_own_failures import files_limited_to
from tests.support.cli import t4node
from tests.support.forge import BASE, GENESIS, churn, extend, framed
from validator.chain.chain import Chain
from validator.chain.importing import import_blocks
from validator.consensus.networks import REGTEST

BLOCKS = extend(GENESIS, 30).line()
FILE = framed(BLOCKS)
PARTS = [framed(BLOCKS[:10]), framed(BLOCKS[10:20]), framed(BLOCKS[20:])]
KEY = bytes(range(0x81, 0x89))


def masked(data):
    return bytes(byte ^ KEY[offset % 8] for offset, byte in enumerate(data))


@pytest.fixture
def folder(tmp_path):
    (folder := tmp_path / "blocks").mkdir()
    for number, part in enumerate(PARTS):
        (folder / f"blk{number:05}.dat").write_bytes(part + bytes(100))
    return folder


@pytest.fixture
def load(tmp_path):
    """Imports paths, or the bytes of one file. Gives the height reached and the faults."""

    def load(*sources, name="chain.blk"):
        if isinstance(sources[0], bytes):
            (tmp_path / name).write_bytes(sources[0])
            sources = [tmp_path / name]
        with Chain(tmp_path / "node", REGTEST) as chain:
            result = import_blocks(chain, sources)
            assert not result.rejections and not any(entry.failed for entry in chain.tree.entries.values())
            return chain.tip.height, "\n".join(result.faults)

    return load


def test_the_command_exits_2_and_names_a_missing_file(folder, tmp_path):
    (folder / "blk00001.dat").unlink()
    done = t4node(
        "import", folder, "--network=regtest", "--workers=0", "--datadir", tmp_path / "node", status=2
    )
    assert "blk00001.dat is missing" in done.stderr


@pytest.mark.parametrize(
    ("spoil", "cause"),
    [
        (lambda file: file.mkdir(), "blk00001.dat cannot be read: Is a directory"),
        (lambda file: file.symlink_to("gone"), "blk00001.dat cannot be read: No such file"),
        (lambda file: file.touch(), "blk00001.dat holds no regtest blocks: it is empty"),
        (
            lambda file: file.write_bytes(bytes(5000)),
            "blk00001.dat holds no regtest blocks: it holds only zeros",
        ),
        (lambda file: file.write_bytes(PARTS[1][:100]), "blk00001.dat holds no regtest blocks: the block at"),
    ],
)
def test_an_unreadable_file_in_a_folder(load, folder, spoil, cause):
    (folder / "blk00001.dat").unlink()
    spoil(folder / "blk00001.dat")
    height, faults = load(folder)
    assert height == 9 and cause in faults


def test_a_last_file_that_only_its_undo_file_recalls(load, folder):
    (folder / "blk00002.dat").rename(folder / "rev00002.dat")
    assert load(folder) == (19, f"{folder}/blk00002.dat is missing")


def test_a_pruned_folder_must_reach_the_chain(load, folder):
    (folder / "blk00000.dat").unlink()
    (folder / "blk00001.dat").write_bytes(framed(BLOCKS[3:4]) + PARTS[1])  # a block that came late
    load(framed(BLOCKS[:6]))
    height, faults = load(folder)
    assert height == 5 and "blk00000.dat is missing, as in a pruned folder" in faults
    load(PARTS[0])
    assert load(folder) == (30, "")


def test_a_folder_whose_node_was_stopped_while_downloading_is_no_fault(load, folder):
    (folder / "blk00002.dat").write_bytes(framed(BLOCKS[20:25] + BLOCKS[26:]))
    (folder / "blk00003.dat").write_bytes(bytes(5000))
    (folder / "rev00002.dat").write_bytes(undo_records(5))
    assert load(folder) == (24, "")


def undo_records(count):
    return (frame(REGTEST.magic, b"\x00") + bytes(32)) * count + bytes(100)


@pytest.mark.parametrize(
    ("number", "kept", "height", "cause"),
    [
        (1, framed(BLOCKS[10:15]), 14, "blk00001.dat has 5 of the 10 blocks"),
        (1, framed(BLOCKS[10:15] + BLOCKS[:5]), 14, "11 of 31 blocks do not connect"),
        (2, PARTS[2][:-5], 29, "blk00002.dat has 10 of the 11 blocks"),
        (2, bytes(5000), 19, "blk00002.dat holds no regtest blocks"),
    ],
    ids=["cut between blocks", "others in their place", "torn tip", "zeroed last file"],
)
def test_a_loss_of_blocks_that_core_had_connected_is_a_fault(load, folder, number, kept, height, cause):
    for each, count in enumerate([9, 10, 11]):
        (folder / f"rev{each:05}.dat").write_bytes(undo_records(count))
    (file := folder / f"blk{number:05}.dat").write_bytes(kept)
    reached, faults = load(folder)
    assert reached == height and cause in faults
    file.write_bytes(PARTS[number])
    assert load(folder) == (30, "")


@pytest.mark.parametrize("in_folder", [False, True])
@pytest.mark.parametrize(
    ("start", "junk"),
    [
        (88, b"\xff" * 9),
        (88, bytes(60)),
        (120, b"?"),
        (8, bytes(140)),
        (8, b"\x00"),
        (80, b"\x01"),
        (0, None),
    ],
    ids=["count", "zeroed body", "transaction", "zeroed block", "version", "bits", "zeroed record"],
)
def test_a_garbled_record_is_unreadable_and_not_invalid(load, folder, in_folder, start, junk):
    offset, junk = len(framed(BLOCKS[:5])), junk or bytes(len(framed(BLOCKS[5:6])))
    content = FILE[: offset + start] + junk + FILE[offset + start + len(junk) :]
    (file := folder / "blk00000.dat").write_bytes(content)
    height, faults = load(folder if in_folder else file)
    assert height == 4
    assert f"{file}: the block at byte {offset} " in faults or f"{file}: bytes {offset} " in faults
    assert load(FILE) == (30, "")


def test_a_garbled_tip_before_padding_is_not_taken_for_a_torn_one(load, folder):
    (folder / "blk00002.dat").write_bytes(PARTS[2][:-9] + b"?" + PARTS[2][-8:] + bytes(100))
    height, faults = load(folder)
    assert height == 29 and "is garbled (bad-txnmrklroot)" in faults


@pytest.mark.parametrize("module", [gzip, bz2, lzma])
def test_a_compressed_file_is_read_whatever_its_name(load, module):
    assert load(module.compress(FILE)) == (30, "")


def test_a_compressed_file_of_cores_keeps_its_key_and_padding(load, tmp_path):
    (tmp_path / "xor.dat").write_bytes(KEY)
    assert load(gzip.compress(masked(FILE) + bytes(1 << 20)), name="blk00000.dat.gz") == (30, "")


def test_what_cannot_be_read_is_named(load, folder):
    with pytest.raises(UnreadableInput, match="in zstd format; unpack it first"):
        load(b"\x28\xb5\x2f\xfd" + FILE[4:50])
    for number, part in enumerate(PARTS):
        (folder / f"blk{number:05}.dat").write_bytes(masked(part))
    with pytest.raises(UnreadableInput, match=r"mask their block files.*xor\.dat"):
        load(folder)
    (folder / "xor.dat").write_bytes(KEY[::-1])
    with pytest.raises(UnreadableInput, match="the key that it was masked with"):
        load(folder)


def test_more_compressed_files_than_descriptors(load, tmp_path):
    files = [tmp_path / f"{number}.xz" for number in range(1100)]
    packed = [lzma.compress(framed([block]), preset=0) for block in BLOCKS]
    for number, file in enumerate(files):
        file.write_bytes(packed[number % len(packed)])
    before = resource.getrlimit(resource.RLIMIT_NOFILE)
    resource.setrlimit(resource.RLIMIT_NOFILE, (256, before[1]))
    try:
        assert load(*files) == (30, "")
    finally:
        resource.setrlimit(resource.RLIMIT_NOFILE, before)


@pytest.mark.parametrize("kind", ["zeros", "junk", "repeats"])
def test_a_small_file_that_unpacks_to_gibibytes_stops_early(load, kind):
    large = framed([churn(BASE, 1, width=1, padding=900_000)])
    filler = {"zeros": bytes(1 << 20), "junk": b"?" * (1 << 20), "repeats": large}[kind]
    bomb = lzma.compress(FILE) + lzma.compress(filler, preset=0) * 2400
    with files_limited_to(20 << 20):
        height, faults = load(bomb)
    assert height == 30 and "are not a block, and were not read" in faults


@pytest.mark.parametrize("given", ["core", "core/regtest"])
def test_a_data_directory_is_answered_with_its_blocks_folder(tmp_path, given):
    (blocks := tmp_path / "core/regtest/blocks").mkdir(parents=True)
    done = t4node("import", tmp_path / given, "--network=regtest", "--datadir", tmp_path / "node", status=2)
    assert f"did you mean {blocks}?" in done.stderr
