"""The order in which a block's scripts run.

Inputs of one kind take the same path through the code, and the processor runs that path much faster many
times in a row than mixed with others. So a few hundred inputs are gathered, and then run kind by kind.

Why this cannot change a verdict or its reason. An input's result depends on no other input's. Every input
runs unless one before it in the block is known to fail, so the failure left at the end is the block's first.
Groups of inputs never interleave, so the place of its first input is enough to order a group.
"""

from typing import Final

from script.machine import Machine
from script.sighash import SignatureHasher
from validator.consensus.inputs import has_valid_scripts
from validator.consensus.rejection import Rejection

INPUTS_AT_ONCE: Final = 256  # few enough to stay in the processor's cache

# Neighbouring inputs of one kind and one transaction: the first one's place among the block's inputs, the
# transaction's place, their indexes in it, and its hasher
_Group = tuple[int, int, list[int], SignatureHasher]


class WaitingInputs:
    """Inputs whose scripts have yet to run. With `share` (k, n), it takes every n-th from the k-th."""

    __slots__ = ("_first", "_step", "count", "kinds")

    def __init__(self, share: tuple[int, int]) -> None:
        self._first, self._step = share
        self.count = 0
        # By the number of witness items, which mostly tells legacy, key path, P2WPKH and scripts apart
        self.kinds: list[list[_Group]] = [[], [], [], []]

    def add(self, place: int, tx_index: int, hasher: SignatureHasher) -> None:
        """A transaction's inputs, the first of which has this place in the block."""
        indexes: list[int] = []
        witnesses, last_items = hasher.tx.witnesses, -1
        for index in range((self._first - place) % self._step, len(witnesses), self._step):
            items = len(witnesses[index])
            if items == last_items:
                indexes.append(index)
            else:
                indexes, last_items = [index], items
                self.kinds[items if items < 3 else 3].append((place + index, tx_index, indexes, hasher))
        self.count += len(witnesses)


def run_scripts(waiting: WaitingInputs, machine: Machine) -> None:
    """Leaves none waiting."""
    failure: list[Rejection] = []  # popped when raised, or it and this frame would keep each other alive
    failed_at = 0
    for groups in waiting.kinds:
        for place, tx_index, indexes, hasher in groups:
            if failure and place > failed_at:
                break
            try:
                has_valid_scripts(machine, hasher, indexes)
            except Rejection as rejection:
                rejection.tx_index, rejection.txid = tx_index, hasher.tx.txid
                assert rejection.input_index is not None
                rejection.spent_script = hasher.scripts[rejection.input_index]
                failure, failed_at = [rejection], place
        groups.clear()
    waiting.count = 0
    if failure:
        raise failure.pop()
