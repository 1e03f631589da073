"""The options that a node follows. Each is described here once, for `t4noded -x` and `t4node run --x`.

A row with a `field` fills that field of the settings by itself. `resolve` deals with the others, whose
meanings depend on one another.
"""

from collections.abc import Callable
from typing import NamedTuple

from validator.cli.config.kinds import cookie_mode, filter_type, is_off, is_on, money, number, work


class Option(NamedTuple):
    name: str
    metavar: str  # empty for a switch
    help: str
    field: str = ""
    read: Callable[[str], object] = str
    many: bool = False  # it may be repeated, and fills a tuple


def _switch(name: str, help: str, field: str = "", read: Callable[[str], object] = is_on) -> Option:
    return Option(name, "", help, field, read)


# `t4node` has options of its own for these, which every command shares.
LAUNCH = [
    _switch("testnet4", "Use testnet4."),
    _switch("testnet", "Use testnet3."),
    _switch("regtest", "Use regtest."),
    Option("chain", "NAME", "Use testnet4, test or regtest."),
    Option("datadir", "DIR", "State goes in DIR/<network>. The default is t4node's directory, not Core's."),
    Option("dbcache", "MIB", "Memory for the coin cache.", "dbcache", number(1)),
    Option("workers", "N", "Worker processes; 0 works in this one.", "workers", number(0, 64)),
    Option("par", "N", "As -workers, but 1 means none, 0 one a core, and -N leaves N cores free."),
    Option("testactivationheight", "NAME@H", "On regtest, start a soft fork at height H.", many=True),
    _switch("listen", "Accept peers. It is on unless -connect is given."),
    _switch("daemon", "Go into the background once the node is ready."),
    _switch("daemonwait", "The same as -daemon."),
    Option("pid", "FILE", "Where the process id is written (bitcoind.pid)."),
    Option("debuglogfile", "FILE", "Where the log is written (debug.log)."),
    _switch("printtoconsole", "Also log to standard output. It is on unless -daemon is given."),
    Option("debug", "ANY", "Log in more detail. Core's categories are not told apart.", many=True),
    Option("includeconf", "FILE", "In a configuration file: read this one too.", many=True),
    _switch("allowignoredconf", "Start even though -conf hides a bitcoin.conf in the data directory."),
    _switch("version", "Print the version and exit."),
    _switch("help", "Print this list and exit."),
]

NODE = [
    Option("conf", "FILE", "The configuration file (bitcoin.conf in the data directory)."),
    _switch("reindex", "First make the coins and the index afresh from the stored blocks."),
    _switch("reindex-chainstate", "The same as reindex."),
    Option("loadblock", "FILE", "Import this block file at the start.", many=True),
    Option("stopatheight", "N", "Stop once the tip is at this height.", "stop_height", number(0)),
    Option("minimumchainwork", "HEX", "The work that a chain needs.", "peers.minimum_chain_work", work),
    Option("maxtipage", "SECONDS", "An older tip means a first sync (86400).", "peers.max_tip_age", number()),
    Option("mocktime", "TIME", "Start with the clock fixed at this Unix time.", "mock_time", number(0)),
    Option("vbparams", "NAME:START:END[:H]", "On regtest, set a BIP9 deployment's times.", many=True),
    Option("test", "bip94", "On regtest, apply BIP94 as testnet4 does.", many=True),
    Option("blocknotify", "COMMAND", "Run this when the tip moves; %s is its hash.", "block_command"),
    Option(
        "alertnotify",
        "COMMAND",
        "Run this when an invalid chain leads by 6 blocks; %s says so.",
        "alert_command",
    ),
    Option("startupnotify", "COMMAND", "Run this once the node is ready.", "startup_command"),
    Option("shutdownnotify", "COMMAND", "Run this before stopping.", "shutdown_commands", many=True),
]

PEERS = [
    Option("connect", "HOST:PORT", "Use this peer, and discover no others; 0 means none.", many=True),
    Option("addnode", "HOST:PORT", "Keep a connection to this peer as well.", many=True),
    Option("seednode", "HOST:PORT", "Ask this peer for addresses, then hang up.", many=True),
    _switch("dnsseed", "Ask the DNS seeds for addresses when there are too few (on).", "peers.dns_seed"),
    _switch("forcednsseed", "Always ask the DNS seeds.", "peers.force_dns_seed"),
    _switch("fixedseeds", "Fall back on the built-in addresses (on).", "peers.fixed_seeds"),
    Option("port", "N", "The port on which peers are accepted.", "", number(1, 65_535)),
    Option("bind", "IP[:PORT][=onion]", "Accept peers at this address.", many=True),
    Option("whitebind", "[RIGHTS@]IP:PORT", "Accept peers here, with these permissions.", many=True),
    Option("whitelist", "[RIGHTS@]SUBNET", "Give permissions to peers from this subnet.", many=True),
    _switch("whitelistrelay", "Whitelisted peers get `relay` (on).", "peers.whitelist_relay"),
    _switch("whitelistforcerelay", "Whitelisted peers get `forcerelay`.", "peers.whitelist_force_relay"),
    Option("externalip", "IP[:PORT]", "Tell peers that this is our address.", many=True),
    _switch("discover", "Tell peers where they see us (on, unless -externalip).", "peers.discover_address"),
    _switch("blocksonly", "Take no transactions from peers.", "peers.relay_transactions", is_off),
    _switch("networkactive", "Start with connections allowed (on).", "peers.network_active"),
    _switch("v2transport", "Encrypt connections with BIP324 (on).", "peers.v2_transport"),
    Option("uacomment", "TEXT", "Add this to the user agent.", "peers.user_agent_comments", many=True),
    Option("maxconnections", "N", "The most peers, bar named ones (125).", "peers.max_connections", number()),
    Option("bantime", "SECONDS", "How long `setban` bans by default (86400).", "peers.ban_time", number()),
    Option("peertimeout", "SECONDS", "The time for a handshake (60).", "peers.peer_timeout", number()),
    Option("timeout", "MS", "The time for a peer to answer.", "peers.dial_timeout", number(1, unit=0.001)),
]

POOL = [
    Option("maxmempool", "MB", "The size of the pool (300).", "pool.max_bytes", number(unit=1_000_000)),
    Option("mempoolexpiry", "HOURS", "The longest stay (336).", "pool.expiry_seconds", number(unit=3600)),
    _switch("persistmempool", "Keep the pool across restarts (on).", "pool.persist"),
    _switch("persistmempoolv1", "Write mempool.dat in its older, unmasked form.", "pool.persist_v1"),
    Option("minrelaytxfee", "RATE", "The least fee, in coins a kvB (0.000001).", "pool.min_relay_fee", money),
    Option(
        "incrementalrelayfee",
        "RATE",
        "What a replacement must add, in coins a kvB (0.000001).",
        "pool.incremental_relay_fee",
        money,
    ),
    Option("dustrelayfee", "RATE", "The rate that defines dust (0.00003).", "pool.dust_relay_fee", money),
    Option("bytespersigop", "N", "The size that a sigop counts for (20).", "pool.bytes_per_sigop", number(0)),
    _switch("acceptstalefeeestimates", "On regtest, read old fee estimates.", "pool.accept_stale_estimates"),
    _switch("datacarrier", "Relay OP_RETURN outputs (on)."),
    Option("datacarriersize", "N", "Their total size (100000).", "pool.max_data_carrier", number(0)),
    _switch("permitbaremultisig", "Relay bare multisig outputs (on).", "pool.permit_bare_multisig"),
    _switch("acceptnonstdtxn", "Relay transactions that are not standard.", "pool.require_standard", is_off),
    Option("limitclustercount", "N", "Transactions in a cluster (64).", "pool.cluster_count", number()),
    Option("limitclustersize", "KVB", "A cluster's size (101).", "pool.cluster_vsize", number(0, unit=1000)),
]

MINING = [
    Option("blockmaxweight", "N", "A template's weight.", "mining.max_weight", number(0, 4_000_000)),
    Option(
        "blockreservedweight",
        "N",
        "The part of that which is left for the header and coinbase (8000).",
        "mining.reserved_weight",
        number(2000, 4_000_000),
    ),
    Option("blockmintxfee", "RATE", "The least fee in a template.", "mining.min_fee_rate", money),
    Option("blockversion", "N", "On regtest, the version of mined blocks.", "mining.version", number()),
]

INDEXES = [
    _switch("txindex", "Index transactions by txid.", "indexes.txindex"),
    _switch("txospenderindex", "Index which transaction spent each output.", "indexes.txospenderindex"),
    _switch("blockfilterindex", "Keep BIP158 filters.", "indexes.blockfilterindex", filter_type),
    _switch("peerblockfilters", "Serve those filters to peers (BIP157).", "indexes.peerblockfilters"),
]

RPC = [
    _switch("server", "Serve RPC, the status page and metrics (on).", "rpc.enabled"),
    _switch("rest", "Serve Core's REST interface, which needs no password.", "rpc.rest"),
    Option("rpcport", "N", "The port for all of these; 0 takes a free one.", "rpc.port", number(0, 65_535)),
    Option("rpcbind", "IP[:PORT]", "Listen here instead of on loopback.", many=True),
    Option("rpcallowip", "SUBNET", "Let these hosts connect, besides loopback.", many=True),
    Option("rpcuser", "NAME", "The user that goes with rpcpassword.", "rpc.user"),
    Option(
        "rpcpassword", "TEXT", "A password. Other users of a machine can read its arguments.", "rpc.password"
    ),
    Option("rpcauth", "USER:SALT$HASH", "A user whose password is given as a salted HMAC.", many=True),
    Option("rpccookiefile", "FILE", "Where the cookie is written (.cookie)."),
    Option("rpccookieperms", "WHO", "Who may read it: owner, group or all.", "rpc.cookie_mode", cookie_mode),
    Option("rpcwhitelist", "USER:CALL,...", "Allow a user only these calls.", "rpc.whitelists", many=True),
    _switch("rpcwhitelistdefault", "Refuse users who have no whitelist.", "rpc.whitelist_default"),
    Option("deprecatedrpc", "NAME", "Keep fields that Core has deprecated.", "rpc.deprecated", many=True),
    Option("rpcservertimeout", "SECONDS", "Close a silent connection (30).", "rpc.idle_seconds", number(1)),
]

GROUPS = {
    "Starting": LAUNCH,
    "The node": NODE,
    "Peers": PEERS,
    "The pool": POOL,
    "Mining": MINING,
    "Indexes": INDEXES,
    "RPC": RPC,
}
HONOURED = {option.name: option for options in GROUPS.values() for option in options}
