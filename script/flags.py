"""Script verification flags, with Core's names and bit positions. Only those in CONSENSUS bind blocks."""

from typing import Final

P2SH: Final = 1 << 0
STRICTENC: Final = 1 << 1
DERSIG: Final = 1 << 2
LOW_S: Final = 1 << 3
NULLDUMMY: Final = 1 << 4
SIGPUSHONLY: Final = 1 << 5
MINIMALDATA: Final = 1 << 6
DISCOURAGE_UPGRADABLE_NOPS: Final = 1 << 7
CLEANSTACK: Final = 1 << 8
CHECKLOCKTIMEVERIFY: Final = 1 << 9
CHECKSEQUENCEVERIFY: Final = 1 << 10
WITNESS: Final = 1 << 11
DISCOURAGE_UPGRADABLE_WITNESS_PROGRAM: Final = 1 << 12
MINIMALIF: Final = 1 << 13
NULLFAIL: Final = 1 << 14
WITNESS_PUBKEYTYPE: Final = 1 << 15
CONST_SCRIPTCODE: Final = 1 << 16
TAPROOT: Final = 1 << 17
DISCOURAGE_UPGRADABLE_TAPROOT_VERSION: Final = 1 << 18
DISCOURAGE_OP_SUCCESS: Final = 1 << 19
DISCOURAGE_UPGRADABLE_PUBKEYTYPE: Final = 1 << 20

BY_NAME: dict[str, int] = {name: value for name, value in globals().items() if name.isupper()}

CONSENSUS: Final = P2SH | DERSIG | NULLDUMMY | CHECKLOCKTIMEVERIFY | CHECKSEQUENCEVERIFY | WITNESS | TAPROOT
