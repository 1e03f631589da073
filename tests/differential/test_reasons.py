"""Why a script fails. The kernel's interface does not say, but its log does when the spend is in a block."""

import random
import re
from collections import Counter
from itertools import count, islice

import pbk
import pytest

from script.transaction import SEQUENCE_DISABLE, Transaction, TxIn, TxOut, outpoint
from tests.differential.harness import tapes
from tests.differential.spends import spending
from tests.differential.tape import Tape
from validator.chain.chain import Chain
from validator.chain.submit import submit_block
from validator.consensus.networks import REGTEST
from validator.consensus.waiting import INPUTS_AT_ONCE
from validator.spends.spend import Spend, judge
from validator.synthetic.mining import genesis, mine

CASES = 6000
EACH_ERROR = 25  # the kernel slows with every block that it knows
MATURE = 6  # rewards that the next block may spend


@pytest.fixture(scope="module")
def base():
    blocks = [genesis()]
    for _ in range(99 + MATURE):
        blocks.append(mine(blocks[-1]))
    return blocks


@pytest.fixture
def reason_for(base, tmp_path):
    """Gives both sides an invalid block of these transactions, and returns the reason that they agree on."""
    log, tags = [], count()

    def ask(transactions):
        block = mine(base[-1], transactions, tag=next(tags).to_bytes(2))
        log.clear()
        theirs.process_block(pbk.Block(block.raw))
        reason = re.search(r"ConnectBlock \w+ failed, (.*?\)|[\w-]+)(,|$)", "".join(log), re.MULTILINE)
        assert submit_block(ours, block.raw) == reason[1], block.raw.hex()
        return reason[1]

    with (
        pbk.LoggingConnection(log.append),
        pbk.load_chainman(tmp_path / "kernel") as theirs,
        Chain(tmp_path / "ours", REGTEST) as ours,
    ):
        for block in base[1:]:
            theirs.process_block(pbk.Block(block.raw))
            submit_block(ours, block.raw)
        yield ask


def spend_of(rewarded, data):
    """A transaction that spends that block's reward, a generated spend of its outputs, and their verdict."""

    def fund(tx, prevouts):
        funding = Transaction.build([TxIn(outpoint(rewarded.coinbase.txid, 0))], prevouts)
        tx.outpoints = [outpoint(funding.txid, n) for n in range(len(prevouts))]
        tx.locktime %= 101
        tx.sequences = [sequence and sequence | SEQUENCE_DISABLE for sequence in tx.sequences]
        return funding

    case = spending(Tape(data), lambda draft: fund(draft.tx, list(map(TxOut, draft.amounts, draft.scripts))))
    tx = Transaction.parse(case.data)
    funding, tx = fund(tx, case.prevouts), Transaction.parse(tx.serialize())
    return [funding, tx], judge(Spend(tx, case.prevouts))


def first_error(verdict):
    return None if verdict.rejection else next((txin.error for txin in verdict.inputs if txin.error), None)


def test_a_block_is_rejected_for_the_same_script_error(base, reason_for):
    seen = Counter()
    for data in islice(tapes("reasons"), CASES):
        transactions, verdict = spend_of(base[1], data)
        if (error := first_error(verdict)) and seen[error] < EACH_ERROR:
            seen[error] += 1
            reason_for(transactions)
    print(seen.total(), dict(seen))
    assert len(seen) >= 35


def test_a_block_with_several_faults_is_rejected_for_the_same_one(base, reason_for):
    """Our scripts run later than Core's, and kind by kind."""

    def failing_spend(rewarded):
        spends = (spend_of(rewarded, data) for data in source)
        return next(transactions for transactions, verdict in spends if first_error(verdict))

    source, chance, seen = tapes("several"), random.Random(0), Counter()
    rewards = [TxIn(outpoint(block.coinbase.txid, 0)) for block in base[4:8]]
    # So many sound inputs that those before them and those after them may run in different rounds
    spread = Transaction.build(rewards[:1], [TxOut(0, b"\x51")] * (INPUTS_AT_ONCE - 6))
    inputs = [TxIn(outpoint(spread.txid, n)) for n in range(len(spread.outputs))]
    sound = [spread, Transaction.build(inputs, [TxOut(0, b"")])]
    others = [
        [Transaction.build(rewards[1:2], [TxOut(51 * 10**8, b"")])],
        [Transaction.build([rewards[2]._replace(sequence=500)], [TxOut(0, b"")])],
        [Transaction.build(rewards[3:], [TxOut(0, b"")])],  # which is not yet mature
        [Transaction.build([TxIn(outpoint(bytes(32), 0))], [TxOut(0, b"")])],
    ]
    for _ in range(60):
        groups = [*map(failing_spend, base[1:4]), chance.choice(others), chance.choice([[], [], sound])]
        chance.shuffle(groups)
        seen[reason_for([tx for group in groups for tx in group]).split()[0]] += 1
    assert len(seen) == 1 + len(others), seen
