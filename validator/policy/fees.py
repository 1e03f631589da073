"""Sizes, fee rates and fee floors. A rate is a whole number of satoshis for 1,000 virtual bytes."""

from validator.consensus.networks import COIN
from validator.consensus.transactions import WITNESS_SCALE
from validator.policy.refusal import Category, Refusal


def virtual_size(weight: int) -> int:
    return -(-weight // WITNESS_SCALE)


def adjusted_weight(weight: int, sigops: int, bytes_per_sigop: int) -> int:
    """A block is limited in signature operations too, so a transaction pays for whichever it uses more."""
    return max(weight, sigops * bytes_per_sigop)


def fee_at(rate: int, vsize: int) -> int:
    """Rounded up."""
    return -(-rate * vsize // 1000)


def rate_of(fee: int, vsize: int) -> int:
    """Rounded down."""
    return fee * 1000 // vsize


def format_money(amount: int) -> str:
    """Coins with two to eight decimals, as in Core's messages."""
    coins, rest = divmod(abs(amount), COIN)
    return f"{'-' * (amount < 0)}{coins}.{f'{rest:08}'.rstrip('0'):0<2}"


def meets_the_pool_minimum(fee: int, vsize: int, rolling_minimum: int) -> None:
    """Once a full pool has evicted, the fee rate is above that of what it evicted."""
    if rolling_minimum and fee < (least := fee_at(rolling_minimum, vsize)):
        raise Refusal(Category.RECONSIDERABLE, "mempool min fee not met", f"{fee} < {least}")


def meets_the_relay_minimum(fee: int, vsize: int, min_relay_fee: int) -> None:
    """The fee rate is at least `-minrelaytxfee`."""
    if fee < (least := fee_at(min_relay_fee, vsize)):
        raise Refusal(Category.RECONSIDERABLE, "min relay fee not met", f"{fee} < {least}")


def pays_no_more_than_its_sender_allows(fee: int, vsize: int, max_rate: int | None) -> None:
    """The fee rate is at most the `maxfeerate` of the call that submitted it."""
    if max_rate is not None and fee * 1000 > max_rate * vsize:
        raise Refusal(Category.MEMPOOL_POLICY, "max feerate exceeded")
