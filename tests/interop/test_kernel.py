"""The parts of the mirror that the differential harness does not call. Most tests run on the kernel too."""

import pbk
import pytest

from script.transaction import TxIn, TxOut, serialize
from validator.interop import kernel as mirror
from validator.synthetic.chains import build_chain
from validator.synthetic.mining import write_blocks

both = pytest.mark.parametrize("kernel", [pbk, mirror], ids=["kernel", "mirror"])
TX = serialize([TxIn(bytes(36))], [TxOut(0, b"")])


@pytest.mark.parametrize(
    "name",
    ["ChainType", "ValidationMode", "BlockValidationResult", "BlockCheckFlags", "ScriptVerificationFlags"],
)
def test_constants_have_the_kernels_values(name):
    assert getattr(mirror, name).__members__.items() <= getattr(pbk, name).__members__.items()


@both
def test_only_taproot_needs_the_spent_outputs(kernel):
    flags, tx, script = kernel.ScriptVerificationFlags, kernel.Transaction(TX), kernel.ScriptPubkey(b"\x51")
    assert script.verify(0, tx, None, 0, flags.ALL & ~flags.TAPROOT)
    with pytest.raises(kernel.ScriptVerifyException) as raised:
        script.verify(0, tx, None, 0, flags.ALL)
    assert raised.value.status == kernel.ScriptVerifyStatus.ERROR_SPENT_OUTPUTS_REQUIRED


def test_what_aborts_the_kernel_is_an_error_here():
    tx, script = mirror.Transaction(TX), mirror.ScriptPubkey(b"\x51")
    for index, flags, problem in [(1, 0, "no input 1"), (0, 2, "unknown flags")]:
        with pytest.raises(ValueError, match=problem):
            script.verify(0, tx, None, index, flags)
    with pytest.raises(ValueError, match="2 spent outputs for 1"):
        mirror.PrecomputedTransactionData(tx, [mirror.TransactionOutput(script, 0)] * 2)


@both
def test_import_lookups_and_callbacks(kernel, tmp_path):
    chain, heard = build_chain(3), []
    fork = chain.fork(2).grow(2)
    callbacks = kernel.ValidationInterfaceCallbacks(
        block_connected=lambda _, block, entry: heard.append(("+", entry.height, bytes(block))),
        block_disconnected=lambda _, block, entry: heard.append(("-", entry.height, bytes(block))),
    )
    with kernel.load_chainman(tmp_path / "data", kernel.ChainType.REGTEST, callbacks) as manager:
        assert manager.import_blocks([write_blocks(tmp_path / "chain.blk", chain.blocks)]) == 0
        assert manager.process_block(kernel.Block(fork.blocks[3]))
        assert len(manager.get_active_chain()) == 4
        heard.clear()
        assert manager.process_block(kernel.Block(fork.blocks[4]))
        assert heard == [("-", 3, chain.blocks[3]), ("+", 3, fork.blocks[3]), ("+", 4, fork.blocks[4])]

        stale = manager.block_tree_entries[kernel.BlockHash(chain.tip.hash)]
        assert bytes(manager.blocks[stale]) == chain.tip.raw
        assert bytes(stale.previous.block_hash) == chain.mined[2].hash
        assert bytes(manager.best_entry.block_header) == fork.tip.raw[:80]
        assert kernel.BlockHash(bytes(32)) not in manager.block_tree_entries
