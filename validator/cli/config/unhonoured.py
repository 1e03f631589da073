"""The rest of Core's options: those that are harmless to ignore, and those that stop the start.

An option is refused when we do not implement it and privacy, safety or results depend on it. Turning such an
option off, as in -prune=0, is always accepted.
"""

from validator.cli.config.kinds import ConfigError
from validator.cli.config.sources import Sources

HARMLESS = {
    "They shape Core's log.": (
        "debugexclude logips loglevel loglevelalways logratelimit logsourcelocations logthreadnames "
        "logtimemicros logtimestamps printpriority shrinkdebugfile"
    ),
    "They tune Core's caches, threads and files.": (
        "blockreconstructionextratxn blocksxor dbbatchsize fastprune maxreceivebuffer maxsendbuffer "
        "maxsigcachesize rpcthreads rpcworkqueue"
    ),
    "They are Core's checks of itself.": (
        "checkaddrman checkblockindex checkblocks checklevel checkmempool rpcdoccheck"
    ),
    "Every script is checked whatever they say.": "assumevalid checkpoints",
    "They concern a wallet, and there is none.": (
        "addresstype avoidpartialspends changetype consolidatefeerate disablewallet discardfee fallbackfee "
        "keypool limitancestorcount limitancestorsize limitdescendantcount limitdescendantsize maxapsfee "
        "maxtxfee mintxfee spendzeroconfchange txconfirmtarget unsafesqlitesync walletbroadcast "
        "walletcrosschain walletdir walletnotify walletrbf walletrejectlongchains"
    ),
    "Without them a node is only harder to reach.": "cjdnsreachable natpmp",
    "They only adjust a feature that is absent.": (
        "i2pacceptincoming proxyrandomize torpassword "
        "zmqpubhashblockhwm zmqpubhashtxhwm zmqpubrawblockhwm zmqpubrawtxhwm zmqpubsequencehwm"
    ),
}

# These bear on any command that dials a peer.
REFUSED_ROUTES = {
    "Connections are made directly, over IPv4 and IPv6.": (
        "i2psam listenonion onion onlynet privatebroadcast proxy torcontrol"
    ),
    "Names are always looked up.": "nodns",
}

REFUSED = {
    **REFUSED_ROUTES,
    "Put its options in bitcoin.conf.": "settings",
    "Peers are grouped by address, not by a map.": "asmap",
    "Upload is not limited.": "maxuploadtarget",
    "It is not offered to peers.": "peerbloomfilters txreconciliation",
    "Every block is kept, in the data directory.": "blocksdir prune",
    "Run `t4node import` instead.": "stopafterblockimport",
    "There is no such index.": "coinstatsindex",
    "There is no wallet.": "signer wallet",
    "Use -blocknotify or `waitfornewblock` to hear of blocks.": (
        "zmqpubhashblock zmqpubhashtx zmqpubrawblock zmqpubrawtx zmqpubsequence"
    ),
    "There is no such interface.": "capturemessages ipcbind",
    "Signet is not supported.": "signet signetchallenge signetseednode",
}
_REPEATABLE = ("onlynet", "proxy")  # Core follows every value, so a 0 hides no other


def names(table: dict[str, str]) -> list[str]:
    return [name.removeprefix("no") for listed in table.values() for name in listed.split()]


def check_none_is_refused(sources: Sources, refused: dict[str, str] = REFUSED) -> None:
    for reason, listed in refused.items():
        for name in listed.split():
            if name.startswith("no"):
                asked = not sources.switch(name[2:], True)
            elif name in _REPEATABLE:
                asked = any(value != "0" for value in sources.values(name))
            else:
                asked = sources.value(name) not in (None, "0")
            if asked:
                raise ConfigError(
                    f"t4node does not implement -{name}, and it is not safe to ignore. {reason}"
                )
