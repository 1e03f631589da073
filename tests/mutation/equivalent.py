"""Mutants that no test can kill, each with the reason."""

SHORTCUT = "the slow path gives the same result"

_BY_FUNCTION = {
    "script/batch.py BatchVerifier._sum_is_zero": {
        "shifted to s > ORDER": "s would count as zero, and no one can make a valid signature with that s",
    },
    "validator/chain/ledger.py Ledger.apply": {
        "takes not all(coins) or self._network.bip34 > 1 as True": SHORTCUT,
        "shifted to self._network.bip34 >= 1": SHORTCUT,
        "takes clashes as True": SHORTCUT,
    },
    "validator/consensus/effects.py block_effects": {
        "takes sequence < SEQUENCE_DISABLE and sequence & SEQUENCE_IS_TIME as True": SHORTCUT,
        "ignores sequence < SEQUENCE_DISABLE": SHORTCUT,
        "ignores sequence & SEQUENCE_IS_TIME": SHORTCUT,
        "shifted to sequence <= SEQUENCE_DISABLE": SHORTCUT,
    },
}
EQUIVALENT = {
    f"{function}: {change}": reason
    for function, changes in _BY_FUNCTION.items()
    for change, reason in changes.items()
}
