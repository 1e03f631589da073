"""Mutants that no test can kill, each with the reason."""

from tests.mutation.equivalent_policy import POLICY

SHORTCUT = "the slow path gives the same result"
ORDER_ONLY = "the same scripts run, in another order"
OUT_OF_RANGE = "libsecp256k1 refuses that value too"

_BY_FUNCTION = {
    "script/batch.py BatchVerifier._sum_is_zero": {
        "shifted to s > ORDER": "s would count as zero, and no one can make a valid signature with that s",
    },
    "script/multiply.py _buckets": {"shifted to digits_of_members <= 0": "no member's digit is zero"},
    "script/curve.py Verifier._lax_ecdsa": {
        "shifted to 0 <= r < ORDER": OUT_OF_RANGE,
        "shifted to 0 < r <= ORDER": OUT_OF_RANGE,
        "shifted to 0 <= s < ORDER": OUT_OF_RANGE,
        "shifted to 0 < s <= ORDER": OUT_OF_RANGE,
    },
    "script/curve.py Verifier.ecdsa": {
        "takes point is None as True": SHORTCUT,
        "ignores was_high": "the same signature fails a second time",
        "ignores not is_strict_der(sig)": SHORTCUT,
        "takes lib.secp256k1_ecdsa_signature_parse_der(CONTEXT, parsed, sig, len(sig) - 1) as True": (
            "the library zeroes a signature that does not parse, and that verifies nothing"
        ),
    },
    "script/interpreter.py run_instructions": {
        "shifted to opcode >= OP_PUSHDATA1": SHORTCUT,
        "ignores opcode > OP_PUSHDATA1": SHORTCUT,
    },
    "script/program.py split": {
        "shifted to pos <= long_run_at": SHORTCUT,
        "takes pos < long_run_at as True": SHORTCUT,
        "takes pos < long_run_at as False": SHORTCUT,
        "ignores not opcode": SHORTCUT,
    },
    "script/numbers.py decode_number": {
        "takes 0 < last < 128 as False": SHORTCUT,
        "takes size == 1 as False": SHORTCUT,
    },
    "script/numbers.py encode_number": {
        "shifted to n <= 0": "zero has been dealt with",
    },
    "script/script_code.py ScriptCode.__init__": {"ignores OP_CODESEPARATOR in self._script": SHORTCUT},
    "script/script_code.py ScriptCode.extent": {
        "takes not self._last_position and instruction in self._script as True": SHORTCUT,
        "ignores not self._last_position": SHORTCUT,
        "ignores instruction in self._script": SHORTCUT,
    },
    "script/script_code.py ScriptCode._signed_bytes": {
        "takes left_out as True": SHORTCUT,
        "takes not first as False": SHORTCUT,
        "ignores self._offsets": SHORTCUT,
    },
    "script/signatures.py _could_match": {"takes m.flags & _ENCODING_POLICY as True": SHORTCUT},
    "script/taproot.py Leaf.__init__": {
        "takes self.version == TAPSCRIPT_LEAF as True": "nothing runs the others"
    },
    "script/transaction.py witness_size": {"takes size < 253 as False": SHORTCUT},
    "script/sighash.py SignatureHasher._hash_lists": {
        "shifted to len(tx.sequences) < _FEW_SEQUENCES": SHORTCUT
    },
    "script/sighash.py SignatureHasher.segwit_message": {
        "takes hash_type != self._segwit_type as True": SHORTCUT
    },
    "script/sighash.py SignatureHasher.taproot": {"takes hash_type != self._taproot_type as True": SHORTCUT},
    "script/templates.py is_p2pkh": {"ignores len(script) == 25": SHORTCUT},
    "script/verify.py verify_input": {
        "ignores program[0] == 0": SHORTCUT,
        "takes m.tracer is None and (not witness) and is_p2pkh(script_pubkey)"
        " and _is_signature_and_key(script_sig) as False": SHORTCUT,
    },
    "script/verify.py _is_signature_and_key": {
        "takes not size or not 20 < script_sig[0] < OP_PUSHDATA1 as True": SHORTCUT
    },
    "validator/consensus/spending.py check_spending": {
        "takes waiting.count >= INPUTS_AT_ONCE as True": ORDER_ONLY,
        "takes waiting.count >= INPUTS_AT_ONCE as False": ORDER_ONLY,
        "shifted to waiting.count > INPUTS_AT_ONCE": ORDER_ONLY,
        "skips run_scripts (2)": ORDER_ONLY,
    },
    "validator/consensus/waiting.py WaitingInputs.add": {
        "takes items == last_items as False": ORDER_ONLY,
        "takes items < 3 as False": ORDER_ONLY,
        "shifted to items <= 3": ORDER_ONLY,
    },
    "validator/consensus/waiting.py run_scripts": {
        "shifted to place >= failed_at": "no two inputs share a place"
    },
    "script/verify.py _verify_p2wpkh": {"takes m.tracer is None as False": SHORTCUT},
    "validator/chain/scripts.py honoured": {"takes not receipts as False": SHORTCUT},
    "validator/chain/scripts.py _receipt": {
        "bypasses pack_u32": "an output's serialisation gives its own length",
    },
    "validator/consensus/activation.py RuleTable.in_force": {"takes rules is None as True": SHORTCUT},
    "validator/consensus/blocks.py CONTEXTUAL_BLOCK_RULES": {
        "always with has_final_transactions_by_its_own_time": "a block's time is after its parent's median",
    },
    "validator/consensus/blocks.py parse_block": {
        "shifted to read_compact_size(data, HEADER_SIZE)[0] >= _MOST_TRANSACTIONS": "that many do not fit",
    },
    "script/curve.py _remember": {"shifted to len(cache) > KEY_CACHE_SIZE": "a cache holds one more key"},
    "script/der.py is_strict_der": {"shifted to s >= size": "the lengths then cannot add up"},
    "script/der.py parse_lax_der": {"shifted to len(der) <= 2": "two bytes leave no room for R"},
    "script/sighash.py _BlankInputs.hash_before": {"shifted to end <= self._hashed": SHORTCUT},
    "script/taproot.py branch_hash": {"shifted to a <= b": "equal halves have one order"},
    "script/transaction.py read_transaction": {
        "shifted to size >= 252": SHORTCUT,
        "shifted to count >= 252": SHORTCUT,
        "shifted to count >= 252 (2)": SHORTCUT,
        "shifted to count >= 252 (3)": SHORTCUT,
        "shifted to size >= 252 (2)": SHORTCUT,
    },
    "script/batch.py MIN_BATCH": {"+ 1": SHORTCUT, "- 1": SHORTCUT},
    "validator/consensus/headers.py Link.__init__": {"ignores parent": "genesis starts a period anyway"},
    "validator/consensus/sigops.py legacy_cost": {"takes script as True": SHORTCUT},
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
