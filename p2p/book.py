"""Addresses worth dialling, kept between runs."""

import json
import logging
import random
import time
from collections import Counter
from collections.abc import Callable, Collection, Iterable
from dataclasses import asdict, dataclass
from pathlib import Path

from p2p import limits
from p2p.address import Address
from p2p.messages import FULL_NODE, Gossip

log = logging.getLogger(__name__)

_FIRST_BACKOFF, _LAST_BACKOFF = 60.0, 6 * 3_600.0
_MAX_FAILURES = {False: 3, True: 12}  # by whether the address has ever worked


@dataclass
class _Record:
    services: int
    informant: str  # the network group that told us, or the DNS seed
    reached_at: int = 0
    failures: int = 0
    retry_at: float = 0.0


class AddressBook:
    """Gossip cannot crowd out the rest: each informant has a share, and it never evicts a proven address."""

    def __init__(self, file: Path | None = None, clock: Callable[[], float] = time.time) -> None:
        self._file = file
        self._clock = clock
        self._records: dict[Address, _Record] = {}
        self._bans: dict[str, float] = {}
        if file:
            self._load(file)

    def __len__(self) -> int:
        return len(self._records)

    def __contains__(self, address: Address) -> bool:
        return address in self._records

    def add(self, entries: Iterable[Gossip], informant: str) -> None:
        share = Counter(r.informant for r in self._records.values() if not r.reached_at)[informant]
        for address, services, _ in entries:
            if share >= limits.BOOK_SHARE:
                break
            if services & FULL_NODE == FULL_NODE and address.is_public and address not in self._records:
                self._records[address] = _Record(services, informant)
                share += 1
        if (excess := len(self._records) - limits.BOOK_SIZE) > 0:
            untried = [address for address, record in self._records.items() if not record.reached_at]
            for address in random.sample(untried, min(excess, len(untried))):
                del self._records[address]

    def choose(self, used_groups: Collection[str]) -> Gossip | None:
        """An address to dial now: half the time one that has worked before, if there is one."""
        now = self._clock()
        due = [item for item in self._records.items() if item[1].retry_at <= now]
        random.shuffle(due)
        if random.getrandbits(1):
            due.sort(key=lambda item: not item[1].reached_at)
        for address, record in due:
            if address.group not in used_groups and not self.is_banned(address):
                record.retry_at = now + min(_FIRST_BACKOFF * 2**record.failures, _LAST_BACKOFF)
                return Gossip(address, record.services, record.reached_at)
        return None

    def reached(self, address: Address, services: int) -> None:
        if record := self._records.get(address):
            record.services, record.reached_at, record.failures = services, int(self._clock()), 0

    def failed(self, address: Address) -> None:
        if record := self._records.get(address):
            record.failures += 1
            if record.failures >= _MAX_FAILURES[bool(record.reached_at)]:
                del self._records[address]

    def sample(self) -> list[Gossip]:
        """Addresses that have worked for us, to pass on."""
        proven = [Gossip(a, r.services, r.reached_at) for a, r in self._records.items() if r.reached_at]
        return random.sample(proven, min(len(proven), limits.MAX_ADDRESSES))

    def ban(self, address: Address) -> None:
        """Local hosts are spared, since many peers may stand behind one."""
        if address.is_public:
            self._records.pop(address, None)
            self._bans[address.host] = self._clock() + limits.BAN_TIME
            if len(self._bans) > limits.MAX_BANS:
                del self._bans[next(iter(self._bans))]

    def is_banned(self, address: Address) -> bool:
        return self._bans.get(address.host, 0.0) > self._clock()

    def save(self) -> None:
        """The book is only a cache, so failing to write it does not stop the node."""
        if self._file is None or not self._records:
            return
        rows = {str(address): asdict(record) for address, record in self._records.items()}
        draft = self._file.with_suffix(".new")
        try:
            draft.write_text(json.dumps(rows), encoding="utf-8")
            draft.replace(self._file)
        except OSError as error:
            log.warning("could not save the address book: %s", error)

    def _load(self, file: Path) -> None:
        try:
            rows = json.loads(file.read_text(encoding="utf-8-sig"))
            self._records = {Address.parse(text, 0): _read_record(row) for text, row in rows.items()}
        except FileNotFoundError:
            pass
        except (OSError, ValueError, TypeError, KeyError, AttributeError, OverflowError) as error:
            log.warning("starting a new address book, since %s is unreadable: %s", file, error)


def _read_record(row: dict[str, int]) -> _Record:
    """The backoff is not restored: after a restart, the last peers are the best first guess."""
    failures = min(int(row["failures"]), _MAX_FAILURES[True])
    return _Record(
        int(row["services"]) % 2**64, str(row["informant"]), int(row["reached_at"]) % 2**32, failures
    )
