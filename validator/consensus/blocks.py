"""The rules for a block's body that need no coins."""

from collections.abc import Callable, Iterable
from typing import Final, NamedTuple

from script.block import HEADER_SIZE, Block, Header, merkle_root, read_transactions
from script.encoding import DecodeError, read_compact_size
from script.hashes import hash256
from script.program import push_number
from script.transaction import Transaction
from validator.consensus import sigops
from validator.consensus.activation import Row, RuleTable
from validator.consensus.headers import check_proof_of_work
from validator.consensus.networks import Network
from validator.consensus.rejection import Rejection, RejectionKind
from validator.consensus.transactions import MAX_BLOCK_WEIGHT, WITNESS_SCALE, check_transaction, is_final

COMMITMENT_PREFIX: Final = bytes.fromhex("6a24aa21a9ed")
# More than this cannot fit, even at ten bytes each, with no input and no output.
_MOST_TRANSACTIONS: Final = MAX_BLOCK_WEIGHT // WITNESS_SCALE // 10


class Position(NamedTuple):
    """Where in a chain a block stands."""

    height: int
    median_time: int  # of its parent


def parse_block(data: bytes) -> Block:
    """The bytes are a block. Core gives no reject reason here, so this one is ours."""
    try:
        if read_compact_size(data, HEADER_SIZE)[0] > _MOST_TRANSACTIONS:
            _refuse_crowded(Header.parse(data), [tx.txid for tx in read_transactions(data)])
        return Block.parse(data)
    except DecodeError as error:
        raise Rejection("block-decode-failed", str(error), RejectionKind.BAD_COPY) from None


def _refuse_crowded(header: Header, txids: list[bytes]) -> None:
    """What `check_block` would say, without holding transactions that take 75 times their bytes."""
    try:
        _require_merkle_root(header, txids)
        raise Rejection("bad-blk-length", f"{len(txids)} transactions")
    except Rejection as rejection:
        rejection.kind = RejectionKind.BAD_COPY
        raise


def matches_merkle_root(block: Block) -> None:
    """The header commits to exactly these transactions."""
    _require_merkle_root(block.header, [tx.txid for tx in block.transactions])


def _require_merkle_root(header: Header, txids: list[bytes]) -> None:
    root, mutated = merkle_root(txids)
    if root != header.merkle_root:
        raise Rejection("bad-txnmrklroot", "the transactions are not those of the header")
    if mutated:
        raise Rejection("bad-txns-duplicate", "the merkle tree has equal siblings")


def has_legal_size(block: Block) -> None:
    """There is a transaction, and at most 1,000,000 bytes without witnesses."""
    if not block.transactions or block.base_size * WITNESS_SCALE > MAX_BLOCK_WEIGHT:
        raise Rejection("bad-blk-length", f"{len(block.transactions)} transactions, {block.base_size} bytes")


def has_one_coinbase(block: Block) -> None:
    """The first transaction is a coinbase, and no other is."""
    if not block.transactions[0].is_coinbase:
        raise Rejection("bad-cb-missing")
    for index, tx in enumerate(block.transactions):
        if index and tx.is_coinbase:
            raise Rejection("bad-cb-multiple", tx_index=index, txid=tx.txid)


def has_sound_transactions(block: Block) -> None:
    for index, tx in enumerate(block.transactions):
        try:
            check_transaction(tx)
        except Rejection as rejection:
            rejection.tx_index, rejection.txid = index, tx.txid
            raise


def has_few_legacy_sigops(costs: list[int]) -> None:
    """The transactions' own scripts hold at most 20,000 signature operations."""
    if sum(costs) > sigops.MAX_BLOCK_SIGOPS_COST:
        raise Rejection("bad-blk-sigops", f"cost {sum(costs)}")


BLOCK_RULES: Final = (matches_merkle_root, has_legal_size, has_one_coinbase, has_sound_transactions)


def check_block(
    block: Block,
    network: Network,
    proof_of_work: bool = True,
    rules: Iterable[Callable[[Block], None]] = BLOCK_RULES,
) -> list[int]:
    """Core's CheckBlock. Returns each transaction's legacy sigop cost, which connecting needs again."""
    try:
        if proof_of_work:
            check_proof_of_work(block.hash, block.header.bits, network)
        for rule in rules:
            rule(block)
        costs = [sigops.legacy_cost(tx) for tx in block.transactions]
        has_few_legacy_sigops(costs)
    except Rejection as rejection:
        # As in Core, none of these is held against the hash: a merkle root can stand for a second body.
        rejection.kind = RejectionKind.BAD_COPY
        raise
    return costs


def has_final_transactions_by_its_own_time(block: Block, position: Position) -> None:
    """Each lock time has passed by the block's height or time, or is switched off."""
    _require_final(block, position.height, block.header.time)


def has_final_transactions(block: Block, position: Position) -> None:
    """BIP113: each lock time has passed by the block's height or its parent's median time, or is off."""
    _require_final(block, position.height, position.median_time)


def _require_final(block: Block, height: int, time: int) -> None:
    for index, tx in enumerate(block.transactions):
        if not is_final(tx, height, time):
            detail = f"locked until after {tx.locktime}"
            raise Rejection("bad-txns-nonfinal", detail, tx_index=index, txid=tx.txid)


def states_its_height(block: Block, position: Position) -> None:
    """BIP34: the coinbase script starts with the block's height."""
    script = block.transactions[0].script_sigs[0]
    if not script.startswith(push_number(position.height)):
        raise Rejection("bad-cb-height", f"the coinbase script starts {script[:5].hex()}")


def witness_commitment(block: Block) -> bytes | None:
    return _commitment_in(block.transactions[0])


def _commitment_in(coinbase: Transaction) -> bytes | None:
    """The commitment in the coinbase's last output that has one."""
    for script in reversed(coinbase.script_pubkeys):
        if len(script) >= 38 and script.startswith(COMMITMENT_PREFIX):
            return script[6:38]
    return None


def commit_to_witnesses(wtxids: list[bytes], nonce: bytes) -> bytes:
    """`wtxids` are those after the coinbase, which cannot commit to its own."""
    return hash256(merkle_root([bytes(32), *wtxids])[0] + nonce)


def has_no_witnesses(block: Block, position: Position) -> None:
    """No transaction has a witness."""
    _require_no_witnesses(block.size != block.base_size)


def _require_no_witnesses(has_witnesses: bool) -> None:
    if has_witnesses:
        raise Rejection("unexpected-witness", "witnesses without a commitment", RejectionKind.BAD_COPY)


def commits_to_its_witnesses(block: Block, position: Position) -> None:
    """BIP141: the coinbase commits to all witnesses, or there are none."""
    wtxids = [tx.wtxid for tx in block.transactions]
    _require_commitment(block.transactions[0], wtxids, block.size != block.base_size)


def _require_commitment(coinbase: Transaction, wtxids: list[bytes], has_witnesses: bool) -> None:
    commitment = _commitment_in(coinbase)
    if commitment is None:
        _require_no_witnesses(has_witnesses)
        return
    witness = coinbase.witnesses[0]
    if len(witness) != 1 or len(witness[0]) != 32:
        raise Rejection(
            "bad-witness-nonce-size", "the coinbase witness is not 32 bytes", RejectionKind.BAD_COPY
        )
    if commitment != commit_to_witnesses(wtxids[1:], witness[0]):
        raise Rejection(
            "bad-witness-merkle-match", "the witnesses are not those committed to", RejectionKind.BAD_COPY
        )


def has_legal_weight(block: Block, position: Position) -> None:
    """BIP141: the weight is at most 4,000,000."""
    if block.weight > MAX_BLOCK_WEIGHT:
        raise Rejection("bad-blk-weight", f"weight {block.weight}")


# Weight comes after the commitment: until that holds, a sender could have padded the witnesses.
CONTEXTUAL_BLOCK_RULES: Final[RuleTable[Callable[[Block, Position], None]]] = RuleTable(
    [
        Row(has_final_transactions_by_its_own_time, until="csv"),
        Row(has_final_transactions, since="csv"),
        Row(states_its_height, since="bip34"),
        Row(has_no_witnesses, until="segwit"),
        Row(commits_to_its_witnesses, since="segwit"),
        Row(has_legal_weight),
    ]
)


def check_block_in_context(block: Block, position: Position, network: Network) -> None:
    """Core's ContextualCheckBlock, for a block that has passed `check_block`."""
    for rule in CONTEXTUAL_BLOCK_RULES.in_force(network.forks_at(position.height)):
        rule(block, position)


def is_mutated(
    header: Header,
    coinbase: Transaction,
    txids: list[bytes],
    wtxids: list[bytes],
    height: int,
    network: Network,
) -> bool:
    """Core's IsBlockMutated, from hashes alone: might the header stand for another body than this?

    `coinbase` is the first transaction. If it is no coinbase, Core goes on to look for a transaction of 64
    bytes, which could be a node of the tree. Hashes do not show sizes, so the answer here is then yes.
    """
    if not coinbase.is_coinbase:
        return True
    try:
        _require_merkle_root(header, txids)
        if "segwit" in network.forks_at(height):
            _require_commitment(coinbase, wtxids, txids != wtxids)
        else:
            _require_no_witnesses(txids != wtxids)
    except Rejection:
        return True
    return False
