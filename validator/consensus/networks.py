"""Each network as a table of parameters. A further network is one more table."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Final, NamedTuple

from script.block import Header, block_hash, serialize_block
from script.hashes import from_hex
from script.program import push
from script.transaction import NULL_OUTPOINT, Transaction, TxIn, TxOut
from validator.consensus.seeds import TESTNET3_SEEDS, TESTNET4_SEEDS

COIN: Final = 100_000_000
SOFT_FORKS: Final = ("bip34", "dersig", "cltv", "csv", "segwit")  # those that start at a height

Forks = frozenset[str]  # names from SOFT_FORKS, and "bip94"


class Growth(NamedTuple):
    """Core's ChainTxData: a past size of the chain, from which its present size is estimated."""

    time: int
    transactions: int
    per_second: float


class Deployment(NamedTuple):
    """A BIP9 deployment. Miners signal for it, and no rule depends on it."""

    name: str
    bit: int
    period: int
    threshold: int
    start_time: int = 0
    timeout: int = 2**63 - 1
    min_activation_height: int = 0


@dataclass(frozen=True)
class Network:
    """Everything that differs between networks. The defaults are those that the test networks share."""

    name: str
    chain_name: str  # in Core's RPC, its -chain option and the sections of bitcoin.conf
    core_folder: str  # within Core's data directory
    magic: bytes
    port: int
    rpc_port: int
    dns_seeds: tuple[str, ...]
    genesis: bytes
    growth: Growth
    fixed_seeds: tuple[str, ...] = ()  # each is HOST:PORT, with an IPv6 host in brackets
    blocks_gb: int = 0  # the disk that Core expects the blocks and their undo data to need
    coins_gb: int = 0  # the same for the UTXO set
    is_mockable: bool = False  # its clock may be set, and its blocks mined on demand
    minimum_chain_work: int = 0  # no rule: how much work a stranger's headers need before we store them

    bech32_prefix: str = "tb"
    pubkey_hash_prefix: bytes = b"\x6f"
    script_hash_prefix: bytes = b"\xc4"
    secret_key_prefix: bytes = b"\xef"
    extended_public_prefix: bytes = b"\x04\x35\x87\xcf"
    extended_secret_prefix: bytes = b"\x04\x35\x83\x94"

    pow_limit: int = 2**224 - 1
    block_spacing: int = 600
    retarget_interval: int = 2016
    retargets: bool = True
    min_difficulty_blocks: bool = True  # the 20-minute rule
    bip94: bool = False
    halving_interval: int = 210_000

    # The first height at which each soft fork applies. P2SH, witness and taproot scripts apply from genesis.
    bip34: int = 1
    dersig: int = 1
    cltv: int = 1
    csv: int = 1
    segwit: int = 1
    bip34_hash: bytes | None = None  # on the chain with this block at `bip34`, Core leaves out BIP30
    script_flag_exceptions: Mapping[bytes, int] = field(default_factory=dict)  # block hash: base flags
    deployments: tuple[Deployment, ...] = ()

    @property
    def genesis_hash(self) -> bytes:
        return block_hash(self.genesis)

    @property
    def activations(self) -> dict[str, int]:
        return {name: getattr(self, name) for name in SOFT_FORKS}

    @cached_property
    def _eras(self) -> list[tuple[int, Forks]]:
        """Each height at which the rules change, latest first, with the soft forks in force from there."""
        starts = self.activations | ({"bip94": 0} if self.bip94 else {})
        heights = sorted({0, *starts.values()}, reverse=True)
        return [(height, Forks(name for name in starts if starts[name] <= height)) for height in heights]

    def forks_at(self, height: int) -> Forks:
        """The soft forks that bind a block at this height."""
        for start, forks in self._eras:
            if height >= start:
                return forks
        raise ValueError(f"{height} is no height")

    def with_activations(self, settings: Iterable[str]) -> "Network":
        """This network with soft forks moved, each given as NAME@HEIGHT like Core's -testactivationheight."""
        network = self
        for setting in settings:
            name, _, height = setting.partition("@")
            if name not in SOFT_FORKS or not height.isdecimal():
                raise ValueError(f"{setting!r} is not NAME@HEIGHT with NAME one of {', '.join(SOFT_FORKS)}")
            network = replace(network, **{name: int(height)})  # type: ignore[arg-type]
        return network


def _genesis(headline: str, key: bytes, time: int, bits: int, nonce: int) -> bytes:
    script_sig = bytes.fromhex("04ffff001d0104") + push(headline.encode())
    reward = TxOut(50 * COIN, push(key) + b"\xac")
    coinbase = Transaction.build([TxIn(NULL_OUTPOINT, script_sig)], [reward], version=1)
    return serialize_block(Header(1, bytes(32), coinbase.txid, time, bits, nonce), [coinbase.serialize()])


_FIRST_HEADLINE = "The Times 03/Jan/2009 Chancellor on brink of second bailout for banks"
_FIRST_KEY = bytes.fromhex(
    "04678afdb0fe5548271967f1a67130b7105cd6a828e03909a67962e0ea1f61deb6"
    "49f6bc3f4cef38c4f35504e51ec112de5c384df7ba0b8d578a4c702b6bf11d5f"
)

TESTNET4 = Network(
    name="testnet4",
    chain_name="testnet4",
    core_folder="testnet4",
    magic=bytes.fromhex("1c163f28"),
    port=48333,
    rpc_port=48332,
    dns_seeds=("seed.testnet4.bitcoin.sprovoost.nl", "seed.testnet4.wiz.biz"),
    genesis=_genesis(
        "03/May/2024 000000000000000000001ebd58c244970b3aa9d783bb001011fbe8ea8e98e00e",
        bytes(33),
        time=1714777860,
        bits=0x1D00FFFF,
        nonce=393743547,
    ),
    growth=Growth(1772013387, 14_191_421, 0.01848579579528412),
    fixed_seeds=tuple(TESTNET4_SEEDS.split()),
    blocks_gb=31,
    coins_gb=2,
    minimum_chain_work=0x09A0_FE15_D017_7D08_6304,
    bip94=True,
)

TESTNET3 = Network(
    name="testnet3",
    chain_name="test",
    core_folder="testnet3",
    magic=bytes.fromhex("0b110907"),
    port=18333,
    rpc_port=18332,
    dns_seeds=(
        "testnet-seed.bitcoin.jonasschnelli.ch",
        "seed.tbtc.petertodd.net",
        "seed.testnet.bitcoin.sprovoost.nl",
        "testnet-seed.bluematt.me",
        "seed.testnet.achownodes.xyz",
    ),
    genesis=_genesis(_FIRST_HEADLINE, _FIRST_KEY, time=1296688602, bits=0x1D00FFFF, nonce=414098458),
    growth=Growth(1772051651, 536_108_416, 0.02691479016257117),
    fixed_seeds=tuple(TESTNET3_SEEDS.split()),
    blocks_gb=245,
    coins_gb=19,
    minimum_chain_work=0x17DD_E1C6_49F3_708D_14B6,
    bip34=21_111,
    dersig=330_776,
    cltv=581_885,
    csv=770_112,
    segwit=834_624,
    bip34_hash=from_hex("0000000023b3a96d3484e5abb3755c413e7d41500f8e2a5c3f0dd01299cd8ef8"),
    script_flag_exceptions={from_hex("00000000dd30457c001f4095d208cc1296b0eed002427aa599874af7a432b105"): 0},
)

REGTEST = Network(
    name="regtest",
    chain_name="regtest",
    core_folder="regtest",
    magic=bytes.fromhex("fabfb5da"),
    port=18444,
    rpc_port=18443,
    dns_seeds=(),
    genesis=_genesis(_FIRST_HEADLINE, _FIRST_KEY, time=1296688602, bits=0x207FFFFF, nonce=2),
    growth=Growth(0, 0, 0.001),
    is_mockable=True,
    bech32_prefix="bcrt",
    pow_limit=2**255 - 1,
    retarget_interval=144,
    retargets=False,
    halving_interval=150,
    segwit=0,
    deployments=(Deployment("testdummy", bit=28, period=144, threshold=108),),
)

NETWORKS = {network.name: network for network in (TESTNET4, TESTNET3, REGTEST)}
