"""The order in which a block's scripts run.

Inputs of one kind take the same path through the code, and the processor runs that path much faster many
times in a row than mixed with others. So a few hundred inputs are gathered, and then run kind by kind.

Why this cannot change a verdict or its reason. An input's result depends on no other input's. Every input
runs unless one before it in the block is known to fail, so the failure left at the end is the block's first.
"""

from typing import Final

from script.machine import Machine
from script.sighash import SignatureHasher
from validator.consensus.inputs import has_valid_scripts
from validator.consensus.rejection import Rejection

INPUTS_AT_ONCE: Final = 256  # few enough to stay in the processor's cache

# An input's place among those of the block, its transaction's place, its own place in that, and the hasher
_Input = tuple[int, int, int, SignatureHasher]


class WaitingInputs:
    """Inputs whose scripts have yet to run. With `share` (k, n), it takes every n-th from the k-th."""

    __slots__ = ("_first", "_step", "count", "kinds")

    def __init__(self, share: tuple[int, int]) -> None:
        self._first, self._step = share
        self.count = 0
        # By the number of witness items, which mostly tells legacy, key path, P2WPKH and scripts apart
        self.kinds: list[list[_Input]] = [[], [], [], []]

    def add(self, place: int, tx_index: int, hasher: SignatureHasher) -> None:
        """A transaction's inputs, the first of which has this place in the block."""
        index = 0
        for witness in hasher.tx.witnesses:
            if (place + index) % self._step == self._first:
                items = len(witness)
                self.kinds[items if items < 3 else 3].append((place + index, tx_index, index, hasher))
            index += 1
        self.count += index


def run_scripts(waiting: WaitingInputs, machine: Machine) -> None:
    """Leaves none waiting."""
    failure: list[Rejection] = []  # popped when raised, or it and this frame would keep each other alive
    failed_at = 0
    for inputs in waiting.kinds:
        for place, tx_index, index, hasher in inputs:
            if failure and place > failed_at:
                break
            try:
                has_valid_scripts(machine, hasher, (index,))
            except Rejection as rejection:
                rejection.tx_index, rejection.txid = tx_index, hasher.tx.txid
                rejection.spent_script = hasher.scripts[index]
                failure, failed_at = [rejection], place
        inputs.clear()
    waiting.count = 0
    if failure:
        raise failure.pop()
