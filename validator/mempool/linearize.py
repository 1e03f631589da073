"""The best order in which to mine a cluster, as arithmetic on numbered transactions.

Transactions are numbered parents first, and a set of them is an integer with a bit for each. A set is
*closed* if it holds the ancestors of each member. The best order takes the closed set with the highest fee
rate, then the best of what is left, and so on. Those sets, made as small as they can be, are the *chunks*.

To find them, charge each transaction of a set the set's average rate. Some are left with a surplus and some
with a debt, and a surplus may pay the debts of ancestors. Pay as much as possible (a maximum flow). Those
that still have a surplus, with all that they could have paid through others, are then exactly the part that
beats the average. Split there, and repeat on both sides. If every debt gets paid, no part beats the average,
and the chunks are the groups that the payments tie together.
"""

from collections.abc import Iterator, Sequence
from heapq import heapify, heappop, heappush

_Key = tuple[int, int, bytes, int]  # rate (negated), weight, txid, and the number of the group


def exact_rate(fee: int, weight: int) -> int:
    """Orders fee rates exactly: with weights below 2**32, two that differ do so by more than 2**-64."""
    return (fee << 64) // weight


def members(group: int) -> list[int]:
    found = []
    while group:
        lowest = group & -group
        found.append(lowest.bit_length() - 1)
        group ^= lowest
    return found


class Linearizer:
    """One cluster's fees, weights and dependencies. `parents` holds the numbers of each one's parents."""

    def __init__(self, fees: Sequence[int], weights: Sequence[int], parents: Sequence[Sequence[int]]) -> None:
        self._fees, self._weights = fees, weights
        self._balances = [0] * len(fees)
        # Both hold the transaction itself.
        self._ancestors = ancestors = [1 << i for i in range(len(fees))]
        self._descendants = descendants = ancestors.copy()
        for child, its_parents in enumerate(parents):
            for parent in its_parents:
                ancestors[child] |= ancestors[parent]
        for child in reversed(range(len(fees))):
            for parent in parents[child]:
                descendants[parent] |= descendants[child]

    def chunks(self) -> Iterator[tuple[int, int, list[int]]]:
        """The fee, weight and members of each chunk, in no particular order."""
        fees, weights = self._fees, self._weights
        parts = [(sum(fees), sum(weights), list(range(len(fees))))]
        while parts:
            fee, weight, part = parts.pop()
            first = self._part_to_mine_first(fee, weight, part) if len(part) > 1 else 0
            if not first:
                yield fee, weight, part
                continue
            early, late, early_fee, early_weight = [], [], 0, 0
            for i in part:
                if first >> i & 1:
                    early.append(i)
                    early_fee += fees[i]
                    early_weight += weights[i]
                else:
                    late.append(i)
            parts += (early_fee, early_weight, early), (fee - early_fee, weight - early_weight, late)

    def _part_to_mine_first(self, fee: int, weight: int, part: list[int]) -> int:
        """A closed part with at least the average rate, and all that beats it. Zero if this is one chunk."""
        fees, weights, ancestors = self._fees, self._weights, self._ancestors
        if len(part) == 2:
            one, other = part
            if fees[other] * weights[one] <= fees[one] * weights[other]:
                return 1 << one
            return 0 if ancestors[other] >> one & 1 else 1 << other
        balances, payers = self._balances, []
        whole = debtors = 0
        for i in part:
            whole |= (bit := 1 << i)
            balances[i] = balance = fees[i] * weight - fee * weights[i]
            if balance < 0:
                debtors |= bit
            elif balance:
                payers.append(i)
        if not payers:  # all have one rate, so any closed half will do
            return whole & (1 << part[len(part) // 2]) - 1
        unpaid = debtors
        paid: dict[int, dict[int, int]] = {}  # by debtor, then by payer
        better = 0
        for payer in payers:
            if not ancestors[payer] & debtors & ~better:
                better |= ancestors[payer]
                continue
            while (surplus := balances[payer]) > 0:
                if near := ancestors[payer] & unpaid:
                    debtor = near.bit_length() - 1  # the latest, since the fewest others can pay it
                    amount = min(surplus, -balances[debtor])
                    paid.setdefault(debtor, {})[payer] = amount
                else:
                    debtor, amount = self._pay_through_others(
                        payer, balances, paid, debtors & ~better, unpaid
                    )
                    if not amount:
                        better |= debtor
                        break
                balances[payer] = surplus - amount
                balances[debtor] += amount
                if not balances[debtor]:
                    unpaid ^= 1 << debtor
        return better & whole if better else self._loose_part(whole, paid)

    def _pay_through_others(
        self, payer: int, balances: list[int], paid: dict[int, dict[int, int]], debtors: int, unpaid: int
    ) -> tuple[int, int]:
        """Take over another's payment, so that it can pay elsewhere, by the shortest such chain.

        Returns the debtor at the end and the amount, or else the set of all that were reached and zero.
        """
        ancestors = self._ancestors
        relieved_by: dict[
            int, tuple[int, int]
        ] = {}  # for a payer: who takes over from it, and at which debtor
        queue, reached = [payer], ancestors[payer]
        for current in queue:
            if ancestors[current] & unpaid:
                break
            fresh = ancestors[current] & debtors
            debtors ^= fresh
            for debtor in members(fresh):
                for other in paid[debtor]:
                    if not reached >> other & 1:  # an ancestor of a payer can pay nobody new
                        reached |= ancestors[other]
                        relieved_by[other] = current, debtor
                        queue.append(other)
        else:
            return reached, 0
        last = (ancestors[current] & unpaid).bit_length() - 1
        amount, step = min(balances[payer], -balances[last]), current
        while step != payer:
            amount = min(amount, paid[relieved_by[step][1]][step])
            step = relieved_by[step][0]
        debtor = last
        while True:
            payments = paid.setdefault(debtor, {})
            payments[current] = payments.get(current, 0) + amount
            if current == payer:
                return last, amount
            successor, debtor = relieved_by[current]
            paid[debtor][current] -= amount
            if not paid[debtor][current]:
                del paid[debtor][current]
            current = successor

    def _loose_part(self, whole: int, paid: dict[int, dict[int, int]]) -> int:
        """With every debt paid: a closed part that holds its own payers, and so has the average rate."""
        needs, needed_by = self._ancestors.copy(), self._descendants.copy()
        for debtor, payments in paid.items():
            for payer in payments:
                needs[debtor] |= 1 << payer
                needed_by[payer] |= 1 << debtor
        start = whole & -whole
        needed = _reach(start, needs, whole)
        return needed if needed != whole else whole ^ _reach(start, needed_by, whole)

    def order(self, txids: Sequence[bytes]) -> list[tuple[int, int, list[int]]]:
        """The chunks, and the members of each, in Core's order. Txids settle the last ties."""
        chunks = list(self.chunks())
        keys, groups, needs = [], [], []
        for number, (fee, weight, part) in enumerate(chunks):
            keys.append((-exact_rate(fee, weight), weight, max([txids[i] for i in part]), number))
            group = need = 0
            for i in part:
                group |= 1 << i
                need |= self._ancestors[i]
            groups.append(group)
            needs.append(need)
            if len(part) > 2:  # two have only one order
                part[:] = self._order_within(part, txids)
        return [chunks[number] for number in _best_first(keys, groups, needs)]

    def _order_within(self, part: list[int], txids: Sequence[bytes]) -> list[int]:
        fees, weights, ancestors = self._fees, self._weights, self._ancestors
        keys = [(-exact_rate(fees[i], weights[i]), weights[i], txids[i], n) for n, i in enumerate(part)]
        order = [part[n] for n in _best_first(keys, [1 << i for i in part], [ancestors[i] for i in part])]
        order = self._promote(order[::-1], self._descendants, -1)[::-1]
        return self._promote(order, ancestors, 1)

    def _promote(self, order: list[int], needs: list[int], sign: int) -> list[int]:
        """A pass of Core's PostLinearize: each moves ahead of lower rates, taking along what it needs."""
        runs: list[tuple[int, int, int, int, list[int]]] = []
        for i in order:
            fee, weight, group, need, run = sign * self._fees[i], self._weights[i], 1 << i, needs[i], [i]
            place = len(runs)
            while place and fee * runs[place - 1][1] > runs[place - 1][0] * weight:
                place -= 1
                if need & runs[place][2]:
                    other_fee, other_weight, other_group, other_need, other_run = runs.pop(place)
                    fee, weight, run = fee + other_fee, weight + other_weight, other_run + run
                    group, need = group | other_group, need | other_need
            runs.insert(place, (fee, weight, group, need, run))
        return [i for *_, run in runs for i in run]


def _reach(start: int, edges: list[int], within: int) -> int:
    reached = todo = start
    while todo and reached != within:
        i = todo.bit_length() - 1
        fresh = edges[i] & within & ~reached
        reached |= fresh
        todo ^= fresh | 1 << i
    return reached


def _best_first(keys: list[_Key], groups: list[int], needs: list[int]) -> Iterator[int]:
    """Numbers of groups, each time the one with the least key among those that need no other that is left."""
    left = sum(groups)
    waiting: dict[int, list[_Key]] = {}  # by the latest transaction that each still needs
    heapify(keys)
    while keys:
        key = heappop(keys)
        number = key[3]
        if missing := needs[number] & left & ~groups[number]:
            waiting.setdefault(missing.bit_length() - 1, []).append(key)
            continue
        yield number
        left ^= groups[number]
        for i in members(groups[number]) if waiting else ():
            for woken in waiting.pop(i, ()):
                heappush(keys, woken)
