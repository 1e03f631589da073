"""Mutants that no test can kill, each with the reason."""

from tests.mutation.equivalent_policy import POLICY

SHORTCUT = "the slow path gives the same result"
OUT_OF_RANGE = "libsecp256k1 refuses that value too"

_BY_FUNCTION = {
    "script/batch.py BatchVerifier._sum_is_zero": {
        "shifted to s > ORDER": "s would count as zero, and no one can make a valid signature with that s",
    },
    "script/curve.py Verifier._lax_ecdsa": {
        "shifted to 0 <= r < ORDER": OUT_OF_RANGE,
        "shifted to 0 < r <= ORDER": OUT_OF_RANGE,
        "shifted to 0 <= s < ORDER": OUT_OF_RANGE,
        "shifted to 0 < s <= ORDER": OUT_OF_RANGE,
    },
    "script/curve.py _remember": {"shifted to len(cache) > KEY_CACHE_SIZE": "a cache holds one more key"},
    "script/der.py is_strict_der": {"shifted to s >= size": "the lengths then cannot add up"},
    "script/der.py parse_lax_der": {"shifted to len(der) <= 2": "two bytes leave no room for R"},
    "script/sighash.py _BlankInputs.hash_before": {"shifted to end <= self._hashed": SHORTCUT},
    "script/taproot.py branch_hash": {"shifted to a <= b": "equal halves have one order"},
    "script/transaction.py read_transaction": {
        "shifted to size >= 252": SHORTCUT,
        "shifted to count >= 252": SHORTCUT,
        "shifted to size >= 252 (2)": SHORTCUT,
    },
    "script/batch.py MIN_BATCH": {"+ 1": SHORTCUT, "- 1": SHORTCUT},
    "validator/consensus/headers.py Link.__init__": {"ignores parent": "genesis starts a period anyway"},
    "validator/consensus/sigops.py legacy_cost": {"takes any(tx.script_sigs) as True": SHORTCUT},
    "validator/consensus/sigops.py spending_cost": {"ignores len(script) == 23": SHORTCUT},
    "validator/chain/utxos.py Utxos.apply": {
        "takes not all(coins) as False": "the block is applied, then unwound when its worker rejects it",
        "takes not all(coins) or self._network.bip34 > 1 as True": SHORTCUT,
        "shifted to self._network.bip34 >= 1": SHORTCUT,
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
    for function, changes in (_BY_FUNCTION | POLICY).items()
    for change, reason in changes.items()
}
