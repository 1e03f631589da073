"""bitcoind's arguments and bitcoin.conf, from their text to a node's settings."""

import os
import re
import subprocess
from ipaddress import ip_network
from pathlib import Path
from types import SimpleNamespace

import pytest

from p2p.address import Address
from tests.support.bitcoind import find_bitcoind, needs_bitcoind
from validator.cli.config.honoured import HONOURED
from validator.cli.config.kinds import ConfigError
from validator.cli.config.resolve import KNOWN, read_configuration, resolve
from validator.cli.config.sources import Sources
from validator.cli.config.unhonoured import HARMLESS, REFUSED, names
from validator.cli.peers import peers_to_sync_from
from validator.consensus.networks import REGTEST
from validator.node.settings import NodeSettings


@pytest.fixture
def launch(tmp_path):
    def launch(arguments="", conf="regtest=1"):
        (tmp_path / "bitcoin.conf").write_bytes(conf if isinstance(conf, bytes) else conf.encode())
        launch.sources = Sources(KNOWN)
        launch.sources.read_arguments([f"-datadir={tmp_path}", *arguments.split()])
        return resolve(launch.sources, read_configuration(launch.sources))

    return launch


def test_the_defaults_are_cores(launch, tmp_path):
    settings = launch()
    plain = NodeSettings(settings.network, tmp_path)
    assert (settings.pool, settings.mining, settings.rpc) == (plain.pool, plain.mining, plain.rpc)
    assert [str(each.address) for each in settings.peers.listen] == ["0.0.0.0:18444", "[::]:18444"]
    assert settings.peers.discovers and settings.peers.relay_transactions and settings.peers.serve


@pytest.mark.parametrize(
    ("arguments", "conf", "megabytes"),
    [
        ("-maxmempool=10 --maxmempool=11", "maxmempool=12", 11),  # the last on the command line
        ("", "maxmempool=12\nmaxmempool=13", 12),  # but the first in a file
        ("", "maxmempool=12\n[regtest]\nmaxmempool=13\n[test]\nmaxmempool=14", 13),
        ("", "maxmempool=12\nregtest.maxmempool=15", 15),
        ("", "maxmempool=12\nnomaxmempool=1\nmaxmempool=16", 16),
        ("-nomaxmempool", "maxmempool=12", 0),
        ("-blocksonly", "", 5),
        ("-blocksonly -noblocksonly", "", 300),
        ("-noblocksonly=0", "", 5),
        ("-blocksonly=true", "", 300),
    ],
)
def test_precedence(launch, arguments, conf, megabytes):
    assert launch(arguments, "regtest=1\n" + conf).pool.max_bytes == megabytes * 1_000_000


@pytest.mark.parametrize(
    ("arguments", "comments"),
    [
        ("-uacomment=a", ("a", "own", "any")),
        ("-uacomment=a -nouacomment", ()),
        ("-uacomment=a -nouacomment -uacomment=b", ("b", "own", "any")),
    ],
)
def test_lists_gather_every_place(launch, arguments, comments):
    conf = "regtest=1\nuacomment=any\n[regtest]\nuacomment=own\n[main]\nuacomment=other"
    assert launch(arguments, conf).peers.user_agent_comments == comments


CLEAN = "regtest=1\nrpcuser=é\n[regtest]\nrpcpassword=a=b c\nminimumchainwork=0xab\nrpcport=7\n"


@pytest.mark.parametrize(
    "saved",
    [
        b"\xef\xbb\xbf" + CLEAN.encode(),
        CLEAN.replace("\n", "\r\n"),
        CLEAN.replace("\n", "\r"),
        CLEAN.replace("\n", " \t\n\n  ").replace("rpcport=7", "rpcport = 7 # seven"),
        "# a note\n" + CLEAN.replace("0xab", "AB").rstrip(),
        b"# caf\xe9\n" + CLEAN.encode(),
    ],
)
def test_a_file_as_people_save_it(launch, saved):
    clean = launch(conf=CLEAN)
    assert (clean.rpc.user, clean.rpc.password, clean.peers.minimum_chain_work) == ("é", "a=b c", 0xAB)
    assert launch(conf=saved) == clean


def test_included_files_go_one_level_deep(launch, tmp_path):
    (tmp_path / "one.conf").write_text("uacomment=one\nincludeconf=two.conf\nsomething=1\n[nowhere]")
    conf = "regtest=1\nincludeconf=one.conf\nuacomment=main"
    assert launch(conf=conf).peers.user_agent_comments == ("main", "one")
    assert [text.split()[-1] for text in launch.sources.warnings] == ["recognized.", "-includeconf=two.conf"]
    assert "ignoring the unknown option 'something' in one.conf" in launch.sources.notes
    assert launch("-noincludeconf", conf).peers.user_agent_comments == ("main",)


@pytest.mark.parametrize(
    ("arguments", "conf", "network"),
    [
        ("-testnet4", "", "testnet4"),
        ("-chain=test", "", "testnet3"),
        ("-testnet", "regtest=1\nregtest=0", "testnet3"),
        ("-noregtest", "regtest=1", "regtest"),
        ("-noconf -testnet4", "regtest=1", "testnet4"),
    ],
)
def test_the_network(launch, arguments, conf, network):
    assert launch(arguments, conf).network.name == network


@pytest.mark.parametrize(
    ("arguments", "conf", "complaint"),
    [
        ("", "", "does not run on mainnet"),
        ("", 'regtest="1"', "write regtest=1"),
        ("-signet", "", "does not run on signet"),
        ("-testnet4", "regtest=1", "Can use at most one"),
        ("-chain=other", "", "Unknown chain other"),
        ("-regtest -nosuch", "", "Invalid parameter -nosuch"),
        ("-regtest.port=1", "", "Invalid parameter"),
        ("-regtest start", "", "unexpected token 'start'"),
        ("-regtest -includeconf=a", "", "cannot be used from commandline"),
        ("-regtest -conf=absent", "", "cannot read the configuration file"),
        ("-regtest", "includeconf=absent", "cannot read the configuration file"),
        ("-regtest", "rpcport=5", r"only applied on regtest network when in \[regtest\]"),
        ("-regtest", "\n-listen=1", "line 2: write 'listen' without a leading -"),
        ("-regtest", "nolisten", "line 1: 'nolisten' has no value"),
        ("-regtest", "rpcpassword=a#b", "is ambiguous"),
        ("-regtest", "conf=other", "use includeconf="),
        ("-regtest", "listen=1".encode("utf-16"), "save it as UTF-8"),
        ("-regtest -dbcache=4G", "", "Invalid -dbcache=4G: it must be a whole number"),
        ("-regtest -minrelaytxfee=1e-5", "", "must be an amount in coins"),
        ("-regtest -minrelaytxfee=0.000000001", "", "at most 8 decimals"),
        ("-regtest -port=0", "", "at least 1"),
        ("-regtest -rpcauth=secret", "", "^Invalid -rpcauth: it must be"),
        ("-regtest -rpcallowip=somewhere", "", "Invalid -rpcallowip=somewhere"),
        ("-regtest -bind=127.0.0.1 -nolisten", "", "together with -listen=0"),
        ("-regtest -uacomment=a/b", "", "unsafe characters"),
        ("-regtest -maxmempool=4", "", "at least 5 MB"),
        ("-testnet4 -testactivationheight=csv@5", "", "only be used with regtest"),
        ("-regtest -proxy=127.0.0.1:9050", "", "does not implement -proxy"),
        ("-regtest", "proxy=0\nproxy=127.0.0.1:9050", "does not implement -proxy"),
        ("-regtest -proxy=0", "proxy=127.0.0.1:9050", "does not implement -proxy"),
        ("-regtest -settings=private.json", "", "does not implement -settings"),
        ("-regtest", "prune=550", "does not implement -prune"),
        ("-regtest", "onlynet=onion", "does not implement -onlynet"),
        ("-regtest", "[regtest]\nwallet=", "does not implement -wallet"),
        ("-regtest -dns=0", "", "does not implement -nodns"),
    ],
)
def test_refusals_name_their_cause(launch, arguments, conf, complaint):
    with pytest.raises(ConfigError, match=complaint):
        launch(arguments, conf)


def test_a_refused_option_may_be_turned_off_and_a_harmless_one_changes_nothing(launch):
    assert launch("-prune=0 -noproxy -listenonion=0 -dns -keypool=1 -assumevalid=00 -logips") == launch()


def test_a_negation_overrules_the_files_proxy(launch):
    assert launch("-noproxy -nosettings", "regtest=1\nproxy=127.0.0.1:9050") == launch()


@pytest.mark.parametrize("named", ["a" * 56 + ".onion", "node.example", "10.0.0.1"])
def test_naming_any_address_of_ours_keeps_the_real_one_back(launch, named):
    assert launch().peers.discover_address
    assert not launch(f"-externalip={named}").peers.discover_address
    assert launch(f"-externalip={named} -discover").peers.discover_address


def test_sync_dials_only_as_the_file_allows(tmp_path):
    def peers(conf, *connect):
        (tmp_path / "bitcoin.conf").write_text(f"prune=550\n[regtest]\n{conf}")
        settings = SimpleNamespace(datadir=tmp_path, network=REGTEST)
        return list(map(str, peers_to_sync_from(connect, settings)))

    assert peers("") == []
    assert peers("connect=127.0.0.1\ndnsseed=0") == ["127.0.0.1:18444"]
    assert peers("connect=127.0.0.1", "127.0.0.1:5") == peers("connect=0", "127.0.0.1:5") == ["127.0.0.1:5"]
    for conf in ("connect=0", "noconnect=1", "dnsseed=0", "networkactive=0"):
        with pytest.raises(ConfigError, match="turns off the search for peers"):
            peers(conf)
    for conf in ("proxy=127.0.0.1:9050", "onlynet=onion", "dns=0"):
        with pytest.raises(ConfigError, match="not safe to ignore"):
            peers(conf, "127.0.0.1:5")


def test_a_file_that_another_would_hide_stops_the_start(launch, tmp_path):
    (tmp_path / "other.conf").write_text("testnet4=1")
    with pytest.raises(ConfigError, match="would be ignored"):
        launch("-conf=other.conf")
    assert launch("-conf=other.conf -allowignoredconf").network.name == "testnet4"


def test_options_that_bear_on_one_another(launch):
    alone = launch("-connect=0").peers
    assert (alone.discovers, alone.dns_seed, alone.listen, alone.connect) == (False, False, (), ())
    bound = launch("-connect=127.0.0.1 -bind=127.0.0.1 -port=5").peers
    assert (bound.connect, bound.listen[0].address) == ((Address("127.0.0.1", 18444),), ("127.0.0.1", 5))
    assert launch("-incrementalrelayfee=.00002").pool.min_relay_fee == 2000
    assert launch("-incrementalrelayfee=0.00002 -minrelaytxfee=0").pool.min_relay_fee == 0
    assert launch("-datacarriersize=80 -datacarrier=0").pool.max_data_carrier == 0
    assert [launch(f"-par={n}").workers for n in (1, 3, -os.cpu_count())] == [0, 3, 0]
    assert launch("-rpcbind=192.0.2.1").rpc.bind == ()
    opened = launch("-rpcbind=192.0.2.1 -rpcallowip=192.0.2.0/255.255.255.0 -rpcallowip=[::1]").rpc
    assert (opened.bind, opened.allow) == (("192.0.2.1",), (ip_network("192.0.2.0/24"), ip_network("::1")))
    assert [launch(text).rpc.cookie_file for text in ("-norpccookiefile", "-rpccookiefile=c")] == [
        None,
        Path("c"),
    ]


def test_every_field_in_the_table_exists(launch):
    settings = launch()
    for option in filter(lambda option: option.field, HONOURED.values()):
        *parts, field = option.field.split(".")
        assert hasattr(getattr(settings, *parts) if parts else settings, field), option.name


def test_each_option_is_in_one_list_and_in_the_manual():
    listed = [*HONOURED, *names(HARMLESS), *names(REFUSED)]
    assert len(listed) == len(set(listed))
    page = (Path(__file__).parents[2] / "docs/configuration.md").read_text()
    assert set(listed) <= set(re.findall(r"`-(?:no)?([a-z0-9-]+)", page))


@needs_bitcoind
def test_every_option_of_bitcoind_is_in_a_list(tmp_path):
    line = [find_bitcoind(), f"-datadir={tmp_path}", "-help", "-help-debug"]
    cores = set(re.findall(r"^  -([a-z0-9-]+)", subprocess.check_output(line, text=True), re.MULTILINE))
    assert len(cores) > 100 and cores - KNOWN == set()
