"""Records bitcoind's answers to inputs of our own making: `python -m tests.known.record`.

The tests beside this file replay them, so a fresh clone needs neither bitcoind nor public test data to notice
a wrong salt, tag, prefix or layout. Every bitcoind here stays on loopback and looks for no peers.
"""

import json
import lzma
import socket
import tempfile
from pathlib import Path

from p2p import cipher, messages
from p2p.transport import encode_command
from script.hashes import hash160, sha256
from script.program import split
from script.taproot import leaf_hash
from script.transaction import Transaction, TxIn, TxOut, outpoint
from tests.support.bitcoind import HOST, running_bitcoind
from tests.support.scripts import BARE, KEYS, NATIVE, NESTED, P2SH, P2WSH, TAPSCRIPT, Draft, Program, asm
from validator.consensus.networks import NETWORKS, REGTEST
from validator.synthetic.mining import genesis, mine, write_blocks

KNOWN = Path(__file__).resolve().parents[2] / "fixtures" / "known"
PINGS = 230  # both ciphers change their keys after 224 packets
_KEY, _HASH = KEYS[1], hash160(KEYS[1].public)
OUTPUT_SCRIPTS = [
    asm("DUP HASH160", _HASH, "EQUALVERIFY CHECKSIG"),
    asm("HASH160", _HASH, "EQUAL"),
    asm(0, _HASH),
    asm(0, sha256(_HASH)),
    asm(1, _KEY.xonly),
    asm(1, b"\x4e\x73"),
    asm(16, bytes(range(40))),
    asm(0, bytes(21)),
    *(asm(key, "CHECKSIG") for key in (_KEY.public, _KEY.uncompressed, _KEY.hybrid, _KEY.xonly)),
    *(asm(1, *[_KEY.public] * count, count, "CHECKMULTISIG") for count in (1, 16, 17, 20, 21)),
    *(asm(needed, _KEY.public, _KEY.public, 2, "CHECKMULTISIG") for needed in (0, 2, 3)),
    asm("RETURN", b"data", 16),
    asm("RETURN NOP"),
    b"",
]


def packets_to_send(session, version):
    """All that follows our key: no garbage, the transport's version, the handshake, and the pings."""
    contents = [b"", b"\0" + encode_command("version") + version, b"\0" + encode_command("verack")]
    contents += [b"\x12" + n.to_bytes(8) for n in range(PINGS)]
    return session.our_terminator + b"".join(map(session.encrypt, contents))


def record_handshake(core):
    (secret, public), heard = cipher.new_key(), b""
    version = messages.version(messages.Version(70016, 0, 0, 1, "/known/", 0)).payload
    with socket.create_connection((HOST, core.port)) as line:
        line.sendall(public)
        while len(heard) < cipher.KEY_SIZE:
            heard += line.recv(1 << 16)
        shared = cipher.shared_secret(secret, public, heard[: cipher.KEY_SIZE], initiating=True)
        line.sendall(sent := packets_to_send(cipher.Session(shared, REGTEST.magic, True), version))

        def peer():
            return core.rpc("getpeerinfo")[0]

        core.wait_until(lambda: peer()["bytessent_per_msg"].get("pong", 0) == PINGS * (1 + 8 + 20))
        facts = peer()
        while len(heard) < facts["bytessent"]:
            heard += line.recv(1 << 16)
    texts = {"secret": secret, "public": public, "version": version, "sent": sha256(sent), "heard": heard}
    return {name: data.hex() for name, data in texts.items()} | {"session_id": facts["session_id"]}


def _spends():
    """Each kind of signature hash, as a program without its signature and the function that signs for it."""
    check, key_hash = asm(_KEY.public, "CHECKSIG"), OUTPUT_SCRIPTS[0]
    separated = asm("NOP CODESEPARATOR") + check + asm("0 IF CODESEPARATOR ENDIF")
    signed_part = b"".join(split(separated)[0][2:])
    for hash_type in (1, 2, 3, 0x81, 0x82, 0x83, 0, 0x44):
        for program, digest, code in (
            (Program(BARE, separated), "legacy", signed_part),
            (Program(P2SH, check), "legacy", check),
            (Program(P2WSH, separated), "segwit", signed_part),
            (Program(NATIVE, asm(0, _HASH), [_KEY.public]), "segwit", key_hash),
            (Program(NESTED, asm(0, _HASH), [_KEY.public]), "segwit", key_hash),
        ):
            yield program, lambda h, n, t=hash_type, d=digest, c=code: _KEY.ecdsa(getattr(h, d)(n, c, t), t)

    leaf = asm("NOP CODESEPARATOR", _KEY.xonly, "CHECKSIG")
    for hash_type in (0, 1, 2, 3, 0x81, 0x82, 0x83):
        annex = b"\x50annex" if hash_type & 1 else b""
        head = (hash_type, sha256(bytes([len(annex)]) + annex) if annex else b"")
        for program, signed in (
            (Program(NATIVE, asm(1, _KEY.xonly), annex=annex), head),
            (
                Program(TAPSCRIPT, leaf, annex=annex, path=bytes(32) + b"\xff" * 32),
                (*head, leaf_hash(leaf), 1),
            ),
        ):
            yield program, lambda h, n, s=signed: _KEY.schnorr(h.taproot(n, *s)) + bytes(s[:1]).strip(b"\0")


def signed_chain():
    """Its last block has a spend of each kind, as the second of three inputs.

    The first with SINGLE has no matching output. Output indexes pass 255, which tests the UTXO hash's order.
    """
    blocks, spends = [genesis()], list(_spends())
    for _ in range(100):
        blocks.append(mine(blocks[-1]))
    scripts = [script for program, _ in spends for script in (b"\x51", program.wrapped()[0], b"\x51")]
    outputs = [TxOut(1000 + n, script) for n, script in enumerate([*scripts, *OUTPUT_SCRIPTS * 5])]
    transactions = [funding := Transaction.build([TxIn(outpoint(blocks[1].coinbase.txid, 0))], outputs)]
    for number, (program, sign) in enumerate(spends):
        draft, places = Draft(3, 1 if number == 10 else 2, locktime=7), range(3 * number, 3 * number + 3)
        draft.tx.outpoints = [outpoint(funding.txid, n) for n in places]
        draft.tx.sequences = [0xFFFF_FFF0 + n for n in range(3)]
        draft.amounts = [1000 + n for n in places]
        signature = sign(draft.spend(program, 1).hasher(), 1)
        draft.spend(program._replace(arguments=[signature, *program.arguments]), 1)
        transactions.append(Transaction.parse(draft.tx.serialize()))
    return [block.raw for block in (*blocks, mine(blocks[-1], transactions))]


def record_chain(core, scratch):
    blocks = signed_chain()
    assert set(core.submit(blocks[1:])) == {None}
    (KNOWN / "signed.blk.xz").write_bytes(lzma.compress(write_blocks(scratch / "chain", blocks).read_bytes()))
    facts = core.rpc("gettxoutsetinfo") | core.rpc("gettxoutsetinfo", "muhash")
    names = ("height", "bestblock", "txouts", "transactions", "bogosize", "hash_serialized_3", "muhash")
    return {name: facts[name] for name in names}


def record_network(core):
    info, forks = core.rpc("getblockchaininfo"), core.rpc("getdeploymentinfo")["deployments"]
    described = [core.rpc("decodescript", script.hex()) for script in OUTPUT_SCRIPTS]
    return {
        "chain": info["chain"],
        "genesis": info["bestblockhash"],
        "chainwork": info["chainwork"],
        "target": info["target"],
        "magic": (core.folder / "blocks/blk00000.dat").read_bytes()[:4].hex(),
        "activations": {name: fork["height"] for name, fork in forks.items() if fork["type"] == "buried"},
        "outputs": [[each["type"], each.get("address")] for each in described],
    }


def main():
    answers = {"networks": {}}
    for name in NETWORKS:
        with (
            tempfile.TemporaryDirectory() as folder,
            running_bitcoind(Path(folder), "-blocksxor=0", network=name) as core,
        ):
            answers["networks"][name] = record_network(core)
            if name == REGTEST.name:
                answers["bitcoind"] = core.rpc("getnetworkinfo")["subversion"]
                answers["handshake"] = record_handshake(core)
                answers["utxo_set"] = record_chain(core, Path(folder))
    (KNOWN / "answers.json").write_text(json.dumps(answers, indent=1) + "\n")


if __name__ == "__main__":
    main()
