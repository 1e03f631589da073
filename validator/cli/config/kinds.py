"""How the text of each kind of option is read. A reader raises ValueError, saying what it expected."""

import re
from collections.abc import Callable
from pathlib import Path

from validator.amounts import fixed_point

_INTEGER = re.compile(r"\s*([+-]?[0-9]{1,19})\s*")
_LEADING_INTEGER = re.compile(r"\s*[+-]?0*[1-9]")
_MONEY = re.compile(r"([0-9]{0,10})(?:\.([0-9]{0,8}))?")
_MAX_MONEY = 21_000_000 * 10**8
_COOKIE_MODES = {"owner": 0o600, "group": 0o640, "all": 0o644}


class ConfigError(Exception):
    """The options cannot work as they are."""


def is_on(text: str) -> bool:
    """As in Core: no value, or a number other than 0. Even "true" is off."""
    return not text or _LEADING_INTEGER.match(text) is not None


def is_off(text: str) -> bool:
    return not is_on(text)


def is_number(text: str) -> bool:
    return _INTEGER.fullmatch(text) is not None


def number(least: int | None = None, most: int | None = None, unit: float = 1) -> Callable[[str], float]:
    def read(text: str) -> float:
        if not is_number(text):
            raise ValueError("it must be a whole number")
        if least is not None and int(text) < least:
            raise ValueError(f"it must be at least {least}")
        if most is not None and int(text) > most:
            raise ValueError(f"it must be at most {most}")
        return int(text) * unit

    return read


def money(text: str) -> int:
    """Satoshis, from an amount in coins."""
    if text.strip() and (match := _MONEY.fullmatch(text.strip())):
        sats = fixed_point(f"{int(match[1] or 0)}.{match[2] or 0}")
        if sats is not None and sats <= _MAX_MONEY:
            return sats
    raise ValueError("it must be an amount in coins with at most 8 decimals, such as 0.00001")


def work(text: str) -> int:
    if not re.fullmatch("(0x)?[0-9a-fA-F]{0,64}", text):
        raise ValueError("it must be up to 64 hex digits")
    return int(text.removeprefix("0x") or "0", 16)


def path(text: str) -> Path:
    return Path(text).expanduser()


def cookie_mode(text: str) -> int:
    if text not in _COOKIE_MODES:
        raise ValueError("it must be owner, group or all")
    return _COOKIE_MODES[text]


def filter_type(text: str) -> bool:
    if text not in ("", "0", "1", "basic"):
        raise ValueError("it must be 0, 1 or basic")
    return text != "0"
