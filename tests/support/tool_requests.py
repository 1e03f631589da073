"""Seeded requests for the calls that read no chain, good and bad. Each group yields (method, *params)."""

import random
from itertools import product

from base58 import b58encode_check
from btclib_secp256k1.keys import pubkey_from_prvkey

from script.hashes import hash160, sha256
from script.program import push, push_number
from script.templates import (
    PAY_TO_ANCHOR,
    pay_to_multisig,
    pay_to_pubkey,
    pay_to_pubkey_hash,
    pay_to_script_hash,
    pay_to_witness_program,
)
from script.transaction import TxIn, TxOut, outpoint, serialize
from validator.consensus.networks import REGTEST
from validator.descriptors.addresses import address_of
from validator.descriptors.checksums import BECH32, TO_LETTERS, with_checksum

SECRETS = [sha256(bytes([n])) for n in range(21)]
KEYS = [pubkey_from_prvkey(secret) for secret in SECRETS]
WIFS = [b58encode_check(b"\xef" + secret + b"\x01").decode() for secret in SECRETS]
LONG_KEY = pubkey_from_prvkey(SECRETS[0], compressed=False)
LONG_WIF = b58encode_check(b"\xef" + SECRETS[0]).decode()
HYBRID_KEY = bytes([6 + LONG_KEY[-1] % 2]) + LONG_KEY[1:]
TPRV = b58encode_check(REGTEST.extended_secret_prefix + bytes(9) + SECRETS[1] + b"\0" + SECRETS[2]).decode()
TPUB = b58encode_check(REGTEST.extended_public_prefix + bytes(9) + SECRETS[3] + KEYS[4]).decode()
TXID = "ab" * 32


def p2sh(script):
    return pay_to_script_hash(hash160(script))


def p2wsh(script):
    return pay_to_witness_program(0, sha256(script))


P2PKH, P2WPKH = pay_to_pubkey_hash(hash160(KEYS[0])), pay_to_witness_program(0, hash160(KEYS[0]))
MULTISIG = pay_to_multisig(3, KEYS[:4])
# and_v(v:pk(A),or_d(pk(B),older(5)))
MINISCRIPT = push(KEYS[0]) + b"\xad" + push(KEYS[1]) + b"\xac\x73\x64" + push_number(5) + b"\xb2\x68"
PAYABLE = [
    *(P2PKH, P2WPKH, p2sh(MULTISIG), p2wsh(MULTISIG), PAY_TO_ANCHOR),
    *(pay_to_witness_program(version, KEYS[0][1:]) for version in (1, 2, 16)),
    *(pay_to_witness_program(1, bytes(size)) for size in (2, 32, 40)),
]
ADDRESSES = [address_of(script, REGTEST) for script in PAYABLE]


def _bech32(prefix, symbols, constant):
    expanded = bytes([*(c >> 5 for c in prefix.encode()), 0, *(c & 31 for c in prefix.encode())])
    checksum = BECH32.of(expanded + symbols, BECH32.as_remainder(constant))
    return f"{prefix}1{(symbols + checksum).translate(TO_LETTERS).decode()}"


def addresses():
    chance = random.Random(1)
    texts = [
        "",
        " ",
        "bcrt",
        "bcrt1",
        "BCRT1qqqqqq",
        "1" * 101,
        "bcrt1" + "q" * 90,
        "é",
        "bcrt1éqqqqqq",
        WIFS[0],
    ]
    texts += [
        b58encode_check(data).decode() for data in (b"", b"\x6f" + bytes(19), bytes(21), b"\xc4" + bytes(21))
    ]
    for address in ADDRESSES:
        texts += [address, address.upper(), f" {address}\n", address[:-1], address[:9] + address[9:].upper()]
        for count in (1, 1, 2, 2, 2, 3):
            letters = list(address)
            for place in chance.sample(range(4, len(letters)), count):
                letters[place] = chance.choice("qpzry9x8gf2tvdw0s3jn54khce6mua7l1b")
            texts.append("".join(letters))
    for version, size, constant in product((0, 1, 17), (0, 1, 2, 4, 32, 33, 52, 64, 66), (1, 0x2BC830A3)):
        texts.append(_bech32("bcrt", bytes([version]) + bytes(size), constant))
    texts += [_bech32("bcrt", b"", 1), _bech32("bcrtx", bytes(33), 1), _bech32("bcrt", bytes(52) + b"\1", 1)]
    return [("validateaddress", text) for text in texts]


def scripts():
    bare = [pay_to_pubkey(key) for key in (KEYS[0], LONG_KEY, HYBRID_KEY, b"\2" + bytes(32))]
    bare += [MULTISIG, pay_to_multisig(1, [LONG_KEY]), pay_to_multisig(17, KEYS[:20]), MINISCRIPT]
    odd = [
        "",
        "51",
        "6a",
        "6a01aa",
        "6aac",
        "4c",
        "ba",
        "50",
        "7e",
        "ff",
        "0003aabbcc",
        "4d0902" + "00" * 521,
    ]
    yield from [
        ("decodescript", text) for text in [*(each.hex() for each in PAYABLE + bare), *odd, "z", "abc"]
    ]
    keys = [key.hex() for key in KEYS]
    lists = [keys[:3], keys[:15], keys[:16], keys, [], [keys[0], LONG_KEY.hex()], [HYBRID_KEY.hex()]]
    for listed, kind in product(lists, ("legacy", "p2sh-segwit", "bech32")):
        yield "createmultisig", 1, listed, kind
    for params in [(0, keys[:1]), (2, keys[:1]), (1, ["z"]), (1, ["02"]), (1, ["02" + "00" * 32]), (1, [5])]:
        yield "createmultisig", *params
    yield from [("createmultisig", 1, keys[:1], kind) for kind in ("bech32m", "other")]


def descriptors():
    a, b, x = KEYS[0].hex(), KEYS[1].hex(), KEYS[2][1:].hex()
    fixed = [f"{name}({a})" for name in ("pk", "pkh", "wpkh", "combo", "tr", "rawtr")]
    fixed += [f"sh(wpkh({WIFS[0]}))", f"pkh({LONG_WIF})", f"tr({WIFS[1]})", f"wsh(sortedmulti(1,{b},{a}))"]
    fixed += [
        f"tr({x},{{pk({a}),multi_a(1,{x},{b})}})",
        f"wsh(and_v(v:pk({a}),older(5)))",
        f"tr(musig({a},{b}))",
    ]
    fixed += [f"addr({ADDRESSES[1].upper()})", f"raw({P2PKH.hex().upper()})", "raw(51)", f"pkh({TPUB}/1h)"]
    ranged = [f"wpkh([aabbccdd/84'/1h]{TPUB}/<0;1>/*)", f"combo({TPRV}/0h/*h)", f"tr({TPRV}/1'/*)"]
    wrong = ["", "x", "pk()", f"pk( {a})", f"wpkh({LONG_KEY.hex()})", f"pk({HYBRID_KEY.hex()})", f"pk({x})"]
    wrong += [
        "raw()",
        "raw(5)",
        "addr(x)",
        "sh(raw(51))",
        f"sh(sh(pk({a})))",
        f"wsh({a})",
        "raw(é)",
        "older(1)",
    ]
    wrong += [f"multi({count},{a})" for count in ("0", "2", "x")] + [
        f"multi(1,{a},{a},{a},{a})",
        f"rawtr({x},{x})",
    ]
    wrong += [f"pk({TPUB}/{path})" for path in ("x", "2147483648", "<0>", "<0;0>", "<0;1>/<0;1>", "*/0")]
    wrong += [
        f"pk({origin}{a})"
        for origin in ("[aa]", "[zzzzzzzz]", "aabbccdd]", "[aabbccdd]]", "[aabbccdd/<0;1>]")
    ]
    wrong += ["raw(51)#", "raw(51)##", "raw(51)#qqqqqqqq", f"pk({a}/0)"]
    yield from [("getdescriptorinfo", text) for text in fixed + ranged + wrong]
    yield from [("deriveaddresses", with_checksum(text)) for text in fixed + ranged]
    yield from [
        ("deriveaddresses", with_checksum(text), [2**31 - 3, 2**31 - 1]) for text in fixed[:1] + ranged
    ]
    for bounds in (0, 20, -1, 2**31, [2, 1], [-1, 1], [0, 10**6], [1], "1", 1.5):
        yield "deriveaddresses", with_checksum(ranged[0]), bounds
    yield "deriveaddresses", fixed[1]


def messages():
    for key, text in product((WIFS[0], LONG_WIF, "x", TPRV), ("", "grüße" * 100)):
        yield "signmessagewithprivkey", key, text
    for address, signature in product(
        (ADDRESSES[0], ADDRESSES[1], "x"), ("", "A", "AB==", "A" * 87 + "=", "é===")
    ):
        yield "verifymessage", address, signature, ""


def transactions():
    point, pay = {"txid": TXID, "vout": 0}, {ADDRESSES[0]: 1}
    for locktime, replaceable, sequence in product((0, 1), (None, True, False), (None, 2**32 - 1)):
        yield "createrawtransaction", [point | {"sequence": sequence}], pay, locktime, replaceable
    for fields in (
        {"txid": None},
        {"txid": "ab"},
        {"vout": "0"},
        {"vout": -1},
        {"vout": 2**31},
        {"sequence": -1},
    ):
        yield "createrawtransaction", [point | fields], pay
    amounts = [{ADDRESSES[1]: value} for value in ("0.1", 1e-8, "1e-9", -1, "x", 21e6 + 1, None)]
    data = [{"data": value} for value in ("aa", "01", 12, "", "z", "00" * 80, None)]
    every = [{address: n} for n, address in enumerate(ADDRESSES)]
    for outputs in (
        *amounts,
        *data,
        every,
        [pay, pay],
        data[:2],
        [pay | data[0]],
        [[]],
        {"x": 1},
        [],
        None,
        "x",
    ):
        yield "createrawtransaction", [], outputs
    for locktime, version in ((-1, 2), (2**32, 2), (0, 0), (0, 1), (0, 3), (0, 4), (0, -1)):
        yield "createrawtransaction", [point], pay, locktime, None, version
    txin = TxIn(outpoint(bytes(32), 1), b"\x51", 5)
    raws = [
        serialize(ins, [TxOut(1, P2PKH)] * n)
        for ins in ([], [txin], [txin._replace(witness=[b"a"])])
        for n in range(3)
    ]
    for text, is_witness in product(
        [raw.hex() for raw in raws] + ["", "zz", raws[4].hex() + "00"], (None, True, False)
    ):
        yield "decoderawtransaction", text, is_witness


def _spendable():
    """An output script of each kind that can be signed for, with the script that it hides."""
    yield from [(script, None) for script in (P2PKH, P2WPKH, PAY_TO_ANCHOR, b"\x51", MULTISIG, PAYABLE[5])]
    yield from [(pay_to_pubkey(LONG_KEY), None), (pay_to_witness_program(0, hash160(LONG_KEY)), None)]
    yield p2sh(P2WPKH), P2WPKH
    for inner in (MULTISIG, P2PKH, pay_to_pubkey(KEYS[1]), MINISCRIPT, b"\x51"):
        yield from [(outer, inner) for outer in (p2sh(inner), p2wsh(inner), p2sh(p2wsh(inner)))]


SPENDABLE = list(_spendable())


def previous_outputs(txid=TXID):
    return [
        {
            "txid": txid,
            "vout": n,
            "scriptPubKey": outer.hex(),
            "amount": 1,
            "redeemScript": inner and inner.hex(),
        }
        for n, (outer, inner) in enumerate(SPENDABLE)
    ]


def unsigned(txid=TXID):
    inputs = [TxIn(outpoint(bytes.fromhex(txid)[::-1], n), b"", 5) for n in range(len(SPENDABLE))]
    return serialize(inputs, [TxOut(1000, P2WPKH)] * 8).hex()


def signing():
    sign, known = ("signrawtransactionwithkey", unsigned()), previous_outputs()
    for keys in ([], WIFS[:1], WIFS[1:3], [*WIFS[:4], LONG_WIF], ["x"], [5]):
        yield *sign, keys, known
    for hash_type in ("ALL", "NONE|ANYONECANPAY", "SINGLE", "SINGLE|ANYONECANPAY", "all"):
        yield *sign, WIFS[:4], known, hash_type
    yield *sign, WIFS[:4], known[1:]
    hidden = known[-2]
    for fields in (
        *(
            {name: value}
            for name in ("txid", "vout", "scriptPubKey", "redeemScript")
            for value in (None, "zz", -1)
        ),
        *({"witnessScript": text} for text in ("51", "52")),
        {"redeemScript": "52"},
        {"redeemScript": hidden["scriptPubKey"], "witnessScript": "51"},
    ):
        yield *sign, [], [hidden | fields]
    yield *sign, WIFS[:1], [{name: value for name, value in known[1].items() if name != "amount"}]
    yield *sign, [], [known[0], known[1] | {"vout": 0}]
    yield *sign, [], [5]
    yield "signrawtransactionwithkey", "00", []
    yield from [("combinerawtransaction", texts) for texts in ([], [unsigned()], [unsigned(), "00"], [5])]


GROUPS = {
    group.__name__: group for group in (addresses, scripts, descriptors, messages, transactions, signing)
}
