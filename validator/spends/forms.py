"""Transactions as JSON: our own form, Core's and Esplora's.

Core's amounts are coins and the others' are satoshis. The form decides which, and never the look of a number.
"""

import reprlib
from decimal import Decimal
from typing import Any

from script.hashes import to_hex
from script.transaction import NULL_OUTPOINT, TxIn, TxOut, outpoint, serialize
from validator.amounts import fixed_point
from validator.consensus.transactions import MAX_MONEY
from validator.spends.psbt import output_of_parent, require_final
from validator.spends.records import BadLine, Hints, Line, Malformed, Record
from validator.spends.serialised import from_text, hex_bytes, transaction

Fields = dict[str, Any]

MAX_ITEMS = 1_000_000  # of an array; even an item of two characters costs a record

_NO_HINTS = Hints()


def from_json(value: object, number: int) -> list[Record]:
    """An array of which no item is of a known form gets one message, not one for each."""
    fields: Fields = value if isinstance(value, dict) else {}
    if "result" in fields:  # a whole JSON-RPC reply
        if fields["result"] is None:
            problem = f"this is an RPC reply without a result: {reprlib.repr(fields.get('error'))}"
            return [BadLine(number, problem, fields)]
        value = fields["result"]
        fields = value if isinstance(value, dict) else {}
    items = value if isinstance(value, list) else fields.get("tx")  # of `getblock`
    if not isinstance(items, list):
        return _one(value, number)
    if len(items) > MAX_ITEMS:
        return [BadLine(number, f"the array has more than {MAX_ITEMS:,} items; give one spend a line", {})]
    block = _hash_or_none(fields.get("hash"))
    found = [record for item in items for record in _one(item, number)]
    if all(isinstance(record, BadLine) and not record.txid for record in found):
        why = f"; of its first item: {found[0].problem}" if found and isinstance(found[0], BadLine) else ""
        return [BadLine(number, f"this is a JSON array that holds no transaction{why}", fields)]
    return [record._replace(item=item, block=record.block or block) for item, record in enumerate(found)]


def _one(value: object, number: int) -> list[Record]:
    if isinstance(value, dict) and isinstance(value.get("result"), dict | str):  # from a batch of replies
        value = value["result"]
    fields: Fields = value if isinstance(value, dict) else {}
    try:
        if isinstance(value, str):
            return from_text(value.strip(), number)
        if not isinstance(value, dict):
            raise Malformed(f"{reprlib.repr(value)} is not a transaction")
        if isinstance(fields.get("tx"), dict):
            return [_decoded_psbt(fields, number)]
        if "tx" in fields or "prevouts" in fields:
            return [own_form(fields, number)]
        if "psbt" in fields:
            return from_text(str(fields["psbt"]).strip(), number)
        if "vin" in fields or "hex" in fields:
            return [_described(fields, number)]
        names = reprlib.repr(list(fields))
        raise Malformed(f"this JSON is of no known form: it has no tx, hex, vin or psbt, only {names}")
    except Malformed as error:
        return [BadLine(number, str(error), fields)]


def own_form(fields: Fields, number: int) -> Line:
    raw = hex_bytes(fields.get("tx", fields.get("hex")), "tx")
    tx, given = transaction(raw, "tx"), fields.get("prevouts")
    if given is None:
        return Line(number, tx, raw, None, fields)
    if not isinstance(given, list):
        raise Malformed("prevouts is not a list")
    if len(given) != (count := len(tx.outpoints)) and not tx.is_coinbase:
        raise Malformed(f"{len(given)} prevouts for {count} inputs; give null for one that is not known")
    prevouts, hints = [], _NO_HINTS
    for index, item in enumerate(given[:count] or [None] * count):
        prevouts.append(None if item is None else _own_prevout(item, index))
        if item and "internal_key" in item:
            root = hex_bytes(item.get("merkle_root") or "", f"prevouts[{index}].merkle_root")
            key = hex_bytes(item["internal_key"], f"prevouts[{index}].internal_key")
            hints = hints.joined(Hints((key,), (root,)))
    return Line(number, tx, raw, prevouts, fields, None, None, hints)


def _own_prevout(item: object, index: int) -> TxOut:
    if not isinstance(item, dict):
        raise Malformed(f"prevouts[{index}] is not an object with amount and script_pubkey")
    try:
        return TxOut(
            _satoshis(item.get("amount"), "amount"), hex_bytes(item.get("script_pubkey"), "script_pubkey")
        )
    except Malformed as error:
        raise Malformed(f"prevouts[{index}].{error}") from None


def _described(fields: Fields, number: int) -> Line:
    """Core's or Esplora's. Without `hex`, the transaction is put together from its parts."""
    inputs = _objects(fields.get("vin", []), "vin")
    raw = hex_bytes(fields["hex"], "hex") if "hex" in fields else _assembled(fields)
    tx = transaction(raw, "hex")
    if "vin" in fields and len(inputs) != len(tx.outpoints):
        raise Malformed(f"vin has {len(inputs)} inputs, and hex has {len(tx.outpoints)}")
    prevouts = [
        _output(txin["prevout"], f"vin[{index}].prevout") if txin.get("prevout") else None
        for index, txin in enumerate(inputs)
    ]
    status = fields.get("status")
    block = _hash_or_none(status.get("block_hash") if isinstance(status, dict) else fields.get("blockhash"))
    warning = ""
    if _hash_or_none(fields.get("txid")) not in (None, tx.txid):
        warning = f"its txid field is not that of its contents, which are judged as {to_hex(tx.txid)}"
    return Line(number, tx, raw, prevouts or None, fields, block=block, warning=warning)


def _decoded_psbt(fields: Fields, number: int) -> Line:
    """What `decodepsbt` prints."""
    inputs, vin = _objects(fields.get("inputs"), "inputs"), _objects(fields["tx"].get("vin"), "tx.vin")
    if len(inputs) != len(vin):
        raise Malformed(f"inputs has {len(inputs)} items, and tx.vin has {len(vin)}")
    prevouts, unfinished, finished = list[TxOut | None](), {}, []
    for index, (txin, facts) in enumerate(zip(vin, inputs, strict=True)):
        if isinstance(described := facts.get("non_witness_utxo"), dict):
            parent = transaction(_assembled(described), f"inputs[{index}].non_witness_utxo")
            point = _input(txin | {"scriptSig": ""}, f"tx.vin[{index}]").outpoint
            prevouts.append(output_of_parent(parent, point))
        else:
            spent = facts.get("witness_utxo")
            prevouts.append(_output(spent, f"inputs[{index}]'s spent output") if spent else None)
        script, witness = facts.get("final_scriptSig"), facts.get("final_scriptwitness")
        if not script and not witness:
            lists = [facts.get("partial_signatures"), facts.get("taproot_script_path_sigs")]
            count = sum(len(each) for each in lists if isinstance(each, dict | list))
            unfinished[index] = count + ("taproot_key_path_sig" in facts)
        finished.append(txin | {"scriptSig": script or {"hex": ""}, "txinwitness": witness})
    require_final(unfinished, prevouts)
    raw = _assembled(fields["tx"] | {"vin": finished})
    keys, roots = (
        tuple(hex_bytes(facts[name], name) for facts in inputs if name in facts)
        for name in ("taproot_internal_key", "taproot_merkle_root")
    )
    return Line(number, transaction(raw, "tx"), raw, prevouts, fields, hints=Hints(keys, roots))


def _assembled(fields: Fields) -> bytes:
    inputs = [_input(txin, f"vin[{n}]") for n, txin in enumerate(_objects(fields.get("vin"), "vin"))]
    outputs = [_output(out, f"vout[{n}]") for n, out in enumerate(_objects(fields.get("vout"), "vout"))]
    version = fields.get("version")
    if type(version) is int and -(2**31) <= version < 0:  # as programs that hold it signed print it
        version += 2**32
    return serialize(inputs, outputs, _u32(version, "version"), _u32(fields.get("locktime"), "locktime"))


def _input(txin: Fields, name: str) -> TxIn:
    if "coinbase" in txin:
        point, script = NULL_OUTPOINT, txin["coinbase"]
    else:
        if not (txid := _hash_or_none(txin.get("txid"))):
            raise Malformed(f"{name}.txid is not 64 hex digits")
        point = outpoint(txid, _u32(txin.get("vout"), f"{name}.vout"))
        script = _inner_hex(txin["scriptSig"]) if "scriptSig" in txin else txin.get("scriptsig")
    items = txin.get("txinwitness") or txin.get("witness") or []
    if not isinstance(items, list):
        raise Malformed(f"{name}'s witness is not a list")
    witness = [hex_bytes(item, f"an item of {name}'s witness") for item in items]
    sequence = _u32(txin.get("sequence"), f"{name}.sequence")
    return TxIn(point, hex_bytes(script, f"{name}'s script"), sequence, witness)


def _output(item: object, name: str) -> TxOut:
    if isinstance(item, dict) and "scriptPubKey" in item:
        amount = _coins(item.get("value", item.get("amount")), f"{name}.value")
        return TxOut(amount, hex_bytes(_inner_hex(item["scriptPubKey"]), f"{name}.scriptPubKey.hex"))
    if isinstance(item, dict) and "scriptpubkey" in item:
        amount = _satoshis(item.get("value"), f"{name}.value")
        return TxOut(amount, hex_bytes(item["scriptpubkey"], f"{name}.scriptpubkey"))
    raise Malformed(f"{name} has neither Core's scriptPubKey nor Esplora's scriptpubkey")


def _satoshis(amount: object, name: str) -> int:
    if isinstance(amount, str) and amount.isdecimal() and len(amount) <= len(str(MAX_MONEY)):
        amount = int(amount)  # as programs write 64-bit numbers for JavaScript's sake
    # Even 1.0 is refused: it is more likely a coin than a satoshi.
    if type(amount) is not int or not 0 <= amount <= MAX_MONEY:
        raise Malformed(f"{name} is {_shown(amount)}; give whole satoshis, from 0 to {MAX_MONEY}")
    return amount


def _coins(value: object, name: str) -> int:
    amount = fixed_point(str(value)) if isinstance(value, int | Decimal | str) else None
    if amount is None or not 0 <= amount <= MAX_MONEY:
        raise Malformed(f"{name} is {_shown(value)}; Core's form has up to 21 million coins, to 8 decimals")
    return amount


def _u32(value: object, name: str) -> int:
    if isinstance(value, str) and value.isdecimal() and len(value) <= 10:
        value = int(value)
    if type(value) is not int or not 0 <= value < 2**32:
        raise Malformed(f"{name} is {_shown(value)}; give a whole number from 0 to {2**32 - 1}")
    return value


def _objects(value: object, name: str) -> list[Fields]:
    if not isinstance(value, list) or not all(isinstance(item, dict) for item in value):
        raise Malformed(f"{name} is {'missing' if value is None else 'not a list of objects'}")
    return value


def _inner_hex(script: object) -> object:
    return script.get("hex") if isinstance(script, dict) else script


def _hash_or_none(value: object) -> bytes | None:
    try:
        data = hex_bytes(value, "")
    except Malformed:
        return None
    return data[::-1] if len(data) == 32 else None


def _shown(value: object) -> str:
    return (
        "missing" if value is None else str(value)[:30] if isinstance(value, Decimal) else reprlib.repr(value)
    )
