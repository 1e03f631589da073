"""Core's ConnectBlock."""

from dataclasses import replace

import pytest

from script import flags
from script.coin import pack_origin
from script.hashes import from_hex
from script.program import push
from script.transaction import Transaction, TxIn, TxOut, outpoint, serialize_output
from tests.support.forge import (
    ANYONE,
    BASE,
    GENESIS,
    LATE_FORKS,
    MATURE,
    assert_at,
    coinbase,
    extend,
    feed,
    mine,
    parent_for,
    seal,
    spend,
)
from validator.chain.chain import Chain
from validator.chain.submit import Submission, submit_block
from validator.consensus.inputs import pays_a_fee, spends_mature_coins_in_range
from validator.consensus.networks import REGTEST, TESTNET3, TESTNET4
from validator.consensus.rejection import Rejection
from validator.consensus.sigops import spending_cost
from validator.consensus.spending import (
    has_fees_in_range,
    overwrites_no_coin,
    script_flags_for,
    subsidy,
)
from validator.synthetic.keys import Signer
from validator.synthetic.locks import ScriptType, new_lock, wrap_in_p2sh, wrap_in_p2wsh
from validator.synthetic.payments import OwnCoin, sign

REWARD = 5_000_000_000
ALL_MONEY = 2_100_000_000_000_000
IN_SECONDS = 1 << 22
MISSING = "bad-txns-inputs-missingorspent"
UNFUNDED = Transaction.build([TxIn(bytes(36))], [TxOut(0, ANYONE)])


def failed(message):
    return f"block-script-verify-flag-failed ({message})"


FALSE = failed("Script evaluated without error but finished with a false/empty top stack element")


def paid_and_spent(script, source=MATURE[0], **spending):
    funding = spend(source, script)
    return funding, spend(funding, **spending)


def test_spends_existing_coins(verdict):
    first = spend(MATURE[0])
    second, rival = spend(first), spend(first, b"")
    assert verdict(mine(BASE, first, second)) is None
    assert verdict(mine(BASE, second)) == MISSING
    assert verdict(mine(BASE, second, first)) == MISSING  # made only later in the block
    assert verdict(mine(BASE, first, second, rival)) == MISSING  # made and spent twice in it
    assert verdict(mine(BASE, first, spend(MATURE[0], b""))) == MISSING
    assert verdict(mine(mine(BASE, first), spend(MATURE[0], b""))) == MISSING
    assert verdict(mine(mine(BASE, first, second), rival)) == MISSING
    beyond = Transaction.build([TxIn(outpoint(MATURE[0].txid, n)) for n in (0, 1)], [TxOut(0, ANYONE)])
    assert verdict(mine(BASE, beyond)) == MISSING


def test_the_genesis_output_cannot_be_spent(verdict):
    assert verdict(mine(BASE, spend(GENESIS.coinbase))) == MISSING


def test_unspendable_outputs_never_become_coins(verdict):
    largest = (push(bytes(520)) + b"\x75") * 19 + push(bytes(43))[:-1] + b"\x01"
    assert len(largest) == 10_000
    for script, expected in ((largest, None), (largest + b"\x61", MISSING), (b"\x6a", MISSING)):
        funding, spending = paid_and_spent(script)
        assert verdict(mine(BASE, funding, spending)) == expected
        assert verdict(mine(mine(BASE, funding), spending)) == expected
    assert verdict(mine(BASE, *paid_and_spent(b"\x61\x6a"))) == failed("OP_RETURN was encountered")
    assert verdict(mine(BASE, *paid_and_spent(b"", script_sig=ANYONE))) is None


def test_spends_mature_coins_in_range(verdict):
    assert verdict(mine(BASE, spend(BASE.line()[10].coinbase))) is None
    assert verdict(mine(BASE, spend(BASE.line()[11].coinbase))) == "bad-txns-premature-spend-of-coinbase"
    own = coinbase(BASE.height + 1)
    assert verdict(seal(BASE, [own, spend(own)])) == "bad-txns-premature-spend-of-coinbase"

    # No valid chain holds such coins.
    def coins(*amounts):
        return [pack_origin(1, False) + serialize_output(amount, b"") for amount in amounts]

    assert spends_mature_coins_in_range(coins(0, ALL_MONEY - 1, 1), 2) == [0, ALL_MONEY - 1, 1]
    for amounts in ([-1], [5, -1], [ALL_MONEY + 1], [ALL_MONEY, 1]):
        with pytest.raises(Rejection, match="bad-txns-inputvalues-outofrange"):
            spends_mature_coins_in_range(coins(*amounts), 2)


def test_pays_a_fee(verdict):
    over = spend(MATURE[0], TxOut(REWARD, ANYONE), TxOut(1, b"\x6a"))
    assert verdict(mine(BASE, spend(MATURE[0], TxOut(REWARD, ANYONE)))) is None
    assert verdict(mine(BASE, over)) == "bad-txns-in-belowout"
    assert verdict(mine(BASE, spend(MATURE[1], TxOut(0, ANYONE)), over)) == "bad-txns-in-belowout"
    assert pays_a_fee(UNFUNDED, [1]) == 1


def test_has_fees_in_range():
    # No valid chain holds enough for this.
    has_fees_in_range(ALL_MONEY)
    with pytest.raises(Rejection, match="bad-txns-accumulated-fee-outofrange"):
        has_fees_in_range(ALL_MONEY + 1)


def test_has_passed_its_relative_locks(verdict):
    def aged(sequence, version=2):  # the coin is 109 blocks old
        return mine(BASE, spend(MATURE[0], sequence=sequence, version=version))

    assert verdict(aged(109)) is None
    assert verdict(aged(110)) == "bad-txns-nonfinal"
    assert verdict(aged(0x8000)) == "bad-txns-nonfinal"
    assert verdict(aged(110, version=0xFFFFFFFF)) == "bad-txns-nonfinal"  # the version is unsigned
    assert verdict(aged(110, version=1)) is None
    assert verdict(aged(110 | 1 << 31)) is None
    assert verdict(aged(109 | 0x7FBF0000)) is None  # bits without a meaning

    inputs = [TxIn(outpoint(MATURE[0].txid, 0)), TxIn(outpoint(MATURE[1].txid, 0), sequence=109)]
    assert verdict(mine(BASE, Transaction.build(inputs, [TxOut(0, ANYONE)]))) == "bad-txns-nonfinal"


def test_relative_locks_in_time_run_between_the_medians_of_the_parents(verdict):
    funding = spend(MATURE[0])
    start = BASE.median_time()
    for age, expected in ((20 * 512 - 1, "bad-txns-nonfinal"), (20 * 512, None)):
        parent = mine(mine(BASE, funding), time=start + age)
        for later in range(1, 6):
            parent = mine(parent, time=start + age + later)
        assert parent.median_time() == start + age
        assert verdict(mine(parent, spend(funding, sequence=IN_SECONDS | 20))) == expected


def test_a_coin_of_the_same_block_has_no_age(verdict):
    for sequence in (0, IN_SECONDS):
        assert verdict(mine(BASE, *paid_and_spent(ANYONE, sequence=sequence))) is None
        assert verdict(mine(BASE, *paid_and_spent(ANYONE, sequence=sequence + 1))) == "bad-txns-nonfinal"


def test_relative_locks_count_from_csv(late_verdict):
    before = mine(parent_for(LATE_FORKS["csv"] - 1), spend(MATURE[0], sequence=5000))
    assert late_verdict(before) is None
    assert late_verdict(mine(before, spend(MATURE[1], sequence=5000))) == "bad-txns-nonfinal"


def test_has_few_sigops(verdict):
    # Never run: 3 for a multisig with its key count before it, 20 for one without, and 1.
    script = bytes.fromhex("0063 53ae 00ae ac 68 51")
    v0 = wrap_in_p2wsh(script)
    key_hash = new_lock(Signer(), ScriptType.P2WPKH)
    by_key = spend(MATURE[0], key_hash.script_pubkey)
    signed = sign(Signer(), [OwnCoin(outpoint(by_key.txid, 0), REWARD, key_hash)], [(0, ANYONE)])
    for cost, transactions in (
        (96, paid_and_spent(wrap_in_p2sh(script), script_sig=ANYONE + push(script))),
        (24, paid_and_spent(v0, witness=[script])),
        (24, paid_and_spent(wrap_in_p2sh(v0), script_sig=push(v0), witness=[script])),
        (1, (by_key, Transaction.parse(signed.raw))),
        (0, paid_and_spent(b"\x52" + v0[1:], witness=[script])),
        (164, (spend(MATURE[0], script),)),  # an output's own: 20, 20 and 1
    ):
        for total, expected in ((80_000, None), (80_001, "bad-blk-sigops")):
            legacy, rest = divmod(total - cost, 4)
            filler = bytes.fromhex("0063" + "ac" * rest + "6851")
            padding = paid_and_spent(wrap_in_p2wsh(filler), MATURE[1], witness=[filler])
            block = mine(BASE, *transactions, *padding, outputs=[TxOut(0, b"\xac" * legacy)])
            assert verdict(block) == expected, (cost, total)


def test_only_true_redeem_and_witness_scripts_cost_sigops():
    def cost(spent, script_sig=b"", witness=(), under=flags.CONSENSUS):
        return spending_cost(spend(MATURE[0], script_sig=script_sig, witness=witness), [spent], under)

    checksig = b"\xac"
    p2sh, p2wsh = wrap_in_p2sh(checksig), wrap_in_p2wsh(checksig)
    assert (cost(p2sh, push(checksig)), cost(p2wsh, witness=[checksig])) == (4, 1)
    assert cost(p2sh) == cost(p2sh, b"\x61" + push(checksig)) == cost(p2wsh) == 0
    assert cost(p2sh[:-1] + b"\x88", push(checksig)) == cost(bytes(22)) == 0
    assert cost(b"\x00" + push(bytes(33)), witness=[checksig]) == 0
    assert cost(p2sh, push(checksig), under=0) == cost(p2wsh, witness=[checksig], under=flags.P2SH) == 0


def test_has_valid_scripts(verdict):
    assert verdict(mine(BASE, *paid_and_spent(b"\x01\x00"))) == FALSE
    unbalanced = "block-script-verify-flag-failed (Invalid OP_IF construction)"
    assert verdict(mine(BASE, spend(MATURE[0], script_sig=b"\x68"))) == unbalanced


def test_a_witness_program_that_is_zero_cannot_be_spent(verdict):
    """Not even under a version without rules: the program is left on the stack, and must be true."""
    for program, expected in (("0000", FALSE), ("0080", FALSE), ("8000", None)):
        assert verdict(mine(BASE, *paid_and_spent(bytes.fromhex("6002" + program)))) == expected


def test_a_rejection_names_the_input_and_the_script_that_it_spends(tmp_path):
    block = mine(BASE, *paid_and_spent(b"\x01\x00"))
    with Chain(tmp_path, REGTEST) as chain:
        feed(chain, BASE.line())
        submission = Submission(chain, block.raw)
        chain.settle()
    found = submission.rejection
    assert (found.height, found.block_hash, found.txid) == (110, block.hash, block.transactions[2].txid)
    assert (found.input_index, found.spent_script) == (0, b"\x01\x00")


@pytest.mark.parametrize("script_type", ScriptType)
def test_each_input_needs_its_signature(verdict, script_type):
    signer = Signer()
    locks = [new_lock(signer, script_type) for _ in range(3)]
    funding = spend(MATURE[0], *(TxOut(1, lock.script_pubkey) for lock in locks))
    coins = [OwnCoin(outpoint(funding.txid, n), 1, lock) for n, lock in enumerate(locks)]
    taproot = script_type in (ScriptType.KEY_PATH, ScriptType.TAPSCRIPT)
    for forge in (0, 1, 2, None):
        spending = Transaction.parse(sign(signer, coins, [(0, ANYONE)], forge=forge).raw)
        expected = None if forge is None else failed("Invalid Schnorr signature") if taproot else FALSE
        assert verdict(mine(BASE, funding, spending)) == expected


@pytest.mark.parametrize(
    ("fork", "script", "message"),
    [
        ("dersig", "0101 51 ac 91", "Non-canonical DER signature"),
        ("cltv", "51 b1", "Locktime requirement not satisfied"),
        ("csv", "51 b2", "Locktime requirement not satisfied"),
        ("segwit", "51 00 00 ae", "Dummy CHECKMULTISIG argument must be zero"),
    ],
)
def test_script_rules_count_from_their_soft_fork(late_verdict, fork, script, message):
    before = mine(parent_for(LATE_FORKS[fork] - 1), *paid_and_spent(bytes.fromhex(script)))
    assert late_verdict(before) is None
    assert late_verdict(mine(before, *paid_and_spent(bytes.fromhex(script), MATURE[1]))) == failed(message)


def test_p2sh_witness_and_taproot_scripts_count_from_genesis(late_verdict):
    empty = failed("Witness program was passed an empty witness")
    assert late_verdict(mine(BASE, *paid_and_spent(wrap_in_p2sh(b"\0"), script_sig=b"\1\0"))) == FALSE
    assert late_verdict(mine(BASE, *paid_and_spent(wrap_in_p2wsh(ANYONE)))) == empty
    assert late_verdict(mine(BASE, *paid_and_spent(b"\x51\x20" + b"\x01" * 32))) == empty


def test_script_flags_of_the_real_networks():
    exempt = from_hex("00000000dd30457c001f4095d208cc1296b0eed002427aa599874af7a432b105")
    assert script_flags_for(bytes(32), 1, TESTNET4) == flags.CONSENSUS
    assert script_flags_for(exempt, 394, TESTNET3) == 0
    assert script_flags_for(bytes(32), 394, TESTNET3) == flags.P2SH | flags.WITNESS | flags.TAPROOT


def test_claims_no_more_than_its_reward(verdict):
    fees = spend(MATURE[0], TxOut(REWARD - 3, ANYONE)), spend(MATURE[1], TxOut(REWARD - 4, ANYONE))

    def claiming(parent, amount):
        return mine(parent, *fees, outputs=[TxOut(amount - 1, ANYONE), TxOut(1, b"\x6a")])

    last_of_era = parent_for(149)
    for parent, reward in ((BASE, REWARD), (last_of_era, REWARD), (extend(last_of_era, 1), REWARD // 2)):
        assert verdict(claiming(parent, reward + 8)) == "bad-cb-amount"
        assert verdict(claiming(parent, reward + 7)) is None
        assert verdict(claiming(parent, 1)) is None


def test_subsidy():
    assert [subsidy(height, TESTNET4) for height in (209_999, 210_000)] == [REWARD, REWARD // 2]
    assert sum(subsidy(era * 210_000, TESTNET4) for era in range(70)) * 210_000 == 2_099_999_997_690_000
    assert subsidy(64 * 150, REGTEST) == 0


def test_overwrites_no_coin(late_verdict):
    """Before BIP34, a coinbase can be repeated."""
    old = MATURE[0]
    assert late_verdict(seal(BASE, [old])) == "bad-txns-BIP30"
    assert late_verdict(seal(BASE, [old, spend(old)])) == "bad-txns-BIP30"
    assert late_verdict(seal(mine(BASE, spend(old)), [old])) is None

    two = coinbase(0, [TxOut(0, b"\x6a"), TxOut(0, ANYONE)])
    assert late_verdict(seal(seal(BASE, [two]), [two])) == "bad-txns-BIP30"
    no_coins = coinbase(0, [TxOut(0, b"\x6a")])
    assert late_verdict(seal(seal(BASE, [no_coins]), [no_coins])) is None


def test_bip30_is_left_out_above_the_networks_own_bip34_block(tmp_path):
    """As on testnet3. Here an early coinbase happens to state a later height."""
    early = coinbase(5)
    known = extend(seal(GENESIS, [early]), 2)
    with Chain(tmp_path, replace(REGTEST, bip34=3, bip34_hash=known.hash)) as chain:
        stranger = extend(known.parent, 2)
        feed(chain, stranger.line())
        assert submit_block(chain, seal(stranger, [early]).raw) == "bad-txns-BIP30"
        overwriting = seal(mine(known), [early])
        feed(chain, mine(overwriting, outputs=[TxOut(REWARD + 1, ANYONE)]).line())
        assert_at(chain, overwriting)


def test_bip30_holds_in_the_bip34_block_itself_and_again_from_height_1983702(tmp_path):
    early = coinbase(2)
    known = seal(seal(GENESIS, [early]), [early])
    network = replace(REGTEST, bip34=2, bip34_hash=known.hash)
    with Chain(tmp_path, network) as chain:
        feed(chain, known.parent.line())
        assert submit_block(chain, known.raw) == "bad-txns-BIP30"
    overwrites_no_coin([bytes(36)], 1_983_701, known.hash, network)
    with pytest.raises(Rejection, match="bad-txns-BIP30"):
        overwrites_no_coin([bytes(36)], 1_983_702, known.hash, network)


@pytest.mark.parametrize("setting", ["taproot@5", "csv@-1", "csv"])
def test_only_a_buried_soft_fork_can_be_moved(setting):
    with pytest.raises(ValueError, match="is not NAME@HEIGHT"):
        REGTEST.with_activations([setting])


def test_a_repeated_transaction_breaks_bip30_while_an_output_is_unspent(verdict):
    """With BIP34 from height 1 we look for clashes only once an input is missing, yet give Core's reason."""
    tx = spend(MATURE[0], TxOut(1, ANYONE), TxOut(2, ANYONE))
    first, second = spend(tx), spend(tx, index=1)
    assert verdict(mine(mine(BASE, tx), tx)) == "bad-txns-BIP30"
    assert verdict(mine(mine(BASE, tx, first), tx)) == "bad-txns-BIP30"
    assert verdict(mine(mine(BASE, tx, first), tx, second)) == "bad-txns-BIP30"  # spent again at once
    assert verdict(mine(mine(BASE, tx), UNFUNDED, tx)) == "bad-txns-BIP30"  # before any other rule
    gone = spend(tx, b"\x6a"), spend(tx, b"\x6a", index=1)
    assert verdict(mine(mine(BASE, tx, *gone), tx)) == MISSING


def test_the_first_broken_rule_is_named(verdict):
    """Transaction by transaction, as Core goes with one script thread."""
    bad_script, greedy = paid_and_spent(b"\x00"), [TxOut(REWARD + 1, ANYONE)]
    assert verdict(mine(BASE, *bad_script, UNFUNDED)) == FALSE
    assert verdict(mine(BASE, UNFUNDED, *bad_script)) == MISSING
    assert verdict(mine(BASE, *bad_script, outputs=greedy)) == FALSE
    assert verdict(mine(BASE, *paid_and_spent(b"\x00", sequence=1))) == "bad-txns-nonfinal"
    assert verdict(mine(BASE, spend(MATURE[0], *greedy, sequence=500))) == "bad-txns-in-belowout"
    assert verdict(mine(BASE, spend(BASE.coinbase, *greedy))) == "bad-txns-premature-spend-of-coinbase"
