"""Addresses worth dialling, kept between runs."""

import itertools
import math
import random
import time
from collections import Counter
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from p2p import limits
from p2p.address import Address
from p2p.clock import Now
from p2p.files import load_json, save_json
from p2p.messages import SERVES_BLOCKS, Gossip

_FIRST_BACKOFF, _LAST_BACKOFF = 60.0, 6 * 3_600.0
_EAGER_BACKOFF = 3.0
_MAX_FAILURES = {False: 3, True: 12}  # by whether the address has ever worked
_HORIZON = 30 * 86_400  # an address that nobody has seen for this long is not passed on


@dataclass(slots=True)
class _Record:
    services: int
    informant: str  # the network group that told us, or the seed
    seen_time: int = 0
    reached_time: int = 0
    failures: int = 0  # dials in a row that it did not answer
    letdowns: int = 0  # connections in a row that brought nothing
    dialled_at: float = -math.inf

    def backoff(self, eager: bool) -> float:
        strikes = min(self.failures + self.letdowns, 16)
        usual = min(_FIRST_BACKOFF * 2.0 ** max(strikes - 1, 0), _LAST_BACKOFF)
        return min(usual, _EAGER_BACKOFF * 4.0**strikes) if eager else usual


class AddressBook:
    """Gossip cannot crowd out the rest: each informant has a share, and it never evicts a proven address.

    `clock` gives Unix time, and `steady` the time by which dials are spaced.
    """

    def __init__(self, file: Path | None = None, clock: Now = time.time, steady: Now | None = None) -> None:
        self._file = file
        self._clock = clock
        self._steady = steady or clock
        self._records = load_json(file, _read_records) or {}
        self._shares = Counter(r.informant for r in self._records.values() if not r.reached_time)

    def __len__(self) -> int:
        return len(self._records)

    def __contains__(self, address: Address) -> bool:
        return address in self._records

    def add(self, entries: Iterable[Gossip], informant: str) -> int:
        """Returns how many were new."""
        added = 0
        for entry in entries:
            if record := self._records.get(entry.address):
                record.seen_time = max(record.seen_time, entry.time)
                if not record.reached_time:  # or else the handshake has told us better
                    record.services |= entry.services
            elif (
                self._shares[informant] < limits.BOOK_SHARE
                and entry.services & SERVES_BLOCKS
                and entry.address.is_public
            ):
                self._records[entry.address] = _Record(entry.services, informant, entry.time)
                self._shares[informant] += 1
                added += 1
        if (excess := len(self._records) - limits.BOOK_SIZE) > 0:
            untried = [address for address, record in self._records.items() if not record.reached_time]
            for address in random.sample(untried, min(excess, len(untried))):
                self._forget(address)
        return added

    def choose(
        self, suits: Callable[[Gossip], bool], *, eager: bool = False, untried: bool = False
    ) -> Gossip | None:
        """An address to dial now: half the time one that has worked before, if there is one.

        One whose last connection brought nothing comes after all others.

        `eager` shortens the wait between dials to one address, for a node that is short of peers.
        """
        now = self._steady()
        due = [
            (address, record)
            for address, record in self._records.items()
            if (waited := now - record.dialled_at) >= _LAST_BACKOFF or waited >= record.backoff(eager)
        ]
        proven = [item for item in due if item[1].reached_time and not item[1].letdowns]
        if untried:
            order = _shuffled([item for item in due if not item[1].reached_time])
        else:
            first = proven if random.getrandbits(1) else []
            hopeful = [item for item in due if not item[1].letdowns]
            order = itertools.chain(_shuffled(first), _shuffled(hopeful), _shuffled(due))
        for address, record in order:
            if suits(choice := Gossip(address, record.services, record.seen_time)):
                record.dialled_at = now
                return choice
        return None

    def has_undialled(self, suits: Callable[[Gossip], bool]) -> bool:
        """Some address that suits has not been dialled since the book was opened."""
        return any(
            record.dialled_at == -math.inf and suits(Gossip(address, record.services, record.seen_time))
            for address, record in self._records.items()
        )

    def note_services(self, address: Address, services: int) -> None:
        """As its own version message gives them."""
        if record := self._records.get(address):
            record.services = services

    def reached(self, address: Address, services: int) -> None:
        if record := self._records.get(address):
            self._leave_share(record)
            record.services, record.failures = services, 0
            record.reached_time = max(1, int(self._clock()))

    def seen(self, address: Address) -> None:
        """Makes it fresh for other nodes. Call once a connection has ended, or that would reveal it."""
        if record := self._records.get(address):
            record.seen_time = int(self._clock())

    def failed(self, address: Address) -> None:
        if record := self._records.get(address):
            record.failures += 1
            if record.failures >= _MAX_FAILURES[bool(record.reached_time)]:
                self._forget(address)

    def left(self, address: Address, fruitful: bool) -> None:
        """A connection that got as far as the peer's version has ended."""
        if record := self._records.get(address):
            record.letdowns = 0 if fruitful else record.letdowns + 1

    def sample(self, count: int | None = None, network: str | None = None) -> list[Gossip]:
        """Addresses to pass on, in random order: those that somebody has seen lately."""
        now = self._clock()
        fresh = (
            Gossip(address, record.services, record.seen_time)
            for address, record in _shuffled(list(self._records.items()))
            if -600 <= now - record.seen_time <= _HORIZON and network in (None, address.network)
        )
        return list(itertools.islice(fresh, count))

    def census(self) -> Counter[tuple[str, bool]]:
        """How many addresses there are, by network and by whether they have ever worked."""
        return Counter((address.network, bool(r.reached_time)) for address, r in self._records.items())

    def save(self) -> None:
        if self._records:
            save_json(self._file, {str(address): _row(record) for address, record in self._records.items()})

    def _forget(self, address: Address) -> None:
        self._leave_share(self._records.pop(address))

    def _leave_share(self, record: _Record) -> None:
        if not record.reached_time:
            self._shares[record.informant] -= 1
            if not self._shares[record.informant]:
                del self._shares[record.informant]


def _shuffled(items: list[tuple[Address, _Record]]) -> Iterator[tuple[Address, _Record]]:
    """Empties the list in random order, at no cost for the items that are not taken."""
    while items:
        at = random.randrange(len(items))
        items[at], items[-1] = items[-1], items[at]
        yield items.pop()


def _row(record: _Record) -> dict[str, object]:
    """The backoff is left out: after a restart, the last peers are the best first guess."""
    return {
        "services": record.services,
        "informant": record.informant,
        "seen_at": record.seen_time,
        "reached_at": record.reached_time,
        "failures": record.failures,
        "letdowns": record.letdowns,
    }


def _read_records(rows: Any) -> dict[Address, _Record]:
    return {
        Address.parse(text, 0): _Record(
            int(row["services"]) % 2**64,
            str(row["informant"]),
            int(row.get("seen_at", row["reached_at"])) % 2**32,
            int(row["reached_at"]) % 2**32,
            min(max(int(row["failures"]), 0), _MAX_FAILURES[True]),
            min(max(int(row.get("letdowns", 0)), 0), _MAX_FAILURES[True]),
        )
        for text, row in rows.items()
    }
