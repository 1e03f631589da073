"""Addresses that we keep away from: those that the operator has banned, and those that have misbehaved."""

import ipaddress
import time
from pathlib import Path
from typing import Any, NamedTuple

from p2p import limits
from p2p.address import Address, Subnet, is_overlay_name, parse_subnet
from p2p.clock import Now
from p2p.files import load_json, save_json

Target = (
    Subnet | str
)  # a string is a Tor or I2P name. We meet no such peer, but a list of Core's may hold one


class Ban(NamedTuple):
    created: int
    until: int


def parse_target(text: str) -> Target:
    """Raises ValueError."""
    return text.lower() if is_overlay_name(text) else parse_subnet(text)


def covers(target: Target, address: Address) -> bool:
    if isinstance(target, str):
        return target == address.host
    return address.ip is not None and address.ip in target


class BanList:
    """A banned address cannot connect, and the ban is kept in a file of Core's format.

    A discouraged address is not dialled or passed on. It may still call us while there is room, but is the
    first to be evicted. That lasts for a day, or until the node stops.
    """

    def __init__(self, file: Path | None = None, clock: Now = time.time) -> None:
        self._file = file
        self._clock = clock
        self._bans = load_json(file, _read_bans) or {}
        self._discouraged: dict[object, float] = {}  # until when, by IP address, oldest first

    def current(self) -> dict[Target, Ban]:
        """In Core's order."""
        now = self._clock()
        return {
            target: self._bans[target]
            for target in sorted(self._bans, key=_rank)
            if now < self._bans[target].until
        }

    def add(self, target: Target, until: int) -> None:
        """An existing ban is only ever made longer."""
        if target not in self._bans or self._bans[target].until < until:
            self._bans[target] = Ban(int(self._clock()), until)
            self.save()

    def remove(self, target: Target) -> bool:
        found = self._bans.pop(target, None) is not None
        self.save()
        return found

    def clear(self) -> None:
        self._bans.clear()
        self.save()

    def is_banned(self, address: Address) -> bool:
        now = self._clock()
        return any(now < ban.until and covers(target, address) for target, ban in self._bans.items())

    def discourage(self, address: Address) -> None:
        self._discouraged.pop(address.ip, None)
        self._discouraged[address.ip] = self._clock() + limits.DISCOURAGEMENT_TIME
        if len(self._discouraged) > limits.MAX_DISCOURAGED:
            del self._discouraged[next(iter(self._discouraged))]

    def is_discouraged(self, address: Address) -> bool:
        return self._discouraged.get(address.ip, 0.0) > self._clock()

    def shuns(self, address: Address) -> bool:
        return self.is_discouraged(address) or self.is_banned(address)

    def save(self) -> None:
        self._bans = self.current()
        rows = [
            {"version": 1, "ban_created": ban.created, "banned_until": ban.until, "address": str(target)}
            for target, ban in self._bans.items()
        ]
        save_json(self._file, {"banned_nets": rows})


def _read_bans(contents: Any) -> dict[Target, Ban]:
    return {
        parse_target(row["address"]): Ban(int(row["ban_created"]), int(row["banned_until"]))
        for row in contents["banned_nets"]
    }


def _rank(target: Target) -> tuple[int, object]:
    return (9, target) if isinstance(target, str) else (0, ipaddress.get_mixed_type_key(target))
