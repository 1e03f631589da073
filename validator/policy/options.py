"""The part of policy that an operator may change."""

from dataclasses import dataclass

MAX_CLUSTER_COUNT = 64
BLOCKS_ONLY_MAX_BYTES = 5_000_000  # the default size of a pool that peers do not fill
_BYTES_PER_CLUSTER_VBYTE = 40  # a pool must be large beside one cluster


@dataclass(frozen=True, slots=True)
class PoolOptions:
    """Core's defaults. Fee rates are in satoshis for 1,000 virtual bytes."""

    max_bytes: int = 300_000_000
    expiry_seconds: int = 336 * 3600
    min_relay_fee: int = 100
    incremental_relay_fee: int = 100
    dust_relay_fee: int = 3000
    bytes_per_sigop: int = 20
    max_data_carrier: int = 100_000
    permit_bare_multisig: bool = True
    require_standard: bool = True
    cluster_count: int = MAX_CLUSTER_COUNT
    cluster_vsize: int = 101_000
    persist: bool = True
    persist_v1: bool = False
    estimate_fees: bool = True  # off with -blocksonly, where we see no transaction wait
    accept_stale_estimates: bool = False

    def __post_init__(self) -> None:
        least = self.cluster_vsize * _BYTES_PER_CLUSTER_VBYTE
        if self.max_bytes < 0 or 0 < self.max_bytes < least:
            raise ValueError(f"-maxmempool must be at least {-(-least // 1_000_000)} MB")
        if not 1 <= self.cluster_count <= MAX_CLUSTER_COUNT:
            raise ValueError(
                f"limitclustercount must be less than or equal to {MAX_CLUSTER_COUNT}, and not 0"
            )
