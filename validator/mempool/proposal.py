"""A change to the pool that has not been made yet, and the clusters that it would leave."""

from collections.abc import Sequence

from validator.mempool.entry import PoolEntry, with_descendants
from validator.mempool.graph import Graph, components
from validator.policy import limits, replacement
from validator.policy.options import PoolOptions


class Proposal:
    """Adds `new`, parents first, and removes `conflicts` with their descendants, in thought only."""

    def __init__(self, new: Sequence[PoolEntry], conflicts: Sequence[PoolEntry]) -> None:
        self._new, self._conflicts = new, conflicts
        self.replaced: list[PoolEntry] = []
        self._before: list[list[PoolEntry]] = []
        self._after: list[list[PoolEntry]] = []

    def check_price(self, options: PoolOptions) -> None:
        """The replacement rules that need no clusters to be ordered. Failures name the last of `new`."""
        txid = self._new[-1].txid
        replacement.disturbs_few_clusters(txid, len({entry.cluster or entry for entry in self._conflicts}))
        self.replaced = with_descendants(self._conflicts)
        fee, vsize = totals(self._new)
        old_fees = totals(self.replaced)[0]
        replacement.pays_for_what_it_replaces(txid, fee, vsize, old_fees, options.incremental_relay_fee)

    def check_clusters(self, options: PoolOptions) -> None:
        new = self._new
        touched = [parent for entry in new for parent in entry.parents if parent not in new]
        groups = {entry.cluster or entry: entry for entry in [*touched, *self._conflicts]}.values()
        if len(new) == 1 and not self.replaced:  # the usual case: it joins whole clusters into one
            count, weight = 1, new[0].adjusted_weight
            for entry in groups:
                count += len(entry.relatives())
                weight += entry.cluster.weight if entry.cluster else entry.adjusted_weight
            limits.makes_a_small_cluster(count, weight, options)
            return
        gone = set(self.replaced)
        self._before = [entry.relatives() for entry in groups]
        self._after = components([*(e for group in self._before for e in group if e not in gone), *new])
        for group in self._after:
            limits.makes_a_small_cluster(len(group), sum([e.adjusted_weight for e in group]), options)

    def check_diagram(self, graph: Graph) -> None:
        """Only after `check_clusters`, which bounds the work."""
        replacement.improves_the_diagram(*graph.diagrams(self._before, self._after))


def totals(entries: Sequence[PoolEntry]) -> tuple[int, int]:
    """Their modified fees, and their virtual sizes."""
    return sum([entry.modified_fee for entry in entries]), sum([entry.vsize for entry in entries])
