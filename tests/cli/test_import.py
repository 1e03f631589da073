"""`t4node import` as a user runs it."""

import lzma
import random
import subprocess

import pytest

from script.hashes import to_hex
from tests.support.cli import command_line, files_in, t4node_json
from tests.support.data import REAL_CHAINS, data_path
from tests.support.forge import BASE, assert_at, churn, extend, framed, mine
from validator.chain.chain import Chain
from validator.chain.status import read_status
from validator.consensus.networks import REGTEST
from validator.synthetic.chains import build_chain

TIP = churn(BASE, 10, width=20)
FILE = framed(TIP.line())
# The command signals itself, since a signal from outside might come when the import is over.
CTRL_C_AT_EACH_BLOCK = (
    "import signal; from validator.cli.progress import Progress; "
    "Progress.update = lambda *_: signal.raise_signal(signal.SIGINT)"
)


@pytest.fixture
def run(tmp_path):
    """Imports these bytes as a file, or this path, and gives the JSON result."""

    def run(source, *options, name="chain.blk", status=0):
        if isinstance(source, bytes):
            (tmp_path / name).write_bytes(source)
            source = tmp_path / name
        where = "--network=regtest", "--workers=0", "--datadir", tmp_path / "node"
        return t4node_json("import", source, *where, *options, status=status)

    return run


def assert_ends_at(tmp_path, block):
    with Chain(tmp_path / "node", REGTEST) as chain:
        assert_at(chain, block)


@pytest.mark.parametrize("network", REAL_CHAINS)
def test_a_real_chain_ends_at_cores_hashes(tmp_path, network):
    expected, where = dict(REAL_CHAINS[network]), ("--network", network, "--datadir", tmp_path)
    result = t4node_json("import", data_path(expected.pop("file")), *where)
    assert (result["blocks_read"], result["rejected"]) == (expected["height"] + 1, 0)
    assert t4node_json("utxo-stats", "--muhash", *where).items() >= expected.items()


def test_a_compressed_file_in_two_goes(run, tmp_path):
    assert run(lzma.compress(FILE), "--to-height=112", name="chain.blk.xz")["height"] == 112
    assert_ends_at(tmp_path, TIP.line()[112])
    assert run(tmp_path / "chain.blk.xz")["bestblock"] == to_hex(TIP.hash)
    assert_ends_at(tmp_path, TIP)


def test_a_folder_in_cores_manner(run, tmp_path):
    """Masked, padded, shuffled over files, with a stale branch, a gap, a torn record and a bad copy."""
    key, blocks = bytes(range(1, 9)), TIP.line() + extend(BASE, 3).line()[-3:]
    random.Random(0).shuffle(blocks)
    bad_copy, torn = framed([TIP.with_body(TIP.coinbase)]), framed([BASE])[:120]
    contents = bad_copy + framed(blocks[:40]) + torn + framed(blocks[40:80]), b"gap" + framed(blocks[80:])
    (folder := tmp_path / "blocks").mkdir()
    (folder / "xor.dat").write_bytes(key)
    for number, content in enumerate(contents):
        masked = bytes(byte ^ key[offset % 8] for offset, byte in enumerate(content))
        (folder / f"blk{number:05}.dat").write_bytes(masked + bytes(5000))
    before = files_in(folder)
    assert run(folder)["rejected"] == 0
    assert_ends_at(tmp_path, TIP)
    assert files_in(folder) == before


@pytest.mark.parametrize(
    ("content", "message"),
    [
        (bytes.fromhex("1c163f28") + FILE[4:], "holds testnet4 blocks, not regtest"),
        (b"", "holds no regtest blocks: it is empty"),
        (FILE.hex().encode(), "are not a block"),
    ],
    ids=["another network", "empty", "hex"],
)
def test_a_file_without_our_blocks_is_named_as_such(run, content, message):
    assert message in run(content, status=2)["error"]


def test_a_torn_file_gives_what_it_has_and_says_so(run):
    result = run(FILE[:-10], status=2)
    assert result["height"] == TIP.height - 1
    assert f"the block at byte {len(framed(TIP.parent.line()))} is torn" in result["faults"][0]
    assert "xz data is torn" in run(lzma.compress(FILE)[:-40], name="chain.xz", status=2)["faults"][0]


def test_a_missing_block_is_reported_and_can_come_later(run, tmp_path):
    blocks = TIP.line()
    result = run(framed(blocks[:50] + blocks[51:]), status=2)
    assert result["height"] == 49 and to_hex(blocks[51].hash) in result["faults"][0]
    run(framed(blocks[50:]))
    assert_ends_at(tmp_path, TIP)


def test_one_bad_signature_leaves_the_tip_on_the_block_before(run, tmp_path):
    chain = build_chain(220, bad_height=170)
    for _ in range(2):  # the verdict lasts
        result = run(framed(chain.blocks), "--workers=2", status=1)
        assert (result["height"], result["bestblock"]) == (169, to_hex(chain.mined[169].hash))
    assert result["rejections"][0]["reason"] == "duplicate-invalid"

    status = read_status(tmp_path / "node", "regtest")
    blocker = status["current_blocker"]
    assert (status["sync_status"], blocker["height"], blocker["input_index"]) == ("blocks_blocked", 170, 0)
    assert blocker["failure"].startswith("block-script-verify-flag-failed")
    assert blocker["block_hash"] == to_hex(chain.mined[170].hash)
    assert blocker["spent_script_pubkey"].startswith("0014") and len(blocker["txid"]) == 64


def test_goes_on_past_an_invalid_block_to_the_best_valid_chain(run, tmp_path):
    invalid = mine(BASE, outputs=[(10**10, b"")])
    result = run(framed(extend(invalid, 20).line()) + FILE, status=1)
    assert [(r["block_hash"], r["reason"]) for r in result["rejections"]] == [
        (to_hex(invalid.hash), "bad-cb-amount")
    ]
    assert_ends_at(tmp_path, TIP)


def test_ctrl_c_saves_and_the_same_command_resumes(run, tmp_path):
    tip = churn(BASE, 40, width=1000, padding=500_000)
    (source := tmp_path / "long.blk").write_bytes(framed(tip.line()))
    line = command_line("import", source, "--network=regtest", "--workers=1", "--datadir", tmp_path / "node")
    line[2] = line[2].replace("main()", f"{CTRL_C_AT_EACH_BLOCK}; main()")
    done = subprocess.run(line, stderr=subprocess.PIPE, text=True, timeout=300)
    height = read_status(tmp_path / "node", "regtest")["validated_height"]
    assert done.returncode == 130 and f"stopped at height {height}; the same command resumes" in done.stderr
    assert 0 < height < tip.height
    run(source)
    assert_ends_at(tmp_path, tip)


@pytest.mark.parametrize(
    ("found", "message"),
    [("regtest/chainstate/CURRENT", "belongs to Bitcoin Core"), ("regtest/notes.txt", "not t4node's")],
)
def test_a_foreign_datadir_is_refused_untouched(run, tmp_path, found, message):
    (file := tmp_path / "node" / found).parent.mkdir(parents=True)
    file.write_text("theirs")
    before = files_in(tmp_path / "node")
    assert message in run(FILE, status=2)["error"]
    assert files_in(tmp_path / "node") == before


def test_a_datadir_in_use_is_refused(run, tmp_path):
    with Chain(tmp_path / "node", REGTEST):
        assert "in use by another t4node process" in run(FILE, status=3)["error"]


def test_activation_heights_are_remembered_and_cannot_change(run):
    old_version = mine(BASE, version=3)
    run(framed(BASE.line()), "--testactivationheight=cltv@200")
    assert run(framed([old_version]))["height"] == old_version.height
    assert "other activation heights" in run(FILE, "--testactivationheight=cltv@5", status=2)["error"]
