"""Why a script fails. The kernel's interface does not say, but its log does when the spend is in a block."""

import re
from collections import Counter
from itertools import islice

import pbk

from script.transaction import SEQUENCE_DISABLE, Transaction, TxIn, TxOut, outpoint
from tests.differential.harness import tapes
from tests.differential.spends import spending
from tests.differential.tape import Tape
from validator.chain.chain import Chain
from validator.chain.submit import submit_block
from validator.consensus.networks import REGTEST
from validator.spends.spend import Spend, judge
from validator.synthetic.mining import genesis, mine

CASES = 6000
EACH_ERROR = 25  # the kernel slows with every block that it knows


def test_a_block_is_rejected_for_the_same_script_error(tmp_path):
    base = [genesis()]
    for _ in range(101):
        base.append(mine(base[-1]))

    def fund(tx, prevouts):
        """Makes the spend fit for the next block, and returns the transaction that it spends."""
        funding = Transaction.build([TxIn(outpoint(base[1].coinbase.txid, 0))], prevouts)
        tx.outpoints = [outpoint(funding.txid, n) for n in range(len(prevouts))]
        tx.locktime %= 101
        tx.sequences = [sequence and sequence | SEQUENCE_DISABLE for sequence in tx.sequences]
        return funding

    def before_signing(draft):
        fund(draft.tx, list(map(TxOut, draft.amounts, draft.scripts)))

    log, seen = [], Counter()
    with (
        pbk.LoggingConnection(log.append),
        pbk.load_chainman(tmp_path / "kernel") as theirs,
        Chain(tmp_path / "ours", REGTEST) as ours,
    ):
        for block in base[1:]:
            theirs.process_block(pbk.Block(block.raw))
            submit_block(ours, block.raw)
        for number, data in enumerate(islice(tapes("reasons"), CASES)):
            case = spending(Tape(data), before_signing)
            tx = Transaction.parse(case.data)
            funding, tx = fund(tx, case.prevouts), Transaction.parse(tx.serialize())
            verdict = judge(Spend(tx, case.prevouts))
            error = next((txin.error for txin in verdict.inputs if txin.error), None)
            if verdict.rejection or not error or seen[error] == EACH_ERROR:
                continue
            seen[error] += 1
            block = mine(base[-1], [funding, tx], tag=number.to_bytes(2))
            log.clear()
            theirs.process_block(pbk.Block(block.raw))
            reason = re.search(r"ConnectBlock \w+ failed, (.*?\)|[\w-]+)(,|$)", "".join(log), re.MULTILINE)
            assert submit_block(ours, block.raw) == reason[1], case
    print(seen.total(), dict(seen))
    assert len(seen) >= 35
