"""Whole chains on both sides: forks, invalid and mutated blocks, any order of arrival, and restarts."""

import os
import tempfile
from collections import Counter
from pathlib import Path

import pbk
import pytest
from hypothesis import HealthCheck, Phase, settings
from hypothesis import strategies as st
from hypothesis.stateful import RuleBasedStateMachine, precondition, rule, run_state_machine_as_test

from script import multiply
from script.batch import MIN_BATCH
from tests.differential.chains import BASE, MUTATIONS, ODDITIES, ROOT, Builder, mutated
from tests.differential.forgeries import CANCELLING, FORGED, ODD_BUT_VALID, crafted_payments, honest_payments
from tests.differential.targets import verdict_of
from validator.interop import kernel as mirror
from validator.synthetic.locks import ScriptType

# `make differential` asks for more, and only then is a failing history worth minutes of shrinking.
HISTORIES = int(os.environ.get("T4NODE_HISTORIES", 0))
MOSTLY_SOUND = st.integers(0, 3).flatmap(lambda n: st.sampled_from(ODDITIES) if n == 3 else st.none())
SEEN = Counter()  # over all histories


class Side:
    def __init__(self, kernel, folder):
        self._kernel, self._folder, self._heard = kernel, folder, []
        self._callbacks = kernel.ValidationInterfaceCallbacks(
            block_checked=lambda _, block, state: self._heard.append(
                (str(block.block_hash), verdict_of(state))
            )
        )
        self._open()

    def _open(self):
        self._manager = self._kernel.load_chainman(
            self._folder, self._kernel.ChainType.REGTEST, self._callbacks
        )

    def close(self):
        self._manager.__exit__(None, None, None)

    def restart(self):
        self.close()
        self._open()

    def block(self, raw):
        try:
            return "new" if self._manager.process_block(self._kernel.Block(raw)) else "known"
        except self._kernel.ProcessBlockException:
            return "refused"

    def header(self, raw):
        try:
            return verdict_of(self._manager.process_block_header(self._kernel.BlockHeader(raw[:80])))
        except self._kernel.ProcessBlockHeaderException:
            return "refused"

    def state(self):
        """The tip, the coins that it spent, the best header, and the failures since the last call."""
        manager = self._manager
        tip = manager.get_active_chain().block_tree_entries[-1]
        undo = manager.block_spent_outputs[tip].transactions if tip.height else []
        spent = [
            (coin.confirmation_height, coin.is_coinbase, coin.output.amount, bytes(coin.output.script_pubkey))
            for tx in undo
            for coin in tx.coins
        ]
        failures, self._heard = [heard for heard in self._heard if heard[1] != "VALID"], []
        heights = {"height": tip.height, "best header": manager.best_entry.height}
        return {"tip": bytes(tip.block_hash), "failures": failures, "spent": spent, **heights}


class Chains(RuleBasedStateMachine):
    def __init__(self):
        super().__init__()
        self._folder = tempfile.TemporaryDirectory()
        self._sides = [Side(kernel, Path(self._folder.name, kernel.__name__)) for kernel in (pbk, mirror)]
        self.builder, self.branches, self.tip = Builder(), [ROOT], ROOT
        self._held, self._before_restart, self._parted = [], set(), False
        for side in self._sides:
            for raw in BASE.blocks[1:]:
                side.block(raw)

    def teardown(self):
        for side in self._sides:
            side.close()
        self._folder.cleanup()

    def ask(self, method, *arguments):
        if self._parted:
            return None
        theirs, ours = ({"answer": getattr(side, method)(*arguments)} | side.state() for side in self._sides)
        tips = {theirs["tip"], ours["tip"]}
        if len(tips) == 2 and theirs["height"] == ours["height"] and self._is_a_tie_from_disk(tips):
            self._parted = True
            return None
        assert ours == theirs
        tip = next(branch for branch in self.branches if branch.block.hash == theirs["tip"])
        reorganised = tip is not self.tip and tip.block.raw[4:36] != self.tip.block.hash
        SEEN.update([method, *(kind for _, kind in theirs["failures"]), *["new branch"] * reorganised])
        self.tip = tip
        return theirs

    def _is_a_tie_from_disk(self, tips):
        """Core forgets which came first, and chooses by address in memory. Only the tip keeps its place."""
        return tips <= self._before_restart and self.tip.block.hash not in tips

    def _pick(self, back):
        return self.tip if back is None else self.branches[-1 - back % len(self.branches)]

    def add(self, branch):
        self.branches.append(branch)
        return branch

    @rule(
        back=st.none() | st.integers(0, 6),
        oddities=st.lists(MOSTLY_SOUND, min_size=1, max_size=3),
        script_type=st.sampled_from(ScriptType),
        choice=st.integers(0, 3),
        arrival=st.sampled_from(["in order"] * 3 + ["headers first", "backwards", "mutated first", "held"]),
        mutation=st.sampled_from(MUTATIONS),
    )
    def grow(self, back, oddities, script_type, choice, arrival, mutation):
        line = [self._pick(back)]
        for oddity in oddities:
            line.append(self.add(self.builder.child(line[-1], oddity, script_type, choice)))
        del line[0]
        if arrival in ("headers first", "backwards", "held"):
            for branch in line:
                self.ask("header", branch.block.raw)
        if arrival == "held":
            self._held.append(line.pop(0))
        for branch in line[:: -1 if arrival == "backwards" else 1]:
            if arrival == "mutated first":
                self.ask("block", mutated(branch, mutation))
            self.ask("block", branch.block.raw)

    @precondition(lambda self: len(self.branches) > 1)
    @rule(back=st.integers(0, 20), mutation=st.none() | st.sampled_from(MUTATIONS))
    def send_late_or_again(self, back, mutation):
        branch = self._held.pop() if self._held else self._pick(back)
        if mutation and branch is not ROOT:
            self.ask("block", mutated(branch, mutation))
        self.ask("block", branch.block.raw)

    @precondition(lambda self: len(self.branches) >= len(self._before_restart) + 6)  # restarts are slow
    @rule()
    def restart(self):
        self._before_restart = {branch.block.hash for branch in self.branches}
        self.ask("restart")


def test_any_history_gives_the_same_answers():
    SEEN.clear()
    chosen = settings(
        max_examples=HISTORIES or 20,
        phases=[Phase.generate, *[Phase.shrink] * bool(HISTORIES)],
        stateful_step_count=25,
        derandomize=True,
        database=None,
        deadline=None,
        suppress_health_check=list(HealthCheck),
    )
    run_state_machine_as_test(Chains, settings=chosen)
    print(dict(SEEN))
    kinds = ["CONSENSUS", "MUTATED", "INVALID_HEADER", "INVALID_PREV", "MISSING_PREV"]
    assert all(SEEN[what] for what in ["restart", "header", "new branch", *kinds])


@pytest.fixture
def chains():
    machine = Chains()
    yield machine
    machine.teardown()


def test_after_each_oddity_the_same_coins_serve_a_sound_block(chains):
    rejected = set()
    for oddity in ODDITIES:
        parent = chains.tip
        for kind in (oddity, None):
            child = chains.add(chains.builder.child(parent, kind, ScriptType.P2SH_MULTISIG, 0))
            if chains.ask("block", child.block.raw)["failures"]:
                rejected.add(kind)
        assert chains.tip.block.height == parent.block.height + 1
    assert set(ODDITIES) - rejected == {
        *("claims less", "after the median time", "version 4", "just unlocked", "one block old"),
        *("512 seconds old", "relative lock in version 1", "youngest coinbase"),
    }


def test_blocks_large_enough_to_be_batched(chains):
    for forge in (0, MIN_BATCH - 1, None):
        block = chains.add(chains.builder.batch(ROOT, forge)).block
        assert (chains.ask("block", block.raw)["tip"] == block.hash) == (forge is None)


def test_signatures_crafted_against_the_batch(chains, monkeypatch):
    sums, real = [], multiply.sum_is_zero
    monkeypatch.setattr(multiply, "sum_is_zero", lambda *groups: sums.append(real(*groups)) or sums[-1])
    honest = honest_payments(ROOT.coins[0])

    def is_accepted(*sets):
        payments = [*honest, *crafted_payments(ROOT.coins[1], sets)]
        block = chains.add(chains.builder.holding(ROOT, payments)).block
        sums.clear()
        return chains.ask("block", block.raw)["tip"] == block.hash

    for name in FORGED if HISTORIES else ["swapped nonces"]:
        assert not is_accepted(FORGED[name]), name
        assert sums == [False] or name not in CANCELLING, f"{name}: it must get as far as the sum"
    assert is_accepted(*ODD_BUT_VALID) and sums == [True]
