"""The rules for a block header."""

from collections.abc import Callable
from typing import Final, Self

from script.block import Header
from validator.consensus.activation import Row, RuleTable
from validator.consensus.networks import Network
from validator.consensus.rejection import Rejection, RejectionKind
from validator.consensus.work import bits_from_target, target_from_bits

MEDIAN_SPAN = 11
MAX_FUTURE_TIME = 2 * 60 * 60
MAX_TIMEWARP = 600


class Link:
    """All that the rules know of an earlier block."""

    __slots__ = ("bits", "height", "parent", "period_start", "time")

    def __init__(self, parent: Self | None, height: int, time: int, bits: int, network: Network) -> None:
        self.parent: Self | None = parent
        self.height = height
        self.time = time
        self.bits = bits
        # The first block of the difficulty period
        self.period_start: Link = (
            parent.period_start if parent and height % network.retarget_interval else self
        )

    def median_time(self) -> int:
        """The median of the times of this block and the ten before it."""
        times = []
        link: Link | None = self
        for _ in range(MEDIAN_SPAN):
            if link is None:
                break
            times.append(link.time)
            link = link.parent
        times.sort()
        return times[len(times) // 2]


def check_proof_of_work(header_hash: bytes, bits: int, network: Network) -> None:
    """The hash meets the header's own target, which is positive and within the network's limit."""
    target = target_from_bits(bits)
    if not 0 < target <= network.pow_limit:
        raise Rejection("high-hash", f"bits {bits:08x} are no valid target")
    if int.from_bytes(header_hash, "little") > target:
        raise Rejection("high-hash", f"the hash does not meet target {bits:08x}")


def required_bits(parent: Link, time: int, network: Network) -> int:
    """Core's GetNextWorkRequired."""
    first = parent.period_start
    if (parent.height + 1) % network.retarget_interval:
        if network.min_difficulty_blocks and time > parent.time + 2 * network.block_spacing:
            return bits_from_target(network.pow_limit)
        # Core walks back past minimum-difficulty blocks. Every other block has its period's first bits.
        return first.bits
    if not network.retargets:
        return parent.bits
    planned = network.retarget_interval * network.block_spacing
    taken = min(max(parent.time - first.time, planned // 4), planned * 4)
    # BIP94: the period's last block may be a minimum-difficulty one, so start from its first.
    base = first.bits if network.bip94 else parent.bits
    return bits_from_target(min(target_from_bits(base) * taken // planned, network.pow_limit))


def has_required_bits(header: Header, parent: Link, network: Network, now: float) -> None:
    """The bits are those that retargeting, the 20-minute rule and BIP94 give."""
    required = required_bits(parent, header.time, network)
    if header.bits != required:
        raise Rejection("bad-diffbits", f"bits are {header.bits:08x}, not {required:08x}")


def is_after_median_time(header: Header, parent: Link, network: Network, now: float) -> None:
    """The time is later than the median of the last eleven blocks."""
    if header.time <= (median := parent.median_time()):
        raise Rejection("time-too-old", f"time {header.time} is not after the median, {median}")


def has_no_timewarp(header: Header, parent: Link, network: Network, now: float) -> None:
    """BIP94: a period's first block is dated at most ten minutes before its parent."""
    starts_period = (parent.height + 1) % network.retarget_interval == 0
    if starts_period and header.time < parent.time - MAX_TIMEWARP:
        raise Rejection("time-timewarp-attack", f"dated {parent.time - header.time} s before its parent")


def is_not_from_the_future(header: Header, parent: Link, network: Network, now: float) -> None:
    """The time is at most two hours ahead of our clock."""
    if header.time > now + MAX_FUTURE_TIME:
        raise Rejection("time-too-new", f"dated {header.time - int(now)} s ahead", RejectionKind.TOO_EARLY)


def has_version_2(header: Header, parent: Link, network: Network, now: float) -> None:
    """BIP34: the version is at least 2."""
    _require_version(header, 2)


def has_version_3(header: Header, parent: Link, network: Network, now: float) -> None:
    """BIP66: the version is at least 3."""
    _require_version(header, 3)


def has_version_4(header: Header, parent: Link, network: Network, now: float) -> None:
    """BIP65: the version is at least 4."""
    _require_version(header, 4)


def _require_version(header: Header, version: int) -> None:
    if header.version < version:
        raise Rejection(f"bad-version(0x{header.version & 0xFFFFFFFF:08x})", f"needs version {version}")


CONTEXTUAL_HEADER_RULES: Final[RuleTable[Callable[[Header, Link, Network, float], None]]] = RuleTable(
    [
        Row(has_required_bits),
        Row(is_after_median_time),
        Row(has_no_timewarp, since="bip94"),
        Row(is_not_from_the_future),
        Row(has_version_2, since="bip34"),
        Row(has_version_3, since="dersig"),
        Row(has_version_4, since="cltv"),
    ]
)


def check_header_in_context(header: Header, parent: Link, network: Network, now: float) -> None:
    """Core's ContextualCheckBlockHeader."""
    for rule in CONTEXTUAL_HEADER_RULES.in_force(network.forks_at(parent.height + 1)):
        rule(header, parent, network, now)
