"""The calls that mine blocks on demand."""

import trio

from script.block import block_hash
from script.encoding import DecodeError
from script.hashes import to_hex
from script.piece import BarePiece, Piece
from script.transaction import Transaction
from validator.chain.submit import Submission
from validator.chain.trial import try_block
from validator.consensus.rejection import Rejection
from validator.descriptors import parsing
from validator.descriptors.addresses import AddressError, script_of
from validator.descriptors.descriptor import DescriptorError
from validator.descriptors.text import read_hex
from validator.mining.blocks import NONCES, assemble, find_nonce
from validator.mining.templates import Draft
from validator.node.rpc.calls import Call
from validator.node.rpc.changes import result_of, submitted
from validator.node.rpc.context import Context
from validator.node.rpc.describe import Facts
from validator.node.rpc.errors import ErrorCode, RpcError
from validator.node.rpc.values import UINT64, expect, integer

MAX_TRIES = 1_000_000
_QUICK_TRIES = 100  # on regtest every other nonce will do, so only a real search is worth a thread
_SEARCH_TRIES = 1 << 18  # a search can be cancelled this often
_CORES_WORDS = {
    "bad-txns-inputs-missingorspent": "CheckTxInputs: inputs missing/spent in transaction",
    "bad-txns-nonfinal": "contains a non-BIP68-final transaction",
}


async def generatetoaddress(
    context: Context, nblocks: int, address: str, maxtries: int = MAX_TRIES
) -> list[str]:
    """Mines blocks that pay an address, and gives their hashes. It stops early after `maxtries` nonces."""
    count, tries = integer(nblocks), integer(maxtries) % 2**64  # as in Core, -1 is no limit
    return await _generate(context, _address_script(context, address, "Error: Invalid address"), count, tries)


async def generatetodescriptor(
    context: Context, num_blocks: int, descriptor: str, maxtries: int = MAX_TRIES
) -> list[str]:
    """Mines blocks that pay a descriptor, and gives their hashes. It stops early after `maxtries` nonces."""
    count, tries = integer(num_blocks), integer(maxtries, UINT64)
    try:
        script = await _descriptor_script(context, descriptor)
    except DescriptorError as error:
        raise RpcError(ErrorCode.NOT_FOUND, str(error)) from None
    return await _generate(context, script, count, tries)


async def generateblock(
    context: Context, output: str, transactions: list[object], submit: bool = True
) -> Facts:
    """Mines one block that pays an address or a descriptor, and holds exactly these transactions, each given
    as hex or by its txid in the pool. Their fees are not claimed. Unless `submit`, it is only returned."""
    try:
        pay_to = await _descriptor_script(context, output)
    except DescriptorError:
        pay_to = _address_script(context, output, "Error: Invalid address or descriptor")
    included = [_transaction(context, expect(text, str)) for text in transactions]
    async with context.changing:
        raw, _ = await _solve(await _valid_draft(context, pay_to, included), MAX_TRIES)
        if raw is None:
            raise RpcError(ErrorCode.MISC, "Failed to make block.")
        if submit:
            await _connect(context, raw)
    return {"hash": to_hex(block_hash(raw))} | ({} if submit else {"hex": raw.hex()})


def generate(context: Context) -> None:
    """This old call needed a wallet. Use generatetoaddress or generatetodescriptor."""
    raise RpcError(ErrorCode.METHOD_NOT_FOUND, context.calls["generate"].help)


def _transaction(context: Context, text: str) -> Piece:
    raw = read_hex(text) or b""
    if len(raw) == 32:
        if entry := context.node.pool.by_txid.get(raw[::-1]):
            return entry
        raise RpcError(ErrorCode.NOT_FOUND, f"Transaction {text} not in mempool.")
    try:
        tx = Transaction.parse(raw)
    except DecodeError:
        message = f"Transaction decode failed for {text}. Make sure the tx has at least one input."
        raise RpcError(ErrorCode.DESERIALIZATION, message) from None
    return BarePiece(raw, tx.txid, tx.wtxid)


def _address_script(context: Context, address: str, complaint: str) -> bytes:
    try:
        return script_of(address, context.network)
    except AddressError:
        raise RpcError(ErrorCode.NOT_FOUND, complaint) from None


async def _descriptor_script(context: Context, text: str) -> bytes:
    """Raises DescriptorError if the text is no descriptor."""
    if parsing.is_keyless(text):
        descriptors = parsing.parse(text, context.network)
    else:
        descriptors = await trio.to_thread.run_sync(parsing.parse, text, context.network)
    if len(descriptors) > 1:
        raise RpcError(ErrorCode.INVALID_PARAMETER, "Multipath descriptor not accepted")
    if descriptors[0].is_ranged:
        message = "Ranged descriptor not accepted. Maybe pass through deriveaddresses first?"
        raise RpcError(ErrorCode.INVALID_PARAMETER, message)
    try:
        scripts = descriptors[0].scripts()
    except DescriptorError as error:
        raise RpcError(ErrorCode.NOT_FOUND, str(error)) from None
    return scripts[len(scripts) // 2]  # of combo()'s, P2WPKH if the key allows it, and otherwise P2PKH


async def _valid_draft(context: Context, pay_to: bytes, included: list[Piece]) -> Draft:
    miner = context.node.miner
    while True:
        tip, draft = context.view.tip, miner.draft(miner.template(use_pool=False), pay_to, included)
        try:
            await result_of(try_block(context.chain, assemble(*draft)), context)
        except Rejection as rejection:
            if context.view.tip is tip:  # or else a peer's block came meanwhile, and the draft is stale
                raise RpcError(ErrorCode.VERIFY, _complaint(rejection)) from None
        else:
            return draft


async def _generate(context: Context, pay_to: bytes, count: int, tries: int) -> list[str]:
    miner, hashes = context.node.miner, list[str]()
    while len(hashes) < count and tries and not context.node.stop_requested:
        async with context.changing:
            await context.node.prepare_for([])
            raw, used = await _solve(miner.draft(miner.template(), pay_to), tries)
            tries -= used
            if raw:
                await _connect(context, raw)
                hashes.append(to_hex(block_hash(raw)))
    return hashes


async def _solve(draft: Draft, tries: int) -> tuple[bytes | None, int]:
    """The block if a nonce was found, and how many failed."""
    nonces = range(min(tries, NONCES))
    nonce = find_nonce(draft.header, nonces[:_QUICK_TRIES])
    for start in nonces[_QUICK_TRIES::_SEARCH_TRIES] if nonce is None else ():
        nonce = await trio.to_thread.run_sync(find_nonce, draft.header, nonces[start:][:_SEARCH_TRIES])
        if nonce is not None:
            break
    if nonce is None:
        return None, len(nonces)
    return assemble(draft.header._replace(nonce=nonce), draft.coinbase, draft.transactions), nonce


async def _connect(context: Context, raw: bytes) -> None:
    submission = await submitted(context, Submission(context.chain, raw, our_own=True))
    answer = submission.finish()
    if answer == "duplicate-invalid":
        raise RpcError(ErrorCode.INTERNAL, "ProcessNewBlock, block not accepted")
    if submission.rejection:
        raise RpcError(ErrorCode.MISC, _complaint(submission.rejection))


def _complaint(rejection: Rejection) -> str:
    """Core's words, where clients look for the txid in them, and then our explanation."""
    words = ""
    if rejection.txid and rejection.input_index is not None and rejection.reason in _CORES_WORDS:
        words = f", {_CORES_WORDS[rejection.reason]} {to_hex(rejection.txid)}"
    return (
        f"TestBlockValidity failed: {rejection.reason}{words}{str(rejection).removeprefix(rejection.reason)}"
    )


CALLS = [
    Call(generatetoaddress, hidden=True),
    Call(generatetodescriptor, hidden=True),
    Call(generateblock, hidden=True),
    Call(generate, hidden=True),
]
